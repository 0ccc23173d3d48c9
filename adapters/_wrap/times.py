"""Telling a reading of the clock in a prompt from a time that the prompt is about."""

import re
import time
from datetime import UTC, datetime, timedelta, tzinfo

_TIME = re.compile(
    r"(?<![\d.:])(?:(?P<epoch>\d{10})(?:\.\d+)?|(?:(?P<date>\d{4}-\d\d-\d\d)[T ])?"
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)?"
    r"(?: ?(?P<half>[AP]M)\b)?(?P<zone>[+-]\d\d:?\d\d)?)(?!\d)",
    re.I,
)


def without_readings(text: str, since: float) -> str:
    """Leaves out each time that the clock has shown since then."""
    return _TIME.sub(lambda found: "\0" if _is_reading(found, since) else found[0], text)


def _is_reading(found: re.Match[str], since: float) -> bool:
    now = time.time()
    if found["epoch"]:
        return int(since) <= int(found["epoch"]) <= now
    since -= since % (1 if found["second"] else 60)
    try:
        zones = [datetime.strptime(found["zone"], "%z").tzinfo] if found["zone"] else [None, UTC]
        return any(since <= _moment(found, zone, now) <= now for zone in zones)
    except (ValueError, OverflowError, OSError):  # it only looks like a time
        return False


def _moment(found: re.Match[str], zone: tzinfo | None, now: float) -> float:
    """Without a date, it is the last one up to now."""
    hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].upper() == "PM")
    day = datetime.fromtimestamp(now, zone)
    if found["date"]:
        day = datetime.fromisoformat(found["date"]).replace(tzinfo=zone)
    moment = day.replace(hour=hour, minute=minute, second=second, microsecond=0)
    is_yesterday = not found["date"] and moment.timestamp() > now
    return (moment - timedelta(days=is_yesterday)).timestamp()
