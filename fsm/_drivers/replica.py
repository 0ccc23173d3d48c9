"""A run for a host that keeps the log itself, and sends inputs between its own processes."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any

from .. import _arguments as check
from .._classify import clean
from .._define.workflow import Workflow, check_workflow
from .._errors import RefusedError
from .._log.format import read_input, write_input
from .._log.migration import write_format_1
from .._log.repository import Repository, RunSummary, check_store
from .._machine import inputs as machine
from .._machine.failure import Failure
from .._machine.vocabulary import Status
from .._procedures import arun_calls
from .._services.access import Services
from .._session import interpret
from .._session.actions import Action, action_of
from .._session.answers import Answer
from .._session.session import Session
from .._views.doubts import changed, outlook
from .._views.notice import Via
from .._views.view import View
from .._views.watching import Event, Follower
from .edits import run_ended, with_edits
from .executor import carry_out
from .notifying import notify
from .sending import message_of

Input = dict[str, Any]


class Replica:
    """One process's copy of a run, built from the lines of its log.

    Only `decide` moves the run on, and the host calls it in one place. The methods whose names end
    in -ing say which inputs are due, change nothing, and may be called on any copy. An input is a
    dict of JSON data with a `type`, as the log has it.

    Args:
        run_id: The run, which need not exist yet.
        workflow: Needed only to start the run, or to do its work.
        context: Any object, which handlers get as `attempt.context`.
        store: Where services' state is kept.
    """

    def __init__(
        self,
        run_id: str,
        workflow: Workflow | None = None,
        *,
        context: Any = None,
        store: Repository | None = None,
    ) -> None:
        self.run_id = check.name(run_id, "a run id")
        self._session = Session(
            run_id,
            None if workflow is None else check_workflow(workflow),
            context=context,
            services=None if store is None else Services(check_store(store)),
        )
        self._agreed: object = None  # the run's plan, once it is known to be our workflow's too

    # --- The log

    def read(self, lines: Iterable[str]) -> None:
        """Applies the next lines of the log. Raises `CorruptRunError` if they do not follow on."""
        self._session.log.read(lines)

    def check(self, received: Input) -> None:
        """Raises `RefusedError` if `decide` would."""
        self._session.check(_parsed(received))

    def decide(self, received: Input, now: float, *, format: int | None = None) -> str:
        """Moves the run on by one input, and gives the line that records that.

        `format=1` decides as that format's release did, for a host that kept only the inputs.
        """
        if format == 1:
            return write_format_1(self._session.log, _parsed(received), now)
        return self._session.decide([_parsed(received)], now)[0]

    def text_of(self, received: Input) -> str:
        """The part of the next line that would be this input."""
        return self._session.log.text_of(_parsed(received))

    # --- Where the run stands

    def summary(self) -> RunSummary:
        """For a run that rests, `wakes_at` is when `notify` is due."""
        return self._session.log.summary()

    def view(self) -> View:
        """It is valid until the next line is read or decided."""
        return View(self._session.run)

    @property
    def open(self) -> Iterable[str]:
        """The ids of the open actions."""
        return self._session.run.open.keys()

    @property
    def waits(self) -> dict[str, float | None]:
        """The open actions that wait for a call's result, each with its `until`."""
        actions = (unit.action for unit in self._session.run.awaiting)
        return {action.id: action.until for action in actions if action}

    def actions(self) -> list[Action]:
        """As `Stepper.actions`."""
        return self._session.actions()

    def action(self, id: str) -> Action:
        return action_of(self._session.run, self._session.run.open[id])

    def has_handler(self, action: str) -> bool:
        return self._session.has_handler(action)

    def watch(
        self, read: Callable[[int], Awaitable[Sequence[str]]], after: int = 0
    ) -> AsyncIterator[Event]:
        """As `fsm.awatch`. `read` gives the lines of the log that follow so many."""
        return Follower(self.run_id, after).afollow(read)

    # --- The inputs that are due

    def opening(self, inputs: Mapping[str, Any] | None = None) -> list[Input]:
        """Starts the run, or records that its workflow has changed. Raises `RefusedError`."""
        return _written(self._session.opening(inputs))

    def changing(self) -> list[Input]:
        """As `opening`, before an action. It is no change if only the workflow's folder differs."""
        session, run = self._session, self._session.run
        is_running = run.status is Status.RUNNING  # else it may have waited for this workflow
        if is_running and (run.plan is self._agreed or session.matches_elsewhere()):
            self._agreed = run.plan
            return []
        return self.opening()

    def resuming(self) -> list[Input]:
        return _written(self._session.resuming())

    def taking_over(self, now: float) -> list[Input]:
        """Whoever had the open actions is gone."""
        return _written(self._session.taking_over(now))

    def losing(self, action: str, failure: Failure = interpret.CRASH) -> Input:
        """Whoever had this action is gone, and its work may or may not have taken effect."""
        failure = Failure(failure.kind, clean(failure.reason), failure.rule)
        return write_input(self._session.losing(action, failure))

    def interrupting(self, actions: Iterable[str], begun: Iterable[str] = ()) -> list[Input]:
        """Hands actions back at no cost. The handlers of those that are `begun` were called."""
        was_begun, still_open = set(begun), self._session.run.open
        return _written(machine.Interrupted(a, a in was_begun) for a in actions if a in still_open)

    def answering(self, answer: Answer) -> list[Input]:
        """One for each item that it names, to be recorded together or not at all.

        It blocks while it looks for what a person has edited.
        """
        session = self._session
        return _written(with_edits(session.run, each) for each in session.answering(answer))

    def sending(self, topic: str, data: Any, id: str | None = None) -> Input:
        """The input for a message, checked as by `fsm.send`."""
        return write_input(message_of(topic, data, id, self.run_id))

    def has_message(self, id: str) -> bool:
        return id in self._session.run.message_ids

    def rolling_back(
        self, stage: str, note: str = "", by: str | None = None, item: int | None = None
    ) -> list[Input]:
        return _written([self._session.rolling_back(stage, note, by, item)])

    def try_out(self, inputs: list[Input], now: float) -> dict[str, list[str]]:
        """Decides an answer or a rollback, for a person to confirm. Raises `RefusedError`.

        Gives the effects and the work that it bears on, under what will become of them. This
        replica is of no use afterwards, since no log has that decision.
        """
        session, before = self._session, outlook(self._session.run)
        session.decide(session.together(list(map(_parsed, inputs))), now)
        return changed(before, outlook(session.run))

    # --- Working

    async def perform(self, action: str, save: Callable[[list[Input]], None]) -> list[Input]:
        """Carries an action out as `fsm.arun` would, and gives the inputs that report it.

        `save` gets those about steps and effects meanwhile, and blocks until they are durable.
        """
        execution = self._session.execution(action, lambda reports: save(_written(reports)))
        finished = await arun_calls(carry_out(execution))
        self._session.keep_parked(execution)
        return _written(finished.reports)

    async def notify(self, program: str, options: Iterable[str]) -> list[Input]:
        """Notifies the workflow's channels, and tells them to answer with this command."""
        session, via = self._session, Via(program, tuple(options))
        return _written(filter(None, [await notify(session.workflow, session.run, via)]))

    def clean_up(self) -> None:
        """If the run has ended, frees what adapters keep for it, such as a workspace."""
        run_ended(self._session.run)


def _written(inputs: Iterable[machine.Input]) -> list[Input]:
    return list(map(write_input, inputs))


def _parsed(received: Input) -> machine.Input:
    try:
        return read_input(received)
    except Exception as error:  # it may come from anywhere
        raise RefusedError(f"that is not an input ({error!r:.200})") from error
