"""What the agent frameworks' adapters share: the three handlers, and an agent's run within one."""

import asyncio
import json
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from hashlib import sha256
from typing import Any, Generic, TypeVar

from attrs import Factory, frozen

from fsm import ApprovalNeeded, Attempt, DefinitionError, Rating, Verdict, Watchdog, classify
from fsm.host import NotData, as_text, copy, is_pause, to_data

from . import prompts
from .prompts import Prompt, Review, Scores

AgentHandler = Callable[[Attempt], Awaitable[Any]]
MakeWatchdog = Callable[[Attempt | None], Watchdog]
_A = TypeVar("_A")


@frozen
class AgentRun:
    """One run of an agent. `shape`, if any, is what it must answer with in place of its own."""

    attempt: Attempt
    place: str  # among the agents that the attempt's handler runs
    text: str
    shape: type | None
    watchdog: Watchdog | None
    options: dict[str, Any]
    _made: dict[str, Any] = Factory(dict)  # the approved calls' results, by call

    @property
    def saved(self) -> Any:
        """What `approval_of` saved for this agent, once that has been approved."""
        return self._all_saved().get(self.place)

    def approval_of(self, calls: Iterable[tuple[str | None, Any]], saved: Any) -> ApprovalNeeded:
        """`calls` are tools with their arguments; `saved` is what the agent will go on from."""
        listed = "\n".join(f"{tool}({as_text(arguments)})" for tool, arguments in calls)
        if self.shape:
            return ApprovalNeeded(
                "only a stage's work can be approved, so give this gate's agent no tool that "
                f"needs approval. It asks to call:\n{listed}"
            )
        agents = self._all_saved() | {self.place: saved}
        return ApprovalNeeded(f"the agent asks to call:\n{listed}", {"agents": agents})

    async def once(self, call_id: str, run: Callable[[], Awaitable[Any]]) -> Any:
        """Makes an approved tool call, or says how it ended when it was made.

        A transient failure or a crash sends the agent back to where it was approved, and the
        watchdog repeats a call that times out, but the approval was for one call.
        """
        call = sha256(json.dumps([self.attempt.key, self.saved, call_id]).encode()).hexdigest()[:32]
        earlier = (note for topic, note in self.attempt._notes.earlier if topic == "approved_call")
        made = {note["call"]: note["result"] for note in earlier} | self._made
        if call in made:
            return copy(made[call])
        try:
            result = await run()
        except Exception as error:
            if not waits(error):
                reason = classify(error).reason
                await self._keep(call, f"The call failed, and may have taken effect: {reason}")
            raise
        await self._keep(call, result)
        return result

    async def _keep(self, call: str, result: Any) -> None:
        try:
            self._made[call] = to_data(result, "the result", whole=False)
        except NotData:
            self._made[call] = str(result)
        note = {"call": call, "result": self._made[call]}
        await asyncio.to_thread(self.attempt._notes.commit, "approved_call", note)

    def _all_saved(self) -> dict[str, Any]:
        approved = self.attempt.approved
        return dict(approved.get("agents", {})) if isinstance(approved, dict) else {}


@frozen
class Handlers(Generic[_A]):
    """Makes handlers of one framework's agents, which are of type `sort`, and which `ask` runs."""

    sort: type
    name: str  # of that type, as users know it
    ask: Callable[[_A, AgentRun], Awaitable[Any]]

    def work(
        self, agent: _A, prompt: Prompt, *, watchdog: MakeWatchdog | None = Watchdog, **options: Any
    ) -> AgentHandler:
        """A handler that runs the agent on `prompt`, with the attempt's guidance added.

        `watchdog` makes one for each agent run, from the attempt. `options` go to the framework.
        """
        ask = self._asker(agent, prompt, None, watchdog, options)

        async def agent_work(attempt: Attempt) -> Any:
            return await ask(attempt)

        return agent_work

    def reviewer(
        self,
        agent: _A,
        prompt: Prompt = "",
        *,
        watchdog: MakeWatchdog | None = Watchdog,
        **options: Any,
    ) -> AgentHandler:
        """A review or check in which the agent judges the output by the criteria in `prompt`."""
        ask = self._asker(agent, prompt, Review, watchdog, options)

        async def agent_review(attempt: Attempt) -> Verdict:
            said = await ask(attempt)
            return Verdict(said.passed, said.reason, marginal=said.marginal, score=said.score)

        return agent_review

    def rater(
        self,
        agent: _A,
        prompt: Prompt = "",
        *,
        watchdog: MakeWatchdog | None = Watchdog,
        **options: Any,
    ) -> AgentHandler:
        """A rater in which the agent scores the output on F, C and L."""
        ask = self._asker(agent, prompt, Scores, watchdog, options)

        async def agent_rating(attempt: Attempt) -> Rating:
            said = await ask(attempt)
            return Rating(said.factual_grounding, said.completeness, said.logical_coherence)

        return agent_rating

    def _asker(
        self,
        agent: _A,
        prompt: Prompt,
        shape: type | None,
        watchdog: MakeWatchdog | None,
        options: dict[str, Any],
    ) -> AgentHandler:
        if not isinstance(agent, self.sort):
            raise DefinitionError(f"the agent must be {self.name}, not {agent!r:.60}")
        write = prompts.writer(prompt, shape)
        make = None if watchdog is None else check_maker(watchdog)

        async def ask(attempt: Attempt) -> Any:
            watching = make(attempt) if make else None
            run = AgentRun(attempt, _next_place(attempt), write(attempt), shape, watching, options)
            said = await self.ask(agent, run)
            if shape and not isinstance(said, shape):
                raise DefinitionError(
                    f"a reviewer or rater must answer itself, with no handoff; got {said!r:.60}"
                )
            return said

        return ask


_agents_run: Counter[int] = Counter()  # by the id of each live attempt


def _next_place(attempt: Attempt) -> str:
    """A handler may run several agents, and each must go on from its own approval."""
    if id(attempt) not in _agents_run:
        weakref.finalize(attempt, _agents_run.pop, id(attempt))
    _agents_run[id(attempt)] += 1
    return str(_agents_run[id(attempt)])


def check_maker(watchdog: MakeWatchdog) -> MakeWatchdog:
    if not callable(watchdog):
        raise DefinitionError(
            "each agent run needs a watchdog of its own, so `watchdog` is a function such as "
            f"`lambda attempt: fsm.Watchdog(attempt, ...)`, not {watchdog!r:.60}"
        )
    return watchdog


def waits(error: Exception) -> bool:
    """Whether a tool asks to be called again later, and so has not failed."""
    return is_pause(error) or isinstance(error, ApprovalNeeded)


def show_unknown_tool(watchdog: Watchdog, tool: str, arguments: Any) -> None:
    """Raises the watchdog's stop. If it allows a correction, the framework gives the model one."""
    advice = watchdog.before(tool, arguments)
    if advice.action == "proceed":
        advice = watchdog.after(advice, error="unknown tool")
    advice.raise_for_stop()
