import asyncio
import json
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import MappingProxyType

import pytest

import fsm
from fsm import DefinitionError, Pause, StageError, Watchdog, effect, step
from fsm._watchdog import probes

REFUSED = ConnectionRefusedError(111, "Connection refused")
SECRET = "sk-proj-abcdefghijklmnop1234"


def show(dog, tool="search", arguments=None, result="nothing", **error):
    return dog.after(dog.before(tool, arguments), result, **error)


def tool(*outcomes):
    """A tool that gives, or raises, each outcome in turn."""

    def run():
        outcome = run.left.pop(0)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    run.left = list(outcomes)
    return run


@pytest.fixture(params=["call", "acall"])
def call(request):
    def acall(dog, name, arguments, run, **options):
        async def arun():
            return run()

        return asyncio.run(dog.acall(name, arguments, arun, **options))

    return Watchdog.call if request.param == "call" else acall


@pytest.mark.parametrize(("between", "action"), [(0, "stop"), (7, "stop"), (8, "proceed")])
def test_three_of_a_failing_call_within_ten_are_a_loop(between, action):
    dog = Watchdog()
    show(dog, arguments={"a": 1, "b": 2}, error="no seats")
    show(dog, arguments='{"b":2,  "a":1}', error="no seats")
    for page in range(between):
        show(dog, arguments={"page": page})
    advice = show(dog, arguments={"b": 2, "a": 1}, error="no seats")
    assert advice.action == action
    if action == "stop":
        assert advice.kind == "loop_detected"
        assert advice.evidence["pattern"]["calls"] == [1, 2, between + 3]


def test_changing_results_are_no_loop_however_late_they_differ():
    dog = Watchdog()
    assert {show(dog, result="x" * 9000 + str(n)).action for n in range(12)} == {"proceed"}


class Plain:
    def __init__(self, value):
        self.value = value


class Array(Plain):
    def tolist(self):
        return [self.value]


@pytest.mark.parametrize(
    "make",
    [
        Plain,
        Array,
        lambda n: {n, 9},
        lambda n: {n: 1, "a": 2},
        lambda n: MappingProxyType({"a": n}),
        bytes,
        lambda n: f"\ud800{n}",
    ],
)
def test_any_value_is_compared_by_what_it_holds(make):
    dog = Watchdog()
    actions = [show(dog, result=make(n)).action for n in (1, 2, 3, 1, 1, 1)]
    assert actions == ["proceed"] * 5 + ["stop"]


def test_a_value_that_cannot_be_shown_is_borne():
    class Hostile:
        def __repr__(self):
            raise RuntimeError

    assert show(Watchdog(), result=Hostile()).action == "proceed"


def test_polling_has_its_own_limit_which_progress_resets():
    dog = Watchdog(polling=["job"], polling_limit=12)
    results = ["queued"] * 11 + ["running"] * 12
    assert [show(dog, "job", result=each).action for each in results] == ["proceed"] * 22 + ["stop"]


def test_a_steps_transport_error_is_retried_once(call):
    dog = Watchdog()
    assert call(dog, "get", {}, step(tool(TimeoutError(), "page"))) == "page"
    run = tool(ConnectionResetError(), TimeoutError(), "never")
    with pytest.raises(StageError, match="failed again") as stop:
        call(dog, "get", {}, step(run))
    assert (stop.value.kind, stop.value.evidence["call"]) == ("transient_ipc", 2)
    assert isinstance(stop.value.__cause__, TimeoutError)
    assert run.left == ["never"]


def test_the_retry_may_come_as_a_new_call_or_long_after():
    dog = Watchdog()
    assert [show(dog, error=REFUSED).action for _ in range(2)] == ["retry", "stop"]
    dog = Watchdog()
    retry = show(dog, error=REFUSED)
    for page in range(20):
        show(dog, arguments=page)
    assert dog.after(retry, error=REFUSED).action == "stop"


@pytest.mark.parametrize(("mark", "no_retry"), [(lambda run: run, ()), (effect, ()), (step, "pay")])
def test_an_unsafe_tool_is_never_called_twice(call, mark, no_retry):
    with pytest.raises(StageError, match="must not be retried"):
        call(Watchdog(no_retry=no_retry), "pay", {}, mark(tool(TimeoutError(), "paid twice")))


