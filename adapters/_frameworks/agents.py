"""What the agent frameworks' adapters share: the three handlers, and an agent's run within one."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from itertools import count
from typing import Any, Generic, TypeVar

from attrs import frozen

from fsm import ApprovalNeeded, Attempt, DefinitionError, Denied, Rating, Verdict, Watchdog
from fsm.ports.handle import Recorder, Reply, as_text, check

from .._model_calls import as_object
from . import prompts
from .common import hashed
from .prompts import Prompt, Review, Scores
from .recording import Calls, Prices, entered_calls

AgentHandler = Callable[[Attempt], Awaitable[Any]]
MakeWatchdog = Callable[[Attempt | None], Watchdog]
_A = TypeVar("_A")


@frozen
class AgentRun:
    """One run of an agent. `shape`, if any, is what it must answer with in place of its own."""

    attempt: Attempt
    number: str  # among the agents that the attempt's handler runs
    text: str
    shape: type | None
    watchdog: Watchdog | None
    options: dict[str, Any]
    calls: Calls | None  # None when a test calls the handler by itself
    saved: Any  # the approved state to go on from, as `approval_of` saves it

    def approve(self, place: Any, tool: str, arguments: Any) -> None:
        """As `Recorder.approve`. `place` says where in which conversation the model asked."""
        if self.shape or not self.calls:
            raise self.approval_of([(tool, arguments)], None)
        self.calls.recorder.approve(tool, as_object(arguments), place)

    def denial(self, id: str | None, tool: str, arguments: Any) -> str | None:
        """For a call in the agent's last answer: what to tell the model, if it was denied."""
        try:
            self.approve([self.calls and self.calls.position, id], tool, arguments)
        except Denied as denied:
            return denied.reason
        return None

    def approval_of(self, calls: Iterable[tuple[str | None, Any]], saved: Any) -> ApprovalNeeded:
        """For an agent that cannot be replayed, and so will go on from what is `saved`."""
        listed = "\n".join(f"{tool}({as_text(arguments)})" for tool, arguments in calls)
        if self.shape:
            return ApprovalNeeded(
                "only a stage's work can be approved, so give this gate's agent no tool that "
                f"needs approval. It asks to call:\n{listed}"
            )
        agents = _all_saved(self.attempt) | {self.number: saved}
        return ApprovalNeeded(f"the agent asks to call:\n{listed}", {"agents": agents})

    def entered(self) -> AbstractContextManager[None]:
        return self.calls.entered() if self.calls else nullcontext()


def _all_saved(attempt: Attempt) -> dict[str, Any]:
    approved = attempt.approved
    return dict(approved.get("agents", {})) if isinstance(approved, dict) else {}


@frozen
class Handlers(Generic[_A]):
    """Makes handlers of one framework's agents, which are of type `sort`, and which `ask` runs."""

    sort: type
    name: str  # of that type, as users know it
    ask: Callable[[_A, AgentRun], Awaitable[Any]]

    def work(
        self,
        agent: _A,
        prompt: Prompt,
        *,
        watchdog: MakeWatchdog | None = Watchdog,
        always_run: Iterable[str] = (),
        prices: Prices | None = None,
        **options: Any,
    ) -> AgentHandler:
        """A handler that runs the agent on `prompt`, with the attempt's guidance added.

        Each model call and tool call is recorded, and what the models use is spent. A tool is not
        run twice unasked, unless it is a step, is in `always_run`, or has MCP's read-only or
        idempotent hint.

        A tool's error that the model was told of is recorded, as part of the conversation. An agent
        that answers in text is also given the schema of the stage's `returns`. Tools can call
        `fsm.current_attempt()`.

        Args:
            agent: The framework's agent.
            prompt: Text, or a function of the `Attempt` that gives it.
            watchdog: Makes one for each agent run, from the attempt. `None` turns it off.
            always_run: Names of tools that are called again on recovery, and never recorded.
            prices: By a model's name, the prices of a million input and a million output tokens.
            options: For the framework's run.
        """
        ask = self._asker(agent, prompt, None, watchdog, always_run, prices, **options)

        async def agent_work(attempt: Attempt) -> Any:
            return await ask(attempt)

        return agent_work

    def reviewer(self, agent: _A, prompt: Prompt = "", **options: Any) -> AgentHandler:
        """A review or check in which the agent judges the output by the criteria in `prompt`.

        The arguments are those of `work`.

        The agent is also given the output's forks. An answer that is cut off or does not fit is a
        broken gate, and no failure of the work.
        """
        ask = self._asker(agent, prompt, Review, **options)

        async def agent_review(attempt: Attempt) -> Verdict:
            said = await ask(attempt)
            return Verdict(said.passed, said.reason, marginal=said.marginal, score=said.score)

        return agent_review

    def rater(self, agent: _A, prompt: Prompt = "", **options: Any) -> AgentHandler:
        """A rater in which the agent scores the output on F, C and L, with `work`'s arguments."""
        ask = self._asker(agent, prompt, Scores, **options)

        async def agent_rating(attempt: Attempt) -> Rating:
            said = await ask(attempt)
            return Rating(said.factual_grounding, said.completeness, said.logical_coherence)

        return agent_rating

    def _asker(
        self,
        agent: _A,
        prompt: Prompt,
        shape: type | None,
        watchdog: MakeWatchdog | None = Watchdog,
        always_run: Iterable[str] = (),
        prices: Prices | None = None,
        **options: Any,
    ) -> AgentHandler:
        if not isinstance(agent, self.sort):
            raise DefinitionError(f"the agent must be {self.name}, not {agent!r:.60}")
        write = prompts.writer(prompt, shape)
        make = None if watchdog is None else check_maker(watchdog)
        own_prices = Reply.check_prices(prices)
        names = frozenset(check.name(n, "each of always_run") for n in check.several(always_run))

        async def ask(attempt: Attempt) -> Any:
            watching = make(attempt) if make else None
            text, recorder, calls = write(attempt), Recorder.of(attempt), None
            # A handler may run several agents, and each must go on from its own approval.
            number = str(next(recorder.cache.setdefault(AgentRun, count(1))) if recorder else 1)
            resumed = _all_saved(attempt).get(number)
            if recorder:
                outer = entered_calls()
                scope = [outer and outer.scope, hashed(resumed or text)]
                calls = Calls(attempt, recorder, scope, own_prices, names)
                calls.prompt = None if outer else text
                if resumed:
                    recorder.skip_recorded(until_approval=True)
                if watching:
                    watching.tools_are_recorded = True
            run = AgentRun(attempt, number, text, shape, watching, options, calls, resumed)
            said = await self.ask(agent, run)
            if shape and not isinstance(said, shape):
                raise DefinitionError(
                    f"a reviewer or rater must answer itself, with no handoff; got {said!r:.60}"
                )
            return said

        return ask


def check_maker(watchdog: MakeWatchdog) -> MakeWatchdog:
    if not callable(watchdog):
        raise DefinitionError(
            "each agent run needs a watchdog of its own, so `watchdog` is a function such as "
            f"`lambda attempt: fsm.Watchdog(attempt, ...)`, not {watchdog!r:.60}"
        )
    return watchdog


def show_unknown_tool(watchdog: Watchdog, tool: str, arguments: Any) -> None:
    """Raises the watchdog's stop. If it allows a correction, the framework gives the model one."""
    advice = watchdog.before(tool, arguments)
    if advice.action == "proceed":
        advice = watchdog.after(advice, error="unknown tool")
    advice.raise_for_stop()
