"""What each picture shows, read back from its Mermaid text."""

import re

import pytest

import fsm
from fsm._machine.table import RULES
from support.outages import LLM, down_for
from support.recorded import agree, fails, report, single
from support.shaped import batch, flow as workflow, release

pytestmark = pytest.mark.usefixtures("clock")


def boxes(text):
    found = re.findall(r'^ +(\w+)\("(.*)"\)$', text, re.MULTILINE)
    return {id: re.sub("</?b>", "", label).replace("<br>", "/") for id, label in found}


def edges(text):
    labels = boxes(text)
    found = re.findall(r'^ +(\w+) -\.?->(?:\|"(.*)"\|)? (\w+)$', text, re.MULTILINE)
    return {(labels[a], label.replace("<br>", "/"), labels[b]) for a, label, b in found}


def table_moves():
    return {(s, row.name, row.target or s) for row in RULES.values() for s, _ in row.on}


def test_the_full_machine_is_exactly_the_table():
    drawn = set()
    for source, _, box in edges(fsm.diagram(full=True)):
        target, *rules = re.split(r"[/, ]+", box.removeprefix("to "))
        for state in source.split("/")[1:] or [source]:
            drawn |= {(state, rule, state if target == "stays" else target) for rule in rules}
    assert drawn == table_moves()


def test_the_overview_has_every_state_and_only_moves_of_the_table():
    drawn, states = {(a, b) for a, _, b in edges(fsm.diagram())}, set(fsm.State)
    joined = {(a, c) for a, b in drawn for via, c in drawn if b == via and b not in states}
    moves = {move for move in drawn | joined if set(move) <= states}
    assert moves <= {(source, target) for source, _, target in table_moves()}
    assert {target for _, target in moves} == states


def test_a_workflow_shows_gates_needs_fallbacks_and_rollbacks():
    text = fsm.diagram(report())
    outline = "outline/check: has_sources"
    assert {
        ("research", "gives up", "fallback: cache/impact: low"),
        ("fallback: cache/impact: low", "", "model"),
        ("model", "alternative/if research gave up too", "summarise"),
        ("summarise", "", outline),
        (outline, "rollback/failures above 0", "model"),
        ("text/check: agree", "", "layout"),
        ("figures/by ana, then bo", "", "layout"),
        ("index/may be deferred", "", "all tasks' outputs/review: editor, else agree"),
        ("publish/approval before/never repeated unasked", "", "done"),
    } <= edges(text)
    assert "polish/rate: self_rate/fork: french" in boxes(text).values()


@pytest.mark.parametrize(
    ("handler", "shown"),
    [
        ("make test", "check: make test"),
        ("cd app && CI=1 python -m pytest -q", "check: python -m pytest …"),
        ('! grep -q TODO "$FSM_OUTPUT" || exit 1', "check: grep …"),
        ("./scripts/lint.sh --strict", "check: lint.sh …"),
        ('[ -s "$FSM_OUTPUT" ]', "check: a command …"),
        ("grep\n  " + "x" * 99, f"check: grep {'x' * 34}…"),
        ("<lambda>", "check"),
    ],
)
def test_a_stage_stands_out_and_its_commands_are_shown_without_their_shell(handler, shown):
    def check(attempt):
        return True

    check.__name__ = handler
    text = fsm.diagram(single(0, verify=[check], approval="after"))
    assert f'("<b>draft</b><br>{shown}<br>approval after")' in text


def test_left_to_right():
    assert fsm.diagram(report(), direction="LR").startswith("flowchart LR\n")
    assert "rankdir=LR" in fsm.diagram(report(), direction="LR", format="dot")


def test_a_workflow_shows_its_services_and_channels():
    review = fsm.Review("judge", agree, uses=fsm.Service("other"))
    spare = fsm.Fallback("spare", agree, impact="low", uses=LLM)
    stage = fsm.Stage("a", agree, uses=LLM, reviews=review, fallbacks=spare)
    assert {
        "w/escalations go to 1 channel",
        "a/uses llm/review: judge, uses other",
        "fallback: spare/impact: low/uses llm",
    } <= set(boxes(fsm.diagram(fsm.Workflow("w", stage, notify=print))).values())


