"""`land` brings the run's branch into one of the user's."""

import json
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

import fsm
from fsm.adapters import Workspace, load_workflow
from fsm.adapters.coding import must_change, tests as passing
from support.command_line import PATIENCE, invoke
from support.repositories import checkout_state, files_on, git


def folder(attempt):
    return Workspace().folder(attempt)


def commit(**files):
    for name, text in files.items():
        Path(name).write_text(text)
    git("add", *files)
    git("commit", "-m", "The user's own")


class Ticket:
    """Its work adds a line to `a`. Its check wants `glue` once there is `other`."""

    def __init__(self, store):
        self.store, self.worked, self.checked = store, [], []

    def work(self, attempt):
        self.worked.append(attempt.feedback)
        file = folder(attempt) / "a"
        kept = {line for line in file.read_text().splitlines() if line[0] not in "<=>"}
        file.write_text("".join(f"{line}\n" for line in sorted(kept | {"ours"})))
        if "no glue" in attempt.feedback:
            (folder(attempt) / "glue").touch()

    def check(self, attempt):
        self.checked.append(names := {path.name for path in folder(attempt).iterdir()} - {".git"})
        return fsm.Verdict("glue" in names or "other" not in names, "no glue")

    def stage(self, **options):
        return fsm.Stage("build", self.work, verify=self.check, **options)

    def start(self, *stages, land="main"):
        self.flow = Workspace(land=land).around(fsm.Workflow("w", stages, fsm.Policy(wait=0)))
        return fsm.run(self.flow, self.store, run_id="r")

    def answer(self, choice):
        fsm.resolve(self.store, "r", choice)
        return fsm.run(self.flow, self.store, run_id="r")


@pytest.fixture
def ticket(memory):
    return Ticket(memory)


def test_the_checkout_moves_forward_and_keeps_what_is_uncommitted(ticket):
    commit(b="0", c="0")
    for name in "b", "c", "new":
        Path(name).write_text("mine")
    git("add", "b")

    state = ticket.start(ticket.stage())

    assert (state.status, state.outputs["land"], len(ticket.checked)) == ("done", "main", 1)
    assert git("rev-parse", "main") == git("rev-parse", "fsm/r")
    assert Path("a").read_text() == "0\nours\n"
    assert git("status", "--porcelain").splitlines() == ["M  b", " M c", "?? new"]


def test_a_run_starts_from_the_branch_and_leaves_another_checkout_alone(ticket):
    git("checkout", "-qb", "topic")
    commit(topic="")
    files, _ = checkout_state()

    ticket.start(ticket.stage())

    assert (files_on("main"), checkout_state()[0]) == ({"a": "0\nours"}, files)


def test_a_branch_that_does_not_exist_is_told_before_any_work(ticket):
    assert "land on 'main~0', and the repository has no" in str(
        ticket.start(ticket.stage(), land="main~0").escalation
    )
    assert ticket.worked == []


def test_a_stage_of_the_same_name_is_refused(ticket):
    with pytest.raises(fsm.DefinitionError, match="adds a stage named 'land'"):
        ticket.start(fsm.Stage("land", ticket.work))


def test_an_approval_stands_over_a_merge_that_needed_no_edit(ticket):
    ticket.start(ticket.stage(approval="after"))
    commit(b="")

    assert ticket.answer("approve").status == "done"
    assert (len(ticket.worked), ticket.checked) == (1, [{"a"}, {"a", "b"}])
    assert files_on("main") == {"a": "0\nours", "b": ""}


MEANWHILE = {
    "a conflict": ({"a": "0\ntheirs\n"}, {"a": "0\nours\ntheirs"}),
    "a break": ({"other": ""}, {"a": "0\nours", "glue": "", "other": ""}),
}


@pytest.mark.parametrize("form", ["stage", "story"])
@pytest.mark.parametrize(("theirs", "landed"), MEANWHILE.values(), ids=MEANWHILE)
def test_a_merge_that_needs_an_edit_is_mended_and_approved_again(ticket, form, theirs, landed):
    story = fsm.Task("t", fsm.Workflow("ticket", [ticket.stage()]))
    team = fsm.Stage("s", tasks=story, approval="after")
    ticket.start(team if form == "story" else ticket.stage(approval="after"))
    commit(**theirs)
    before = git("rev-parse", "main")

    assert ticket.answer("approve").escalation.signal == "APPROVAL_REQUIRED"
    assert (len(ticket.worked), git("rev-parse", "main")) == (2, before)
    assert (ticket.answer("approve").status, files_on("main")) == ("done", landed)
    assert before in git("rev-list", "--first-parent", "main")
    for files in map(files_on, git("rev-list", "main", f"^{before}").split()):
        assert "<<<" not in files["a"] and ("glue" in files or "other" not in files)


