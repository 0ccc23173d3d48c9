import pytest

import fsm
from fsm import checks
from fsm.adapters import open_store


def run(*stages):
    with open_store("memory:") as store:
        return fsm.run(fsm.Workflow("w", stages), store)


@pytest.mark.parametrize(("marginal", "attempts"), [(False, 2), (True, 1)])
def test_what_is_missing_reaches_the_next_try(marginal, attempts):
    verify = [checks.covers_requirements("brief", marginal=marginal)]
    state = run(
        fsm.Stage("brief", lambda attempt: {"needs": ["FR-1", "FR-2"]}),
        fsm.Stage("plan", lambda attempt: f"FR-1 {attempt.feedback}", verify=verify),
    )
    assert state.outputs["plan"].endswith("by id: FR-2.")
    assert state.stages["plan"].attempts == attempts


async def coherence(attempt):
    return attempt.output


@pytest.mark.parametrize("scorer", [coherence, lambda attempt: coherence(attempt)])
def test_an_async_scorer_is_awaited(scorer):
    verify = [checks.min_score(scorer, threshold=2), checks.min_score(scorer, threshold=1)]
    assert run(fsm.Stage("s", lambda attempt: attempt.number, verify=verify)).outputs == {"s": 2}


def test_a_broken_scorer_does_not_redo_the_work():
    state = run(fsm.Stage("s", lambda a: "text", verify=[checks.min_score(coherence, threshold=1)]))
    assert (state.escalation.signal, state.stages["s"].attempts) == ("GATE_BROKEN", 1)
