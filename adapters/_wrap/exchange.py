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
from .earlier import Chain, is_as_told
from .receiving import Answer, Garbled, Receiver, Refused
from .requests import Link, Note, Request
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
        self, conversations: Conversations, options: Options, receiver: Receiver, body: Body
    ) -> None:
        self.receiver, self._api, self._options = receiver, receiver.api, options
        self._all, self._earlier = conversations, conversations.earlier
        self._attempt, self._recorder = conversations.attempt, conversations.recorder
        self._as_given, self._body = body, apis.with_thread(body, conversations.threads)
        own = list(map(apis.plain, items := self._body[self._api.key]))
        self._items, self._before = items, conversations.before(self._api, own)
        self._conversation = conversations.after(self._before, self._api, own)
        # A step or an effect round the request stands for the tools that are run within it.
        self._minds_tools = not self._recorder.is_within_a_call
        self._given = Answer("")  # to the handler, last
        self._aside: Note | None = None  # whose reply a rerun takes for the loop's answer
        self._instructions = apis.instructions_in(own, self._body)

    def answer(self) -> Steps:
        conversation, before = self._conversation, self._before
        settings = {key: value for key, value in self._body.items() if key != self._api.key}
        request = Request(settings, conversation.with_hidden(self._items), Link())
        if self._minds_tools and before and before.asked:
            request = evolve(request, link=before.end_turn(conversation.own))
            asking = self._ask(self._as_first_made(request) if before.hidden else request)
        elif self._minds_tools and settings.get("tools"):
            asking = self._open(request)
        else:
            asking = self._ask(request)
        answer = yield from self._first_safe((yield from asking))
        if self._body.get("thread", {}) == apis.NEW_THREAD:
            self._all.threads.pop(apis.thread_of(self._as_given), None)
            said = self._items + self._api.said(answer.body)
            self._all.threads[answer.body.get("id")] = self._body | {"messages": said}
        return answer

    def hand_over(self) -> None:
        """For the code that reads a stream, which is not in the thread or task that received it."""
        for each in self._conversation.asked:
            each.shown.leave_here()

    def _as_first_made(self, request: Request) -> Request:
        """A handler that lacks some turns shortens its conversation in another way than it did."""
        sent, link = self._conversation.sent, request.link or {}
        if (note := self._earlier.after(sent.id)) and note["made"] == link["made"]:
            first = requests.request_in(note, sent)
            if first.settings == request.settings and first.plain != request.plain:
                return first
        return request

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
        self._conversation.said = apis.text_of(self._api.said(answer.body))
        self._all.keep(self._conversation, self._before)
        self._given = answer
        return answer

    # --- A conversation's first request

    def _open(self, request: Request) -> Steps:
        """Asks it with the turns that an earlier attempt had in this conversation."""
        is_retold = self._all.is_retold(self._conversation.own)
        opening, chain = self._earlier.take(request.plain, request.settings, is_retold)
        is_lost = request.settings.get("conversation")  # its messages are only on the server
        if not chain or is_lost or not self._recorder.pass_over(*self._earlier.calls_in(chain)):
            return (yield from self._ask(evolve(request, link=Link(opening=opening))))
        last, closing = chain[-1], self._earlier.closing(self._api, chain)
        link = Link(opening=opening, after=last["id"], added=len(closing))
        request = evolve(self._with_turns(request, chain, closing), link=link)
        if last["work"] == self._earlier.work and last["step"] != self._name_of(request):
            # It has changed, but the last reply's tools may have run, or the handler has waited
            # since, and so someone may have answered its words.
            answer = self._recorder.recorded("model", last["step"], Answer.restored)
            if answer and apis.calls_in(self._api, answer.body):
                link["opening"] = opening | {"whole": None}  # so no replay begins at this one
                self._note(request, last["step"])
                self._conversation.sent = request
                return answer
            stands = self._recorder.is_behind_a_wait or (is_retold and is_as_told(chain, opening))
            if answer and stands and self._earlier.is_unmistakable(chain):
                self._conversation.sent = self._earlier.requests[last["id"]]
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
            return evolve((yield from self._send(request)), request=request.id)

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

    def _send(self, request: Request) -> Steps:
        """A thread on the server may have expired, or have gone on in a reply that we never got."""
        if self._body is not self._as_given and request.plain[-1] == self._conversation.own[-1]:
            try:
                return (yield from self.receiver.ask(self._as_given))
            except Refused as refusal:
                if "thread_" not in refusal.response.text:
                    raise
        return (yield from self.receiver.ask(request.settings | {self._api.key: request.items}))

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
        if self._aside and self._went_on_from(self._aside, answer):
            self._recorder.refuse_in_a_rerun("what the loop did as it went on from a summary")
        if not (calls := apis.calls_in(self._api, answer.body)):
            return None
        if (note := self._earlier.after(conversation.sent.id)) and note["hidden"]:
            return self._with_recorded(answer, note)

        watchdog = conversation.watchdog(self._attempt)
        advised = [watchdog.before(call.name, call.arguments) for call in calls]
        for advice in advised:
            advice.raise_for_stop()
        if any(advice.action == "correct" for advice in advised):
            results = [each.reason if each.action == "correct" else _NO_RESULT for each in advised]
            told = self._api.answering(list(zip(calls, results, strict=True)))
            return self._with_results(answer, told, Link())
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

    def _with_recorded(self, answer: Answer, note: Note) -> Request:
        """The request that had this turn's results, unless it asked the model something else."""
        conversation, added = self._conversation, requests.added_by(note)
        self._recorder.pass_over(note["made"], note["reached"], note.get("own", []))
        request = requests.request_in(note, conversation.sent)
        is_alike = apis.instructions_in(request.plain, request.settings) == self._instructions
        results = [item for item in added if any(self._api.results(item))]
        # Such as a summary, to shorten the conversation. The handler would take it for the answer.
        has_more = not is_alike or added[-1:] != results[-1:]
        is_aside = request.settings.get("compaction") or (
            has_more and not apis.may_call(request.settings)
        )
        if is_aside and results and not self._recorder.is_behind_a_wait:
            if request.settings.get("compaction") or not self._recorder.is_in_a_rerun:
                calls = Link(made=note["made"], reached=note["reached"], own=note.get("own", []))
                return self._with_results(answer, results, calls)
            self._aside = note  # no other request was recorded, and it may be "answer now"
        if is_alike:
            conversation.hide_as_in(request, added)
        else:  # what it left out may be in those instructions, which the handler no longer has
            conversation.hide(added)
        return request

    def _went_on_from(self, aside: Note, answer: Answer) -> bool:
        """Whether the next request with tools has the aside's turn, or any line of its reply."""
        if not (later := self._earlier.next_with_tools(aside)):
            return False
        if apis.ids_in(self._api, *later.plain) & apis.ids_in(self._api, *requests.added_by(aside)):
            return True
        before, after = (
            apis.text_of([apis.instructions_in([], each.settings), each.plain])
            for each in (self._conversation.sent, later)
        )
        lines = map(str.strip, apis.text_of(self._api.said(answer.body)).splitlines())
        return any(line in after and line not in before for line in lines)

    def _with_recalled(self, answer: Answer, asked: list[Asked]) -> Request:
        """The handler cannot be given half a reply, so the model must ask again for the rest."""
        results = []
        for call, shown, watchdog, advice in asked:
            if shown.made:
                watchdog.after(advice, shown.recalled).raise_for_stop()
            else:
                shown.put_off()
            results.append((call, shown.recalled if shown.made else _NO_RESULT))
        made = [id for each in asked for id in each.shown.made]
        return self._with_results(answer, self._api.answering(results), Link(made=made))

    def _with_results(self, answer: Answer, added: list[Item], calls: Link) -> Request:
        sent = self._conversation.sent
        settings, items = sent.settings, added
        if settings.get(_PREVIOUS):
            settings = settings | {_PREVIOUS: answer.body["id"]}
        elif not settings.get("conversation"):
            added = [*map(apis.plain, self._api.said(answer.body)), *added]
            items = sent.items + added
        self._conversation.hide(added)
        link = Link(after=sent.id, added=len(added), made=[], reached=[], hidden=True)
        return Request(settings, items, link | calls)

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
