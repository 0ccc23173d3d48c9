"""The conversations that one handler has under way, and those that its earlier attempts had."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

from attrs import Factory, define

from fsm import Advice, Attempt, Kind, Watchdog, guidance
from fsm.ports.handle import Recorder, as_text

from .apis import Api, Body, Item, ToolCall, is_system, plain, text_of, tools_of
from .requests import TOPIC, Note, added_by

_REMEMBERED = 64  # conversations that have come to an answer, and may still go on
_PASSING = Kind.TRANSIENT, Kind.TRANSIENT_IPC
_FAULTS_OF_A_CONVERSATION = Kind.INVALID_INPUT, Kind.CONTEXT_DRIFT  # such as a full context window
_STANDS = "The tool calls above have been made, and stand. Go on from them."


class Asked(NamedTuple):
    """A tool call that has been left to the handler."""

    call: ToolCall
    shown: Any  # from `Recorder.shown`
    advice: Advice


class Hidden(NamedTuple):
    """Turns that the model has seen, and this run of the handler has not."""

    position: int  # among the handler's own messages
    after: Item
    items: list[Item]


@define(eq=False)
class Turn:
    """A conversation's latest request."""

    api: Api
    own: list[Item]  # as the handler gave them, in plain form
    watchdog: Watchdog
    hidden: list[Hidden] = Factory(list)
    id: str | None = None  # of its note
    sent: list[Item] = Factory(list)  # as the model got them, in plain form
    settings: Body = Factory(dict)
    asked: list[Asked] = Factory(list)

    def with_hidden(self, items: list[Item]) -> list[Item]:
        """Turns whose place the handler has dropped from its messages are dropped with it."""
        for position, after, hidden in reversed(self.hidden):
            if self.own[position - 1 : position] != [after]:
                position = self.own.index(after) + 1 if after in self.own else 0
            items = items[:position] + hidden + items[position:] if position else items
        return items

    def hide(self, items: list[Item]) -> None:
        self.hidden = [*self.hidden, Hidden(len(self.own), self.own[-1], items)]

    def is_start_of(self, own: list[Item]) -> bool:
        """Instructions may tell the time, and so differ at each turn."""
        pairs = zip(self.own, own, strict=False)
        is_same = all(a == b or (is_system(a) and is_system(b)) for a, b in pairs)
        return is_same and len(own) > len(self.own)


