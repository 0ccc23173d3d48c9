"""Random workflows, with the outside world as the judge.

As a script, it plays a range of seeds and tells the shortest story of each kind of fault:

    python tests/proof/test_random_workflows.py 0 5000 [--careful] [--forked] [--kind duplicate]

A seed with parallel work may go differently each time.
"""

import argparse
import logging
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import pytest

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])

from support.random_workflows.trial import ODDS, Trial


def played(seeds, *, careful=False, forked=False):
    for seed in seeds:
        if forked:
            with tempfile.TemporaryDirectory() as folder:
                yield Trial(seed, careful=careful, folder=folder).play()
        else:
            yield Trial(seed, careful=careful).play()


def check(seeds, **mode):
    """Gives counts of what the trials met."""
    seen = Counter()
    for trial in played(seeds, **mode):
        if trial.world.faults:
            pytest.fail(trial.story(trial.world.faults[0]), pytrace=False)
        seen += trial.world.seen
    return seen


MODES = pytest.mark.parametrize("careful", [False, True], ids=["any", "key_and_lookup"])


@MODES
def test_the_world_agrees_with_every_run(careful):
    seen = check(range(12), careful=careful)

    assert min(seen["kill"], seen["undone"], seen["ended done"]) > 3


def test_an_unwanted_effect_that_is_in_doubt_is_not_undone_while_a_person_is_asked():
    assert check([548])["question"]


def test_a_part_that_outlived_its_effect_is_not_made_again_under_a_new_name():
    assert check([2019])["question"]


@pytest.mark.slow
def test_items_at_a_limit_go_on_though_an_effect_was_settled_earlier():
    assert check([803])["limit"]


@MODES
@pytest.mark.slow
def test_it_does_after_real_kills(careful):
    assert check([110], careful=careful, forked=True)["kill"]


@pytest.mark.slow
@MODES
@pytest.mark.parametrize("first", [1000, 2000])
def test_it_does_through_every_sort_of_trouble_and_answer(first, careful):
    seen = check(range(first, first + 80), careful=careful)

    answers = {"retry", "approve", "accept", "skip", "abort", "rollback"}
    absent = {"lookup error", "question"} if careful else set()
    assert {*ODDS, *answers, "fallback", "limit", "question"} - set(seen) == absent


@pytest.mark.slow
@MODES
def test_it_does_after_many_real_kills(careful):
    assert check(range(3000, 3010), careful=careful, forked=True)["kill"] > 5


@pytest.mark.parametrize(
    ("broken", "stand_in", "kind"),
    [
        ("fsm.Attempt.spend", lambda self, cost: None, "wrong cost"),
        ("support.random_workflows.world.World.undo", lambda *_: None, "not undone"),
        ("support.random_workflows.person.Person._result_of", lambda *_: {}, "duplicate"),
    ],
)
def test_the_judge_notices_a_fault_that_is_put_in(monkeypatch, broken, stand_in, kind):
    monkeypatch.setattr(broken, stand_in)

    assert any(fault.kind == kind for trial in played(range(200)) for fault in trial.world.faults)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int, nargs="?", help="the first seed that is not played")
    parser.add_argument("--careful", action="store_true", help="every effect has key and lookup")
    parser.add_argument("--forked", action="store_true", help="real kills, on SQLite")
    parser.add_argument("--kind", action="append", help="tell only of these kinds of fault")
    parser.add_argument("--stories", type=int, default=1, help="how many of each kind")
    given = parser.parse_args()
    logging.disable()
    seeds = range(given.first, given.end or given.first + 1)
    stories, seen, failed = defaultdict(list), Counter(), 0
    for trial in played(seeds, careful=given.careful, forked=given.forked):
        seen += trial.world.seen
        failed += bool(trial.world.faults)
        for kind, fault in {fault.kind: fault for fault in reversed(trial.world.faults)}.items():
            stories[kind].append(trial.story(fault))
    for kind in given.kind or stories:
        for story in sorted(stories.get(kind, ()), key=len)[: given.stories]:
            print(story, end="\n\n")
    print("Met:", dict(sorted(seen.items())))
    print(f"{failed} of {len(seeds)} seeds failed:", {k: len(v) for k, v in stories.items()})
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
