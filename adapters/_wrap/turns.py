"""The conversations that one handler has under way.

A *turn* is a reply that asks for tools, and their results. HTTP does not say which conversation a
request belongs to, so it is known by the messages that it begins with, or by the calls it answers.
"""

import re
from itertools import starmap
from typing import Any, NamedTuple

from attrs import Factory, define

from fsm import Advice, Attempt, Watchdog
from fsm.ports.handle import Recorder

from .._model_calls import as_object, since_answer
from .apis import (
    Api,
    Body,
    Item,
    Result,
    ToolCall,
    ids_in,
    is_answer,
    is_system,
    start_of_turn,
    text_of,
    tools_of,
)
from .earlier import Earlier
from .requests import NO_REQUEST, TOPIC, Link, Request

_REMEMBERED = 64  # conversations that have come to an answer, and may still go on
_ERROR = re.compile(  # smolagents puts the call's id first
    r"(?:Call id: .*\n)?(?:\w*error|\w*exception|traceback|\w*timeout|failed)\b", re.I
)
# As in "Tool pay failed: ...", "An error occurred: ...", "[ERROR] ..." or a printed dict.
_HEADING = re.compile(r"\W*(?:[a-z_]+ ){0,3}(?:error|exception|failed)(?: \w+){0,3}'?[:\]]", re.I)


class Asked(NamedTuple):
    """A tool call that has been left to the handler."""

    call: ToolCall
    shown: Any  # from `Recorder.shown`
    watchdog: Watchdog
    advice: Advice


class Hidden(NamedTuple):
    """Turns that the model has seen, and this run of the handler has not."""

    position: int  # among the handler's own messages
    after: Item  # the message before them
    items: list[Item]


@define(eq=False)
class Conversation:
    """One as it stands at a request of the handler's."""

    api: Api
    own: list[Item]  # the handler's messages, in plain form
    sent: Request  # the latest, with which the next is compared
    hidden: tuple[Hidden, ...] = ()
    watchdogs: dict[str, Watchdog] = Factory(dict)  # by the tools on offer
    asked: list[Asked] = Factory(list)  # until a request with their results is answered
    has_results: bool = False
    said: str = ""  # in reply

    def is_start_of(self, own: list[Item]) -> bool:
        """Instructions may tell the time, and so differ at each turn."""
        if len(own) < len(self.own) or not self.own:
            return False
        *pairs, (ours, theirs) = zip(self.own, own, strict=False)
        has_more = _is_same(ours, theirs) and len(own) > len(self.own)
        return bool(has_more or _error_added(ours, theirs)) and all(starmap(_is_same, pairs))

    def hide(self, items: list[Item]) -> None:
        if self.own:  # with none, they are all on the server
            if self.hidden and self._is_latest(self.hidden[-1]):
                self.hidden, items = self.hidden[:-1], self.hidden[-1].items + items
            self.hidden += (Hidden(len(self.own), self.own[-1], items),)

    def _is_latest(self, hidden: Hidden) -> bool:
        return hidden.position == len(self.own) and hidden.after == self.own[-1]

    def hide_as_in(self, request: Request, added: list[Item]) -> None:
        """If the handler had shortened the conversation for this request, it stays as short."""
        if request.plain[: len(self.sent.plain)] != self.sent.plain:
            hidden = self.hidden
            self.hidden = tuple(each for each in hidden if not self._is_latest(each))
            had = self.with_hidden(self.own)
            if (known := ids_in(self.api, *had)).isdisjoint(ids_in(self.api, *added)):
                new = (item for item in request.plain if item not in had)
                added = [item for item in new if known.isdisjoint(ids_in(self.api, item))]
            else:  # its calls have no ids of their own
                self.hidden = hidden
        self.hide(added)

    def with_hidden(self, items: list[Item]) -> list[Item]:
        """Turns whose place the handler has dropped from its messages are dropped with it."""
        items = list(items)
        for position, after, hidden in reversed(self.hidden):
            there = self.own[position - 1] if position <= len(self.own) else {}
            if error := _error_added(after, there):
                items[position - 1 : position] = after, *hidden, self.api.message("user", error)
            elif at := position if _is_same(there, after) else self._behind(after):
                items[at:at] = hidden
        return items

    def _behind(self, item: Item) -> int:
        """The position after a message, whose tool result the handler may have shortened."""
        if item in self.own:
            return self.own.index(item) + 1
        ids = ids_in(self.api, item)
        alike = (n for n, each in enumerate(self.own, 1) if ids and ids_in(self.api, each) == ids)
        return max(alike, default=0)

    def hidden_for(self, own: list[Item]) -> tuple[Hidden, ...]:
        """The latest belong before the reply that followed them, wherever the handler puts that."""
        if not (start := self._start_of_turn(own)) or self.is_start_of(own):
            return self.hidden
        return tuple(
            Hidden(start, own[start - 1], each.items) if self._is_latest(each) else each
            for each in self.hidden
        )

    def _start_of_turn(self, own: list[Item]) -> int | None:
        return start_of_turn(self.api, own, self.asked[0].call.id) if self.asked else None

    def watchdog(self, attempt: Attempt) -> Watchdog:
        tools = tools_of(self.sent.settings)
        if (watchdog := self.watchdogs.get(str(tools))) is None:
            watchdog = self.watchdogs[str(tools)] = Watchdog(
                attempt, tools=tools, max_corrections=1
            )
            watchdog.tools_are_recorded = True
        return watchdog

    def end_turn(self, own: list[Item]) -> Link:
        """Records the results, in the handler's next messages, of the calls that it was left."""
        added, prose = self._added_in(own)
        asked, is_again, self.has_results = self.asked, self.has_results, True
        results = [result for item in added for result in self.api.results(item)]
        for call, shown, watchdog, advice in () if is_again else asked:
            result = _take(results, call) or Result("", prose)
            shown.end(result.content, failed=_is_error(result))
            watchdog.after(advice, result.content)  # a stop ends the work at its next call
        return Link(
            after=self.sent.id,
            added=len(added),
            made=[id for each in asked for id in each.shown.made],
            reached=list(dict.fromkeys(id for each in asked for id in each.shown.during)),
            own=list(dict.fromkeys(id for each in asked for id in each.shown.own)),
            hidden=not all(each.shown.replays for each in asked),
        )

    def _added_in(self, own: list[Item]) -> tuple[list[Item], str]:
        """The new messages, and the text that stands for any result which they do not name."""
        last, count = self.own[-1] if self.own else {}, len(self.own)
        if not self.is_start_of(own):  # it has changed old messages, or left them on the server
            count = len(own) - own[::-1].index(last) if last in own else 0
            count = count if (start := self._start_of_turn(own)) is None else start
        elif error := _error_added(last, own[count - 1]):
            return own[count - 1 :], error
        return own[count:], text_of(own[count:][-1:])


