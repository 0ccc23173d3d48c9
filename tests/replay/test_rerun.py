"""Today's handlers on an exported run."""

import asyncio
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path

import httpx
import pydantic
import pytest

import fsm
from fsm import Stage, Workflow
from fsm.adapters import load_workflow, open_store
from fsm.testing import rerun

world = []  # what has been called for real
errors = {}  # by argument: what the next calls raise


def reach(what, argument):
    world.append((what, argument))
    if errors.get(argument):
        raise errors[argument].pop(0)
    return f"{what} {argument}"


@fsm.step
def ask(question):
    fsm.current_attempt().spend(cost=0.25)
    return reach("answer", question)


@fsm.effect(undo=lambda result, order: reach("undo", order), approval=lambda order: order > 100)
def refund(order):
    return reach("refund", order)


@fsm.effect(key=lambda order: order, lookup=lambda n: reach("look", -n) == "look -9" and "old")
def ship(order):
    return reach("ship", order)


def flow(*stages, **options):
    stages = [each if isinstance(each, Stage) else Stage("s", each) for each in stages]
    return Workflow("w", stages, **options)


@pytest.fixture
def record(memory, clock):
    """Starts or resumes the run, after an answer if one is given."""
    errors.clear()

    def record(workflow, choice=None, inputs=None, **answer):
        if choice:
            fsm.resolve(memory, "r", choice, **answer)
        return fsm.run(workflow, memory, run_id="r", inputs=inputs)

    return record


@pytest.fixture
def again(memory, tmp_path, clock):
    """Reruns the export, and checks that nothing was reached, written or waited for."""

    def again(workflow, **options):
        lines, path = list(memory.read("r")), tmp_path / "r.jsonl"
        path.write_text("\n".join(lines))
        world.clear()
        clock.waits.clear()
        try:
            return rerun(workflow, path, **options)
        finally:
            assert (world, clock.waits, list(memory.read("r"))) == ([], [], lines)

    return again


def test_a_failed_run_fails_on_the_old_code_and_passes_on_the_mended(record, again):
    def work(attempt, position):
        return ask(attempt.inputs["question"]).split()[position], refund(7), attempt.context

    old = flow(partial(work, position=2), notify=world.append)
    failed = record(old, inputs={"question": "why"})

    same = again(old)
    assert (same.status, same.escalation.reason) == (failed.status, failed.escalation.reason)
    with pytest.raises(AssertionError, match="s: this call of refund was not recorded"):
        again(flow(partial(work, position=1)))
    mended = again(flow(lambda a: [ask(a.inputs["question"]), a.context]), context="mine")
    assert (mended.outputs, mended.cost) == ({"s": ["answer why", "mine"]}, 0.25)


def swallowing(attempt):
    while True:
        with suppress(Exception):
            return ask("how\nare they")


def swallowing_all(attempt):
    with suppress(BaseException):
        ask("how\nare they")


def in_a_thread(attempt):
    with ThreadPoolExecutor() as pool:
        pool.submit(ask, "how\nare they")


async def in_a_task(attempt):
    await asyncio.gather(asyncio.to_thread(ask, "how\nare they"), return_exceptions=True)


@pytest.mark.parametrize("work", [swallowing, swallowing_all, in_a_thread, in_a_task])
def test_a_new_call_is_shown_beside_the_nearest_and_cannot_be_swallowed(record, again, work):
    record(flow(lambda a: [ask("who"), ask("how\nare you"), refund(1)]))
    with pytest.raises(AssertionError, match="jsonl: s: this call of ask was not") as failure:
        again(flow(work))
    assert '   "question": "how\\n\n-are you"\n+are they"' in str(failure.value)


@pytest.mark.parametrize(
    ("today", "message"),
    [
        (flow(lambda a: [ask(1), ask(1)]), "It is made more often"),
        (flow(Stage("other", lambda a: ask(1))), "The export has no call of this part"),
    ],
)
def test_a_new_call_with_nothing_to_compare_says_so(record, again, today, message):
    record(flow(lambda a: ask(1)))
    with pytest.raises(AssertionError, match=message):
        again(today)


