"""An unmarked tool is never run twice unasked. The judge is what the shop's server was sent."""

import asyncio
import json
import sys
import threading

import agents
import httpx
import pydantic_ai
import pytest
from agents.mcp import MCPServerStdio
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.tools import ToolException, tool

import fsm
from support.frameworks import (
    AGAIN,
    AsyncLangChain,
    LangChain,
    OpenAIAgents,
    PydanticAI,
    calls,
    model_server,
    run_stage,
    says,
    sent,
)
from support.http import DROP, Reply, serve
from support.timeouts import TIMEOUT

RECEIPT = Reply(body="receipt 17")
sdks = pytest.mark.parametrize("framework", [PydanticAI, OpenAIAgents], indirect=True)


@pytest.fixture(params=[LangChain, AsyncLangChain, PydanticAI, OpenAIAgents])
def framework(request):
    return request.param()


def refund_at(shop, method="POST"):
    def refund(euros: int) -> str:
        reply = httpx.request(method, shop.url, json=euros, trust_env=False)
        return reply.raise_for_status().text

    return refund


def paid(shop):
    return [json.loads(request.body) for request in shop.requests]


def telling_the_model(framework, function):
    """The same tool, whose errors the framework shows to the model."""
    error = ToolException if isinstance(framework, LangChain) else pydantic_ai.ModelRetry

    def refund(euros: int) -> str:
        try:
            return function(euros)
        except Exception as cause:
            raise error("Please try again.") from cause

    if not isinstance(framework, LangChain):
        return refund
    made = tool(refund, description="Refunds.")
    made.handle_tool_error = True
    return made


@pytest.mark.parametrize("lost", [DROP, Reply(503)])
@pytest.mark.parametrize("way", ["watched", "unwatched", "told"])
def test_a_lost_reply_goes_to_a_person_whose_output_is_the_result(framework, memory, lost, way):
    with serve(lost, RECEIPT) as shop, model_server(calls("refund", euros=5), says("ok")) as model:
        refund = telling_the_model(framework, refund_at(shop)) if way == "told" else refund_at(shop)
        work = framework.work(
            model.url, [refund], watchdog=fsm.Watchdog if way != "unwatched" else None
        )
        stop = run_stage(memory, work).escalation
        assert (stop.signal, model.count) == ("OUTCOME_UNKNOWN", 1)
        assert all(part in str(stop) for part in ["refund(euros=5)", "@fsm.step"])
        fsm.resolve(memory, "r", "retry", output={"receipt": 71})
        assert run_stage(memory, work).outputs == {"ask": "ok"}
    assert (paid(shop), "71" in sent(model)) == ([5], True)


def test_it_is_made_again_if_the_person_says_that_it_did_not_happen(framework, memory):
    with serve(DROP, RECEIPT) as shop, model_server(calls("refund", euros=5), says("ok")) as model:
        work = framework.work(model.url, [refund_at(shop)])
        run_stage(memory, work)
        fsm.resolve(memory, "r", "retry")
        assert run_stage(memory, work).outputs == {"ask": "ok"}
    assert (paid(shop), "receipt 17" in sent(model)) == ([5, 5], True)


def test_a_refusal_is_no_doubt(framework, memory):
    script = calls("refund", euros=5), calls("refund", euros=4), says("ok")
    with serve(Reply(422), RECEIPT) as shop, model_server(*script) as model:
        work = framework.work(model.url, [telling_the_model(framework, refund_at(shop))])
        assert (run_stage(memory, work).outputs, paid(shop)) == ({"ask": "ok"}, [5, 4])


@pytest.mark.parametrize("safe", ["get", "step", "always_run", "get, with a wait"])
def test_a_safe_tool_waits_out_an_outage(framework, memory, safe):
    down = [Reply(503, headers={"Retry-After": "20"} if "wait" in safe else {})] * 9
    with serve(*down, RECEIPT) as shop, model_server(calls("refund", euros=5), says("ok")) as model:
        refund, options = refund_at(shop, "GET" if "get" in safe else "POST"), {}
        if safe == "step":
            refund = fsm.step(refund)
        elif safe == "always_run" and isinstance(framework, LangChain):
            refund = tool(refund, description="Refunds.")
            refund.metadata = {"fsm_always_run": True}
        elif safe == "always_run":
            options["always_run"] = "refund"
        work = framework.work(model.url, [refund], **options)
        state = run_stage(memory, work, uses=fsm.Service("shop"))
    assert (state.outputs, shop.count, model.count) == ({"ask": "ok"}, 10, 2)


def test_middleware_that_retries_makes_no_second_call(memory):
    with serve(DROP, RECEIPT) as shop, model_server(calls("refund", euros=5), says("ok")) as model:
        again = ToolRetryMiddleware(initial_delay=0, jitter=False)
        work = LangChain().work(model.url, [refund_at(shop)], middleware=[again])
        assert (run_stage(memory, work).escalation.signal, paid(shop)) == ("OUTCOME_UNKNOWN", [5])


