"""Reads a reset time that is written for people, such as "resets Oct 9, 4pm (Europe/Lisbon)"."""

import re
from datetime import datetime, timedelta, timezone, tzinfo

from .patterns import compiled

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
# Abbreviations with one meaning. IST, CST and BST each have several, and give no time.
_OFFSETS = {"UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "JST": 9, "KST": 9}
_OFFSETS |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_JUST_PASSED = 120  # seconds. A time shown to the minute may be behind us, and not mean tomorrow.

_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_STATED = (
    r"(?i)\b(?:resets?|again|retry|access|available|until|renews?|refresh(?:es)?):? "
    r"(?:(?:at|on|after) )?(?:today |(?P<tomorrow>tomorrow) )?"
    rf"(?:(?P<weekday>{'|'.join(_WEEKDAYS)})[a-z]{{0,6}},? )?"
    r"(?:(?:(?P<iso>\d{4}-\d\d-\d\d)|"
    rf"(?P<date>{_MONTH} \d\d?(?:st|nd|rd|th)?|\d\d? {_MONTH})(?:,? (?P<year>\d{{4}}))?),? )?"
    r"(?:at )?(?:midnight|(?P<hour>\d\d?)(?=:\d\d|\s?[ap]\.?m\b)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d))?)?(?:\s?(?P<half>[ap])\.?m\b\.?)?)"
    r"(?: ?\(?(?-i:(?P<place>[A-Z][a-z]+/[\w/+-]{1,40})|(?P<letters>[A-Z]{1,3}T|UTC)\b)?"
    r"(?P<offset>[+-]\d\d?(?::?\d\d)?)?)?"
)


def stated_moment(text: str, now: float) -> float | None:
    """The Unix time at which `text` says to come back. With no zone, it is this machine's."""
    if not (said := compiled(_STATED).search(text)):
        return None
    try:
        return _next(said, datetime.fromtimestamp(now - _JUST_PASSED, _zone(said))).timestamp()
    except (ValueError, LookupError, OverflowError, OSError):  # no such time, or no such zone
        return None


def _next(said: re.Match[str], start: datetime) -> datetime:
    """The first moment from `start` on that fits what was said."""
    hour, minute, second = (int(said[part] or 0) for part in ("hour", "minute", "second"))
    if said["half"]:
        hour = hour % 12 + (12 if said["half"].lower() == "p" else 0)
    moment = start.replace(hour=hour, minute=minute, second=second, microsecond=0)
    if said["iso"]:
        return datetime.combine(datetime.fromisoformat(said["iso"]), moment.timetz())
    if date := (said["date"] or "").lower():
        month = next(n for n, name in enumerate(_MONTHS, 1) if name in date)
        year = int(said["year"] or start.year + (month < start.month))
        return moment.replace(year, month, int(compiled(r"\D").sub("", date)))
    if said["weekday"]:
        moment += timedelta((_WEEKDAYS.index(said["weekday"].lower()) - start.weekday()) % 7)
        return moment if moment >= start else moment + timedelta(7)
    return moment + timedelta(1) if said["tomorrow"] or moment < start else moment


def _zone(said: re.Match[str]) -> tzinfo | None:
    from zoneinfo import ZoneInfo  # slow to import, and seldom needed

    if said["place"]:
        return ZoneInfo(said["place"])
    if offset := said["offset"]:
        hours, minutes = compiled(r"(\d\d??):?(\d\d)?$").findall(offset)[0]
        ahead = timedelta(hours=int(hours), minutes=int(minutes or 0))
        return timezone(-ahead if offset[0] == "-" else ahead)
    return timezone(timedelta(hours=_OFFSETS[said["letters"]])) if said["letters"] else None
