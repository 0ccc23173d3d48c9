"""What holds in all three frameworks, through their real clients."""

import asyncio
import subprocess
import sys
from functools import partial
from pathlib import Path
from re import DOTALL, findall

import pytest

import fsm
from support.frameworks import (
    AsyncLangChain,
    LangChain,
    OpenAIAgents,
    PydanticAI,
    calls,
    run_stage,
    says,
    sent,
)
from support.http import Reply, serve
from support.timeouts import TIMEOUT


@pytest.fixture(params=[LangChain, AsyncLangChain, PydanticAI, OpenAIAgents])
def framework(request):
    return request.param()


def search(query: str) -> str:
    return "nothing"


def searches(times):
    return [calls("search", query="tides") for _ in range(times)]


@pytest.mark.parametrize(
    ("reply", "requests", "kind", "status"),
    [
        (Reply(403), 1, "permission", "escalated"),
        (Reply(429, {"error": {"code": "insufficient_quota"}}), 1, "resource", "escalated"),
    ],
)
def test_retries_do_not_stack(framework, memory, reply, requests, kind, status):
    with serve(reply) as server:
        state = run_stage(memory, framework.work(server.url))
    assert (server.count, state.escalation.kind, state.status) == (requests, kind, status)


def test_a_kept_connection_serves_the_next_run(framework, memory):
    with serve(says("done")) as server:
        kept_alive = {"protocol_version": "HTTP/1.1"}
        server.RequestHandlerClass = type("Handler", (server.RequestHandlerClass,), kept_alive)
        flow = fsm.Workflow("flow", [fsm.Stage("ask", framework.work(server.url))])
        assert [fsm.run(flow, memory).escalation for _ in range(3)] == [None] * 3
    assert server.count == 3


def test_guidance_reaches_the_prompt(framework, memory):
    def check(attempt):
        return fsm.Verdict(
            attempt.output == "3", f"not {attempt.output}", marginal=attempt.output == "2"
        )

    with serve(says("1"), says("2"), says("3")) as server:
        state = run_stage(memory, framework.work(server.url), verify=[check])
    assert state.outputs == {"ask": "3"}
    assert sent(server, 0) == "Go."
    assert all(part in sent(server, 1) for part in ["Approach: B", "Tactic: constrain", "not 1"])
    assert all(part in sent(server, 2) for part in ["revise", "not 2", "<previous_output>\n2"])


def test_a_loop_is_stopped_at_the_third_call(framework, memory):
    with serve(*searches(9)) as server:
        stop = run_stage(memory, framework.work(server.url, [search])).escalation
    assert (stop.kind, stop.evidence["pattern"]["times"], server.count) == ("loop_detected", 3, 3)


def test_each_agent_run_has_its_own_watchdog(framework, memory):
    with serve(*searches(2), says("1"), *searches(2), says("2")) as server:
        work = framework.work(server.url, [search])
        assert run_stage(memory, work, verify=[lambda a: a.output == "2"]).status == "done"


def test_the_watchdog_takes_options(framework, memory):
    patient = partial(fsm.Watchdog, polling=["search"], max_corrections=1)
    with serve(calls("fly"), *searches(4), says("done")) as server:
        state = run_stage(memory, framework.work(server.url, [search], watchdog=patient))
    assert state.outputs == {"ask": "done"}


def test_an_unknown_tool_names_the_capability(framework, memory):
    with serve(calls("fly"), says("flown")) as server:
        stop = run_stage(memory, framework.work(server.url, [search])).escalation
    assert (stop.kind, stop.evidence["capability"], server.count) == ("tool_not_found", "fly", 1)


def test_three_malformed_calls_are_confusion(framework, memory):
    with serve(*(calls("search", wrong=n) for n in range(5)), says("done")) as server:
        stop = run_stage(memory, framework.work(server.url, [search])).escalation
    assert (stop.kind, server.count) == ("model_confusion", 3)


@pytest.mark.parametrize(("timeouts", "status"), [(1, "done"), (9, "escalated")])
def test_a_step_that_times_out_is_called_once_more(framework, memory, timeouts, status):
    made = []

    @fsm.step
    def fetch() -> str:
        made.append(1)
        if len(made) <= timeouts:
            raise TimeoutError
        return "page"

    with serve(calls("fetch"), says("done")) as server:
        state = run_stage(memory, framework.work(server.url, [fetch]))
    assert (state.status, len(made)) == (status, 2)