def timed(framework, function):
    make = agents.function_tool if isinstance(framework, OpenAIAgents) else pydantic_ai.Tool
    return make(function, timeout=TIMEOUT)


@sdks
def test_a_frameworks_timeout_invites_no_second_call(framework, memory, timeouts):
    mails = []

    async def mail() -> str:
        mails.append(1)
        timeouts.expire()
        await asyncio.Event().wait()

    with model_server(calls("mail"), calls("mail"), says("sent")) as model:
        state = run_stage(memory, framework.work(model.url, [timed(framework, mail)]))
    assert (state.escalation.signal, mails, model.count) == ("OUTCOME_UNKNOWN", [1], 1)


@sdks
def test_an_effect_that_outlives_a_frameworks_timeout_happens_once(framework, memory, timeouts):
    mails, given_up = [], threading.Event()

    @fsm.effect
    def send() -> str:
        mails.append(1)
        timeouts.expire()
        assert given_up.wait(30)
        return "mail 17"

    @fsm.step
    async def mail() -> str:
        try:
            return await asyncio.to_thread(send)
        finally:
            asyncio.get_running_loop().call_later(0.2, given_up.set)

    def answer(messages):
        return says("sent") if "mail 17" in str(messages) else calls("mail")

    with model_server(answer=answer) as model:
        state = run_stage(memory, framework.work(model.url, [timed(framework, mail)]))
    assert (state.outputs, mails) == ({"ask": "sent"}, [1])


@pytest.mark.parametrize("mark", [lambda f: f, fsm.step], ids=["unmarked", "step"])
@pytest.mark.parametrize("replayed", [[], [AGAIN]])
def test_a_tool_that_fails_after_its_effect_is_tried_again_without_it(
    framework, memory, replayed, mark
):
    script = calls("refund", euros=5), *replayed, calls("refund", euros=5), says("ok")
    with serve(RECEIPT) as shop, model_server(*script) as model:
        pay, receipts = fsm.effect(refund_at(shop)), []

        @mark
        def pay_and_file(euros):
            receipts.append(pay(euros))
            return receipts[1]

        work = framework.work(model.url, [telling_the_model(framework, pay_and_file)])
        assert (run_stage(memory, work).outputs, paid(shop)) == ({"ask": "ok"}, [5])


@pytest.mark.parametrize("framework", [AsyncLangChain, PydanticAI, OpenAIAgents], indirect=True)
def test_a_siblings_failure_leaves_no_call_in_doubt(framework, memory):
    mails, begun, failed = [], asyncio.Event(), asyncio.Event()

    async def mail() -> str:
        mails.append(1)
        begun.set()
        await failed.wait()
        await asyncio.sleep(0.2)
        return "sent"

    @fsm.step
    async def look() -> str:
        if failed.is_set():
            return "page"
        await begun.wait()
        failed.set()
        raise fsm.StageError("transient", "busy")

    with model_server(calls("mail", "look"), says("ok")) as model:
        state = run_stage(memory, framework.work(model.url, [mail, look], watchdog=None))
    assert (state.outputs, mails) == ({"ask": "ok"}, [1])


@pytest.mark.parametrize("mark", [lambda f: f, fsm.effect, "always_run"])
def test_an_approval_covers_one_call(framework, memory, mark):
    script = calls("refund", euros=150), calls("refund", euros=900), says("ok")
    with serve(RECEIPT) as shop, model_server(*script) as model:

        def refund(euros: int) -> str:
            if not fsm.current_attempt().approved:
                raise fsm.ApprovalNeeded(f"{euros} euros?")
            return refund_at(shop)(euros)

        made, options = telling_the_model(framework, mark(refund) if callable(mark) else refund), {}
        if mark == "always_run" and isinstance(framework, LangChain):
            made.metadata = {"fsm_always_run": True}
        elif mark == "always_run":
            options["always_run"] = "refund"
        work = framework.work(model.url, [made], **options)
        assert run_stage(memory, work).escalation.reason == "150 euros?"
        fsm.resolve(memory, "r", "approve")
        assert (run_stage(memory, work).escalation.reason, paid(shop)) == ("900 euros?", [150])


def test_a_tool_that_asks_pydantic_ai_for_approval_asks_for_each_call(memory):
    script = calls("refund", euros=150), calls("refund", euros=900), says("ok")
    with serve(RECEIPT) as shop, model_server(*script) as model:

        def refund(context: pydantic_ai.RunContext[None], euros: int) -> str:
            if not context.tool_call_approved:
                raise pydantic_ai.ApprovalRequired
            return refund_at(shop)(euros)

        work = PydanticAI().work(model.url, [refund])
        assert "150" in run_stage(memory, work).escalation.reason
        fsm.resolve(memory, "r", "approve")
        assert ("900" in run_stage(memory, work).escalation.reason, paid(shop)) == (True, [150])


