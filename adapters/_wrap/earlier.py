"""The conversations that the log has from a stage's earlier attempts, and going on from one.

A handler that begins again with the very same request needs none of this, since its requests are
replayed. One whose answer was rejected, or whose instructions have changed, would start afresh, and
the model would call its tools again. So it is given the turns of its earlier conversation.
"""

from collections import defaultdict
from functools import cached_property
from itertools import dropwhile

from fsm import Attempt, guidance
from fsm.ports.handle import Recorder

from .._model_calls import STANDS, must_start_afresh, rejected_answer, since_answer
from .apis import (
    Api,
    Body,
    Item,
    instructions_in,
    is_answer,
    is_system,
    may_call,
    text_of,
    tools_of,
)
from .requests import NO_REQUEST, TOPIC, Note, Request, digest, request_in, whole
from .times import without_readings

Chain = list[Note]  # the requests of one conversation, oldest first


class Earlier:
    def __init__(self, attempt: Attempt, recorder: Recorder) -> None:
        self.work = recorder.key[:12]  # which changes when the work is to be done differently
        self._attempt, self._judged, self._began = attempt, recorder.judged, recorder.began
        self._notes = {note["id"]: note for note in attempt.notes(TOPIC)}
        turns = (note for note in self._notes.values() if "opening" not in note)
        self._following = {note.get("after"): note for note in turns}
        self._taken: set[str] = set()  # conversations, by their first request
        # The length of a prompt that has fitted each. A longer one has a later message in it.
        self._fitted: dict[str, int] = {}

    def after(self, request: str) -> Note | None:
        """The request that had the results of this one's tool calls."""
        return self._following.get(request)

    def next_with_tools(self, note: Note) -> Request | None:
        """The first request after this one, in the same work, at which the model could call one."""
        later = dropwhile(lambda each: each is not note, self._notes.values())
        sent = (self.requests[each["id"]] for each in later if each["work"] == note["work"])
        return next((request for request in sent if may_call(request.settings)), None)

    def compared(self, url: str, request: Request) -> tuple[Body, list[Body]]:
        """This request and those that the log has, each of them whole."""
        sent = self.requests
        return whole(url, request), [whole(self._notes[id]["url"], sent[id]) for id in sent]

    @cached_property
    def requests(self) -> dict[str, Request]:
        sent: dict[str, Request] = {}
        for id, note in self._notes.items():
            sent[id] = request_in(note, sent.get(note["base"], NO_REQUEST))
        return sent

    def take(self, items: list[Item], settings: Body, is_retold: bool) -> tuple[Body, Chain]:
        """For a conversation that begins: its opening, and the earlier one that it goes on from.

        That has the same prompt, which after a rejection may have more at its end, or the same but
        for its readings of the clock. Its instructions may differ, or else some of its tools. A
        chat that `is_retold` has another history than it had, and so is known by its last answer
        and what follows that.
        """
        prompt = text_of([item for item in items if not is_system(item)])
        prompt = prompt.replace(guidance(self._attempt), "").strip()
        latest = items[max(len(items) - len(since_answer(items, is_answer)) - 1, 0) :]
        opening: Body = {
            "whole": digest([items, settings]),
            "prompt": self._digest(prompt),
            "length": len(prompt),
            "latest": self._digest(text_of([item for item in latest if not is_system(item)])),
            "tools": sorted(tools_of(settings) or ()),
            "instructions": digest(instructions_in(items, settings)),
        }
        known = opening.copy().items()  # the rest depends on when the request is made
        if (timeless := without_readings(prompt, self._began)) != prompt:
            opening["timeless"] = self._digest(timeless)

        def is_again(note: Note) -> bool:
            return bool(note["work"] == self.work and known <= note["opening"].items())

        def rank(chain: Chain) -> tuple[bool, ...]:
            last = chain[-1]["opening"]
            return is_again(chain[-1]), *(last[k] == opening[k] for k in ("tools", "instructions"))

        alike = [chain for chain in self._alike(prompt) if _is_one_agent(chain, opening)]
        if "timeless" in opening and not alike:
            alike = self._with_same("timeless", opening)
        if is_retold and not alike:
            alike = self._with_same("latest", opening)
        if not (chain := max(alike, key=rank, default=None)):
            return opening, []
        self._taken.add(chain[0]["id"])
        self._fitted.update({each[0]["id"]: len(prompt) for each in alike})
        if is_again(chain[-1]):  # it is replayed from there
            return opening, chain
        if chain[-1]["work"] != self.work and must_start_afresh(self._attempt):
            return opening, []
        while following := self.after(chain[-1]["id"]):
            chain.append(following)
        return opening, chain

    def is_unmistakable(self, chain: Chain) -> bool:
        """Whether this work had no other conversation with the same prompt and tools."""
        first = chain[0]["opening"]
        alike = self._openings[first["length"]][first["prompt"]]
        ours = (each for each in alike if each[-1]["work"] == self.work)
        return sum(each is chain or _is_one_agent(each, first) for each in ours) == 1

    def calls_in(self, chain: Chain) -> tuple[list[str], list[str], list[str]]:
        """For `Recorder.pass_over`. A call of other work that comes again gets its old result."""
        made: list[str] = []
        reached: list[str] = []
        for note in chain:
            (made if note["work"] == self.work else reached).extend(note.get("made", ()))
            reached += note.get("reached", ())
        return made, reached, [id for note in chain for id in note.get("own", ())]

    def closing(self, api: Api, chain: Chain) -> list[Item]:
        """What follows the turns of a conversation whose answer was not accepted."""
        if chain[-1]["work"] == self.work or not any(note.get("added") for note in chain):
            return []
        answer = rejected_answer(self._attempt)
        told = f"{guidance(self._attempt)}\n\n{STANDS}".strip()
        return [api.message("assistant", answer), api.message("user", told)]

    def _digest(self, prompt: str) -> str:
        return digest([prompt, self._judged])  # a gate judges each output anew

    def _alike(self, prompt: str) -> list[Chain]:
        return [
            chain
            for length, chains in self._openings.items()
            if length == len(prompt) or prompt[length : length + 1].isspace()
            for chain in chains[self._digest(prompt[:length])]
            if chain[0]["id"] not in self._taken
            and len(prompt) <= self._fitted.get(chain[0]["id"], len(prompt))
            and (length == len(prompt) or chain[0]["work"] != self.work)
        ]

    def _with_same(self, key: str, opening: Body) -> list[Chain]:
        free = (chain for chain in self._chains if chain[0]["id"] not in self._taken)
        same = (chain for chain in free if chain[0]["opening"].get(key) == opening[key])
        return [chain for chain in same if _is_one_agent(chain, opening)]

    @cached_property
    def _chains(self) -> list[Chain]:
        """Each conversation up to its latest opening.

        The latest work comes first, and its conversations in the order in which they began.
        """
        chains: dict[str, Chain] = {}  # by their first request
        for note in self._notes.values():
            if "opening" in note:
                chain = [note]
                while before := self._notes.get(chain[0].get("after")):
                    chain.insert(0, before)
                chains[chain[0]["id"]] = chain
        ages = {note["work"]: -position for position, note in enumerate(self._notes.values())}
        return sorted(chains.values(), key=lambda chain: ages[chain[-1]["work"]])

    @cached_property
    def _openings(self) -> dict[int, dict[str, list[Chain]]]:
        """Those, by their first prompt's length and digest."""
        index: dict[int, dict[str, list[Chain]]] = {}
        for chain in self._chains:
            first = chain[0]["opening"]
            alike = index.setdefault(first["length"], defaultdict(list))
            alike[first["prompt"]].append(chain)
        return index


def _is_one_agent(chain: Chain, opening: Body) -> bool:
    """A deploy may change an agent's instructions or its tools. With both, it may be another."""
    tools = _last_opening(chain)["tools"]
    shares_a_tool = not set(tools).isdisjoint(opening["tools"])
    return bool(tools == opening["tools"]) or (shares_a_tool and is_as_told(chain, opening))


def is_as_told(chain: Chain, opening: Body) -> bool:
    return bool(_last_opening(chain)["instructions"] == opening["instructions"])


def _last_opening(chain: Chain) -> Body:
    return dict(next(note["opening"] for note in reversed(chain) if "opening" in note))
