"""An agent's session: when it is resumed, when a new one takes over, and what it has cost.

It lasts for as long as the attempt's key stays the same. The log has a note of its id and of how
much of its use is counted. So a later execution of the same work resumes it, and pays only for
what is new.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fsm import Attempt, Kind, Role, StageError, classify
from fsm.ports.handle import Recorder, blocking

from .._frameworks.prompts import paragraphs
from .briefing import CHANGED, GO_ON, TAKE_OVER, digest_of_task
from .program import AgentError, Program, Spent, load_prices, model_in
from .start import Start

TOPIC = "coding.session"
SILENCE = 900.0  # seconds without an event. It doubles each time, since a build may be that slow.
MOST_SESSIONS = 5  # of one attempt
MOST_RESUMES = 20  # that cost no attempt

_Outcome = str | Exception | None  # of one start: the final message, a failure, or start again


class Launch(NamedTuple):
    """How an agent's program is started."""

    name: str
    program: type[Program]
    command: Sequence[str]
    args: Sequence[str]
    folder: Path

    @property
    def service(self) -> str:
        """Unless the work `uses` one. Another launcher or model may have limits of its own."""
        names = filter(None, [self.name, Path(self.command[0]).name, model_in(self.args)])
        return "/".join(dict.fromkeys(names))[:200]


@dataclass
class _Note:
    place: str  # identifies this work among that of its stage
    id: str | None = None
    cost: float = 0.0
    tokens: int = 0
    author: str = ""  # the program and the attempt, if this is the work and not a gate
    earlier: int = 0  # sessions that this one has taken over from
    silences: int = 0
    task: str | None = None  # its digest when the session began, or "" once it has changed

    @classmethod
    def of(cls, data: dict[str, Any]) -> "_Note":
        return cls(**{field.name: data[field.name] for field in fields(cls) if field.name in data})


class Session:
    def __init__(self, attempt: Attempt, place: str, launch: Launch) -> None:
        self._attempt, self._launch = attempt, launch
        self._resumes = 0
        notes = [_Note.of(data) for data in reversed(attempt.notes(TOPIC))]
        author = f"{launch.name} {attempt.number}"
        self._note = next((note for note in notes if note.place == place), _Note(place))
        if attempt.role is Role.WORK:
            self._note.author = author
        elif attempt.role is Role.RATE and not (self._note.id or self._note.earlier):
            work = next((note.id for note in notes if note.author == author), None)
            latest = next((note for note in notes if note.id == work), self._note)
            self._note = _Note(place, latest.id, latest.cost, latest.tokens)

    async def answer(self, prompt: str) -> str:
        """The agent's final message. Raises its failure."""
        attempt, outcome = self._attempt, None
        once: Callable[[], Awaitable[_Outcome]] = partial(self._start, prompt)
        if recorder := Recorder.of(attempt):
            uses, resend = self._launch.service, attempt.idempotent
            once = partial(recorder.served, self._note.place, once, uses=uses, resend=resend)
        await blocking(load_prices)
        while outcome is None:
            outcome = await once()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _start(self, prompt: str) -> _Outcome:
        """Raises a failure of the API, so that an outage is waited out. Returns any other."""
        note, launch, resumed = self._note, self._launch, self._note.id is not None
        rates_its_work = resumed and self._attempt.role is Role.RATE
        task = digest_of_task(self._attempt)
        if not resumed:
            note.task, prompt = task, paragraphs(prompt, TAKE_OVER if note.earlier else "")
        elif rates_its_work:
            pass  # the session may not have been asked for that yet
        elif note.task in (None, task):
            prompt = GO_ON
        else:  # at each resume from now on, since this one may end before the agent has read it
            note.task, prompt = "", paragraphs(GO_ON, CHANGED, prompt)
        program = launch.program(launch.args, note.id, Spent(note.cost, note.tokens))
        start = Start(
            self._attempt, program, partial(self._count, program), SILENCE * 2**note.silences
        )
        await blocking(self._save, program, "now")
        error = await start.run(launch.command, launch.folder, prompt)
        if error is None:
            if not rates_its_work:  # which needs no tool
                start.calls.check_allowed(program.answer or "")
            return program.answer
        if resumed and program.no_session in f"{error}\n{start.stderr}":
            self._begin_another()
            return None
        note.silences += start.was_silent
        self._save(program, "later")
        return self._after(start, error)

    def _after(self, start: Start, error: Exception) -> Exception | None:
        failure, is_from_api = classify(error), isinstance(error, AgentError)
        if start.program.is_full or (is_from_api and failure.rule == "too-large"):
            if self._note.earlier + 1 < MOST_SESSIONS and self._attempt.idempotent:
                self._begin_another()
                return None
            hint = "give it a smaller task or a shorter prompt"
            count = f" in {self._note.earlier + 1} sessions" if self._note.earlier else ""
            reason = f"the agent's context window was full{count}: {hint}\n{error}"
            return StageError(Kind.INVALID_INPUT, reason)
        is_transient = failure.kind is Kind.TRANSIENT and not failure.retry_after
        may_resume = self._attempt.idempotent and self._resumes < MOST_RESUMES
        if is_transient and may_resume and start.calls.succeeded:  # it got further, so this is free
            self._resumes += 1
            return None
        if is_from_api:
            raise error
        return error

    def _begin_another(self) -> None:
        note = self._note
        note.id, note.cost, note.tokens, note.earlier = None, 0.0, 0, note.earlier + 1

    def _count(self, program: Program, is_final: bool) -> None:
        """A price that we lack is reported last, since the program may yet state the cost."""
        spent, note = program.spent, self._note
        cost, tokens = max(spent.cost - note.cost, 0), max(spent.tokens - note.tokens, 0)
        unpriced = spent.unpriced if is_final else None
        if cost or tokens or unpriced:
            note.cost, note.tokens = note.cost + cost, note.tokens + tokens
            self._save(program, "later")  # in the same commit, so neither is stored alone
            self._attempt.spend(cost, tokens, unpriced=unpriced)
        if program.session != note.id:
            self._save(program, "now")

    def _save(self, program: Program, when: Literal["now", "later"]) -> None:
        self._note.id = program.session
        self._attempt.note(TOPIC, asdict(self._note), save=when)
