"""What each attempt finds in the worktree, and what ends on the branch."""

from pathlib import Path

import pytest

import fsm
from fsm.adapters import Workspace
from support.repositories import checkout_state, files_on, git

TREE = Path(".fsm/worktrees/r")
APPEND = "echo $FSM_ATTEMPT >> a; touch new$FSM_ATTEMPT; echo draft $FSM_ATTEMPT"
OVERLOADED = "{ echo 'HTTP 503 Service Unavailable' >&2; exit 1; }"
MARGINAL = """echo '{"passed": false, "marginal": true}'"""


def subjects():
    return git("log", "--reverse", "--format=%s", "main..fsm/r").replace(" (run r of flow)", "")


def set_aside():
    return [files_on(ref) for ref in git("for-each-ref", "--format=%(refname)", "refs/fsm").split()]


@pytest.fixture
def final(memory):
    return lambda: files_on(Workspace().branch(memory, "r"))


def test_each_stage_that_changes_files_is_a_commit_and_the_checkout_is_untouched(run, write):
    Path("a").write_text("staged\n")
    git("add", "a")
    Path("a").write_text("mine\n")
    write({"run": "echo 1 >> a"}, {"run": "cat a"}, {"run": "mv a b", "verify": "test -f b"})
    before = checkout_state()

    assert run().outputs["s2"] == "0\n1\n"
    assert (subjects(), files_on("fsm/r")) == ("s1\ns3", {"b": "0\n1"})
    assert checkout_state() == before
    assert git("status", "--porcelain").split() == ["MM", "a", "??", "flow.json"]
    assert git("status", "--porcelain", folder=TREE) == ""


def test_a_new_approach_starts_from_the_checkpoint_and_the_old_one_stays_reachable(run):
    state = run(
        {"run": "echo built > .gitignore; touch built"},
        {"run": f"mkdir empty && {APPEND}", "verify": "test $FSM_ATTEMPT = 2"},
        {"run": "ls"},
    )

    assert state.outputs["s3"].split() == ["a", "built", "empty", "new2"]
    assert files_on("fsm/r")["a"] == "0\n2"
    git("reflog", "expire", "--expire=now", "--all")
    git("gc", "-q", "--prune=now")
    assert files_on("refs/fsm/r/2-s2-attempt-1") == {".gitignore": "built", "a": "0\n1", "new1": ""}


def test_a_transient_retry_and_a_revision_go_on_with_the_uncommitted_changes(run):
    work = f"git status --porcelain; echo x >> a; test $FSM_ATTEMPT = 2 || {OVERLOADED}"
    state = run({"run": work, "verify": f"test $(wc -l < a) = 4 || {MARGINAL}"})

    assert state.outputs["s1"] == " M a\n"
    assert (subjects(), files_on("fsm/r")) == ("s1", {"a": "0\nx\nx\nx"})


def test_a_fallback_starts_from_the_checkpoint(run):
    fallback = {"name": "f", "run": "touch plain"}
    run({"run": APPEND, "verify": "test -f plain", "max_attempts": 1, "fallbacks": [fallback]})

    assert files_on("fsm/r") == {"a": "0", "plain": ""}


@pytest.mark.parametrize(("error", "files"), [("503", {"cut"}), ("400", set())])
def test_a_fallback_keeps_the_files_only_if_a_service_cut_the_work_off(run, error, files):
    work = f"touch cut; echo 'HTTP {error} from the model' >&2; exit 1"
    run({"run": work, "max_attempts": 1, "fallbacks": [{"name": "f", "run": "touch plain"}]})

    assert set(files_on("fsm/r")) == {"a", "plain"} | files