class Conversations:
    def __init__(self, attempt: Attempt, recorder: Recorder) -> None:
        self.attempt, self.recorder, self.earlier = attempt, recorder, Earlier(attempt, recorder)
        self.in_background: dict[str, Any] = {}  # by a response's id, the `Exchange` that began it
        self.threads: dict[str, Body] = {}  # by a reply's id, a request that has all up to it
        self._lacks_turns = False  # the handler does, of any conversation
        self._all: dict[Conversation, None] = {}  # oldest first

    @staticmethod
    def of(attempt: Attempt, recorder: Recorder) -> "Conversations":
        cache: dict[Any, Conversations] = recorder.cache
        return cache.get(TOPIC) or cache.setdefault(TOPIC, Conversations(attempt, recorder))

    def before(self, api: Api, own: list[Item]) -> Conversation | None:
        """The one that a request with these messages goes on with."""
        answered = {result.id for item in own[-100:] for result in api.results(item)}
        just_answered = ids_in(api, *since_answer(own, is_answer))

        def fit(each: Conversation) -> tuple[bool, bool, bool, int]:
            calls = {asked.call.id for asked in each.asked}
            is_start = each.is_start_of(own)
            return bool(calls & just_answered), is_start, bool(calls & answered), len(each.own)

        fits = {each: fit(each) for each in list(self._all) if each.api is api}
        best = max(fits, key=fits.__getitem__, default=None)
        return best if best and any(fits[best][:3]) else None

    def after(self, before: Conversation | None, api: Api, own: list[Item]) -> Conversation:
        if before:
            return Conversation(api, own, before.sent, before.hidden_for(own), before.watchdogs)
        # Another conversation is likely to have the same tools and instructions.
        return Conversation(api, own, [NO_REQUEST, *(each.sent for each in list(self._all))][-1])

    def is_retold(self, own: list[Item]) -> bool:
        """Whether this is a chat's next message, from a handler that has lost some of its turns."""
        count = len(since_answer(own, is_answer))
        text = text_of(own[-count - 1]) if self._lacks_turns and 0 < count < len(own) else ""
        return bool(text) and any(text in each.said for each in list(self._all))

    def keep(self, conversation: Conversation, instead_of: Conversation | None) -> None:
        """One with hidden turns stays, since the handler may go on from it in a second way."""
        self._lacks_turns |= bool(conversation.hidden)
        if instead_of:
            instead_of.asked = []
            if not instead_of.hidden:
                self._all.pop(instead_of, None)
        for idle in [each for each in list(self._all) if not each.asked][:-_REMEMBERED]:
            self._all.pop(idle, None)
        self._all[conversation] = None


def _is_same(one: Item, other: Item) -> bool:
    return one == other or (is_system(one) and is_system(other))


def _error_added(old: Item, new: Item) -> str:
    """smolagents joins a tool's error to the message before it, and leaves out the call."""
    if old == new or not (text := text_of(new)).startswith(start := text_of(old)):
        return ""
    return rest if _ERROR.match(rest := text[len(start) :].lstrip()) else ""


def _take(results: list[Result], call: ToolCall) -> Result | None:
    if found := next((result for result in results if result.id == call.id), None):
        results.remove(found)
    return found


def _is_error(result: Result) -> bool:
    text = text_of(result.content)
    if (data := as_object(text)) == {"input": text}:
        return bool(result.is_error or _ERROR.match(text) or _HEADING.match(text))
    has_failed = data.get("status") == "error" or any(
        data.get(k) is False for k in ("ok", "success")
    )
    return bool(result.is_error or has_failed or data.get("error"))
