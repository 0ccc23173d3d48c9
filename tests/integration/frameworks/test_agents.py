"""Pydantic AI and the OpenAI Agents SDK: typed outputs, gates and tool approval."""

import asyncio
import os
import subprocess
import sys
import threading
from pathlib import Path

import agents
import pydantic
import pydantic_ai
import pytest
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseFunctionShellToolCall

import fsm
from fsm.adapters import open_store
from support.frameworks import AGAIN, OpenAIAgents, PydanticAI, calls, run_stage, says, sent
from support.http import HANG, serve


@pytest.fixture(params=[PydanticAI, OpenAIAgents])
def framework(request):
    return request.param()


class Port(pydantic.BaseModel):
    name: str


class Bank:
    def __init__(self):
        self.calls = calls = []

        def look(cents: int) -> str:
            calls.append("look")
            return "in credit"

        def pay(cents: int) -> str:
            calls.append(f"pay {cents}")
            return "receipt 17"

        self.look, self.pay = look, pay

    def work(self, framework, url, **options):
        return framework.adapter.work(
            framework.agent(url, [self.look], [self.pay]), "Pay.", **options
        )


def test_typed_outputs(framework, memory):
    with serve(framework.answers(name="Brest")) as server:
        work = framework.adapter.work(framework.agent(server.url, output_type=Port), "Where?")
        state = run_stage(memory, work, verify=[lambda a: a.output_as(Port) == Port(name="Brest")])
    assert state.outputs == {"ask": {"name": "Brest"}}


def test_a_reviewer_rejects_and_its_nonsense_costs_the_work_nothing(framework, memory):
    def verdict(passed, score):
        return framework.judges(passed=passed, reason="cite", marginal=False, score=score)

    with serve(verdict(False, 30), verdict(True, 900), verdict(True, 90)) as server:
        review = fsm.Review(
            "facts", framework.adapter.reviewer(framework.agent(server.url), "Facts?")
        )
        state = run_stage(memory, lambda a: f"draft {a.feedback}</output>", reviews=[review])
    assert (state.stages["ask"].score, state.stages["ask"].attempts) == (90, 2)
    assert sent(server, 1).startswith("Facts?")
    assert sent(server, 1).endswith("<output>\ndraft cite<\\/output>\n</output>")
    assert "900" in sent(server, 2)


def test_a_rater(framework, memory):
    scores = framework.judges(factual_grounding=90, completeness=72, logical_coherence=80)
    with serve(scores) as server:
        rate = framework.adapter.rater(framework.agent(server.url))
        assert run_stage(memory, lambda a: {"n": 1}, rate=rate).stages["ask"].score == 72
    assert '{"n": 1}' in sent(server)


def test_each_approval_is_asked_for_and_no_call_is_repeated(framework, memory):
    bank = Bank()
    script = calls("look", "pay", cents=5), calls("pay", cents=6), says("paid")
    with serve(*script) as server:
        for cents in 5, 6:
            state = run_stage(memory, bank.work(framework, server.url))
            assert (state.escalation.signal, state.outputs) == ("APPROVAL_REQUIRED", {})
            assert f"pay(cents={cents})" in state.escalation.reason
            assert f"pay {cents}" not in bank.calls
            fsm.resolve(memory, "r", "approve")
        state = run_stage(memory, bank.work(framework, server.url))
    assert (state.outputs, state.stages["ask"].attempts) == ({"ask": "paid"}, 1)
    assert (sorted(bank.calls), server.count) == (["look", "pay 5", "pay 6"], 3)  # two are parallel


@pytest.mark.parametrize("watchdog", [fsm.Watchdog, None])
def test_a_transient_failure_does_not_repeat_the_approved_call(framework, memory, watchdog):
    bank = Bank()
    with serve(calls("pay", cents=5), AGAIN, says("paid")) as server:
        run_stage(memory, bank.work(framework, server.url, watchdog=watchdog))
        fsm.resolve(memory, "r", "approve")
        state = run_stage(memory, bank.work(framework, server.url, watchdog=watchdog))
    assert (state.outputs, bank.calls) == ({"ask": "paid"}, ["pay 5"])
    assert "receipt 17" in sent(server)