def test_a_rollback_to_the_first_stage_starts_from_the_branch_as_it_is_now(run, memory):
    run({"run": "touch one"}, {"run": "touch two"})
    Path("later").touch()
    git("add", "later")
    git("commit", "-m", "Later")
    fsm.rollback(memory, "r", "s2")
    run()
    assert set(files_on("fsm/r")) == {"a", "one", "two"}

    fsm.rollback(memory, "r", "s1")
    run()
    assert (set(files_on("fsm/r")), subjects()) == ({"a", "later", "one", "two"}, "s1\ns2")


def test_an_alternative_path_starts_from_the_checkpoint(run):
    other = {"stages": [{"name": "other", "run": "touch other"}]}
    run({"run": APPEND, "verify": "false", "max_attempts": 1, "alternative": other})

    assert files_on("fsm/r") == {"a": "0", "other": ""}


def test_a_rollback_takes_back_the_stage_and_those_after_it(run, memory):
    run({"run": "touch first"}, {"run": APPEND}, {"run": "touch last$FSM_ATTEMPT"})
    fsm.rollback(memory, "r", "s2")
    run()

    assert files_on("fsm/r") == {"a": "0\n2", "first": "", "new2": "", "last2": ""}
    assert {"a": "0\n1", "first": "", "new1": "", "last1": ""} in set_aside()


def test_gates_see_the_change_with_git_diff_and_what_they_leave_is_not_committed(run):
    checks = ["touch product", "test -f product && echo litter >> a"]
    forks = [{"name": "diff", "run": "git diff --name-only; git diff --name-only $FSM_BASE"}]
    state = run({"run": "touch earlier"}, {"run": APPEND, "verify": checks, "forks": forks})

    assert state.stages["s2"].forks["diff"].split() == ["a", "new1", "a", "earlier", "new1"]
    assert files_on("fsm/r") == {"a": "0\n1", "earlier": "", "new1": ""}
    assert any("product" in files for files in set_aside())


def test_commits_that_the_work_makes_are_kept_on_any_branch(run):
    commit = "git -c user.name=A -c user.email=a@example.com commit -qam"
    run({"run": f"git checkout -qb topic; echo 1 > a; {commit} Own; touch b"}, {"run": "touch c"})

    assert subjects() == "Own\ns1\ns2"
    assert files_on("topic") == {"a": "1"}


def test_a_merge_that_the_work_leaves_open_is_committed_as_a_merge(run):
    git("branch", "other", git("commit-tree", "-p", "main", "-m", "Other", "main^{tree}"))
    run({"run": "git -c user.name=A -c user.email=a@example.com merge --no-ff --no-commit other"})

    assert git("rev-parse", "fsm/r^2") == git("rev-parse", "other")


# --- Answers, with nobody driving


def test_approve_needs_no_further_call_for_the_branch_to_be_right(run, memory):
    run({"run": APPEND, "approval": "after"})

    assert fsm.resolve(memory, "r", "approve").status == "done"
    assert files_on("fsm/r") == {"a": "0\n1", "new1": ""}


@pytest.mark.parametrize(
    ("choice", "details", "files"),
    [
        ("accept", {}, {"a": "0\n3", "new3": ""}),
        ("accept", {"output": "my words"}, {"a": "0\n3", "new3": ""}),
        ("accept", {"attempt": 2}, {"a": "0\n2", "new2": ""}),
        ("skip", {}, {"a": "0"}),
        ("abort", {}, {"a": "0"}),
    ],
)
def test_the_branch_follows_the_answer(run, memory, final, choice, details, files):
    run({"run": "touch first"}, {"run": APPEND, "verify": "false"})
    fsm.resolve(memory, "r", choice, **details)

    assert final() == files | {"first": ""}


def test_the_next_stage_does_not_find_what_was_skipped(run, memory):
    run({"run": APPEND, "verify": "false", "max_attempts": 1}, {"run": "ls"})
    fsm.resolve(memory, "r", "skip")

    assert run().outputs["s2"] == "a\n"


