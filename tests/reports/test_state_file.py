import random
import stat

import pytest
import yaml

import fsm
from fsm import Stage, Task, report
from fsm.adapters import open_store
from fsm.adapters._stores import state_file
from fsm.ports.store import StateText
from support.reported import data, incident, long_run, run, script, wrong

pytestmark = pytest.mark.usefixtures("clock")
fine = script("fine")


@pytest.fixture
def store(tmp_path):
    with open_store(f"yaml:{tmp_path}") as store:
        yield store


@pytest.fixture
def path(tmp_path):
    return tmp_path / "r" / "state.yaml"


def read(path):
    return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def lag(store, path):
    with path.open() as file:
        event = next(line for line in file if line.startswith("event:"))
    return store.list()[0].version - int(event.split()[1])


def assert_current(store, path):
    """The file, made piece by piece, says what a report made in one go says."""
    found, expected = read(path), data(store)
    escalation = found.pop("escalation") or {}
    assert escalation.items() <= (expected["escalation"] or {}).items()
    assert bool(escalation) == bool(expected["escalation"])
    assert found == {key: expected[key] for key in found}


def test_its_shape(store, path, clock):
    incident(store, clock)
    found = read(path)
    assert (found["status"], found["escalation"]["signal"]) == ("blocked", "ATTEMPTS_EXHAUSTED")
    research = found["steps"]["research"]
    assert research["completion_status"] == "DONE"
    [failure] = research["failures"]
    assert (failure["classification"], failure["approach_used"]) == ("logic", "A")
    assert [a["verification_status"] for a in research["retry_history"]] == ["FAIL", "PASS"]
    assert research["retry_history"][1]["self_rating"] == {"F": 85, "C": 80, "L": 78}
    assert research["retry_history"][1]["pacs_score"] == 82
    assert [snapshot["attempt"] for snapshot in research["state_snapshots"]] == [1, 2]
    assert list(research["outputs"]) == ["attempt-2"]
    assert found["steps"]["planning"]["tasks"][1]["teammate"] == "analyst"
    assert found["steps"]["review"]["completion_status"] == "BLOCKED"
    assert found["workflow_metrics"]["failure_recovery"]["total_retry_attempts"] == 6
    assert found["failure_analysis"][1]["approach_success"] == "approach B worked"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert {file.name for file in path.parent.iterdir()} == {"log.jsonl", "state.yaml"}
    assert_current(store, path)


@pytest.mark.parametrize(
    "text",
    ["yes", "null", "n", "1e3", "0o7", "2026-01-01", "a: b # c", "- x", "trailing ", "潮 🌊"],
)
def test_names_stay_text(store, path, text):
    name = text + "x" * 150 if " " in text[:-1] else text  # long keys have a syntax of their own
    run(store, Stage(name, tasks=[Task(text, script(wrong(text), {text: [text]}))]))
    [task] = read(path)["steps"][name]["tasks"]
    assert (task["task_id"], task["outputs"]) == (text, {"attempt-2": {text: [text]}})


def test_control_characters_survive_and_are_spelled_out(store, path):
    text = "a\x00\x1b[31m\x7f\x85\u2028\ufeff\r\n---\n\tb\n\n"
    run(store, Stage("s", script(text)), Stage("half", script("\ud800")))
    assert read(path)["steps"]["s"]["outputs"] == {"attempt-1": text}
    assert read(path)["status"] == "done"
    assert b"\x1b" not in path.read_bytes()


def test_a_long_output_is_cut_and_points_to_its_event(store, path):
    run(store, Stage("s", script("x" * 100_000)))
    output = read(path)["steps"]["s"]["outputs"]["attempt-1"]
    assert output == "x" * 2000 + "… [cut from 100,000 characters: see event 2 of the log]"
    assert "x" * 100_000 in store.read("r")[1]


@pytest.mark.slow
def test_an_ordinary_run_never_lags(store, path):
    state = run(store, *(Stage(f"s{n}", lambda _: lag(store, path)) for n in range(100)))
    assert list(state.outputs.values()) == [0] * 100


@pytest.mark.slow
def test_a_long_run_lags_only_after_quick_steps(store, path, clock):
    def work(attempt):
        clock.advance(60 if attempt.stage == "s150" else 0)
        return lag(store, path)

    outputs = run(store, *(Stage(f"s{n}", work) for n in range(200))).outputs
    assert outputs["s149"] > 0
    assert outputs["s151"] == 0
    assert_current(store, path)


def test_an_interrupted_long_run_is_current(store, path):
    stages = [Stage(f"s{n}", script(KeyboardInterrupt()) if n == 3 else fine) for n in range(200)]
    with pytest.raises(KeyboardInterrupt):
        run(store, *stages)
    assert lag(store, path) == 0