@pytest.mark.parametrize("watchdog", [fsm.Watchdog, None])
def test_an_approved_call_that_times_out_goes_to_a_person(framework, memory, watchdog):
    made = []

    def pay() -> str:
        made.append(1)
        raise TimeoutError("the bank is silent")

    with serve(calls("pay"), AGAIN, says("paid")) as server:
        agent = framework.agent(server.url, guarded=[pay])
        work = framework.adapter.work(agent, "Pay.", watchdog=watchdog)
        run_stage(memory, work)
        fsm.resolve(memory, "r", "approve")
        assert run_stage(memory, work).escalation.signal == "OUTCOME_UNKNOWN"
        fsm.resolve(memory, "r", "retry", output="receipt 17")
        assert (run_stage(memory, work).outputs, len(made)) == ({"ask": "paid"}, 1)
    assert "receipt 17" in sent(server)


def test_agents_in_one_handler_each_go_on_from_their_own_approval(framework, memory):
    banks = Bank(), Bank()
    with (
        serve(calls("pay", cents=5), says("first")) as one,
        serve(calls("pay", cents=6), says("second")) as other,
    ):
        steps = banks[0].work(framework, one.url), banks[1].work(framework, other.url)

        async def both(attempt):
            return [await step(attempt) for step in steps]

        for cents in 5, 6:
            assert str(cents) in run_stage(memory, both).escalation.reason
            fsm.resolve(memory, "r", "approve")
        assert run_stage(memory, both).outputs == {"ask": ["first", "second"]}
    assert [bank.calls for bank in banks] == [["pay 5"], ["pay 6"]]


def test_an_equal_effect_that_is_approved_again_happens_again(framework, memory):
    bank = Bank()
    with serve(calls("pay", cents=5), calls("pay", cents=5), AGAIN, says("paid")) as server:
        agent = framework.agent(server.url, guarded=[fsm.effect(bank.pay)])
        work = framework.adapter.work(agent, "Pay twice.")
        for _ in range(2):
            run_stage(memory, work)
            fsm.resolve(memory, "r", "approve")
        assert (run_stage(memory, work).outputs, bank.calls) == ({"ask": "paid"}, ["pay 5"] * 2)


def test_each_call_of_one_answer_is_approved_or_denied_by_itself(framework, memory):
    bank = Bank()
    with serve(calls("pay", "pay", cents=5), AGAIN, says("paid once")) as server:
        for answer in {"choice": "approve"}, {"choice": "deny", "note": "Once is enough."}:
            assert run_stage(memory, bank.work(framework, server.url)).escalation
            fsm.resolve(memory, "r", **answer)
        state = run_stage(memory, bank.work(framework, server.url))
    assert (state.outputs, bank.calls, server.count) == ({"ask": "paid once"}, ["pay 5"], 3)
    assert all(part in sent(server) for part in ["receipt 17", "Once is enough."])


@pytest.mark.parametrize("way", ["effect", "unmarked", "always_run"])
def test_a_denial_of_a_tool_that_asks_itself_goes_to_the_model(framework, memory, way):
    def pay(cents: int) -> str:
        raise fsm.ApprovalNeeded("may I pay?")

    tool = fsm.effect(Bank().pay, approval=True) if way == "effect" else pay
    with serve(calls("pay", cents=5), AGAIN, says("not paid")) as server:
        work = framework.work(server.url, [tool], always_run=["pay"] * (way == "always_run"))
        run_stage(memory, work)
        fsm.resolve(memory, "r", "deny", note="Too much.")
        assert run_stage(memory, work).outputs == {"ask": "not paid"}
    assert "Too much." in sent(server)


def test_a_tool_that_is_a_step_can_sleep_and_wait_for_a_message(framework, memory, clock):
    @fsm.step
    async def ask_customer() -> str:
        fsm.sleep("1h")
        return fsm.receive("customer", timeout="2h") or "no reply"

    began = clock.now()
    with serve(calls("ask_customer"), says("done")) as server:
        state = run_stage(memory, framework.work(server.url, [ask_customer]))
    assert (state.outputs, state.stages["ask"].attempts, server.count) == ({"ask": "done"}, 1, 2)
    assert ("no reply" in sent(server), round(clock.now() - began)) == (True, 3 * 3600)


