"""An Apprise URL as a channel of `notify`. The URL is a secret, so nothing here shows it."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fsm import DefinitionError, Escalation

from ._extras import needs_extra

with needs_extra("notify", "a URL in notify"):
    import apprise

_captured: ContextVar[list[str] | None] = ContextVar("fsm_apprise", default=None)
_CAUSE = re.compile(r"error=(\d{3})\b|connection error", re.IGNORECASE)


def _keep_from_the_log(record: logging.LogRecord) -> bool:
    if (messages := _captured.get()) is not None and record.levelno >= logging.WARNING:
        messages.append(record.getMessage())
    return messages is None


logging.getLogger("apprise").addFilter(_keep_from_the_log)


@contextmanager
def _capturing_logs() -> Iterator[list[str]]:
    """Keeps this call's records out of the log, since they hold the URL and its token."""
    messages: list[str] = []
    token = _captured.set(messages)
    try:
        yield messages
    finally:
        _captured.reset(token)


def channel_for(url: str) -> Callable[[Escalation], None]:
    sender = apprise.Apprise()
    with _capturing_logs():
        if not sender.add(url):
            raise DefinitionError(
                "Apprise cannot use this URL: its scheme is unknown, or a part is wrong or missing"
            )
    service = " and ".join(str(each.service_name) for each in sender)

    def send(escalation: Escalation) -> None:
        title, _, body = escalation.notice.partition("\n")
        with _capturing_logs() as messages:
            sent = sender.notify(
                body, title, apprise.NotifyType.WARNING, body_format=apprise.NotifyFormat.TEXT
            )
        if not sent:
            cause = _CAUSE.search("\n".join(messages))
            why = cause and (f"HTTP {cause[1]}" if cause[1] else "no connection")
            raise ConnectionError(f"sending by {service} failed" + (f": {why}" if why else ""))

    return send