@pytest.mark.parametrize("call", [ask, refund])
def test_a_call_raises_what_it_raised(record, again, call):
    def careful(attempt, tries=1):
        for _ in range(tries):
            try:
                return call(4)
            except fsm.StageError as error:
                said = f"sorry: {error.reason}"
        return said

    errors[4] = [fsm.StageError("permission", "not yours")]
    assert record(old := flow(lambda a: call(4))).escalation.kind == "permission"
    assert again(old).escalation.kind == "permission"
    assert again(flow(careful)).outputs == {"s": "sorry: not yours"}
    with pytest.raises(AssertionError, match="no recorded result: it raised"):
        again(flow(partial(careful, tries=2)))


def refusal():
    body = {"why": "gone", "api_key": "hunter2secret"}
    request = httpx.Request("GET", "http://shop.invalid")
    httpx.Response(404, json=body, request=request).raise_for_status()


@pytest.mark.parametrize(
    ("fail", "sort", "read"),
    [
        (
            refusal,
            httpx.HTTPStatusError,
            lambda e: [e.response.status_code, e.response.json()["why"]],
        ),
        (Path("no such file").read_text, OSError, lambda e: [e.errno, e.filename]),
        (
            partial(subprocess.check_output, "echo no; exit 3", shell=True),
            subprocess.CalledProcessError,
            lambda e: [e.returncode, e.output],
        ),
        (
            partial(pydantic.TypeAdapter(int).validate_python, "x"),
            pydantic.ValidationError,
            lambda e: "valid integer" in str(e),
        ),
    ],
)
def test_an_error_has_what_handlers_read_from_it(record, again, memory, fail, sort, read):
    call = fsm.step(lambda: fail(), name="call")

    def careful(attempt):
        try:
            call()
        except sort as error:
            return read(error)

    outputs = record(flow(careful)).outputs
    assert again(flow(careful)).outputs == outputs != {}
    assert "hunter2secret" not in "".join(memory.read("r"))


def test_outages_and_crashes_are_left_out(record, again):
    asking = fsm.step(uses=fsm.Service("llm"), name="asking")(lambda n: reach("answer", n))
    errors.update({1: [ConnectionResetError()] * 30, 2: [KeyboardInterrupt()], 3: [TimeoutError()]})
    workflow = flow(lambda a: [asking(1), refund(2), ship(3), ship(9)])
    with pytest.raises(KeyboardInterrupt):
        record(workflow)
    assert record(workflow).status == "escalated"
    assert "refund(order=2) may or may not have happened" in again(workflow).escalation.reason

    outputs = record(workflow, "retry", output="by hand").outputs
    assert outputs == {"s": ["answer 1", "by hand", "ship 3", "old"]}
    assert again(workflow).outputs == outputs


def test_work_that_an_outage_ended_goes_to_its_fallback_again(record, again):
    asking = fsm.step(uses=fsm.Service("llm"), name="asking")(lambda n: reach("answer", n))
    errors[1] = [ConnectionResetError()] * 999
    cheaper = fsm.Fallback("cheaper", lambda a: ask(2), impact="low")
    workflow = flow(Stage("s", lambda a: asking(1), fallbacks=[cheaper]))
    assert record(workflow).outputs == again(workflow).outputs == {"s": "answer 2"}


def test_a_call_that_never_ended_ends_the_work_as_it_did(record, again, memory):
    workflow = flow(Stage("s", lambda a: [ask(1), ask(2)]))
    stepper = fsm.Stepper(workflow, memory, run_id="r")
    [action] = stepper.actions()
    with action.attempt:
        ask(1)
    with pytest.raises(AssertionError, match="was not recorded"):
        again(workflow)

    stepper.lost(action)
    assert "its process died" in again(workflow).escalation.reason
    with pytest.raises(AssertionError, match="was not recorded"):
        again(flow(lambda a: ask(3)))