class Conversations:
    def __init__(self, attempt: Attempt, recorder: Recorder) -> None:
        self.work = recorder.key[:12]
        self.unfinished: dict[str, str] = {}  # the model of each background response, by its id
        self._notes = attempt.notes(TOPIC)
        self._turns: list[Turn] = []
        self._taken: set[str] = set()  # earlier conversations, by their first request

    @staticmethod
    def of(attempt: Attempt, recorder: Recorder) -> "Conversations":
        cache: dict[Any, Conversations] = recorder.cache
        return cache.get(TOPIC) or cache.setdefault(TOPIC, Conversations(attempt, recorder))

    # --- Under way

    def before(self, api: Api, own: list[Item]) -> Turn | None:
        """The request that one with these messages goes on from."""
        answered = {result.id for item in own[-100:] for result in api.results(item)}

        def fit(turn: Turn) -> tuple[bool, bool, int]:
            has_results = any(asked.call.id in answered for asked in turn.asked)
            return turn.is_start_of(own), has_results, len(turn.own)

        fits = [(fit(turn), turn) for turn in list(self._turns) if turn.api is api]
        best, turn = max(fits, key=lambda pair: pair[0], default=((False, False, 0), None))
        return turn if any(best[:2]) else None

    @property
    def latest(self) -> Turn | None:
        return self._turns[-1] if self._turns else None

    def keep(self, turn: Turn, instead_of: Turn | None) -> None:
        idle = [each for each in list(self._turns) if not each.asked][:-_REMEMBERED]
        for each in instead_of, *idle:
            with suppress(ValueError):  # another thread may have been quicker
                self._turns.remove(each)  # type: ignore[arg-type]
        self._turns.append(turn)

    # --- In the log

    @cached_property
    def _by_id(self) -> dict[str, Note]:
        return {note["id"]: note for note in self._notes}

    @cached_property
    def _by_after(self) -> dict[str, Note]:
        return {note["after"]: note for note in self._notes if "opening" not in note}

    def after(self, request: str) -> Note | None:
        """The request that had the results of this one's tool calls."""
        return self._by_after.get(request)

    def _back_from(self, note: Note | None) -> Iterator[Note]:
        while note:
            yield note
            note = self._by_id.get(note["after"])

    @cached_property
    def _by_prompt(self) -> dict[int, dict[tuple[str, str], list[list[Note]]]]:
        """Each opening, with all that led to it: by its first prompt's length, digest and tools."""
        index: dict[int, dict[tuple[str, str], list[list[Note]]]] = {}
        for note in reversed(self._notes):
            if "opening" in note:
                chain = list(self._back_from(note))[::-1]
                first = chain[0].get("opening") or note["opening"]
                alike = index.setdefault(first["length"], {})
                alike.setdefault((first["prompt"], first["tools"]), []).append(chain)
        return index

    def earlier(self, attempt: Attempt, opening: Body, prompt: str) -> list[Note]:
        """The requests, oldest first, of the conversation that a new one is to go on from.

        That has the same tools and prompt. Its instructions may differ, and after a rejection the
        prompt may have more at its end.
        """

        def is_again(note: Note) -> bool:
            return bool(note["work"] == self.work and note["opening"] == opening)

        def rank(chain: list[Note]) -> tuple[bool, bool]:
            instructions = chain[-1]["opening"]["instructions"]
            return is_again(chain[-1]), instructions == opening["instructions"]

        free = [
            chain
            for length, alike in self._by_prompt.items()
            if length == len(prompt) or prompt[length : length + 1].isspace()
            for chain in alike.get((digest(prompt[:length]), opening["tools"]), ())
            if chain[0]["id"] not in self._taken
            and (length == len(prompt) or chain[0]["work"] != self.work)
        ]
        if not (chain := list(max(free, key=rank, default=()))):
            return []
        self._taken.add(chain[0]["id"])
        if is_again(chain[-1]):  # it is replayed from there
            return chain
        setbacks = (each.kind for each in reversed(attempt.history) if each.kind not in _PASSING)
        if chain[-1]["work"] != self.work and next(setbacks, None) in _FAULTS_OF_A_CONVERSATION:
            return []
        while following := self.after(chain[-1]["id"]):
            chain.append(following)
        return chain


def digest(data: Any) -> str:
    return sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:24]


def prompt_of(attempt: Attempt, own: list[Item]) -> str:
    """The messages as one text, less their instructions and what this attempt was told."""
    text = text_of([item for item in own if not is_system(item)])
    return text.replace(guidance(attempt), "").strip()


def opening_of(own: list[Item], settings: Body, prompt: str) -> Body:
    instructions = [settings.get(key) for key in ("system", "instructions", "systemInstruction")]
    return {
        "whole": digest([own, settings]),
        "prompt": digest(prompt),
        "length": len(prompt),
        "tools": digest(tools_of(settings)),
        "instructions": digest([instructions, list(filter(is_system, own))]),
    }


def turns_of(notes: list[Note]) -> list[Item]:
    return [plain(item) for note in notes for item in added_by(note)]


def going_on(api: Api, attempt: Attempt) -> list[Item]:
    """What follows the turns of an attempt whose answer was not accepted."""
    answer = as_text(attempt.previous or attempt.output or "(No answer.)")
    told = f"{guidance(attempt)}\n\n{_STANDS}".strip()
    return [api.message("assistant", answer), api.message("user", told)]
