"""One model request of a handler, from its body to the reply that the handler is given.

The handler's own code runs the tools, so whatever reply it is given, it will act on. A reply that
asks for an unmarked tool which has run is therefore kept from it. The turn is finished here, from
the log, and the handler gets the first reply that is safe. Its later requests have the hidden turns
put back, so the model sees one whole conversation.
"""

from collections.abc import Callable, Mapping
from functools import cache, partial
from operator import attrgetter
from typing import Any

from attrs import evolve, frozen

from fsm import Kind, Service, StageError
from fsm.ports.handle import Reply, procedure

from .._model_calls import Steps, as_object, service_of
from . import apis, requests
from .apis import Body, Item, ToolCall
from .earlier import Chain
from .receiving import Answer, Garbled, Receiver
from .requests import Link, Request
from .turns import Asked, Conversations

_PREVIOUS = "previous_response_id"  # with this or a "conversation", only new messages are sent
_ANSWER_TOOLS = {"final_answer", "final_result", "set_model_response"}  # the frameworks' own
_NO_RESULT = "This call has no result yet. Make it again: nothing will be done twice."


@frozen
class Options:
    uses: Service | None
    prices: Mapping[str, tuple[float, float]]
    partial: bool


class Exchange:
    def __init__(
        self, conversations: Conversations, options: Options, receiver: Receiver, items: list[Item]
    ) -> None:
        self.receiver, self._api, self._options = receiver, receiver.api, options
        self._all, self._earlier = conversations, conversations.earlier
        self._attempt, self._recorder = conversations.attempt, conversations.recorder
        own = list(map(apis.plain, items))
        self._items, self._before = items, conversations.before(self._api, own)
        self._conversation = conversations.after(self._before, self._api, own)
        # A step or an effect round the request stands for the tools that are run within it.
        self._minds_tools = not self._recorder.is_within_a_call
        self._given = Answer("")  # to the handler, last

    def answer(self, settings: Body) -> Steps:
        conversation, before = self._conversation, self._before
        request = Request(settings, conversation.with_hidden(self._items), Link())
        if self._minds_tools and before and before.asked:
            asking = self._ask(evolve(request, link=before.end_turn(conversation.own)))
        elif self._minds_tools and settings.get("tools"):
            asking = self._open(request)
        else:
            asking = self._ask(request)
        return (yield from self._first_safe((yield from asking)))

    def _first_safe(self, answer: Answer) -> Steps:
        try:
            while self._minds_tools and (request := (yield from self._instead_of(answer))):
                if self.receiver.has_given:  # the start of it, so the handler must begin again
                    reason = "a streamed answer asks for a call that is not run"
                    raise StageError(Kind.TRANSIENT, reason)
                answer = yield from self._ask(request)
        finally:
            yield from self._recorder.save()  # the reply, in one commit with the calls it begins
        if answer.unfinished:
            self._all.in_background[answer.unfinished] = self
        self._all.keep(self._conversation, self._before)
        self._given = answer
        return answer

    # --- A conversation's first request

    def _open(self, request: Request) -> Steps:
        """Asks it with the turns that an earlier attempt had in this conversation."""
        opening, chain = self._earlier.take(request.plain, request.settings)
        is_lost = request.settings.get("conversation")  # its messages are only on the server
        if not chain or is_lost or not self._recorder.pass_over(*self._earlier.calls_in(chain)):
            return (yield from self._ask(evolve(request, link=Link(opening=opening))))
        last, closing = chain[-1], self._earlier.closing(self._api, chain)
        link = Link(opening=opening, after=last["id"], added=len(closing))
        request = evolve(self._with_turns(request, chain, closing), link=link)
        if last["work"] == self._earlier.work and last["step"] != self._name_of(request):
            # Its instructions have changed, but the last reply's tools may have run, or the
            # handler has waited since, and so someone may have answered its words.
            answer = self._recorder.recorded("model", last["step"], Answer.restored)
            was_heard = self._recorder.is_behind_a_wait and self._earlier.is_unmistakable(chain)
            if answer and (was_heard or apis.calls_in(self._api, answer.body)):
                link["opening"] = opening | {"whole": None}  # so no replay begins at this one
                self._note(request, last["step"])
                self._conversation.sent = request
                return answer
        return (yield from self._ask(request))

    def _with_turns(self, request: Request, chain: Chain, closing: list[Item]) -> Request:
        turns = [requests.added_by(note) for note in chain] + [closing]
        for position, note in reversed(list(enumerate(chain))):
            if "made" in note and (previous := note["settings"].get(_PREVIOUS)):
                rest = [item for turn in turns[position:] for item in turn]
                return Request(request.settings | {_PREVIOUS: previous}, rest)
        if hidden := [item for turn in turns for item in turn]:
            self._conversation.hide(hidden)
        return Request(request.settings, self._conversation.with_hidden(self._items))

    # --- Sending

    def _ask(self, request: Request) -> Steps:
        step = self._name_of(request)
        note = cache(partial(self._note, request, step))  # not for one that is replayed

        def send() -> Steps:
            note()
            answer = yield from self.receiver.ask(request.settings | {self._api.key: request.items})
            return evolve(answer, request=request.id)

        if request.link and request.link.get("hidden"):
            # Only this shows that an unmarked tool has run, and the request may have to wait.
            if not self._recorder.is_stopped:
                note()
            yield from self._recorder.save()
        asked = requests.shown(request, self._api, self.receiver.model)
        compared = partial(self._earlier.compared, self.receiver.url, request)
        answer = yield from self._step(step, send, Answer.kept, asked=asked, compared=compared)
        self._conversation.sent = evolve(request, id=answer.request)
        return answer

    def _name_of(self, request: Request) -> str:
        return requests.digest([self.receiver.url, request.settings, request.plain])

    def _note(self, request: Request, step: str) -> None:
        if request.link is not None:
            where = {"url": self.receiver.url, "work": self._earlier.work, "step": step}
            note = where | requests.note_of(request, self._conversation.sent)
            self._attempt.note(requests.TOPIC, note, save="later")

    def _step(self, identity: str, send: Callable[[], Steps], keep: Any, **terms: Any) -> Steps:
        """A garbled reply is asked for once more."""
        receiver, options = self.receiver, self._options
        service = options.uses or service_of(receiver.url, receiver.model)
        how = procedure(send), attrgetter("reply"), keep, Answer.restored
        terms |= {"uses": service, "prices": options.prices, "partial": options.partial}
        for is_last in False, True:
            try:
                return (yield from self._recorder.request(identity, *how, **terms, save=False))
            except Garbled as error:
                if is_last or receiver.has_given:
                    raise StageError(Kind.TRANSIENT, error.reason) from None

    # --- A reply's tool calls

    def _instead_of(self, answer: Answer) -> Steps:
        """Gives the request that follows this reply's turn, or `None` if that is the handler's."""
        conversation = self._conversation
        if not (calls := apis.calls_in(self._api, answer.body)):
            return None
        if (note := self._earlier.after(conversation.sent.id)) and note["hidden"]:
            self._recorder.pass_over(note["made"], note["reached"], note.get("own", []))
            conversation.hide(requests.added_by(note))
            return requests.request_in(note, conversation.sent)

        watchdog = conversation.watchdog(self._attempt)
        advised = [watchdog.before(call.name, call.arguments) for call in calls]
        for advice in advised:
            advice.raise_for_stop()
        if any(advice.action == "correct" for advice in advised):
            results = [each.reason if each.action == "correct" else _NO_RESULT for each in advised]
            return self._with_results(answer, list(zip(calls, results, strict=True)), [])
        asked = [
            Asked(call, self._shown(call), watchdog, advice)
            for call, advice in zip(calls, advised, strict=True)
        ]
        recalled = []
        for each in asked:
            recalled.append((yield from each.shown.recall()))
        if any(recalled):
            return self._with_recalled(answer, asked)
        conversation.asked = asked
        for each in asked:
            each.shown.begin()
        return None

    def _shown(self, call: ToolCall) -> Any:
        is_forced = apis.must_call(self._conversation.sent.settings) == 1
        sort = {"is_answer": call.name in _ANSWER_TOOLS, "is_forced": is_forced}
        return self._recorder.shown(call.name, as_object(call.arguments), **sort)

    def _with_recalled(self, answer: Answer, asked: list[Asked]) -> Request:
        """The handler cannot be given half a reply, so the model must ask again for the rest."""
        results = []
        for call, shown, watchdog, advice in asked:
            if shown.made:
                watchdog.after(advice, shown.recalled).raise_for_stop()
            else:
                shown.put_off()
            results.append((call, shown.recalled if shown.made else _NO_RESULT))
        return self._with_results(answer, results, [id for each in asked for id in each.shown.made])

    def _with_results(
        self, answer: Answer, results: list[tuple[ToolCall, Any]], made: list[str]
    ) -> Request:
        sent, added = self._conversation.sent, self._api.answering(results)
        settings, items = sent.settings, added
        if settings.get(_PREVIOUS):
            settings = settings | {_PREVIOUS: answer.body["id"]}
        elif not settings.get("conversation"):
            added = [*map(apis.plain, self._api.said(answer.body)), *added]
            items = sent.items + added
        self._conversation.hide(added)
        link = Link(after=sent.id, added=len(added), made=made, reached=[], hidden=True)
        return Request(settings, items, link)

    # --- A background response

    def poll(self, get: Callable[[str], Any]) -> Steps:
        """It is recorded and charged once it is finished. `get` asks for a response by its id."""
        if not (id := self._given.unfinished):
            return self._given

        def send() -> Steps:
            answer = yield from self.receiver.receive(partial(get, id), {})
            if answer.unfinished:  # its use comes with the whole
                return evolve(answer, reply=Reply(self.receiver.model, cost=0.0))
            return evolve(answer, reply=evolve(answer.reply, ending=""))  # judged below

        def keep(answer: Answer) -> Any:
            return None if answer.unfinished else answer.kept()

        asked = {"model": self.receiver.model, "response": id}
        answer = yield from self._step(id, send, keep, asked=asked)
        reply = Reply.read(answer.body, self._api.name)
        if flaw := reply and reply.flaw(partial=self._options.partial):
            # To ask again would give the same, so only a fresh attempt can help.
            raise StageError(Kind.LOGIC if flaw.kind is Kind.TRANSIENT else flaw.kind, flaw.reason)
        return (yield from self._first_safe(answer))
