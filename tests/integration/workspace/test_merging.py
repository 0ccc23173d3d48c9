"""Tasks and items work in trees of their own, and are brought into the run's branch."""

import threading
from pathlib import Path

import pytest

import fsm
from fsm.adapters import Workspace
from fsm.ports.read import view
from support.repositories import files_on, git

TREES = Path(".fsm/worktrees")


def folder(attempt):
    return Workspace().folder(attempt)


def names(attempt):
    return {path.name for path in folder(attempt).iterdir()} - {".git"}


def writing(**files):
    def write(attempt):
        for name, text in files.items():
            (folder(attempt) / name).write_text(text)
        return sorted(names(attempt))

    return write


def together(*handlers):
    """Their first tries are all at work at once, so none has another's files."""
    barrier = threading.Barrier(len(handlers), timeout=120)

    def waiting(handler):
        def work(attempt):
            if (attempt.number, attempt.revision) == (1, 0):
                barrier.wait()
            return handler(attempt)

        return work

    return map(waiting, handlers)


@pytest.fixture
def team(memory):
    def run(*tasks, **options):
        stage = fsm.Stage("s", tasks=tasks, **options)
        run.flow = Workspace().around(fsm.Workflow("w", [stage], fsm.Policy(wait=0)))
        return run.again()

    run.again = lambda: fsm.run(run.flow, memory, run_id="r")
    return run


def test_tasks_work_side_by_side_and_one_starts_from_what_it_needs(team):
    p, q = together(writing(p=""), writing(q=""))
    state = team(fsm.Task("p", p), fsm.Task("q", q), fsm.Task("n", writing(n=""), needs=["p", "q"]))

    assert state.outputs["s"] == {"p": ["a", "p"], "q": ["a", "q"], "n": ["a", "n", "p", "q"]}
    assert set(files_on("fsm/r")) == {"a", "n", "p", "q"}
    assert git("rev-list", "--first-parent", "--count", "main..fsm/r") == "3"
    assert [path.name for path in TREES.glob("r*")] == ["r"]
    assert git("branch", "--list", "--format=%(refname:short)", "fsm/*") == "fsm/r"


def test_a_conflict_goes_to_the_work_as_a_revision(team):
    heard = []

    def append(attempt):
        file = folder(attempt) / "a"
        heard.append((attempt.number, attempt.revision, attempt.feedback, file.read_text()))
        kept = [line for line in file.read_text().splitlines() if line[0] not in "<=>"]
        file.write_text("".join(f"{line}\n" for line in sorted({*kept, attempt.task})))

    state = team(*map(fsm.Task, "pq", together(append, append)))

    [(*tries, feedback, text)] = heard[2:]
    assert (state.stages["s"].outcome, tries, files_on("fsm/r")) == (
        "passed",
        [1, 1],
        {"a": "0\np\nq"},
    )
    assert "conflicts with other work, in a." in feedback and "<<<<<<<" in text
    assert not any("<<<" in files_on(commit)["a"] for commit in git("rev-list", "fsm/r").split())


def test_work_that_leaves_the_marks_starts_afresh_from_the_branch_as_it_is(team):
    def append(attempt):
        with (folder(attempt) / "a").open("a") as file:
            file.write(f"{attempt.task}\n")

    assert team(*map(fsm.Task, "pq", together(append, append))).status == "done"
    assert sorted(files_on("fsm/r")["a"].split()) == ["0", "p", "q"]


def is_sound(attempt):
    return fsm.Verdict(not {"p", "q"} <= names(attempt) or "glue" in names(attempt), "no glue")


def with_glue(attempt):
    return writing(**{attempt.address.path[1]: ""}, **{"glue": ""} if attempt.revision else {})(
        attempt
    )


def ticket(work, **options):
    stages = [
        fsm.Stage("plan", names_in_words),
        fsm.Stage("build", work, verify=is_sound, **options),
    ]
    return fsm.Workflow("ticket", [*stages, fsm.Stage("report", names_in_words)])


def names_in_words(attempt):
    return " ".join(sorted(names(attempt)))


@pytest.mark.parametrize("form", ["plain", "workflow"])
def test_two_that_pass_alone_and_break_each_other_are_mended(team, memory, form):
    def task(name, work):
        return (
            fsm.Task(name, work, verify=is_sound)
            if form == "plain"
            else fsm.Task(name, ticket(work))
        )

    state = team(*map(task, "pq", together(with_glue, with_glue)))

    assert (state.stages["s"].outcome, set(files_on("fsm/r"))) == (
        "passed",
        {"a", "p", "q", "glue"},
    )
    for files in map(files_on, git("rev-list", "fsm/r").split()):
        assert "glue" in files or not {"p", "q"} <= {*files}
    reasons = {t.failure.reason for t in view(memory, "r").transitions if t.failure}
    assert reasons == {"it passed alone, but fails with other work merged in: no glue"}
    if form == "workflow":
        assert "a glue p q" in [outputs["report"] for outputs in state.outputs["s"].values()]
    assert fsm.replay(memory, "r").divergence is None


def test_a_workflow_that_is_a_task_has_its_instructions_and_needs(team):
    told = fsm.Stage("build", lambda a: [a.instructions, a.needs], instructions="Be brief.")
    story = fsm.Task("q", fsm.Workflow("ticket", [told]), needs="p", instructions="Add a cart.")

    state = team(fsm.Task("p", lambda a: "done"), story)

    assert state.outputs["s"]["q"] == {"build": ["Add a cart.\n\nBe brief.", {"p": "done"}]}


