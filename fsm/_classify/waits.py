"""Reads how long an error asks us to wait."""

from collections.abc import Mapping
from datetime import UTC, datetime

from .._durations import seconds_in
from .clock_times import stated_moment
from .patterns import compiled

_LONGEST = 1e9  # seconds. A number past it is a Unix time, and past 1,000 times it, one in ms.
_NUMBER = r"\d{1,13}(?:\.\d{1,12})?"
_UNIT = r"(?:milliseconds?|ms|sec(?:ond)?s?|s|min(?:ute)?s?|m|hours?|hrs?|h|days?|d)(?![a-z])"
_DURATION = rf"(?:{_NUMBER} ?{_UNIT},? ?(?:and )?){{1,4}}"
_HOW_LONG = rf"\W{{1,6}}(?:about |at least |approximately )?({_DURATION})"
_ASKED = rf"(?:(?:again|retry) (?:in|after)|retry.?delay|(?<!lock )wait(?: for| of)?){_HOW_LONG}"
_REFILLED = rf"(?:resets?|available|back|refresh(?:es)?) (?:in|after){_HOW_LONG}"
_PROTOBUF = r"retry_delay \{\s{0,16}(?:seconds: (\d{1,9}))?\s{0,16}(?:nanos: (\d{1,9}))?"
_ISO_DATE = r"\d{4}-[\d-]{5}t[\d:.+-]{7,24}\dz?"
_RESET = (
    rf"resets?_in_seconds\W{{1,6}}({_NUMBER})"
    rf"|(?:limit[^|\n]{{0,40}}\||(?:resets?|again).?(?:at|time)\W{{1,6}})(\d{{10,13}}\b|{_ISO_DATE})"
)
_QUOTED_HEADER = (
    r"(retry[-_ ]?after(?:[-_]ms)?|x-ratelimit-(?:reset|remaining))\W{1,6}"
    rf"({_DURATION}|{_ISO_DATE}|{_NUMBER}|\w{{3}}, [\w :]{{20}} gmt)"
)


def retry_after(headers: Mapping[str, str], now: float) -> float | None:
    """`headers` have lower-case names."""
    for name in ("retry-after-ms", "x-ms-retry-after-ms"):
        if compiled(_NUMBER).fullmatch(headers.get(name, "")):
            return min(float(headers[name]) / 1000, _LONGEST)
    return _seconds(headers.get("retry-after", ""), now)


def until_reset(headers: Mapping[str, str], now: float, *, limited: bool) -> float | None:
    """`limited` is whether the status is one of a rate limit."""
    resets = [
        _seconds(value, now)
        for name, value in headers.items()
        if compiled("rate-?limit(?!.*overage).{0,32}reset").search(name)
        and _is_used_up(name, headers, limited)
    ]
    return max((wait for wait in resets if wait is not None), default=None)


def _is_used_up(reset: str, headers: Mapping[str, str], limited: bool) -> bool:
    """Services send reset times with every reply, so one counts only if its allowance is gone."""
    if remaining := headers.get(reset.replace("reset", "remaining")):
        return remaining == "0"
    statuses = [value for name, value in headers.items() if compiled("limit.*status").search(name)]
    if own := headers.get(reset.replace("reset", "status")):
        statuses = [own]
    return not any(s.startswith("allowed") for s in statuses) if statuses else limited


def from_text(text: str, now: float, *, limited: bool) -> float | None:
    lower = text.lower()
    if asked := compiled(_ASKED).findall(lower) or compiled(_REFILLED).findall(lower):
        return _seconds(asked[-1], now)
    if (delay := compiled(_PROTOBUF).search(lower)) and any(delay.groups()):
        return int(delay[1] or 0) + int(delay[2] or 0) / 1e9
    if reset := compiled(_RESET).search(lower):
        return _seconds(reset[1] or reset[2], now)
    if (moment := stated_moment(text, now)) is not None:
        return min(max(moment - now, 0.0), _LONGEST)
    quoted = {_header_name(name): value for name, value in compiled(_QUOTED_HEADER).findall(lower)}
    wait = retry_after(quoted, now)
    return until_reset(quoted, now, limited=limited) if wait is None else wait


def _header_name(name: str) -> str:
    return compiled("retry.?after").sub("retry-after", name).replace("_", "-")


def _seconds(value: str, now: float) -> float | None:
    """Reads seconds, a duration with units, a Unix time or a date, as a wait from `now`."""
    value = value.strip().lower()
    if not value:
        return None
    if compiled(_NUMBER).fullmatch(value):
        wait = float(value)
        if wait > _LONGEST:
            wait = (wait / 1000 if wait > _LONGEST * 1000 else wait) - now
    elif compiled(_DURATION).fullmatch(value):
        wait = seconds_in(value.removesuffix(" and")) or 0.0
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