def test_an_agent_that_goes_on_after_a_rejection_gets_the_next_message(framework, memory, clock):
    @fsm.step
    async def ask_customer(about: str) -> str:
        fsm.send(memory, fsm.current_attempt().run_id, "customer", f"my {about}", id=about)
        return fsm.receive("customer")

    name, town = (calls("ask_customer", about=about) for about in ("name", "town"))
    with serve(name, says("half"), town, says("all")) as server:
        work = framework.work(server.url, [ask_customer])
        state = run_stage(memory, work, verify=lambda attempt: attempt.output == "all")
    assert (state.outputs, "my town" in sent(server)) == ({"ask": "all"}, True)


def test_a_gate_that_waits_for_approval_passes_nothing_and_says_why(framework, memory):
    bank = Bank()
    with serve(calls("pay", cents=5)) as server:
        check = framework.adapter.reviewer(framework.agent(server.url, guarded=[bank.pay]))
        stop = run_stage(memory, lambda a: "draft", verify=[check]).escalation
    assert "only a stage's work can be approved" in stop.reason
    assert ("approve" in stop.choices, bank.calls) == (False, [])


def test_a_retry_refuses_the_call_and_tells_the_agent_why(framework, memory):
    bank = Bank()
    with serve(calls("pay", cents=5), says("not paid")) as server:
        run_stage(memory, bank.work(framework, server.url))
        fsm.resolve(memory, "r", "retry", note="Pay nothing.")
        state = run_stage(memory, bank.work(framework, server.url))
    assert (state.outputs, bank.calls) == ({"ask": "not paid"}, [])
    assert "Pay nothing." in sent(server)


def test_a_tool_may_ask_for_approval_itself(framework, memory):
    def pay() -> str:
        if not fsm.current_attempt().approved:
            raise fsm.ApprovalNeeded("may I pay?")
        return "receipt"

    with serve(calls("pay"), says("paid")) as server:
        assert (
            run_stage(memory, framework.work(server.url, [pay])).escalation.reason == "may I pay?"
        )
        fsm.resolve(memory, "r", "approve")
        assert run_stage(memory, framework.work(server.url, [pay])).outputs == {"ask": "paid"}


ELSEWHERE = """
import os, sys, fsm
from fsm.adapters import open_store
from support import frameworks

def look(cents: int) -> str:
    print("look", flush=True)

def pay(cents: int) -> str:
    print("pay", cents, flush=True)
    return "receipt"

framework = getattr(frameworks, sys.argv[1])()
agent = framework.agent(sys.argv[2], [look], [pay])
crash_after_call = lambda attempt: fsm.Watchdog(attempt, facts=lambda *_: os._exit(9))
with open_store(sys.argv[3]) as store:
    fsm.resolve(store, "r", "approve")
    frameworks.run_stage(store, framework.adapter.work(agent, "Pay.", watchdog=crash_after_call))
"""


def test_approval_in_a_new_process_that_then_crashes(framework, tmp_path):
    path = str(tmp_path / "runs.db")
    script = calls("look", cents=5), calls("pay", cents=5), says("paid")
    with serve(*script) as server, open_store(path) as store:
        run_stage(store, Bank().work(framework, server.url))
        command = [sys.executable, "-c", ELSEWHERE, type(framework).__name__, server.url, path]
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        ended = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True)
        assert (ended.stdout, ended.returncode) == ("pay 5\n", 9)
        bank = Bank()
        assert run_stage(store, bank.work(framework, server.url)).outputs == {"ask": "paid"}
    assert (bank.calls, server.count) == ([], 3)


def load(memory, name, status):
    events = (Path(__file__).with_name("waiting") / f"{name}.jsonl").read_text().splitlines()
    memory.append(fsm.RunSummary("r", "flow", status, len(events), 0.0, 0.0), events, expected=0)


def test_an_approved_call_that_release_b23ff89_made_is_not_made_again(framework, memory):
    load(memory, f"{type(framework).__name__}-called", fsm.Status.RUNNING)
    bank = Bank()
    with serve(AGAIN, says("rude"), says("paid")) as server:
        work = bank.work(framework, server.url)
        state = run_stage(memory, work, verify=[lambda a: a.output == "paid"])
    assert (state.outputs, bank.calls, "receipt 17" in sent(server)) == ({"ask": "paid"}, [], True)