def test_words_do_not_show_that_a_call_is_safe():
    assert show(Watchdog(), error="GET /page: connection refused").action == "stop"


@pytest.mark.parametrize(
    "error", [KeyError("k"), StageError("transient", "busy", retry_after=20), Pause()]
)
def test_other_errors_reach_the_caller(call, error):
    with pytest.raises(type(error)) as raised:
        call(Watchdog(), "get", {}, tool(error))
    assert raised.value is error


def test_control_flow_is_not_judged(call):
    with pytest.raises(TimeoutError):
        call(Watchdog(), "get", {}, tool(TimeoutError(), "retried"), passing=(TimeoutError,))


def test_words_in_a_result_are_not_an_error(call):
    text = "permission denied; timed out"
    assert call(Watchdog(), "grep", {}, tool(text)) == text


def test_read_finds_the_error_in_a_framework_message(call):
    def read(message):
        return REFUSED if message["failed"] else message["text"]

    messages = [{"failed": True, "text": "refused"}, {"failed": False, "text": "page"}]
    assert call(Watchdog(), "get", {}, tool(*messages), read=read) is messages[1]


def test_an_unknown_tool_is_not_run(call):
    dog = Watchdog(tools=["search"], max_corrections=1)
    [reply] = call(dog, "serch", {}, tool(), reply=lambda text: [text])
    assert reply == 'serch is not in the toolset. Use one of ["search"].'
    with pytest.raises(StageError, match="Request the capability browse") as stop:
        call(dog, "browse", {}, tool())
    assert stop.value.evidence["capability"] == "browse"
    assert stop.value.reason.endswith('The agent has ["search"].')


def test_a_long_toolset_is_listed_whole():
    dog = Watchdog(tools=[f"tool_{n:03}" for n in range(80)], max_corrections=1)
    assert all("tool_079" in dog.before("fly").reason for _ in ("correct", "stop"))


@pytest.mark.parametrize("error", [PermissionError("Permission denied"), "Unknown tool: search"])
def test_a_denial_stops(error):
    advice = show(Watchdog(), error=error)
    assert (advice.action, advice.kind) == ("stop", "tool_not_found")


def test_a_denied_path_reaches_the_caller_and_the_tool_stays_usable(call):
    dog = Watchdog()
    for path in "abcd":
        with pytest.raises(PermissionError):
            call(dog, "read", path, tool(PermissionError(13, "Permission denied", path)))
    assert call(dog, "read", "e", tool("text")) == "text"


def test_drift_is_reanchored_once(call):
    dog = Watchdog(status=lambda: {"branch": "fix", "turn": 4}, health=lambda: "well")
    dog.anchor({"branch": "main", "guests": 2})
    assert call(dog, "look", 1, tool({"branch": "main", "guests": 2.0, "new": 1}))["new"] == 1
    reply = call(dog, "look", 2, tool('{"branch": "dev"}'))
    assert reply.startswith('{"branch": "dev"}\n\nlook reports')
    assert 'facts: {"branch": "fix", "guests": 2}' in reply
    assert call(dog, "look", 3, tool({"branch": "fix"})) == {"branch": "fix"}
    with pytest.raises(StageError) as stop:
        call(dog, "look", 4, tool({"guests": 0}))
    assert stop.value.kind == "context_drift"


def test_the_host_may_say_what_a_result_claims():
    dog = Watchdog(facts=lambda name, result: {"cwd": result} if name == "pwd" else None)
    dog.anchor({"cwd": "/a"})
    assert [show(dog, name, result="/b").action for name in ("ls", "pwd")] == [
        "proceed",
        "reanchor",
    ]


def test_an_unanswered_approval_stops_for_good():
    ticks = iter([0, 60, 61, 62, 63])
    dog = Watchdog(approval_timeout=60, clock=lambda: next(ticks), status=lambda: "parked")
    asked = dog.before("deploy", {})
    dog.waiting(asked).raise_for_stop()
    stop = dog.waiting(asked)
    assert (stop.kind, stop.evidence["status"]) == ("approval_blocked", "parked")
    assert dog.before("shell", {}) is dog.waiting(asked) is dog.after(asked) is dog.stopped is stop
    with pytest.raises(StageError, match="waited 61 seconds"):
        stop.raise_for_stop()


