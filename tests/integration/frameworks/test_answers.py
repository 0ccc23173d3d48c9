"""Answers that are cut off or do not fit, through each framework's real client."""

import pydantic
import pydantic_ai
import pytest
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_openai import ChatOpenAI

import fsm
from support.frameworks import (
    AsyncLangChain,
    LangChain,
    OpenAIAgents,
    PydanticAI,
    calls,
    responds,
    run_stage,
    says,
    sent,
)
from support.http import serve


@pytest.fixture(params=[LangChain, AsyncLangChain, PydanticAI, OpenAIAgents])
def framework(request):
    return request.param()


class Bill(pydantic.BaseModel):
    total: int


def typed(framework, url):
    """Work with an output type and no retries of its own, and how its model gives an answer."""
    if isinstance(framework, LangChain):
        strategy = ToolStrategy(Bill, handle_errors=False)
        if isinstance(framework, AsyncLangChain):
            strategy = ProviderStrategy(Bill)
        agent = framework.agent(url, response_format=strategy)
        return lambda a: agent.invoke({"messages": [fsm.guidance(a)]})["structured_response"]
    options = {} if isinstance(framework, OpenAIAgents) else {"retries": 0}
    return framework.adapter.work(framework.agent(url, output_type=Bill, **options), "Sum.")


def bill(framework, total):
    if isinstance(framework, AsyncLangChain):
        return OpenAIAgents().answers(total=total)
    if isinstance(framework, LangChain):
        return calls("Bill", total=total)
    return framework.answers(total=total)


@pytest.mark.parametrize("start", ["The tides are", ""])
def test_an_answer_that_is_cut_off_is_asked_for_again(framework, memory, start):
    with serve(*[says(start, "length")] * 2, says("The moon.")) as server:
        state = run_stage(memory, framework.work(server.url))
    assert state.outputs == {"ask": "The moon."}
    assert "cut off at the token limit" in sent(server)


def looking(framework, memory, *script):
    """Runs an agent that first calls a tool. Gives the state, the tool's calls and the server."""
    looked = []

    def look(order: int) -> str:
        """Looks an order up."""
        looked.append(order)
        return "late"

    with serve(calls("look", order=7), *script) as server:
        return run_stage(memory, framework.work(server.url, [look])), looked, server


def test_an_answer_that_is_cut_off_late_costs_one_call_and_no_attempt(framework, memory):
    state, looked, server = looking(framework, memory, says("It is", "length"), says("Late."))
    assert (state.outputs, looked, state.stages["ask"].attempts) == ({"ask": "Late."}, [7], 1)
    assert server.requests[1].body == server.requests[2].body
    assert state.tokens == 30


def test_an_answer_that_is_cut_off_twice_fails_the_attempt(framework, memory):
    cut = says("It is", "length")
    state, _, server = looking(framework, memory, cut, cut, says("Late."))
    assert (state.outputs, state.stages["ask"].attempts, server.count) == ({"ask": "Late."}, 2, 4)
    assert "cut off at the token limit" in sent(server)


def test_tool_arguments_that_keep_failing_validation_are_fed_back(memory):
    def look(order: int) -> str:
        return "late"

    framework, misfit = PydanticAI(), calls("look", order="seven")
    with serve(misfit, calls("look", order="the last"), says("Late.")) as server:
        agent = framework.agent(server.url, [look], retries=1)
        state = run_stage(memory, framework.adapter.work(agent, "Go."))
    assert state.outputs == {"ask": "Late."}
    assert all(part in sent(server) for part in ["do not fit", "order", "valid integer"])


def test_an_incomplete_response_is_asked_for_again(framework, memory):
    framework.responses_api = True
    with serve(*[responds("The tides are", "incomplete")] * 2, responds("The moon.")) as server:
        state = run_stage(memory, framework.work(server.url))
    assert state.outputs == {"ask": "The moon."}
    assert b"cut off at the token limit" in server.requests[-1].body


def test_a_handler_may_cut_its_own_langchain_call_short(memory):
    import fsm.adapters.langgraph  # noqa: F401

    with serve(says("Y", "length")) as server:
        short = {"max_tokens": 1, "metadata": {"fsm_partial": True}}
        model = ChatOpenAI(model="m", base_url=server.url, api_key="dummy", **short)
        assert run_stage(memory, lambda a: model.invoke("Y or N?").text).outputs == {"ask": "Y"}


def test_a_misfit_is_fed_back(framework, memory):
    with serve(bill(framework, "twelve"), bill(framework, 12)) as server:
        state = run_stage(memory, typed(framework, server.url))
    assert state.outputs == {"ask": {"total": 12}}
    assert all(part in sent(server) for part in ["total", "twelve", "valid integer"])


def test_misfits_do_not_skip_the_fallback(framework, memory):
    with serve(bill(framework, "twelve")) as server:
        plain = fsm.Fallback("plain", lambda a: {"total": 0})
        state = run_stage(memory, typed(framework, server.url), fallbacks=[plain])
    assert (state.outputs, server.count) == ({"ask": {"total": 0}}, 3)


def test_an_output_validators_objection_is_fed_back(memory):
    def polite(text: str) -> str:
        if "please" not in text:
            raise pydantic_ai.ModelRetry("be polite: the request timed out")
        return text

    framework = PydanticAI()
    with serve(says("Pay."), says("Pay, please.")) as server:
        agent = framework.agent(server.url, retries=0)
        agent.output_validator(polite)
        assert run_stage(memory, framework.adapter.work(agent, "Go.")).status == "done"
    assert all(part in sent(server) for part in ["Approach: B", "be polite", "was: Pay."])


def test_an_agent_that_answers_in_text_is_told_the_schema_at_once(framework, memory):
    with serve(says('```json\n{"total": 12}\n```')) as server:
        state = run_stage(memory, framework.work(server.url), returns=Bill)
    assert state.outputs == {"ask": {"total": 12}}
    assert all(part in sent(server, 0) for part in ["JSON Schema", '"total"', '"integer"'])


@pytest.mark.parametrize("framework", [PydanticAI, OpenAIAgents], indirect=True)
def test_an_agent_with_a_type_of_its_own_is_not(framework, memory):
    with serve(bill(framework, 12)) as server:
        run_stage(memory, typed(framework, server.url), returns=Bill)
    assert sent(server) == "Sum."


@pytest.mark.parametrize("framework", [PydanticAI, OpenAIAgents], indirect=True)
@pytest.mark.parametrize("finish", ["stop", "length"])
def test_a_judge_whose_answer_does_not_parse_is_a_broken_gate(framework, memory, finish):
    drafts = []
    with serve(says("draft", finish)) as server:
        check = framework.adapter.reviewer(framework.agent(server.url))
        state = run_stage(memory, lambda a: drafts.append(1) or "draft", verify=[check])
    assert (state.escalation.signal, len(drafts)) == ("GATE_BROKEN", 1)
