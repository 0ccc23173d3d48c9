"""Items, branches and children in `status` and in progress."""

import json
import re

import pytest
from rich.console import Console

import fsm
from fsm.adapters import open_store
from fsm.adapters._cli.live import LiveProgress
from fsm.adapters._cli.progress import Progress
from fsm.ports.read import view
from support.command_line import invoke, offered, paste
from support.reported import script, wrong
from support.shaped import batch, flow, release

pytestmark = pytest.mark.usefixtures("clock")


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setenv("FSM_STORE", "runs.db")
    with open_store("runs.db") as store:
        yield store


def refused_once(attempt):
    if attempt.number == 1:
        raise fsm.StageError("permission", "no access")


def child(*stages):
    return flow(fsm.Stage("outer", flow(*stages), each=lambda a: [0]))


RESTING = {
    "an item": lambda: flow(fsm.Stage("s", refused_once, each=lambda a: [0])),
    "a child": lambda: flow(fsm.Stage("s", flow(fsm.Stage("i", refused_once)))),
    "an item's child": release,
    "a child's item": lambda: flow(fsm.Stage("s", RESTING["an item"]())),
    "an item's item": lambda: child(fsm.Stage("s", refused_once, each=lambda a: [0])),
    "an item's task": lambda: child(fsm.Stage("s", tasks=[fsm.Task("t", refused_once)])),
}


def from_status():
    return offered(invoke("status", "r").stdout)


def from_the_report():
    options = json.loads(invoke("report", "r", "--json").stdout)["escalation"]["options"]
    return {option["choice"]: option["command"] for option in options}


@pytest.mark.parametrize("commands", [from_status, from_the_report])
@pytest.mark.parametrize("answer", ["retry", "accept", "skip"])
@pytest.mark.parametrize("case", RESTING)
def test_each_offered_answer_works(store, case, answer, commands):
    fsm.run(RESTING[case](), store, run_id="r")

    paste(commands()[answer])

    assert fsm.run(RESTING[case](), store, run_id="r").status == "done"


def test_the_reports_skip_keeps_the_other_items(store):
    fsm.run(batch(3, hopeless=[1]), store, run_id="r")
    paste(from_the_report()["skip"])

    assert fsm.run(batch(3), store, run_id="r").outputs == {"read": ["text", None, "text"]}


def test_status_shows_children_and_what_was_not_taken(store):
    fsm.run(release(), store, run_id="r")
    text = invoke("status", "r").stdout

    assert "3 items: 2 done, 1 failed, 0 remaining" in text
    assert re.findall(r"\n {6}review +\w+ +(not taken|passed|)", text) == [
        "not taken",
        "passed",
        "",
    ]
    assert "running its program again" in text


def test_an_answer_to_an_item_is_no_attempt_of_its_batch(store):
    fsm.run(RESTING["an item"](), store, run_id="r")
    fsm.resolve(store, "r", "retry", item=0)
    fsm.run(RESTING["an item"](), store, run_id="r")

    rows = [line.split() for line in invoke("status", "r").stdout.splitlines()]
    assert rows[3][:5] == ["s", "DONE", "passed", "1", "item:"]
    assert rows[4] == ["0", "DONE", "passed", "2"]


@pytest.mark.parametrize("is_child", [False, True])
def test_status_says_why_a_task_was_deferred(store, is_child):
    work = script(wrong("no map of the area"))
    story = fsm.Task("map", flow(fsm.Stage("draw", work)) if is_child else work, critical=False)
    team = fsm.Stage("s", tasks=[fsm.Task("cart", script("fine")), story])
    fsm.run(flow(team), store, run_id="r")

    said = invoke("status", "r").stdout
    assert re.search(r"map failed \(.*no map of the area\), and the run went on without it", said)


def test_status_of_a_large_batch_lists_the_stopped_items_first_and_only_so_many(store):
    fsm.run(batch(40, hopeless=[39], flaky=range(25)), store, run_id="r")
    text = invoke("status", "r").stdout

    assert "39 done, 1 failed, 0 remaining (20 of 26 with trouble follow)" in text
    assert re.findall(r"\n {4}(\d+) ", text) == ["39", *map(str, range(19))]


def test_progress_counts_a_large_batch_and_goes_on_counting_when_resumed(memory, capsys):
    work = batch(200, hopeless=[7, 8])
    fsm.run(work, memory, run_id="r", on_transition=Progress())
    lines = capsys.readouterr().err.splitlines()

    assert lines[0] == "[read] 200 items: 0 done, 0 failed, 200 remaining"
    assert "[read] 200 items: 198 done, 2 failed, 0 remaining" in lines
    assert "[read/7] invalid_input failure: it is a scan" in lines
    assert len(lines) < 30

    fsm.resolve(memory, "r", "retry", note="mended")
    progress = Progress()
    progress.resume(view(memory, "r"))
    fsm.run(work, memory, run_id="r", on_transition=progress)

    assert capsys.readouterr().err.splitlines() == [
        "[read] 200 items: 198 done, 0 failed, 2 remaining",
        "[read] 200 items: 200 done, 0 failed, 0 remaining",
        "[read] passed",
    ]


def test_the_live_board_has_the_counts_and_fits_a_screen(memory):
    live, console = LiveProgress(), Console(width=100)
    wide = flow(fsm.Stage("s", each=lambda a: range(50)), max_parallel=40)
    host = fsm.Stepper(wide, memory, on_transition=live)
    host.report(host.actions()[0], list(range(50)))
    host.report(host.actions()[0], "text")

    with console.capture() as board:
        console.print(live._board())

    first, *_, last = lines = board.get().splitlines()
    assert ("1 done, 0 failed, 49 remaining" in first, "and 29 more" in last) == (True, True)
    assert len(lines) == 13


def test_a_rollback_of_a_large_batch_has_no_line_for_each_item(store):
    fsm.run(batch(40), store, run_id="r")

    said = invoke("rollback", "r", "read").output + invoke("status", "r").output

    assert "40 items: 0 done, 0 failed, 40 remaining" in said
    assert not re.search(r"read/\d|\n {4}\d", said)