@pytest.mark.parametrize("watchdog", [fsm.Watchdog, lambda attempt: fsm.Watchdog()])
@pytest.mark.parametrize("error", [TimeoutError, ConnectionResetError])
def test_work_that_is_not_idempotent_sends_one_mail(framework, memory, watchdog, error):
    mails = []

    def mail() -> str:
        mails.append(1)
        raise error

    with serve(calls("mail"), calls("mail"), says("sent")) as server:
        work = framework.work(server.url, [mail], watchdog=watchdog)
        state = run_stage(memory, work, idempotent=False)
    assert (state.escalation.signal, len(mails), server.count) == ("OUTCOME_UNKNOWN", 1, 1)


@pytest.mark.parametrize("framework", [PydanticAI, OpenAIAgents], indirect=True)
def test_a_frameworks_own_tool_timeout_invites_no_second_mail(framework, memory, timeouts):
    from agents import function_tool
    from pydantic_ai import Tool

    mails = []

    async def mail() -> str:
        mails.append(1)
        timeouts.expire()
        await asyncio.Event().wait()

    timed = function_tool if isinstance(framework, OpenAIAgents) else Tool
    with serve(calls("mail"), calls("mail"), says("sent")) as server:
        work = framework.work(server.url, [timed(mail, timeout=TIMEOUT)])
        state = run_stage(memory, work, idempotent=False)
    assert (state.escalation.signal, len(mails), server.count) == ("OUTCOME_UNKNOWN", 1, 1)


def test_a_turn_limit_is_a_loop(framework, memory):
    with serve(*searches(9)) as server:
        work = framework.work(server.url, [search], watchdog=None, **framework.turn_limit(4))
        assert (run_stage(memory, work).escalation.kind, server.count) == ("loop_detected", 4)


def test_a_pause_in_a_tool_passes_through_and_spends_nothing(framework, memory):
    pauses = [fsm.Pause]

    def wait() -> str:
        if pauses:
            raise pauses.pop()
        return "ready"

    with serve(calls("wait"), says("done")) as server:
        work = framework.work(server.url, [wait])
        with pytest.raises(fsm.Pause):
            run_stage(memory, work)
        assert server.count == 1
        assert (run_stage(memory, work).stages["ask"].attempts, server.count) == (1, 2)


def test_a_tools_own_classification_fails_the_stage(framework, memory):
    def save() -> str:
        raise fsm.StageError("resource", "no room")

    with serve(calls("save"), says("done")) as server:
        stop = run_stage(memory, framework.work(server.url, [save])).escalation
    assert (stop.kind, stop.reason, server.count) == ("resource", "no room", 1)


def test_one_watchdog_for_all_runs_is_refused(framework):
    with serve() as server, pytest.raises(fsm.DefinitionError, match="a watchdog of its own"):
        framework.work(server.url, watchdog=fsm.Watchdog())


@pytest.mark.parametrize("framework", [AsyncLangChain, PydanticAI, OpenAIAgents], indirect=True)
def test_cancellation_passes_through_and_spends_nothing(framework, memory):
    started = asyncio.Event()

    @fsm.step
    async def hang() -> str:
        if not started.is_set():
            started.set()
            await asyncio.Event().wait()
        return "ready"

    async def main(flow):
        running = asyncio.create_task(fsm.arun(flow, memory, run_id="r"))
        await started.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        return await fsm.arun(flow, memory, run_id="r")

    with serve(calls("hang"), says("done")) as server:
        state = asyncio.run(
            main(fsm.Workflow("f", fsm.Stage("ask", framework.work(server.url, [hang]))))
        )
    assert (state.outputs, state.stages["ask"].attempts) == ({"ask": "done"}, 1)


@pytest.mark.parametrize(
    ("extra", "package"),
    [("langgraph", "langchain"), ("pydantic-ai", "pydantic_ai"), ("openai-agents", "agents")],
)
def test_a_missing_extra_is_named(extra, package):
    module = extra.replace("-", "_")
    code = f"import sys; sys.modules[{package!r}] = None; import fsm.adapters.{module}"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f"pip install 'recovery-fsm[{extra}]'" in ended.stderr


@pytest.mark.parametrize("page", ["langgraph", "agent-sdks"])
def test_the_examples_in_the_docs_run(page, tmp_path, monkeypatch):
    path = Path(__file__).parents[3] / "docs" / "integrations" / f"{page}.md"
    blocks = findall(r"```python\n(.*?)```", path.read_text(), DOTALL)
    monkeypatch.chdir(tmp_path)
    assert blocks
    exec(compile("\n".join(blocks), str(path), "exec"), {"__name__": __name__})
