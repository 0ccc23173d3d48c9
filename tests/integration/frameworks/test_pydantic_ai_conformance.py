"""Pydantic AI's own suite for durable engines, on agents that `work` runs as a stage."""

import json
from types import SimpleNamespace

import pytest
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

import fsm
from fsm.adapters import open_store
from fsm.adapters.pydantic_ai import work


class Nothing(AbstractCapability):
    """The suite puts an engine's capability on each agent. Ours is added by `work`."""

    engine_spec = SimpleNamespace(steps_identified_by_start_order=False)


def steps_in(log):
    """By line number, the names of the steps."""
    inputs = enumerate(json.loads(line)["input"] for line in log)
    return {number: each["name"] for number, each in inputs if each["type"] == "stepped"}


class Stages:
    name, durability = "recovery-fsm", Nothing

    async def run(self, agent, prompt):
        self.flow = fsm.Workflow("flow", [fsm.Stage("ask", work(agent, prompt))])
        run, self.log = await self.go_on([])
        return run

    async def recover(self, run, *, after=None):
        """From the log as a kill right after that step would leave it."""
        last = list(steps_in(self.log))[:after][-1]
        return (await self.go_on(self.log[: last + 1]))[0]

    async def go_on(self, log):
        with open_store("memory:") as store:
            if log:
                summary = fsm.RunSummary("r", "flow", fsm.Status.RUNNING, len(log), 0.0, 0.0)
                store.append(summary, log, expected=0)
            state = await fsm.arun(self.flow, store, run_id="r")
            log = list(store.read("r"))
        output = state.outputs.get("ask") or RuntimeError(state.escalation)
        return EngineRun("r", output, list(steps_in(log).values())), log


class TestStages(DurableEngineSuite):
    @pytest.fixture
    def engine(self):
        return Stages()

    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"