def test_each_attempt_and_gate_gets_its_own_results(record, again):
    draw = fsm.step(lambda: len(reach("draw", 0) and world), name="draw")
    errors[0] = [TimeoutError()]  # so that today's events have other numbers
    world.clear()

    def work(attempt):
        return [draw(), refund(attempt.number > 2), attempt.key]

    workflow = flow(Stage("s", work, verify=lambda a: draw() > 5, max_attempts=5))
    state = record(workflow)
    assert ("undo", False) in world
    assert (state.status, again(workflow).outputs) == ("done", state.outputs)


def chat(attempt, spell=str):
    said = []
    while text := fsm.receive("user", timeout="1h" if said else None):
        fsm.sleep("5m")
        said.append(spell(ask(text)))
    return said


def test_messages_come_in_their_order_and_waits_take_no_time(again, memory):
    stepper = fsm.Stepper(flow(chat), memory, run_id="r")

    def until_it_waits():
        while (action := stepper.actions()[0]).role == "work":
            stepper.perform(action)
        return action

    until_it_waits()
    assert again(flow(chat)).waits_for == "a message on 'user'"
    fsm.send(memory, "r", "user", "hi")
    stepper.perform(stepper.actions()[0])
    until_it_waits()
    assert again(flow(chat)).waits_for == "a timer"

    fsm.send(memory, "r", "user", "bye")
    assert fsm.run(flow(chat), memory, run_id="r").status == "done"
    assert again(flow(partial(chat, spell=str.upper))).outputs == {"s": ["ANSWER HI", "ANSWER BYE"]}


@pytest.mark.parametrize("failures", [1, 9])
def test_mended_code_gets_the_messages_and_calls_that_came_later(record, again, memory, failures):
    def work(attempt, failures=failures):
        first = fsm.receive("user")
        if attempt.number <= failures:
            raise fsm.StageError("logic", "a bug")
        fsm.sleep(1)
        return [first, fsm.receive("user"), ask(1)]

    fsm.start(old := flow(Stage("first", lambda a: ask(1)), work), memory, run_id="r")
    for text in "hi", "bye":
        fsm.send(memory, "r", "user", text)
    if record(old).status == "done":
        today = again(flow(old.stages[0], partial(work, failures=0)))
        assert today.outputs["s"] == ["hi", "bye", "answer 1"]
    else:
        today = again(flow(lambda a: [fsm.receive("user"), fsm.sleep(1), fsm.receive("user")]))
        assert today.outputs["s"] == ["hi", None, "bye"]


@fsm.step
def refunding(order):
    return refund(order)


@pytest.mark.parametrize("call", [refund, refunding])
def test_approvals_are_answered_as_they_were(record, again, call):
    def work(attempt):
        try:
            return [call(200), call(300)]
        except fsm.Denied as denied:
            return denied.note

    workflow = flow(Stage("s", work, approval="after"))
    for choice, answer in (None, {}), ("approve", {}), ("deny", {"note": "no"}):
        reason = record(workflow, choice, **answer).escalation.reason
        assert again(workflow).escalation.reason == reason
    assert record(workflow, "approve").outputs == again(workflow).outputs == {"s": "no"}


def test_a_wait_within_a_step_rests_the_run(again, memory):
    listen = fsm.step(lambda: fsm.receive("user", timeout=5), name="listen")
    stepper = fsm.Stepper(workflow := flow(lambda a: listen()), memory, run_id="r")
    stepper.perform(stepper.actions()[0])
    assert again(workflow).waits_for == "a message on 'user'"


