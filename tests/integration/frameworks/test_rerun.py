"""Each framework's agent on an exported run. The server and the tools see nothing of it."""

from functools import partial

import pytest

import fsm
from fsm.ports.handle import wrap
from fsm.testing import rerun
from support.frameworks import (
    AsyncLangChain,
    LangChain,
    OpenAIAgents,
    PydanticAI,
    StreamedLangChain,
    StreamedOpenAIAgents,
    StreamedPydanticAI,
    calls,
    model_server,
    says,
)
from support.http import Reply

made = []
PLAIN = [LangChain, PydanticAI, OpenAIAgents]
OTHERS = [AsyncLangChain, StreamedLangChain, StreamedPydanticAI, StreamedOpenAIAgents]


def ship(order: int) -> str:
    made.append(order)
    if order < 0:
        raise ValueError("no such order")
    return f"shipped {order}"


@fsm.effect(approval=lambda order: order > 100)
def refund(order: int) -> str:
    made.append(order)
    return f"refunded {order}"


@fsm.step
def confirm(order: int) -> str:
    made.append(order)
    return fsm.receive("customer")


def flow(work, **options):
    return fsm.Workflow("w", [fsm.Stage("s", work, **options)])


@pytest.fixture
def again(memory, tmp_path):
    def again(workflow, server):
        (path := tmp_path / "r.jsonl").write_text("\n".join(memory.read("r")))
        before = server.count, list(made)
        try:
            return rerun(workflow, path)
        finally:
            assert (server.count, made) == before

    return again


async def awaited(work, attempt):
    return await work(attempt)


def reading(position):
    def read(attempt, call):
        return (yield from call).split()[position]

    return read


@pytest.mark.parametrize("sort", PLAIN + OTHERS)
def test_a_failed_run_fails_on_the_old_code_and_passes_on_the_mended(sort, memory, again):
    script = calls("ship", order=1), Reply(503), calls("refund", "confirm", order=2), says("done")
    with model_server(*script) as server:
        work = sort().work(server.url, [ship, refund, confirm])
        work = partial(awaited, work) if sort is AsyncLangChain else work
        fsm.start(old := flow(wrap(work, reading(1))), memory, run_id="r")
        fsm.send(memory, "r", "customer", "yes")
        failed = fsm.run(old, memory, run_id="r")

        assert again(old, server).escalation.reason == failed.escalation.reason
        mended = again(flow(wrap(work, reading(0))), server)
    assert ("IndexError" in failed.escalation.reason, mended.outputs) == (True, {"s": "done"})


@pytest.mark.parametrize("sort", PLAIN)
def test_approvals_a_rejection_and_items(sort, memory, again):
    def answer(messages):
        asked = [m for m in messages if m["role"] == "tool"]
        if len(asked) < 2:
            return calls("refund", order=200 + len(asked))
        return says("sorry" if "apologise" in str(messages) else "done")

    def is_sorry(attempt):
        return fsm.Verdict(attempt.output == "sorry", "apologise")

    with model_server(says(""), answer=answer) as server:
        workflow = flow(sort().work(server.url, [refund]), verify=is_sorry, each=lambda a: [1, 2])
        for choice in "approve", "deny":
            state = fsm.run(workflow, memory, run_id="r")
            assert again(workflow, server).escalation.reason == state.escalation.reason
            fsm.resolve(memory, "r", choice, item="all")
        state, today = fsm.run(workflow, memory, run_id="r"), again(workflow, server)
    assert (today.outputs, today.tokens) == ({"s": ["sorry", "sorry"]}, state.tokens)


@pytest.mark.parametrize("sort", PLAIN)
def test_a_tool_that_raised_is_not_run(sort, memory, again):
    with model_server(calls("ship", order=-1), says("done")) as server:
        workflow = flow(sort().work(server.url, [ship]))
        state, today = fsm.run(workflow, memory, run_id="r"), again(workflow, server)
    assert (today.status, today.outputs) == (state.status, state.outputs)
    assert not state.escalation or "no such order" in today.escalation.reason


@pytest.mark.parametrize("sort", PLAIN)
def test_a_changed_prompt_is_shown_beside_the_recorded_one(sort, memory, again):
    def asking(prompt):
        if sort is LangChain:
            return flow(lambda attempt: framework.ask(agent, prompt))
        return flow(framework.adapter.work(agent, prompt))

    with model_server(calls("ship", order=1), says("done")) as server:
        agent = (framework := sort()).agent(server.url, [ship])
        fsm.run(asking("Ship it."), memory, run_id="r")
        with pytest.raises(AssertionError, match=r'(?m)^- .*"Ship it.".*\n\+ .*"Ship it now."'):
            again(asking("Ship it now."), server)


@pytest.mark.parametrize("sort", [PydanticAI, OpenAIAgents])
def test_a_frameworks_own_approval_and_a_tool_that_always_runs(sort, memory, again):
    def glance() -> str:
        seen.append(1)
        return "nothing"

    framework, seen = sort(), []
    with model_server(calls("glance"), calls("ship", order=1), says("done")) as server:
        agent = framework.agent(server.url, [glance], guarded=[ship])
        workflow = flow(framework.adapter.work(agent, "Go.", always_run=["glance"]))
        reason = fsm.run(workflow, memory, run_id="r").escalation.reason
        assert (again(workflow, server).escalation.reason, len(seen)) == (reason, 2)
        fsm.resolve(memory, "r", "approve")
        assert fsm.run(workflow, memory, run_id="r").outputs == {"s": "done"}
        assert again(workflow, server).outputs == {"s": "done"}


def test_an_agent_with_a_tool_that_cannot_be_recorded_does_not_begin(memory, again):
    from agents import ShellTool

    framework = OpenAIAgents()
    with model_server(says("done")) as server:
        agent = framework.agent(server.url)
        fsm.run(flow(framework.adapter.work(agent, "Go.")), memory, run_id="r")
        work = framework.adapter.work(agent.clone(tools=[ShellTool(executor=made.append)]), "Go.")
        with pytest.raises(AssertionError, match="the tool shell is not recorded"):
            again(flow(work, idempotent=False), server)