def test_a_limit_inside_a_tool_stops_the_stage_though_the_tool_hides_it(framework, memory):
    @fsm.step
    def search(euros: int) -> None:
        fsm.current_attempt().spend(tokens=600)

    hiding = telling_the_model(framework, lambda euros: str([search(n) for n in range(euros)]))
    with model_server(calls("refund", euros=5), says("ok")) as model:
        stage = fsm.Stage("ask", framework.work(model.url, [hiding]))
        state = fsm.run(fsm.Workflow("flow", [stage], fsm.Policy(max_tokens=1000)), memory)
    assert (state.escalation.signal, state.tokens, model.count) == ("BUDGET_EXHAUSTED", 1210, 1)


def test_a_reviewers_tool_reads_each_output_anew(memory):
    framework, drafts, read = PydanticAI(), [], []

    def look(page: int) -> str:
        read.append(drafts[-1])
        return drafts[-1]

    def verdict(passed):
        return framework.judges(
            passed=passed, reason="more", marginal=False, score=40 + 50 * passed
        )

    script = [calls("look", page=1), verdict(False), calls("look", page=1), verdict(False)]
    with model_server(*script, calls("look", page=2), verdict(True)) as model:
        check = framework.adapter.reviewer(framework.agent(model.url, [look]))
        state = run_stage(memory, lambda a: drafts.append(a.approach), verify=[check])
    assert (state.status, read) == ("done", ["A", "B", "C"])


# --- Hints


@pytest.mark.parametrize(
    ("hint", "signal"),
    [("read_only", None), ("idempotent", None), ("open_world", "OUTCOME_UNKNOWN")],
)
@pytest.mark.parametrize("framework", [LangChain, PydanticAI], indirect=True)
def test_a_hint_makes_a_tool_safe(framework, memory, hint, signal):
    with serve(DROP, RECEIPT) as shop, model_server(calls("refund", euros=5), says("ok")) as model:
        if isinstance(framework, LangChain):
            made = tool(refund_at(shop), description="Refunds.")
            made.metadata = {"mcp": {"tool": {"annotations": {f"{hint}_hint": True}}}}
        else:
            hints = pydantic_ai.tools.ToolAnnotations(**{hint: True})
            made = pydantic_ai.Tool(refund_at(shop), annotations=hints)
        stop = run_stage(memory, framework.work(model.url, [made])).escalation
    assert (stop and stop.signal, shop.count) == (signal, 1 if signal else 2)


def test_an_mcp_servers_hint_is_heeded(memory, tmp_path):
    program = tmp_path / "server.py"
    program.write_text(
        "import itertools\n"
        "from mcp.server import MCPServer\n"
        "from mcp.types import ToolAnnotations\n"
        "server, count = MCPServer('test'), itertools.count()\n"
        "hints = ToolAnnotations(read_only_hint=True)\n"
        "server.tool(name='look', annotations=hints)(lambda: f'look {next(count)}')\n"
        "server.tool(name='pay')(lambda: f'pay {next(count)}')\n"
        "server.run()\n"
    )
    framework = OpenAIAgents()

    async def main(url):
        command = {"command": sys.executable, "args": [str(program)]}
        async with MCPServerStdio(command, client_session_timeout_seconds=60) as tools:
            work = framework.adapter.work(framework.agent(url, mcp_servers=[tools]), "Go.")
            stage = fsm.Stage("ask", work, verify=[lambda a: a.output == "kind"])
            return await fsm.arun(fsm.Workflow("f", [stage]), memory)

    script = [
        turn for said in ("rude", "kind") for turn in (calls("pay"), calls("look"), says(said))
    ]
    with model_server(*script) as model:
        assert asyncio.run(main(model.url)).status == "done"
    assert [sent(model).count(text) for text in ("pay 0", "look 1", "look 2")] == [2, 1, 1]


# --- The OpenAI Agents SDK alone


def test_the_model_is_told_the_tools_when_it_names_an_unknown_one(memory):
    def search() -> str:
        return "nothing"

    with model_server(calls("serch"), says("ok")) as model:
        work = OpenAIAgents().work(
            model.url, [search], watchdog=lambda attempt: fsm.Watchdog(attempt, max_corrections=1)
        )
        assert run_stage(memory, work).status == "done"
    assert "The tools are: search." in sent(model)


@pytest.mark.parametrize(
    ("always_run", "idempotent", "status"),
    [((), True, "escalated"), ("shell", True, "done"), ((), False, "done")],
)
def test_a_tool_that_cannot_be_recorded_is_refused(memory, always_run, idempotent, status):
    from agents.testing import ScriptedModel, assistant_message

    shell = agents.ShellTool(executor=lambda request: "ran")
    agent = agents.Agent("agent", model=ScriptedModel([[assistant_message("ok")]]), tools=[shell])
    work = OpenAIAgents().adapter.work(agent, "Go.", always_run=always_run)
    state = run_stage(memory, work, idempotent=idempotent)
    assert state.status == status
    assert status == "done" or "always_run=" in state.escalation.reason