def test_a_story_that_cannot_be_done_holds_up_nobody(team):
    hopeless = fsm.Workflow("ticket", [fsm.Stage("build", writing(bad=""), verify=lambda a: False)])

    state = team(fsm.Task("p", hopeless, critical=False), fsm.Task("q", writing(q="")))

    assert (state.stages["s"].outcome, set(files_on("fsm/r"))) == ("degraded", {"a", "q"})
    assert "bad" in files_on("fsm/r.s.p")


def test_a_story_is_approved_in_its_own_tree_with_edits_by_hand(team, memory):
    team(fsm.Task("p", ticket(writing(p=""), approval="after")), fsm.Task("q", writing(other="")))
    assert set(files_on("fsm/r")) == {"a", "other"}

    (TREES / "r.s.p/mine").touch()
    fsm.resolve(memory, "r", "approve")

    assert (team.again().status, set(files_on("fsm/r"))) == ("done", {"a", "mine", "other", "p"})


def numbered(attempt):
    return writing(**{f"{attempt.address.path[1]}{attempt.number}": ""})(attempt)


@pytest.mark.parametrize("work", [numbered, ticket(numbered)], ids=["plain", "workflow"])
def test_a_task_that_is_sent_back_loses_only_its_own_changes(team, work):
    def lead(attempt):
        return fsm.Verdict("p2" in names(attempt), tasks="p")

    team(fsm.Task("p", work), fsm.Task("q", numbered), verify=lead)

    assert set(files_on("fsm/r")) == {"a", "p2", "q1"}


def test_a_revised_task_keeps_its_changes_and_finds_those_of_the_others(team):
    def lead(attempt):
        return fsm.Verdict("q1" in attempt.output["p"], marginal=True, tasks="p")

    state = team(*map(fsm.Task, "pq", together(numbered, numbered)), verify=lead)

    assert state.outputs["s"]["p"] == ["a", "p1", "q1"]


def rejects_p(attempt):
    return fsm.Verdict(attempt.output["p"] is None, tasks="p")


def test_a_task_that_is_deferred_after_it_came_in_is_taken_out(team):
    p = fsm.Task("p", numbered, critical=False, max_attempts=1)

    assert team(p, fsm.Task("q", numbered), verify=rejects_p).status == "done"
    assert set(files_on("fsm/r")) == {"a", "q1"}


def test_unless_other_work_rests_on_it(team):
    p = fsm.Task("p", writing(a="p"), critical=False, max_attempts=1)
    q = fsm.Task("q", writing(a="q"))
    flow = fsm.Workflow(
        "w", [fsm.Stage("s", tasks=[p, q], verify=rejects_p)], fsm.Policy(max_parallel=1)
    )
    team.flow = Workspace().around(flow)

    assert "s/p is deferred, but other work on fsm/r rests on" in team.again().escalation.reason


def stop_the_first_item(run, work):
    stage = {"each": "inputs.items", "run": work, "max_attempts": 1}
    run(stage | {"verify": "test $FSM_ITEM$FSM_ATTEMPT != x1"})


def test_an_item_that_stopped_is_not_in_until_it_is_accepted(run, memory):
    stop_the_first_item(run, "printf '\\0' > $FSM_ITEM")
    assert set(files_on("fsm/r")) == {"a", "y"}

    fsm.resolve(memory, "r", "accept", item=0)

    assert run().stages["s1"].tasks["0"].outcome == "accepted"
    assert set(files_on("fsm/r")) == {"a", "x", "y"}


def test_accepted_changes_that_conflict_never_come_in_with_their_marks(run, memory):
    stop_the_first_item(run, "echo $FSM_ITEM >> a")
    for _ in range(2):
        fsm.resolve(memory, "r", "accept", item=0)
        assert "the marks of a merge conflict are still in a" in run().escalation.reason

    fsm.resolve(memory, "r", "retry")
    assert (run().status, files_on("fsm/r")) == ("done", {"a": "0\ny\nx"})


def test_work_that_must_not_be_repeated_leaves_its_conflict_to_a_person(team, memory):
    works = together(writing(a="p\n"), writing(a="q\n"))
    state = team(
        *(fsm.Task(name, work, idempotent=False) for name, work in zip("pq", works, strict=True))
    )
    assert "it conflicts with other work, in a" in state.escalation.reason

    tree = TREES / f"r.s.{state.escalation.task}"
    git("merge", "-s", "ours", "--no-commit", "fsm/r", folder=tree)
    (tree / "a").write_text("both\n")
    fsm.resolve(memory, "r", "retry")

    assert (team.again().status, files_on("fsm/r")) == ("done", {"a": "both"})


def test_one_item_is_redone_in_place_of_its_earlier_work(run, memory):
    run({"each": "inputs.items", "run": "touch $FSM_ITEM$FSM_ATTEMPT"})
    fsm.rollback(memory, "r", "s1", item=0)
    assert (run().status, set(files_on("fsm/r"))) == ("done", {"a", "x2", "y1"})

    fsm.rollback(memory, "r", "s1")
    assert (run().status, set(files_on("fsm/r"))) == ("done", {"a", "x3", "y2"})


def test_a_team_within_an_item_is_brought_in_level_by_level(memory):
    def touch(attempt):
        (folder(attempt) / f"{attempt.item}{attempt.task}").touch()

    inner = fsm.Workflow("inner", [fsm.Stage("t", tasks=[fsm.Task(name, touch) for name in "pq"])])
    flow = fsm.Workflow("w", [fsm.Stage("s", inner, each=lambda a: ["x", "y"])])

    assert fsm.run(Workspace().around(flow), memory, run_id="r").status == "done"
    assert set(files_on("fsm/r")) == {"a", "xp", "xq", "yp", "yq"}
