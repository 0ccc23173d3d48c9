"""How bytes are written in JSON: as an object whose only key is `TAG`, with base64 under it.

The key holds a random number, so data that was stored before bytes were kept does not have it.
A user's own object that looks like this gets one more "_" on its key, and loses it when read.
"""

from base64 import b64decode, b64encode
from typing import Any

TAG = "$bytes:7c1e94b0d3a85f26"
UNSET = "$unset:7c1e94b0d3a85f26"  # the key of the note that `keep_result` adds


def bytes_as_json(item: Any) -> Any:
    """Bytes in their JSON form, and anything else as it is."""
    return {TAG: b64encode(item).decode()} if isinstance(item, bytes | bytearray) else item


def _looks_tagged(data: dict[str, Any]) -> bool:
    return len(data) == 1 and next(iter(data)).startswith(TAG)


def escaped(data: dict[str, Any]) -> dict[str, Any]:
    return {f"{key}_": item for key, item in data.items()} if _looks_tagged(data) else data


def copy(data: Any) -> Any:
    """A reader's own copy of stored data, with bytes as bytes."""
    if type(data) is not dict:
        return [copy(item) for item in data] if type(data) is list else data
    if not _looks_tagged(data):
        return {key: copy(item) for key, item in data.items()}
    [(key, item)] = data.items()
    return b64decode(item) if key == TAG else {key.removesuffix("_"): copy(item)}
