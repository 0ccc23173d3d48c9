import random
import shutil

import pytest

import fsm
from fsm.adapters import open_store
from support.caps import capped
from support.crashes import STORES, Trial, kill_at, kill_at_random, usual

MAX_STAGES = 10_000
pytestmark = pytest.mark.slow
each_store = pytest.mark.parametrize("scheme", STORES)


@pytest.mark.parametrize(
    ("scheme", "in_recovery"), [("sqlite", []), ("yaml", [0, 1]), ("sqlite", [2])], ids=str
)
def test_a_kill_at_every_boundary(scheme, tmp_path, in_recovery):
    """The recovery is killed before and after its first append, or with its first work done."""
    boundary = 0
    while kill_at(scheme, tmp_path, [boundary, *in_recovery], awaited=in_recovery == [2]):
        shutil.rmtree(tmp_path)
        boundary += 1
    print(f"{boundary} boundaries")
    assert boundary >= usual().boundaries - 8  # parallel tasks may share a commit


@each_store
def test_a_run_gets_through_though_it_is_killed_after_every_append(scheme, tmp_path):
    trial = Trial(scheme, tmp_path)
    assert not all(trial.killed_at(1) for _ in range(500))
    trial.check()


@each_store
def test_kills_at_random_among_copies_neighbours_and_forks(scheme):
    runs = list(kill_at_random(scheme, 25, random.Random(2), disturbed=True))
    assert sum(kills for _, kills in runs) == 25
    assert all(books.neighbours >= 2 for books, _ in runs)


@each_store
def test_a_vast_list_of_nothing_is_refused(scheme, tmp_path):
    def work():
        flow = fsm.Workflow("flow", fsm.Stage("a", lambda _: [[""] * 10**5] * 10**5))
        with open_store(f"{scheme}:{tmp_path}/runs") as store:
            assert "limit of" in fsm.run(flow, store).escalation.reason

    capped(work, seconds=60)


@each_store
@pytest.mark.parametrize("what", ["stages", "tasks"])
def test_the_most_stages_and_tasks_run_and_load(scheme, tmp_path, what):
    async def work(attempt):
        return 1

    def run():
        names = [f"n{number}" for number in range(MAX_STAGES)]
        if what == "stages":
            stages = [fsm.Stage(name, bool) for name in names]
        else:
            stages = fsm.Stage("team", tasks=[fsm.Task(name, work) for name in names])
        with open_store(f"{scheme}:{tmp_path}/runs") as store:
            fsm.run(fsm.Workflow("flow", stages), store, run_id="r")
            outputs = fsm.load(store, "r").outputs
        assert list(outputs.get("team", outputs)) == names

    capped(run, seconds=60)