@pytest.mark.parametrize("checks", ["renamed", "added", "first"])
def test_checks_that_were_edited_after_they_passed_judge_the_merge(ticket, checks):
    def renamed(attempt):
        return ticket.check(attempt)

    def nothing(attempt):
        return True

    before = {"renamed": [renamed], "added": [nothing], "first": []}[checks]
    after = [nothing, ticket.check] if checks == "added" else [ticket.check]
    ask = fsm.Stage("ask", lambda a: 1, approval="before")
    ticket.start(fsm.Stage("build", ticket.work, verify=before), ask)
    commit(other="")
    ticket.start(fsm.Stage("build", ticket.work, verify=after), ask)

    ticket.answer("approve")
    assert "ours" not in files_on("main")["a"]
    assert (ticket.answer("approve").status, "glue" in files_on("main")) == ("done", True)


@pytest.mark.parametrize("form", ["stage", "story"])
@pytest.mark.parametrize("amended", [{}, {"b": "right"}, {"a": "0\ntheirs\n"}], ids=str)
def test_what_the_user_has_dropped_from_the_branch_stays_out(ticket, form, amended):
    commit(b="wrong", secret="")
    git("commit", "--amend", "-m", "A slip")
    story = fsm.Task("t", fsm.Workflow("ticket", [ticket.stage()]))
    team = fsm.Stage("s", tasks=story, approval="after")
    ticket.start(team if form == "story" else ticket.stage(approval="after"))
    git("reset", "--hard", "HEAD^")
    if amended:
        commit(**amended)
    before, conflicts = git("rev-parse", "main"), "a" in amended

    for _ in range(1 + conflicts):
        state = ticket.answer("approve")

    assert (state.status, len(ticket.worked)) == ("done", 1 + conflicts)
    assert files_on("main") == amended | {"a": "0\nours" + "\ntheirs" * conflicts}
    assert git("rev-parse", "main^@") == before
    assert "A slip" not in git("log", "main") and "rewritten" not in git("log", "main")


def test_the_checks_of_earlier_and_later_stages_see_the_merge(ticket):
    seen = []
    notes = fsm.Stage("notes", lambda a: (folder(a) / "notes").touch())
    last = fsm.Stage("last", lambda a: "ok", verify=lambda a: not seen.append(a.output))
    ticket.start(ticket.stage(), notes, last, fsm.Stage("ask", lambda a: 1, approval="before"))
    commit(b="")

    assert ticket.answer("approve").status == "done"
    assert (ticket.checked[1:], seen) == ([{"a", "b", "notes"}], ["ok", "ok"])


def test_a_branch_that_moves_during_the_checks_is_merged_again(ticket):
    def moving(attempt):
        if len(ticket.checked) < 3:
            commit(**{f"b{len(ticket.checked)}": ""})
        return True

    ticket.start(fsm.Stage("build", ticket.work, verify=[ticket.check, moving]))

    assert ticket.checked == [{"a"}, {"a", "b1"}, {"a", "b1", "b2"}]
    assert set(files_on("main")) == {"a", "b1", "b2"}


def ignored():
    Path(".git/info/exclude").write_text("new\n")
    Path("new").write_text("mine")


IN_THE_WAY = {
    "edited": lambda: Path("a").write_text("mine"),
    "deleted": lambda: Path("a").unlink(),
    "untracked": lambda: Path("new").write_text("mine"),
    "ignored": ignored,
}


@pytest.mark.parametrize("change", IN_THE_WAY)
def test_uncommitted_changes_that_are_in_the_way_are_left_to_their_owner(ticket, change):
    git("config", "merge.autoStash", "true")
    add = fsm.Stage("add", lambda a: (folder(a) / "new").touch(), approval="after")
    ticket.start(ticket.stage(), add)
    IN_THE_WAY[change]()
    before = checkout_state()

    assert "fsm/r cannot land on main" in ticket.answer("approve").escalation.reason
    assert checkout_state() == before

    git("stash", "--all", "--", "a", *["new"] * Path("new").exists())
    assert (ticket.answer("retry").status, len(ticket.worked)) == ("done", 1)
    assert files_on("main") == {"a": "0\nours", "new": ""}


def test_a_branch_that_is_being_rebased_is_not_moved(ticket):
    commit(b="")
    ticket.start(ticket.stage(approval="after"))
    git("-c", "sequence.editor=sed -i 1s/pick/edit/", "rebase", "-i", "HEAD^")

    assert "cannot land on main" in ticket.answer("approve").escalation.reason