def test_accept_after_a_failed_fallback_takes_the_files_that_go_with_the_output(run, memory, final):
    fallback = {"name": "f", "run": "touch plain"}
    run({"run": APPEND, "verify": "false", "max_attempts": 1, "fallbacks": [fallback]})

    assert fsm.resolve(memory, "r", "accept").outputs["s1"] == "draft 1\n"
    assert final() == {"a": "0\n1", "new1": ""}


def test_edits_by_hand_are_a_commit_even_after_a_gate_broke(run, memory, final):
    run({"run": APPEND, "verify": ["exit 127", "true"]})
    (TREE / "a").write_text("mended\n")
    fsm.resolve(memory, "r", "accept")

    assert final() == {"a": "mended", "new1": ""}
    assert subjects() == "s1\nEdits by hand"


def test_a_retry_with_a_note_keeps_the_files_and_a_new_approach_sets_edits_aside(
    run, memory, caplog
):
    run({"run": APPEND, "verify": "false", "max_attempts": 1})
    (TREE / "mine").touch()
    fsm.resolve(memory, "r", "retry", note="almost")
    run()
    assert files_on("fsm/r") == {"a": "0\n1\n2", "mine": "", "new1": "", "new2": ""}

    fsm.resolve(memory, "r", "retry")
    run()
    assert files_on("fsm/r") == {"a": "0\n3", "new3": ""}
    assert "your edits are set aside with the attempt: refs/fsm/r/2-s1-attempt-2" in caplog.text


def test_edits_before_any_work_are_what_every_attempt_starts_from(run, memory):
    run({"when": "test -f a", "approval": "before", "run": APPEND, "verify": "test -f new2"})
    (TREE / "mine").touch()
    fsm.resolve(memory, "r", "approve")
    run()

    assert files_on("fsm/r") == {"a": "0\n2", "mine": "", "new2": ""}


# --- Output files


def test_an_output_file_is_written_checked_and_edited_in_the_worktree(run, memory, final):
    Path("plan.md").write_text("the user's own\n")
    checks = [{"sections": ["Plan"]}, "grep -q Plan plan.md"]
    stage = {"run": "printf '# Plan\\nDo it.' > plan.md", "output": "plan.md", "verify": checks}
    run(stage | {"approval": "after"})
    (TREE / "plan.md").write_text("# Plan\nDo it well.")
    fsm.resolve(memory, "r", "approve")

    assert run().outputs["s1"] == final()["plan.md"] == "# Plan\nDo it well."
    assert Path("plan.md").read_text() == "the user's own\n"


def test_an_accepted_text_reaches_the_output_file_in_the_worktree(run, memory):
    fallbacks = [{"name": "f", "run": "echo lesser"}]
    stage = {"run": "echo first > a", "output": "a", "verify": "false", "max_attempts": 1}
    run(stage | {"fallbacks": fallbacks}, {"run": "cat a"})
    fsm.resolve(memory, "r", "accept")

    assert run().outputs == {"s1": "first\n", "s2": "first\n"}
    assert Path("a").read_text() == "0\n"


# --- Children


def test_a_child_from_outside_the_repository_stays_in_its_own_folder(run, write, tmp_path):
    child = write({"run": "touch made"}, file="../elsewhere/child.json", workspace=None)
    run({"run": {"workflow": child}})

    assert (tmp_path / "elsewhere/made").exists()


def test_a_child_works_in_its_parents_worktree_and_a_fallback_takes_all_of_it_back(run, write):
    stuck = {"run": "ls ..", "verify": "test $FSM_RUN = other", "max_attempts": 1}
    child = write({"run": "touch made"}, stuck, file="sub/child.json", workspace=None)
    stage = {"run": {"workflow": child}, "fallbacks": [{"name": "f", "run": "touch plain"}]}
    run(stage)
    run(stage, run_id="other")

    assert set(files_on("fsm/r")) == {"a", "plain"}
    assert set(files_on("fsm/other")) == {"a", "sub/made"}