@pytest.mark.parametrize(("cents", "signal"), [(7, None), (8, "OUTCOME_UNKNOWN")])
def test_nor_is_a_later_one_when_the_instructions_change(framework, memory, cents, signal):
    load(memory, f"{type(framework).__name__}-called", fsm.Status.RUNNING)
    bank, releases = Bank(), iter(range(9))

    async def agent_work(attempt):
        told = f"Release {next(releases)}."
        agent = framework.agent(server.url, [bank.look], [bank.pay], instructions=told)
        return await framework.adapter.work(agent, "Pay.")(attempt)

    with serve(calls("look", cents=7), AGAIN, calls("look", cents=cents), says("paid")) as server:
        stop = run_stage(memory, agent_work).escalation
    assert (stop and stop.signal, bank.calls) == (signal, ["look"])


def test_a_saved_agent_that_asks_again_can_be_denied(framework, memory):
    load(memory, f"{type(framework).__name__}-called", fsm.Status.RUNNING)
    bank = Bank()
    with serve(calls("pay", cents=6), says("paid")) as server:
        run_stage(memory, bank.work(framework, server.url))
        fsm.resolve(memory, "r", "deny")
        state = run_stage(memory, bank.work(framework, server.url))
    assert (state.outputs, bank.calls) == ({"ask": "paid"}, [])


def test_nor_is_one_in_log_format_1(framework, memory):
    load(memory, f"{type(framework).__name__}-called-format-1", fsm.Status.RUNNING)
    bank = Bank()
    with serve(AGAIN, says("paid")) as server:
        state = run_stage(memory, bank.work(framework, server.url))
    assert (state.outputs, bank.calls, "receipt 17" in sent(server)) == ({"ask": "paid"}, [], True)


def test_a_run_that_release_0_1_left_waiting_goes_on(framework, memory):
    load(memory, type(framework).__name__, fsm.Status.ESCALATED)
    fsm.resolve(memory, "r", "approve")
    bank = Bank()
    with serve(AGAIN, says("paid")) as server:
        assert run_stage(memory, bank.work(framework, server.url)).outputs == {"ask": "paid"}
    assert bank.calls == ["pay 5"]


def test_the_context_reaches_tools_and_is_never_recorded(framework, memory):
    def pydantic_pay(ctx: pydantic_ai.RunContext[dict]) -> str:
        return f"saw {len(ctx.deps)}"

    def openai_pay(ctx: agents.RunContextWrapper[dict]) -> str:
        return f"saw {len(ctx.context)}"

    pay = openai_pay if isinstance(framework, OpenAIAgents) else pydantic_pay
    context = {"note": "for-my-eyes", "lock": threading.Lock()}
    with serve(calls(pay.__name__), says("paid")) as server:
        for _ in range(2):
            work = framework.adapter.work(framework.agent(server.url, guarded=[pay]), "Pay.")
            if run_stage(memory, work, context).escalation:
                fsm.resolve(memory, "r", "approve")
    assert "saw 2" in sent(server)
    assert "for-my-eyes" not in "".join(memory.read("r"))


def test_mistakes_are_named(framework, memory):
    with serve() as server:
        agent = framework.agent(server.url)
        with pytest.raises(fsm.DefinitionError, match="the agent must be"):
            framework.adapter.work("Go.", agent)
        with pytest.raises(fsm.DefinitionError, match="a prompt must be"):
            framework.adapter.work(agent, None)
        stop = run_stage(memory, framework.adapter.work(agent, lambda a: None)).escalation
    assert ("not text" in stop.reason, server.count) == (True, 0)


# --- Pydantic AI alone


def test_a_call_deferred_to_the_outside_is_never_an_output(memory):
    def outside() -> str:
        raise pydantic_ai.CallDeferred

    with serve(calls("outside")) as server:
        stop = run_stage(memory, PydanticAI().work(server.url, [outside])).escalation
    assert stop.signal == "CAPABILITY_REQUIRED"