def test_items_and_children_go_by_their_values(record, again):
    def batch(orders):
        steps = [Stage("ask", lambda a: ask(a.item)), Stage("pay", lambda a: refund(a.item))]
        return flow(Stage("s", Workflow("one", steps), each=lambda a: orders))

    errors[2] = [fsm.StageError("permission", "no")]
    record(old := batch([1, 2, 1, 200]))
    record(old, "accept", item=1, output="by hand")
    outputs = record(old, "approve", item=3).outputs["s"]

    assert again(old).outputs["s"] == outputs
    assert again(batch([200, 2])).outputs["s"] == [outputs[3], outputs[1]]


def test_a_rollback_and_new_inputs_are_given_again(record, again, memory):
    workflow = flow(lambda a: ask((a.inputs["n"], a.feedback)) if a.inputs["n"] else 1 / 0)
    record(workflow, inputs={"n": 0})
    fsm.resolve(memory, "r", "retry", inputs={"n": 1})
    record(workflow)
    fsm.rollback(memory, "r", "s", note="shorter")
    assert "shorter" in record(workflow).outputs["s"]
    assert again(workflow).outputs == record(workflow).outputs


@pytest.mark.parametrize("way", ["stage", "send"])
def test_a_handler_writes_no_store(record, again, memory, way):
    fsm.start(flow(chat), memory, run_id="other")
    inner = fsm.stage(memory, name="inner")(lambda: reach("inner", 1))
    call = inner if way == "stage" else partial(fsm.send, memory, "other", "user", "hi")
    record(workflow := flow(lambda a: bool(call())))
    with pytest.raises(AssertionError, match="another run is not recorded"):
        again(workflow)


def test_a_decorated_function_gets_its_arguments_back(again, memory):
    @fsm.stage(memory, run_id="r", ignore=["client"])
    def quote(client, day: date, *cities, rooms=1) -> str:
        return f"{client} {ask(day.year)} {cities} {rooms}"

    live = quote("live", date(2026, 1, 2), "Brest")
    assert again(quote, context={"client": "fake"}).outputs == {
        "quote": live.replace("live", "fake")
    }
    with pytest.raises(fsm.DefinitionError, match="no argument 'client' of quote: give it as"):
        again(quote)


def test_no_command_is_run(record, again, tmp_path):
    (tmp_path / "w.yaml").write_text("name: w\nstages: [{name: s, run: echo x >> ran}]")
    record(workflow := load_workflow(tmp_path / "w.yaml"))
    with pytest.raises(AssertionError, match="the command 'echo x >> ran' is not recorded"):
        again(workflow)
    assert (tmp_path / "ran").read_text() == "x\n"


def test_ctrl_c_is_passed_on(record, again):
    def work(attempt):
        raise KeyboardInterrupt

    record(flow(lambda a: 1))
    with pytest.raises(KeyboardInterrupt):
        again(flow(work))


def test_a_wrong_export_is_refused(record, again, memory, tmp_path):
    record(workflow := flow(lambda a: ask("why")))
    with pytest.raises(fsm.DefinitionError, match="a run of the workflow 'w', not 'other'"):
        again(Workflow("other", workflow.stages))
    (tmp_path / "w.yaml").write_text("name: w\nstages: [{name: s, run: date, output: out.md}]")
    with_file = load_workflow(tmp_path / "w.yaml")
    with pytest.raises(fsm.DefinitionError, match="an export has no files"):
        again(flow(Stage("s", with_file)))

    path = tmp_path / "r.jsonl"
    path.write_text(path.read_text().replace("answer why", "answer how"))
    with pytest.raises(fsm.CorruptRunError, match="jsonl is damaged at event 3"):
        rerun(workflow, path)
    with pytest.raises(fsm.DefinitionError, match="cannot be read"):
        rerun(workflow, Path("missing.jsonl"))


def test_a_store_in_place_of_an_export_is_not_called_damaged(tmp_path):
    with open_store(tmp_path / "runs.db") as store:
        fsm.run(workflow := flow(lambda a: [ask(n) for n in range(50)]), store)
    with pytest.raises(fsm.DefinitionError, match="not an exported run"):
        rerun(workflow, tmp_path / "runs.db")
