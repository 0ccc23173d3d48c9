"""One model request of a handler, from its body to the reply that the handler is given.

The handler's own code runs the tools, so whatever reply it is given, it will act on. A reply that
asks for an unmarked tool which has run is therefore kept from it. The turn is finished here, from
the log, and the handler gets the first reply that is safe. Its later requests have the hidden turns
put back, so the model sees one whole conversation.
"""

import json
import re
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from attrs import evolve, frozen

from fsm import Attempt, Kind, Service, StageError, Watchdog
from fsm.ports.handle import Recorder, Reply, Unrecorded, procedure, read_json

from . import apis, requests, turns
from .apis import Body, Item, Result, ToolCall
from .receiving import Answer, Garbled, Receiver, Steps
from .requests import Note
from .turns import Asked, Conversations, Turn

_ON_THE_SERVER = "previous_response_id", "conversation"  # with these, only new messages are sent
_ANSWER_TOOLS = {"final_answer", "final_result", "set_model_response"}  # the frameworks' own
_ERROR = re.compile(r"""\W{0,3}(?:\w*error|\w*exception|traceback|\w*timeout|failed)\b""", re.I)
_NO_RESULT = "This call has no result yet. Make it again: nothing will be done twice."


@frozen
class Options:
    uses: Service | None
    prices: Mapping[str, tuple[float, float]]
    partial: bool


