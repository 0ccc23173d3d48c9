"""Keeps a replayed conversation from going into an OpenAI Agents SDK session a second time."""

from collections import Counter
from typing import Any

from .recording import Calls

_ALL = 2**31 - 1  # a session may have a default limit


async def as_it_was(session: Any, calls: Calls) -> Any:
    """The session as this agent run first found it."""
    items = await session.get_items(_ALL)
    length = await calls.recorder.step("session", calls.scope, lambda: len(items))
    return _Replayed(session, items[:length], items[length:]) if len(items) > length else session


class _Replayed:
    def __init__(self, session: Any, seen: list[Any], stored: list[Any]) -> None:
        self._session, self._seen = session, seen
        self._stored = Counter(map(_gist, stored))  # by an earlier execution, and not yet met again

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    async def get_items(self, limit: int | None = None) -> list[Any]:
        if limit is None:
            limit = getattr(getattr(self._session, "session_settings", None), "limit", None)
        return self._seen[0 if limit is None else max(len(self._seen) - limit, 0) :]

    async def add_items(self, items: list[Any]) -> None:
        self._seen += items
        new = []
        for item in items:
            if self._stored[gist := _gist(item)]:
                self._stored[gist] -= 1
            else:
                new.append(item)
        await self._session.add_items(new)

    async def pop_item(self) -> Any:
        del self._seen[-1:]
        return await self._session.pop_item()


def _gist(item: Any) -> tuple[Any, ...]:
    """What stays of an item that a session gives back in its own form, as OpenAI's server does."""
    content = item.get("content") or ""
    parts = [content] if isinstance(content, str) else [part.get("text") or "" for part in content]
    return item.get("role") or item.get("type"), item.get("call_id"), "".join(parts)
