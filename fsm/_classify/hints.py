"""Reads how long an error asks us to wait."""

from collections.abc import Mapping
from datetime import UTC, datetime

from .patterns import compiled

_LONGEST = 1e9  # seconds. A number past it is a Unix time, and past 1,000 times it, one in ms.
_UNITS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"\d{1,13}(?:\.\d{1,12})?"
_UNIT = r"(?:milliseconds?|ms|sec(?:ond)?s?|s|min(?:ute)?s?|m|hours?|hrs?|h|days?|d)(?![a-z])"
_DURATION = rf"(?:{_NUMBER} ?{_UNIT},? ?(?:and )?){{1,4}}"
_ASKED = (
    r"(?:(?:again|retry|resets?|available|back) (?:in|after)|retry.?delay|"
    r"(?<!lock )wait(?: for| of)?)"
    rf"\W{{1,6}}(?:about |at least |approximately )?({_DURATION})"
)
_PROTOBUF = rf"retry_delay \{{\s{{0,16}}seconds: ({_NUMBER})"
_QUOTED_HEADER = (
    r"(retry[-_ ]?after(?:[-_]ms)?|x-ratelimit-reset)\W{1,6}"
    rf"({_DURATION}|\d{{4}}-[\d-]{{5}}t[\d:.+z]{{8,24}}|{_NUMBER}|\w{{3}}, [\w :]{{20}} gmt)"
)


def from_headers(headers: Mapping[str, str], now: float) -> float | None:
    """`headers` have lower-case names. A reset time counts only if its allowance is used up."""
    for name in ("retry-after-ms", "x-ms-retry-after-ms"):
        if compiled(_NUMBER).fullmatch(headers.get(name, "")):
            return min(float(headers[name]) / 1000, _LONGEST)
    if (wait := _seconds(headers.get("retry-after", ""), now)) is not None:
        return wait
    resets = [
        _seconds(value, now)
        for name, value in headers.items()
        if compiled("rate-?limit.{0,32}reset").search(name)
        and headers.get(name.replace("reset", "remaining"), "0") == "0"
    ]
    return max((wait for wait in resets if wait is not None), default=None)


def from_text(text: str, now: float) -> float | None:
    text = text.lower()
    if asked := compiled(_ASKED).findall(text) or compiled(_PROTOBUF).findall(text):
        return _seconds(asked[-1], now)
    quoted = compiled(_QUOTED_HEADER).findall(text)
    return from_headers({_header_name(name): value for name, value in quoted}, now)


def _header_name(name: str) -> str:
    return compiled("retry.?after").sub("retry-after", name).replace("_", "-")


def _seconds(value: str, now: float) -> float | None:
    """Reads seconds, a duration with units, a Unix time or a date, as a wait from `now`."""
    value = value.strip().lower()
    if compiled(_NUMBER).fullmatch(value):
        wait = float(value)
        if wait > _LONGEST:
            wait = (wait / 1000 if wait > _LONGEST * 1000 else wait) - now
    elif compiled(_DURATION).fullmatch(value):
        parts = compiled(rf"({_NUMBER}) ?(ms|mil|[smhd])").findall(value)
        wait = sum(float(number) * _UNITS[unit] for number, unit in parts)
    elif (moment := _date(value.upper())) is not None:
        wait = moment - now
    else:
        return None
    return round(min(max(wait, 0.0), _LONGEST), 9)


def _date(value: str) -> float | None:
    from email.utils import parsedate_to_datetime  # slow to import, and seldom needed

    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        try:
            moment = parse(value)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError):
            continue
    return None