@pytest.mark.parametrize("to", ["previous", "gate"])
@pytest.mark.parametrize("gated", ["", "a", "b", "c"])
@pytest.mark.parametrize("on_alternative", [False, True])
def test_a_rollback_points_where_the_run_really_goes(memory, to, gated, on_alternative):
    rollback = fsm.Rollback(to, score_below=50, on_timeout=True)
    last = fsm.Stage("z", fails(0), rate=lambda _: fsm.Rating(1, 1, 1), rollback=rollback)
    if on_alternative:
        last = fsm.Stage("y", fails(9), alternative=fsm.Alternative([last]))
    stages = [fsm.Stage(name, fails(0), verify=[agree] * (name == gated)) for name in "abc"]
    flow, steps = fsm.Workflow("w", [*stages, last]), []
    fsm.run(flow, memory, on_transition=steps.append)

    reopened = next(step.stage for step in steps if step.rule in ("reopened", "rerouted"))
    drawn = [box[0] for _, label, box in edges(fsm.diagram(flow)) if "rollback" in label]
    assert drawn == [reopened]


def test_a_run_shows_its_attempts_in_words_its_rollback_and_where_it_rests(memory):
    text = fsm.diagram(fsm.run(report(), memory, run_id="r"))
    summarise = "summarise/attempt 1 passed/reopened/attempt 2 passed"
    outline = "outline/attempt 1 failed a check: name your sources/attempt 2 passed"
    assert {
        ("report/run r: escalated", "", "plan/passed at the first attempt"),
        (summarise, "", outline),
        (outline, "rolled back", summarise),
    } <= edges(text)
    assert {
        "research/attempts 1 to 3 failed: attempt 3 failed/fallback cache passed/degraded",
        "index/attempts 1 to 3 failed: attempt 3 failed/deferred",
        "publish/the stage waits for approval to start/escalated here: approval required",
    } <= set(boxes(text).values())
    assert text == fsm.diagram(fsm.load(memory, "r"))


def test_a_rollback_that_takes_the_alternative_path_points_to_the_stage_that_it_reopened(memory):
    first = fsm.Stage("a", fails(0), alternative=fsm.Alternative([fsm.Stage("detour", fails(0))]))
    last = fsm.Stage(
        "z",
        fails(0),
        verify=lambda a: a.number > 1,
        rollback=fsm.Rollback("gate", failures_above=0),
    )
    drawn = edges(fsm.diagram(fsm.run(workflow(first, last), memory)))
    assert [box for _, label, box in drawn if label] == ["a/attempt 1 passed/reopened/replaced"]


def test_an_outage_is_one_line_and_people_are_named(memory, clock):
    patient = fsm.Stage("a", down_for(clock, 900), uses=fsm.Service("llm", patience=600))
    flow = workflow(patient, fsm.Stage("b", fails(0)))
    fsm.run(flow, memory, run_id="r")
    fsm.resolve(memory, "r", "retry", by="ana")
    fsm.run(flow, memory, run_id="r")

    [(source, _, target)] = [
        edge for edge in edges(fsm.diagram(fsm.rollback(memory, "r", "a", by="bo"))) if edge[1]
    ]
    waited = "waited for llm: RuntimeError: HTTP 503 Service Unavailable…"
    story = f"a/{waited}/gave up waiting/ana answered retry/{waited}/attempt 4 passed"
    assert target == f"{story}/reopened by bo/the run is here: ready"
    assert source == "b/attempt 1 passed/to be done"


def test_a_long_story_keeps_its_start_and_its_end(memory):
    def work(attempt):
        raise fsm.StageError("logic", "odd" if attempt.number % 2 else "even")

    text = fsm.diagram(fsm.run(workflow(fsm.Stage("a", work, max_attempts=30)), memory))
    assert "attempt 3 failed: odd<br>… and 22 more<br>attempt 26 failed: even" in text


def test_a_run_under_way_and_an_aborted_one(memory):
    stepper = fsm.Stepper(report(), memory, run_id="r")
    shown = boxes(fsm.diagram(stepper.state())).values()
    assert {"plan/the run is here: hosted", "write/not reached"} <= set(shown)
    assert "aborted here" in fsm.diagram(fsm.resolve(memory, "r", "abort"))


def test_a_gate_that_broke_is_not_hidden(memory):
    def check(attempt):
        if not attempt.feedback:
            raise ConnectionResetError
        return True

    drawn = edges(fsm.diagram(fsm.run(single(0, verify=[check]), memory)))
    assert "draft/a gate broke: ConnectionResetError/attempt 1 passed" in {b for *_, b in drawn}