class Exchange:
    def __init__(
        self, attempt: Attempt, recorder: Recorder, options: Options, receiver: Receiver
    ) -> None:
        self.attempt, self.recorder, self.options = attempt, recorder, options
        self.receiver, self.api = receiver, receiver.api
        self.conversations = Conversations.of(attempt, recorder)

    def answer(self, body: Body, items: list[Item], model: str) -> Steps:
        self.model, self.body = model, body
        self.settings = {key: value for key, value in body.items() if key != self.api.key}
        own, self._given_settings = list(map(apis.plain, items)), self.settings
        before = self.conversations.before(self.api, own)
        self.base = before or self.conversations.latest
        self.turn = turn = Turn(self.api, own, before.watchdog if before else self._watchdog())
        turn.hidden = before.hidden if before else []
        self.link: Note = {"after": None, "added": 0}
        # A step or an effect round the request stands for the tools that are run within it.
        has_tools = not self.recorder.is_within_a_call
        if has_tools and before and before.asked:
            yield from self._end_turn(before)
        elif has_tools and body.get("tools"):
            self._go_on_from_an_earlier_attempt()
        self.items = turn.with_hidden(items)
        while True:
            answer = yield from self._ask()
            reply = json.loads(answer.text)
            if reply.get("status") in ("queued", "in_progress"):
                self.conversations.unfinished[reply["id"]] = model
            if not has_tools or (yield from self._may_be_given(answer, reply)):
                self.conversations.keep(turn, before)
                return answer
            if self.receiver.has_given:
                yield from self.recorder.save()
                raise StageError(
                    Kind.TRANSIENT, "a streamed answer asks for a call that is not run"
                )

    def _watchdog(self) -> Watchdog:
        watchdog = Watchdog(self.attempt, tools=apis.tools_of(self.settings), max_corrections=1)
        watchdog.tools_are_recorded = True
        return watchdog

    # --- Before it is sent

    def _end_turn(self, before: Turn) -> Steps:
        """This request has the results of the last reply's tool calls."""
        own, asked, before.asked = self.turn.own, before.asked, []
        last = before.own[-1] if before.own else None
        if before.is_start_of(own):
            added = own[len(before.own) :]
        else:
            added = own[len(own) - own[::-1].index(last) :] if last in own else own
        results = [result for item in added for result in self.api.results(item)]
        self.link = {"after": before.id, "added": len(added)}
        self.link["made"] = [id for each in asked for id in each.shown.made]
        self.link["reached"] = [id for each in asked for id in (each.shown.id, *each.shown.during)]
        found = [
            _take(results, each.call) or Result("", apis.text_of(added[-1:])) for each in asked
        ]
        try:
            for each, result in zip(asked, found, strict=True):
                with suppress(StageError):  # the doubt stops the next call, once all have ended
                    each.shown.end(result.content, failed=_is_error(result))
            for each, result in zip(asked, found, strict=True):
                before.watchdog.after(each.advice, result.content).raise_for_stop()
        except StageError:
            yield from self.recorder.save()
            raise
        self.link["is_urgent"] = not all(each.shown.made for each in asked)

    def _go_on_from_an_earlier_attempt(self) -> None:
        turn, conversations = self.turn, self.conversations
        prompt = turns.prompt_of(self.attempt, turn.own)
        opening = self.link["opening"] = turns.opening_of(turn.own, self.settings, prompt)
        notes = conversations.earlier(self.attempt, opening, prompt)
        if not (turn.own and any(note["added"] for note in notes)):
            return
        with suppress(LookupError):
            self.recorder.pass_over([], [id for note in notes for id in _calls_of(note)])
            is_new_work = notes[-1]["work"] != conversations.work
            closing = turns.going_on(self.api, self.attempt) if is_new_work else []
            kept = [note for note in notes if note.get("previous")][-1:]  # on the server
            if kept:
                self.settings = self.settings | {"previous_response_id": kept[0]["previous"]}
                notes = notes[notes.index(kept[0]) :]
            turn.hide(turns.turns_of(notes) + closing)
            self.link |= {"after": notes[-1]["id"], "added": len(closing)}

    # --- Sending it

    def _ask(self) -> Steps:
        turn, receiver = self.turn, self.receiver
        sent, id, is_noted = list(map(apis.plain, self.items)), uuid.uuid4().hex[:12], False
        is_as_given = not turn.hidden and self.settings is self._given_settings
        body = self.body if is_as_given else self.settings | {self.api.key: self.items}

        def send() -> Steps:
            nonlocal is_noted
            if not is_noted:
                is_noted = True
                yield from self._note(id, sent)
            return evolve((yield from receiver.ask(body)), request=id)

        answer = yield from self._request([receiver.url, self.settings, sent], send)
        turn.id, turn.sent, turn.settings, self.base = answer.request, sent, self.settings, turn
        return answer

    def _request(self, identity: Any, send: Callable[[], Steps]) -> Steps:
        receiver, options = self.receiver, self.options
        service = options.uses or f"{urlsplit(receiver.url).netloc}/{self.model}"[:200]
        how = procedure(send), self._read, Answer.kept, Answer.restored
        terms: Body = {"uses": service, "prices": options.prices, "partial": options.partial}
        for is_last in False, True:
            try:
                return (yield from self.recorder.request(identity, *how, **terms))
            except Garbled as error:
                if is_last or receiver.has_given:
                    raise StageError(Kind.TRANSIENT, error.reason) from None

    def _read(self, _: Answer) -> Reply:
        reply = self.receiver.reply
        is_own = self.model in self.options.prices or not reply.model
        return evolve(reply, model=self.model) if is_own else reply

    def _note(self, id: str, sent: list[Item]) -> Steps:
        base, link = self.base, dict(self.link)
        is_urgent = link.pop("is_urgent", False)
        note = {"id": id, "url": self.receiver.url, "work": self.conversations.work} | link
        note["base"], note["previous"] = base and base.id, self.settings.get("previous_response_id")
        note["settings"] = requests.changed_settings(self.settings, base.settings if base else {})
        note["items"] = requests.packed(sent, base.sent if base else [], link["added"])
        self.attempt.note(requests.TOPIC, note, save="later")
        if is_urgent:  # only this shows that an unmarked tool has run
            yield from self.recorder.save()

    # --- Its reply

    def _may_be_given(self, answer: Answer, reply: Body) -> Steps:
        """If not, `self.items` is the request that follows its turn."""
        if not (calls := apis.calls_in(self.api, reply)):
            return True
        choices, asked, results = apis.must_call(self.settings), [], []
        for call in calls:
            advice = self.turn.watchdog.before(call.name, call.arguments)
            advice.raise_for_stop()
            if advice.action == "correct":
                results.append([advice.reason])
                continue
            shown = self.recorder.shown(call.name, _named(call.arguments), choices > 0)
            is_answer = choices == 1 or call.name in _ANSWER_TOOLS
            results.append(made := (yield from shown.recall(is_answer=is_answer)))
            asked.append(Asked(call, shown, advice))
            if made:
                self.turn.watchdog.after(advice, made[0]).raise_for_stop()
        if any(results):
            given = [(c, r[0] if r else _NO_RESULT) for c, r in zip(calls, results, strict=True)]
            self._finish_turn(answer, reply, given, [each.shown.id for each in asked])
            return False
        self.turn.asked = asked
        if [each for each in asked if each.shown.begin()]:
            yield from self.recorder.save()
        return True

    def _finish_turn(
        self, answer: Answer, reply: Body, results: list[tuple[ToolCall, Any]], ids: list[str]
    ) -> None:
        """As it was finished before, if the log has that. Otherwise with the calls' results."""
        turn, note = self.turn, self.conversations.after(answer.request)
        if note and (items := requests.unpacked(note["items"], turn.sent)):
            added, previous = requests.added_by(note), note["previous"]
            self.recorder.pass_over(note["made"], note["reached"])
            self.link = {key: note[key] for key in ("after", "added", "made", "reached")}
        else:
            added, previous = self.api.answering(results), None
            if not any(map(self.settings.get, _ON_THE_SERVER)):
                added = [*map(apis.plain, self.api.said(reply)), *added]
                items = turn.sent + added
            else:
                items, previous = added, self.settings.get("previous_response_id") and reply["id"]
            self.link = {"after": answer.request, "added": len(added), "made": [], "reached": ids}
        if previous:
            self.settings = self.settings | {"previous_response_id": previous}
        turn.hide(added)
        self.items = items

    # --- A background response

    def poll(self) -> Steps:
        """The reply is recorded and charged once it is finished."""

        def send() -> Steps:
            answer = yield from self.receiver.ask({})
            if self.receiver.reply.is_unfinished:
                raise Unrecorded(answer)
            return answer

        self.model = self.conversations.unfinished[self.receiver.url.rpartition("/")[2]]
        return self._request(self.receiver.url, send)


def _take(results: list[Result], call: ToolCall) -> Result | None:
    found = next((result for result in results if result.id == call.id), None)
    if found:
        results.remove(found)
    return found


def _is_error(result: Result) -> bool:
    return result.is_error or bool(_ERROR.match(apis.text_of(result.content)))


def _calls_of(note: Note) -> list[str]:
    return [*note.get("made", ()), *note.get("reached", ())]


def _named(arguments: Any) -> dict[str, Any]:
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = read_json(arguments or "{}")
    return arguments if isinstance(arguments, dict) else {"input": arguments}