def test_a_lock_of_the_users_git_is_waited_for(ticket, memory):
    def unlock(transition):
        if transition.failure:
            Path(".git/index.lock").unlink()

    ticket.start(ticket.stage(approval="after"))
    Path(".git/index.lock").touch()
    fsm.resolve(memory, "r", "approve")

    assert fsm.run(ticket.flow, memory, run_id="r", on_transition=unlock).status == "done"


def test_an_edit_by_hand_is_checked_before_it_lands(ticket):
    ticket.start(ticket.stage(), fsm.Stage("ask", lambda a: 1, approval="before"))
    Path(".fsm/worktrees/r/other").touch()
    ticket.answer("approve")

    assert (ticket.checked[1], set(files_on("main"))) == ({"a", "other"}, {"a"})
    assert ticket.answer("approve").status == "done"
    assert set(files_on("main")) == {"a", "glue", "other"}


def test_a_finished_run_lands_once_its_workflow_says_so(ticket):
    ticket.start(ticket.stage(), land=None)
    shutil.rmtree(".fsm/worktrees/r")

    assert ticket.start(ticket.stage()).status == "done"
    assert (files_on("main"), len(ticket.worked)) == ({"a": "0\nours"}, 1)


COMMITS_RED = (
    "echo red > a; git -c user.name=A -c user.email=a@b commit -qam 'Half of it'; "
    "echo green > a; touch own$FSM_TASK"
)


@pytest.mark.parametrize("form", ["stage", "stories"])
def test_commits_of_the_work_that_did_not_pass_are_squashed(ticket, form):
    def work(attempt):
        command = f"FSM_TASK={attempt.task or ''}; {COMMITS_RED}"
        subprocess.run(command, shell=True, cwd=folder(attempt), check=True)

    tasks = [fsm.Task("p", work, instructions="Add p."), fsm.Task("q", work, needs="p")]
    ticket.start(fsm.Stage("s", work) if form == "stage" else fsm.Stage("s", tasks=tasks))

    assert {files_on(c)["a"] for c in git("rev-list", "main").split()} == {"0", "green"}
    subjects = git("log", "--format=%s", "main").replace(" (run r of w)", "").splitlines()
    assert subjects == (["fsm/r", "Begin"] if form == "stage" else ["s/q", "s/p", "Begin"])
    assert git("log", "-1", "--format=%b", "main") == "Half of it"


def test_a_later_stage_with_no_checks_cannot_break_the_branch(ticket):
    ticket.start(ticket.stage(), fsm.Stage("more", lambda a: (folder(a) / "other").touch()))

    assert set(files_on("main")) == {"a", "glue", "other"}


def test_a_story_must_keep_the_tests_of_the_others_passing(ticket):
    def story(name, command, **options):
        def work(attempt):
            for file in name, *["glue"] * bool(attempt.revision):
                (folder(attempt) / file).touch()

        def only_its_own(attempt):
            return not (folder(attempt) / "q").exists() or name == "q"

        return fsm.Task(name, work, verify=[only_its_own, passing(command)], **options)

    tasks = story("p", "test -f glue -o ! -f q"), story("q", "test -f q", needs="p")
    state = ticket.start(fsm.Stage("s", tasks=tasks, approval="after"))
    assert set(files_on("fsm/r")) == {"a", "glue", "p", "q"}, state.escalation

    commit(b="")
    assert ticket.answer("approve").status == "done"


def test_commands_that_check_a_merge_have_their_own_storys_attempt(write, memory):
    told = 'grep -q \'"outputs": {"build": "built\' "$FSM_CONTEXT" || test ! -f b'
    build = {"name": "build", "run": "touch $FSM_TASK; echo built"}
    checks = [told, {"tests": "test -f $FSM_TASK && echo $FSM_TASK $(ls) >> $OUTSIDE/tested"}]
    story = {"name": "story", "stages": [build | {"verify": checks}]}
    tasks = [{"name": name, "run": story} for name in "pq"]
    file = Path(write({"run": "echo planned"}, {"tasks": tasks, "approval": "after"}))
    file.write_text(json.dumps(json.loads(file.read_text()) | {"land": "main"}))
    fsm.run(load_workflow(file), memory, run_id="r")
    commit(b="")
    fsm.resolve(memory, "r", "approve")

    state = fsm.run(load_workflow(file), memory, run_id="r")

    assert state.status == "done", state.escalation
    assert {*Path("../tested").read_text().splitlines()} >= {"p a b p q", "q a b p q"}


