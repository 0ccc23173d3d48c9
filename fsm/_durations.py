"""Reads a length of time that is written with units."""

import re

_DECIMAL = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,3})?"
_SPAN = rf"({_DECIMAL}) ?([a-z]+),? ?(?:and )?"
_UNITS = {
    name: seconds
    for seconds, names in (
        (0.001, "ms millisecond milliseconds"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
    )
    for name in names.split()
}


def seconds_in(text: str) -> float | None:
    """The seconds in `90`, `500ms`, `1h30m` or `2 minutes and 5 seconds`; otherwise `None`."""
    text = text.strip().lower()
    if re.fullmatch(f"[-+]?{_DECIMAL}", text):
        return float(text)
    spans = re.findall(_SPAN, text) if re.fullmatch(f"(?:{_SPAN}){{1,5}}", text) else []
    if not spans or any(unit not in _UNITS for _, unit in spans):
        return None
    return round(sum(float(count) * _UNITS[unit] for count, unit in spans), 9)