def test_three_bad_calls_running_are_confusion():
    dog = Watchdog(task_tools=["read"])
    assert dog.before("write", {}).action == dog.before(None).action == "correct"
    show(dog, "read")
    assert dog.before("read", '{"path": ').action == "correct"
    assert show(dog, "read", 1, error="1 validation error for read").action == "proceed"
    stop = dog.before("read", {}, malformed="no path")
    assert (stop.action, stop.kind) == ("stop", "model_confusion")
    assert [entry["call"] for entry in stop.evidence["context"]] == [1, 2, 3, 4, 5, 6]


def test_a_stop_reads_the_probes_and_redacts_them():
    dog = Watchdog(
        tools=[],
        status=lambda: {"password": "hunter", "load": [float("nan"), 2, SECRET]},
        health=lambda: 1 / 0,
        logs=lambda: (f"line {n} {SECRET}\n" for n in range(250)),
    )
    evidence = dog.before("\x1b[2Jrm").evidence
    assert evidence["status"] == {"password": "[redacted]", "load": ["nan", 2, "[redacted]"]}
    assert "ZeroDivisionError" in evidence["health"]
    assert evidence["logs"] == [f"line {n} [redacted]" for n in range(150, 250)]
    assert evidence["tool"].isprintable()


def test_evidence_is_bounded():
    dog = Watchdog(status=lambda: ["x" * 10**5], logs=lambda: (b"y" * 999 + b"\n") * 150)
    advice = [show(dog, arguments="a" * 10**5, result="b" * 10**5) for _ in range(3)][-1]
    assert len(advice.evidence["logs"]) == 100
    assert len(json.dumps(advice.evidence)) < 40_000


def test_a_hung_probe_is_left_behind(monkeypatch):
    monkeypatch.setattr(probes, "TIMEOUT", 0)
    release = threading.Event()
    assert "no answer" in Watchdog(tools=[], status=release.wait).before("x").evidence["status"]
    release.set()


def test_advice_is_noted_in_the_log(memory):
    notes = []

    def work(attempt):
        notes.extend(attempt.notes("watchdog"))
        dog = Watchdog(attempt)
        show(dog)
        for _ in range(3):
            show(dog, "get", error=ConnectionRefusedError(f"with {SECRET}"))

    flow = fsm.Workflow("w", [fsm.Stage("agent", work)])
    assert fsm.run(flow, memory, run_id="r").escalation.kind == "transient_ipc"
    fsm.resolve(memory, "r", "retry")
    fsm.run(flow, memory, run_id="r")
    assert [(note["advice"], note["call"]) for note in notes] == [("retry", 2), ("stop", 3)]
    assert SECRET not in str(memory.read("r"))


def test_threads_share_one_count_and_one_stop():
    readings = count()
    dog = Watchdog(status=lambda: next(readings))
    with ThreadPoolExecutor(8) as pool:
        numbers = list(pool.map(lambda n: show(dog, arguments=n).call, range(400)))
        list(pool.map(lambda n: show(dog), range(50)))
    assert sorted(numbers) == list(range(1, 401))
    assert (dog.stopped.kind, next(readings)) == ("loop_detected", 1)


def test_memory_does_not_grow_with_calls():
    dog = Watchdog(polling=["job"])

    def used_after(numbers):
        for number in numbers:
            show(dog, "job", number)
            dog.before("abandoned", number)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = used_after(range(300)), used_after(range(300, 1800))
    finally:
        tracemalloc.stop()
    assert late - early < 20_000


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Watchdog(["search"]),
        lambda: Watchdog(tools=[len]),
        lambda: Watchdog(polling_limit=2),
        lambda: Watchdog(repeats=1),
        lambda: Watchdog(repeats=5, window=4),
        lambda: Watchdog(window=10**6),
        lambda: Watchdog(max_corrections=-1),
        lambda: Watchdog(approval_timeout="1m"),
        lambda: Watchdog(status="fine"),
        lambda: Watchdog(health=asyncio.sleep),
        lambda: Watchdog().anchor(["a"]),
        lambda: Watchdog().call("nap", {}, lambda: asyncio.sleep(0)),
    ],
)
def test_misuse_is_refused(mistake):
    with pytest.raises(DefinitionError):
        mistake()
