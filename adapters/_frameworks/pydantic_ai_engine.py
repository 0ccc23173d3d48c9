"""A stage as one of Pydantic AI's durable engines (`pydantic_ai.durable_exec`).

The interface is made for agents that are built with the engine, and whose models and toolsets all
have ids, so that a worker elsewhere can rebuild them. A stage takes any agent, and stays in its
process. So the engine is bound for one run, and is shown one toolset, which relays every call.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic_ai import FunctionToolset, RunContext
from pydantic_ai.agent import WrapperAgent
from pydantic_ai.capabilities import AbstractCapability, CombinedCapability
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    BaseDurabilityCapability,
    DurabilityEngineSpec,
    JournalCallableOperationBackend,
    RoleBasedOperationConfig,
)
from pydantic_core import to_jsonable_python

from .recording import Calls

_SIDE_EFFECTS = "agent.side_effects"
_DIFFER_ON_RECOVERY = "timestamp", "run_id", "conversation_id"


class Engine(BaseDurabilityCapability[Any]):
    """Records capabilities' durable operations, and what tools do to the run beside answering.

    `given` are the other capabilities of this run alone.
    """

    engine_spec = DurabilityEngineSpec(
        engine_name="recovery-fsm",
        durable_unit_noun="step",
        durable_container_noun="stage",
        codec=JSON_CODEC,
        accepts_cancellation_token=True,
    )
    in_durable_context = True

    def __init__(self, calls: Calls, given: Sequence[Any]) -> None:
        super().__init__(name="agent")
        self._given = [each for each in given if isinstance(each, AbstractCapability)]
        self.calls, self._backend, self._relay = calls, _Backend(calls), _Relay(id="tools")

    def for_agent(self, agent: Any) -> Any:
        return super().for_agent(_Relayed(agent, self._relay, self._given))

    def get_durable_operation_backend(self) -> "_Backend":
        return self._backend

    def get_ordering(self) -> Any:
        """Not innermost, since the watchdog must be within a tool's step."""

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, handler: Any
    ) -> Any:
        """The engine's own way would hold a stream's events back until the answer is whole."""
        await self.before_run(ctx)
        return await handler(request_context)

    async def before_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        return request_context

    prepare_model_request = before_model_request

    async def before_run(self, ctx: RunContext[Any]) -> None:
        model: Any = ctx.model  # which a durable operation looks up by its id
        self.register_model(ctx.model_id or model.model_id, model)

    async def noting(self, step: str, ctx: Any, run: Callable[[Any], Awaitable[Any]]) -> Any:
        """Awaits `run` with a context whose events, queued messages and state changes are noted."""
        self._backend.noted.pop(step, None)  # by a try that was cut short
        call: dict[str, Any] = {"run": run}
        await self._unit(step, call, ctx)
        return call["result"]

    async def replay(self, step: str, ctx: Any) -> None:
        """Gives the run what was noted of a tool call that has not been made again."""
        if step in self._backend.noted:
            await self._unit(step, {}, ctx)

    async def _unit(self, step: str, call: dict[str, Any], ctx: Any) -> None:
        durable: Any = super().get_wrapper_toolset(self._relay)
        await durable.call_tool(step, call, ctx, ctx.tool_manager.tools[ctx.tool_name])


class _Relay(FunctionToolset[Any]):
    async def call_tool(self, name: str, tool_args: Any, ctx: RunContext[Any], tool: Any) -> None:
        """The result is not returned, which would make JSON of it. Its own step records it."""
        tool_args["result"] = await tool_args["run"](ctx)


class _Relayed(WrapperAgent[Any, Any]):
    """The agent as the engine is shown it."""

    def __init__(self, agent: Any, relay: _Relay, given: list[Any]) -> None:
        super().__init__(agent)
        self._relay, self._given = relay, given

    @property
    def root_capability(self) -> CombinedCapability[Any]:
        return CombinedCapability([self.effective_root_capability, *self._given])

    @property
    def toolsets(self) -> list[_Relay]:
        return [self._relay]

    @property
    def model(self) -> Any:
        return self.wrapped.model or "given to the run"


class _Backend(JournalCallableOperationBackend[str]):
    """An operation's `config` is empty, and a tool call's is the id of its step."""

    def __init__(self, calls: Calls) -> None:
        config = RoleBasedOperationConfig(model="", event="", capability="", tool="")
        super().__init__(agent_name="agent", config=config)
        self._calls, self.noted = calls, dict(calls.attempt.notes(_SIDE_EFFECTS))

    def config_for_tool(self, operation: Any, *, tool: object, tool_name: str) -> str:
        return tool_name

    async def execute(self, *, name: str, body: Any, cache_key: Any, config: str, **_: Any) -> Any:
        if not config:
            *arguments, _context = cache_key
            data = to_jsonable_python(arguments, bytes_mode="base64", fallback=repr)
            identity = [self._calls.position, _lasting(data)]
            return await self._calls.recorder.step(name, identity, body)
        if config in self.noted:
            return self.noted.pop(config)
        outcome = await body()
        if outcome.get("side_effects"):  # saved in one commit with the tool's result
            self._calls.attempt.note(_SIDE_EFFECTS, [config, outcome], save="later")
        return outcome


def _lasting(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _lasting(data[key]) for key in data if key not in _DIFFER_ON_RECOVERY}
    return list(map(_lasting, data)) if isinstance(data, list) else data
