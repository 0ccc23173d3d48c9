"""Format 2 keeps what a command printed as a note. It is read as if it had been emitted."""

from .._machine.inputs import Emitted, Input, Noted


def as_emitted(news: Input) -> Input:
    """Any other input is given back as it is."""
    if not (isinstance(news, Noted) and news.topic == "printed"):
        return news
    command, printed = news.data["command"], news.data["printed"]
    pieces = ({"command": command, "stream": stream, "text": text} for stream, text in printed)
    return Emitted(news.action, tuple(pieces))