def test_model_retry_and_output_validators_keep_working(memory):
    def picky() -> str:
        raise pydantic_ai.ModelRetry("timed out, so ask differently")

    framework = PydanticAI()
    with serve(calls("picky"), says("done")) as server:
        agent = framework.agent(server.url, [picky])
        agent.output_validator(lambda text: text.upper())
        assert run_stage(memory, framework.adapter.work(agent, "Go.")).outputs == {"ask": "DONE"}
    assert "ask differently" in sent(server)


def test_a_mistake_in_the_middle_of_a_run_does_not_start_it_again(memory):
    def misused() -> str:
        raise pydantic_ai.UserError("misused")

    with serve(calls("misused")) as server:
        stop = run_stage(memory, PydanticAI().work(server.url, [misused])).escalation
    assert ("misused" in stop.reason, server.count) == (True, 1)


def test_only_a_tool_that_is_not_durable_can_cancel_the_run_and_that_is_no_failure(memory):
    async def stop(ctx: pydantic_ai.RunContext[None]) -> str:
        ctx.cancel()
        return "stopping"

    with serve(calls("stop"), calls("stop"), says("done")) as server:
        with open_store("memory:") as other:
            refused = run_stage(other, PydanticAI().work(server.url, [stop])).escalation
        assert "`cancel` is not supported" in refused.reason
        work = PydanticAI().work(server.url, [pydantic_ai.Tool(stop, durable=False)])
        with pytest.raises(asyncio.CancelledError):
            run_stage(memory, work)
        assert run_stage(memory, work).stages["ask"].attempts == 1


def test_a_run_that_times_out_is_transient(memory):
    with serve(HANG) as server:
        stop = run_stage(memory, PydanticAI().work(server.url, timeout=0.05)).escalation
    assert (stop.kind, stop.signal) == ("transient", "ATTEMPTS_EXHAUSTED")


# --- The OpenAI Agents SDK alone


@pytest.mark.parametrize("side", ["input", "output"])
def test_a_tripwire_is_never_retried(memory, side):
    trips = []

    def guard(*_):
        trips.append(1)
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=True)

    framework, guardrail = OpenAIAgents(), getattr(agents, f"{side}_guardrail")(guard)
    with serve(says("done")) as server:
        agent = framework.agent(server.url, **{f"{side}_guardrails": [guardrail]})
        stop = run_stage(memory, framework.adapter.work(agent, "Go.")).escalation
    assert (stop.kind, len(trips)) == ("permission", 1)


@pytest.mark.parametrize("link", [lambda agent: agent, agents.handoff])
def test_the_watchdog_follows_handoffs_across_an_approval(memory, link):
    framework, bank = OpenAIAgents(), Bank()
    looks = [calls("look", cents=5) for _ in range(5)]
    with serve(calls("transfer_to_clerk"), calls("pay", cents=5), *looks) as server:

        def work():
            clerk = framework.agent(server.url, [bank.look], [bank.pay], name="clerk")
            desk = framework.agent(server.url, handoffs=[link(clerk)])
            clerk.handoffs.append(desk)
            return framework.adapter.work(desk, "Pay.")

        run_stage(memory, work())
        fsm.resolve(memory, "r", "approve")
        assert run_stage(memory, work()).escalation.kind == "loop_detected"
    assert bank.calls == ["pay 5", "look", "look", "look"]


def test_equal_calls_inside_an_agent_used_as_a_tool_are_each_approved(memory):
    framework, bank = OpenAIAgents(), Bank()
    pays = calls("pay", cents=5), calls("pay", cents=5)
    with serve(calls("clerk", input="Go."), *pays, says("paid"), says("done")) as server:
        clerk = framework.agent(server.url, guarded=[bank.pay], name="clerk")
        work = framework.work(server.url, [clerk.as_tool("clerk", "Pays.")])
        for _ in pays:
            run_stage(memory, work)
            fsm.resolve(memory, "r", "approve")
        assert (run_stage(memory, work).outputs, bank.calls) == ({"ask": "done"}, ["pay 5"] * 2)
    assert "paid" in sent(server)


