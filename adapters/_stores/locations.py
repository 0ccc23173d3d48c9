"""A store's location as it may be shown."""

import re

from fsm.ports.handle import redact

_URL_PASSWORD = re.compile(r"(://[^:/@]*):[^/]*(?=@)")
_QUERY_PASSWORD = re.compile(r"(?<=[?&])(?:ssl)?password=[^&]*&?", re.IGNORECASE)


def without_password(location: str) -> str:
    if "://" not in location:
        return location
    public = _QUERY_PASSWORD.sub("", _URL_PASSWORD.sub(r"\1", location))
    return redact(public.rstrip("?&"))