def test_uneventful_stretches_of_a_long_run_share_a_box(memory):
    stages = [fsm.Stage(f"s{n}", fails(9 if n == 20 else 0)) for n in range(50)]
    shown = set(boxes(fsm.diagram(fsm.run(fsm.Workflow("w", stages), memory))).values())
    assert len(shown) == 4
    assert "s0 … s19/20 stages passed at the first attempt" in shown
    assert "s21 … s49/29 stages not reached" in shown


@pytest.mark.parametrize("options", [{}, {"full": True}, {"subject": report()}])
def test_dot_has_the_same_edges_as_mermaid(options):
    mermaid, dot = fsm.diagram(**options), fsm.diagram(**options, format="dot")
    drawn = {
        (b, a) if "dir=back" in rest else (a, b)
        for a, b, rest in re.findall(r"(\w+) -> (\w+)(.*)", dot)
    }
    assert drawn == set(re.findall(r'(\w+) (?:-\.?->|~~~)(?:\|".*"\|)? (\w+)', mermaid))


def test_svg_says_what_is_wrong_with_graphviz(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(fsm.Error, match="SVG needs Graphviz"):
        fsm.diagram(format="svg")
    (tmp_path / "dot").write_text("#!/bin/sh\necho out of memory >&2; exit 1")
    (tmp_path / "dot").chmod(0o700)
    with pytest.raises(fsm.Error, match=r"could not draw.*out of memory"):
        fsm.diagram(format="svg")


@pytest.mark.parametrize(
    "options",
    [
        {"format": "png"},
        {"direction": "up"},
        {"subject": "flow.yaml"},
        {"subject": single(0), "full": True},
    ],
)
def test_wrong_arguments(options):
    with pytest.raises(fsm.DefinitionError):
        fsm.diagram(**options)


def test_a_workflow_shows_branches_items_and_children():
    branch, item = "review?/when: is_risky", "one item/workflow: story"
    assert {
        ("stories/each: stories", "in parallel", item),
        (item, "", "build"),
        ("build", "", branch),
        (branch, "yes", "review"),
        (branch, "no", "story is done"),
        ("story is done", "", "all items' outputs"),
        ("all items' outputs", "", "ship"),
    } <= edges(fsm.diagram(release()))


def test_a_run_shows_counts_and_the_children_in_trouble(memory):
    shown = set(boxes(fsm.diagram(fsm.run(release(), memory, run_id="r"))).values())
    assert {
        "w/run r: escalated/cost 1.00, 400 tokens",
        "stories/3 items: 2 done, 1 failed, 0 remaining",
        "billing/workflow: story",
        "build/attempt 1 failed: it does not compile/attempt 2 passed",
        "review/attempt 1 failed: no reviewer/escalated",
        "stories: result/escalated here: permission required",
    } <= shown


def test_a_run_is_no_larger_for_more_items(memory):
    few, many = (fsm.diagram(fsm.run(batch(n, flaky=range(n)), memory)) for n in (4, 40))
    assert len(boxes(few)) == len(boxes(many))
    assert "37 more met trouble" in many


def test_not_taken_and_degraded_do_not_look_like_a_pass(memory):
    spare = fsm.Fallback("spare", fails(0), impact="low")
    stages = (
        fsm.Stage("a", fails(0), when=lambda a: False),
        fsm.Stage("b", fails(9), fallbacks=[spare]),
    )
    text = fsm.diagram(fsm.run(workflow(*stages), memory))

    looks = {
        id: look for ids, look in re.findall(r"class (\S+) (\w+)", text) for id in ids.split(",")
    }
    endings = {label.split("/")[-1]: looks[id] for id, label in boxes(text).items()}
    assert (endings["not taken"], endings["degraded"]) == ("idle", "degraded")


def test_a_run_shows_undos_a_fallbacks_retries_and_a_spending_stop(memory):
    book = fsm.effect(lambda: "seat", undo=lambda seat: None)
    errors = [ConnectionResetError()]

    def travel(attempt):
        book()
        raise fsm.StageError("unrecoverable", "no flight")

    def train(attempt):
        if errors:
            raise errors.pop()

    first = fsm.Stage("go", travel, fallbacks=[fsm.Fallback("train", train, impact="low")])
    stages = first, fsm.Stage("pay", lambda a: a.spend(2), verify=[agree])
    _, go, pay = boxes(fsm.diagram(fsm.run(workflow(*stages, max_cost=1), memory))).values()

    assert go == (
        "go/attempt 1 failed: no flight/an effect was undone/"
        "fallback train failed: ConnectionResetError/fallback train passed/degraded"
    )
    assert pay.endswith("blocked here: budget exhausted")