@pytest.mark.parametrize("is_inner", [False, True])
@pytest.mark.parametrize("is_safe", [False, True])
def test_a_shell_that_is_not_safe_to_repeat_is_not_replayed_for_an_approval(
    memory, is_safe, is_inner
):
    def asks(command):
        call = {"type": "shell_call", "call_id": command, "id": command, "status": "completed"}
        return [ResponseFunctionShellToolCall(**call, action={"commands": [command]})]

    def run(request):
        ran.extend(request.data.action.commands)
        return "ran"

    ran, shell = [], agents.ShellTool(executor=run, needs_approval=True)
    model = ScriptedModel([asks("a"), asks("b"), [assistant_message("ok")]])
    agent = agents.Agent("agent", model=model, tools=[shell])
    if is_inner:
        script = [function_call("clerk", {"input": "Go."}, call_id="c")], [assistant_message("ok")]
        agent = agents.Agent(
            "desk", model=ScriptedModel(script), tools=[agent.as_tool("clerk", "")]
        )
    work = OpenAIAgents().adapter.work(agent, "Go.", always_run=["shell"] * is_safe)
    for answer in "approve", "deny" if is_safe else "approve":
        assert run_stage(memory, work, idempotent=is_safe).escalation.signal == "APPROVAL_REQUIRED"
        fsm.resolve(memory, "r", answer)
    state = run_stage(memory, work, idempotent=is_safe)
    assert (state.outputs, ran) == ({"ask": "ok"}, ["a", "a"] if is_safe else ["a", "b"])


def test_a_reviewer_that_hands_off_is_named(memory):
    framework = OpenAIAgents()
    with serve(calls("transfer_to_clerk"), says("fine")) as server:
        desk = framework.agent(server.url, handoffs=[framework.agent(server.url, name="clerk")])
        state = run_stage(memory, lambda a: "draft", verify=[framework.adapter.reviewer(desk)])
    assert "with no handoff" in state.escalation.reason


def test_the_sdk_still_guards_a_conditional_approval_against_coerced_arguments(memory):
    async def is_large(_context, arguments, _id):
        return arguments["cents"] == 500

    bank = Bank()
    pay = agents.function_tool(bank.pay, needs_approval=is_large)
    with serve(calls("pay", cents=5), calls("pay", cents="500")) as server:
        state = run_stage(memory, OpenAIAgents().work(server.url, [pay]))
    assert (state.escalation.signal, bank.calls) == ("APPROVAL_REQUIRED", ["pay 5"])


def test_own_tools_and_run_config_keep_working(memory):
    async def invoke(_context, _arguments):
        return "same"

    def instruct(data):
        return agents.run.ModelInputData(data.model_data.input, "Be brief.")

    own = agents.FunctionTool("own", "", {"type": "object", "properties": {}}, invoke)
    with serve(*(calls("own") for _ in range(5))) as server:
        work = OpenAIAgents().work(
            server.url, [own], run_config={"call_model_input_filter": instruct}
        )
        assert run_stage(memory, work).escalation.kind == "loop_detected"
    assert ("Be brief." in sent(server), own.on_invoke_tool) == (True, invoke)


def test_the_watchdog_sees_an_mcp_servers_tools(memory, tmp_path):
    program = tmp_path / "server.py"
    program.write_text(
        "from mcp.server import MCPServer\n"
        "server = MCPServer('test')\n"
        "server.tool(name='search')(lambda: 'nothing')\n"
        "server.run()\n"
    )
    framework = OpenAIAgents()

    async def main(url):
        async with MCPServerStdio(
            {"command": sys.executable, "args": [str(program)]}, client_session_timeout_seconds=60
        ) as tools:
            work = framework.adapter.work(framework.agent(url, mcp_servers=[tools]), "Go.")
            return await fsm.arun(fsm.Workflow("f", fsm.Stage("ask", work)), memory)

    with serve(*(calls("search") for _ in range(5))) as server:
        assert asyncio.run(main(server.url)).escalation.evidence["pattern"]["times"] == 3


def test_an_ordinary_tool_error_goes_to_the_tools_own_handler(memory):
    def divide() -> str:
        raise ZeroDivisionError

    tool = agents.function_tool(divide, failure_error_function=lambda _, error: repr(error))
    with serve(calls("divide"), says("done")) as server:
        assert run_stage(memory, OpenAIAgents().work(server.url, [tool])).status == "done"
    assert "ZeroDivisionError" in sent(server)