SHAPES = {
    "stages": long_run,
    "tasks": lambda store, n: run(store, Stage("s", tasks=[Task(f"t{i}", fine) for i in range(n)])),
    "attempts": lambda store, n: run(store, Stage("s", script(wrong()), max_attempts=n // 2)),
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_writing_stays_linear(tmp_path, monkeypatch, shape):
    monkeypatch.setattr(state_file, "_SMALL_ENTRIES", 20)
    monkeypatch.setattr(state_file, "_SMALL_ATTEMPTS", 5)
    render, written = StateText.render, {}

    def counting(self):
        text = render(self)
        written[size] = written.get(size, 0) + len(text)
        return text

    monkeypatch.setattr(StateText, "render", counting)
    for size in 40, 160:
        with open_store(f"yaml:{tmp_path}/{size}") as store:
            SHAPES[shape](store, size)
    assert written[160] < 7 * written[40]  # it would be 16 times if every append wrote


def test_a_failure_to_write_it_does_not_fail_the_run(store, path, caplog):
    def work(attempt):
        path.unlink()
        path.mkdir()

    assert run(store, Stage("s", work)).status == "done"
    assert "state.yaml is out of date" in caplog.text
    assert not list(path.parent.glob(".*"))


def test_lines_that_are_not_events_are_still_stored(store, caplog):
    store.append(fsm.RunSummary("r", "w", fsm.Status.RUNNING, 1, 0, 0), ["{}"], expected=0)
    assert list(store.read("r")) == ["{}"]
    assert "state.yaml is out of date" in caplog.text


def line_of(names):
    return fsm.Workflow("w", [Stage(name, fine) for name in names])


def test_hosts_that_take_turns(store, path, tmp_path):
    with open_store(f"yaml:{tmp_path}") as other:
        hosts = [fsm.Stepper(line_of("abcde"), each, run_id="r") for each in (store, other)]
        for turn in range(5):
            host = hosts[turn % 2]
            host.report(host.actions()[0], turn)
            assert_current(store, path)


@pytest.mark.parametrize("steps", [0, 2])
def test_a_run_that_another_process_made_anew(store, path, tmp_path, steps):
    def step(store, names, count):
        host = fsm.Stepper(line_of(names), store, run_id="r")
        for _ in range(count):
            host.perform(host.actions()[0])

    step(store, "abc", steps)
    with open_store(f"yaml:{tmp_path}") as other:
        other.delete("r")
        step(other, "xyz", 0)
    step(store, "xyz", 1)
    assert list(read(path)["steps"]) == ["x", "y", "z"]


def test_runs_that_a_host_leaves_open_are_not_kept_for_ever(store, monkeypatch):
    monkeypatch.setattr(state_file, "_RUNS_KEPT", 2)
    for run_id in "abc":
        fsm.Stepper(line_of("s"), store, run_id=run_id)
    assert [folder.name for folder in store._state_files._texts] == ["b", "c"]


def unreliable_flow(dice):
    def either(*results):
        return lambda attempt: script(dice.choice(results))(attempt)

    faults = [wrong("x", kind) for kind in ("logic", "transient", "resource", "permission")]
    work = either(*["ok"] * 6, *faults, fsm.ApprovalNeeded("may I?"))
    judge = either(*[True] * 5, False, fsm.Verdict(False, marginal=True), faults[0])
    rate = either(*(fsm.Rating(score, 90, 90) for score in (90, 90, 90, 55, 20)))
    tasks = [
        Task("x", work, verify=[judge]),
        Task("y", work, needs=["x"], rate=rate),
        Task("z", work, critical=False),
    ]
    detour = fsm.Alternative([Stage("b2", work)])
    back = fsm.Rollback(dice.choice(["previous", "gate"]), score_below=60)
    stages = [
        Stage("a", work, verify=[judge], fallbacks=[fsm.Fallback("f", work)], approval="after"),
        Stage("b", work, alternative=detour, forks=[fsm.Fork("k", work)]),
        Stage("c", work, rate=rate, rollback=back, reviews=[fsm.Review("v", judge)]),
        Stage("team", tasks=tasks, verify=[judge]),
    ]
    return fsm.Workflow("w", stages, fsm.Policy(revise_yellow=dice.random() < 0.5))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_whatever_happens_every_report_agrees_with_the_run(store, path, caplog, seed):
    dice = random.Random(seed)
    host = fsm.Stepper(unreliable_flow(dice), store, run_id="r")
    for turn in range(60):
        if actions := host.actions():
            host.perform(dice.choice(actions))
        elif stop := host.state().escalation:
            choice = dice.choice(stop.choices[:-1])
            output = {"output": "mine"} if choice == "accept" else {}
            fsm.resolve(store, "r", choice, task=dice.choice([None, stop.task]), **output)
        else:
            fsm.rollback(store, "r", dice.choice("abc"))
        if turn % 10 == 9:
            assert_current(store, path)
    assert "out of date" not in caplog.text
    steps, stages = read(path)["steps"], host.state().stages
    assert list(steps) == list(stages)
    for name, stage in stages.items():
        pairs = zip(steps[name].get("tasks", ()), stage.tasks.values(), strict=True)
        for step, unit in [(steps[name], stage), *pairs]:
            results = [attempt["status"] for attempt in step["retry_history"]]
            assert (step["completion_status"], len(results)) == (unit.state, unit.attempts)
            assert "RUNNING" not in results[:-1]
            assert unit.outcome not in ("passed", "degraded") or results[-1] == "PASS"
    for format in "markdown", "html":
        assert "Story" in report(store, "r", format=format)