def test_the_morning_shows_all_of_a_mended_story_and_where_one_was_left(write):
    story = {"name": "p", "run": "touch p $(test -f other && echo glue)"}
    story["verify"] = "test -f glue -o ! -f other"
    hopeless = {"name": "q", "run": "touch q", "verify": "false", "critical": False}
    file = Path(write({"tasks": [story, hopeless]}, {"run": "true", "approval": "before"}))
    file.write_text(json.dumps(json.loads(file.read_text()) | {"land": "main"}))
    invoke("run", str(file), "--id", "r", code=3)
    commit(other="the user's\n")
    for code in 3, 0:
        invoke("resolve", "r", "approve")
        invoke("resume", "r", code=code)

    status = invoke("status", "r").stdout

    assert "2 files, +0 -0, in main" in status and "not in: see fsm/r.s1.q" in status


@pytest.mark.parametrize(("words", "are_in"), [((), 0), (("--task", "q"), 1)])
def test_a_story_that_was_skipped_is_not_said_to_be_in(write, words, are_in):
    story = {"name": "story", "stages": [{"name": "build", "run": "touch q", "verify": "false"}]}
    tasks = [{"name": "p", "run": "touch p"}, {"name": "q", "run": story}]
    file = Path(write({"tasks": tasks}))
    file.write_text(json.dumps(json.loads(file.read_text()) | {"land": "main"}))
    invoke("run", str(file), "--id", "r", code=3)
    invoke("resolve", "r", "skip", *words)

    assert invoke("resume", "r").stdout.count("-0, in main") == are_in
    assert len(files_on("main")) == 1 + are_in


def stories(ticket, work, **options):
    """The story "p", after one that adds `q` and edits `shared`. It rests before it lands."""

    def other(attempt):
        (folder(attempt) / "q").touch()
        (folder(attempt) / "shared").write_text("q\n")

    commit(shared="0\n")
    tasks = fsm.Task("q", other), fsm.Task("p", work, needs="q", **options)
    ticket.start(fsm.Stage("s", tasks=tasks, approval="after"))


@pytest.mark.parametrize("both", [False, True])
def test_a_story_that_mends_the_landing_is_judged_by_its_own_changes(ticket, both):
    def work(attempt):
        ticket.work(attempt)
        if "conflicts" in attempt.feedback:
            (folder(attempt) / "shared").write_text("q\n" + "theirs\n" * both)

    stories(ticket, work, verify=passing('git diff --name-only "$FSM_BASE" > "$OUTSIDE/seen"'))
    commit(a="0\ntheirs\n", b="new", **({"shared": "theirs\n"} if both else {}))
    ticket.answer("approve")

    assert Path("../seen").read_text().split() == ["a", *["shared"] * both]


def test_a_story_cannot_mend_the_landing_by_doing_nothing(ticket):
    def work(attempt):
        if attempt.number == 1 and not attempt.feedback:
            ticket.work(attempt)

    stories(ticket, work, verify=must_change())
    commit(a="0\ntheirs\n")

    assert "No file has changed" in ticket.answer("approve").escalation.reason


@pytest.mark.parametrize("then", ["starts afresh", "gives up"])
def test_taking_back_a_story_that_mended_the_landing_keeps_the_users_commits(ticket, then):
    def work(attempt):
        if "again" not in (folder(attempt) / "a").read_text():
            ticket.work(attempt)
        elif attempt.number == 1 or then == "gives up":
            raise fsm.StageError(fsm.Kind.LOGIC, "too hard")
        else:
            (folder(attempt) / "p").touch()

    stories(ticket, work, critical=False)
    commit(a="0\ntheirs\n", b="mine")
    ticket.answer("approve")
    commit(a="0\nagain\n")
    ticket.answer("approve")

    assert ticket.answer("approve").status == "done"
    theirs = {"a": "0\nagain", "b": "mine", "q": "", "shared": "q"}
    assert files_on("main") == theirs | ({} if then == "gives up" else {"p": ""})


def test_a_conflict_goes_to_its_own_story_and_not_to_one_that_was_merged_with_it(ticket):
    told, is_in = [], threading.Event()

    def other(attempt):
        told.append(attempt.feedback)
        (folder(attempt) / "q").touch()
        return is_in.wait(PATIENCE)

    signal = fsm.Task("signal", lambda a: is_in.set(), needs="p")
    ticket.start(
        fsm.Stage(
            "s", tasks=[fsm.Task("q", other), fsm.Task("p", ticket.work), signal], approval="after"
        )
    )
    commit(a="0\ntheirs\n")
    ticket.answer("approve")

    assert (told, len(ticket.worked)) == ([""], 2)


def test_what_a_story_has_merged_in_and_the_user_then_drops_stays_out(ticket):
    stories(ticket, ticket.work)
    commit(a="0\ntheirs\n", secret="")
    ticket.answer("approve")
    git("rm", "secret")
    git("commit", "--amend", "--no-edit")

    assert ticket.answer("approve").status == "done"
    assert "secret" not in files_on("main")
