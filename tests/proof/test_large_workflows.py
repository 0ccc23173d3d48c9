"""Random walks through workflows that are too large to explore in full."""

import tempfile
from contextlib import suppress

import pytest
from hypothesis import given, settings, strategies as st

import fsm
from fsm._log.chain import Chain
from fsm._machine.inputs import Resumed, Started
from fsm._views.state import state_of
from fsm.adapters import open_store
from support import world
from support.explorer import exact
from support.promises import Witness
from support.small_workflows import handler

maybe_handler = st.sampled_from([None, handler])
checks = st.lists(st.just(handler), max_size=2)
policies = st.builds(
    fsm.Policy,
    mode=st.sampled_from(["standard", "ulw"]),
    max_attempts=st.integers(1, 4),
    revise_yellow=st.booleans(),
    expert_review_after=st.none() | st.integers(1, 4),
    max_parallel=st.integers(1, 4),
)
rollbacks = st.builds(
    fsm.Rollback,
    st.sampled_from(["previous", "gate"]),
    score_below=st.sampled_from([None, 60]),
    failures_above=st.none() | st.integers(0, 2),
    on_timeout=st.booleans(),
)


def draw_tasks(draw):
    names = [f"task{n}" for n in range(draw(st.integers(1, 5)))]
    return [
        fsm.Task(
            name,
            handler,
            needs=[need for need in names[:position] if draw(st.booleans())],
            critical=draw(st.booleans()),
            idempotent=draw(st.integers(0, 5)) < 5,
            verify=draw(checks),
            rate=draw(maybe_handler),
        )
        for position, name in enumerate(names)
    ]


def draw_stage(draw, name, depth=0):
    def some(make):
        return [make(f"{name}-{n}") for n in range(draw(st.integers(0, 2)))]

    options = {
        "verify": draw(checks),
        "forks": some(lambda n: fsm.Fork(f"fork-{n}", handler, alternative=draw(maybe_handler))),
        "reviews": some(lambda n: fsm.Review(n, handler, second_opinion=draw(maybe_handler))),
        "approval": draw(st.sampled_from([None, None, None, "before", "after"])),
    }
    sort = draw(st.sampled_from(["plain", "plain", "team", "unrepeatable"]))
    if sort == "unrepeatable":
        return fsm.Stage(name, handler, idempotent=False, **options)
    if depth < 2 and (path := some(lambda n: draw_stage(draw, n, depth + 1))):
        options["alternative"] = fsm.Alternative(path)
    if sort == "team":
        return fsm.Stage(name, tasks=draw_tasks(draw), **options)
    options["fallbacks"] = some(lambda n: fsm.Fallback(n, handler))
    options["rollback"] = draw(st.none() | rollbacks)
    return fsm.Stage(name, handler, rate=draw(maybe_handler), **options)


@st.composite
def workflows(draw):
    stages = [draw_stage(draw, f"s{n}") for n in range(draw(st.integers(1, 6)))]
    return fsm.Workflow("random", stages, draw(policies))


def next_input(run, random):
    """Mostly good news, so that a walk gets past the first stage."""
    reports = [r for r in world.reports(run, list(fsm.Kind)) if getattr(r, "stage", None) is None]
    if run.paused and run.status == "running" and random.random() < 0.8:
        return Resumed()
    if not reports or random.random() < 0.02:
        return random.choice(
            [r for r in world.requests(run) if getattr(r, "choice", "") != "abort"]
        )
    action = random.choice(list(run.open))
    mine = [report for report in reports if report.action == action]
    return mine[1] if random.random() < 0.6 else random.choice(mine)


ON_DISK = [
    pytest.param(place, marks=pytest.mark.slow) for place in ("sqlite:{}/runs.db", "yaml:{}")
]


@pytest.mark.parametrize("location", ["memory:", *ON_DISK])
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(workflow=workflows(), random=st.randoms(use_true_random=True))
@pytest.mark.slow
def test_promises_hold_and_a_reload_gives_the_same_state(location, workflow, random):
    chain, witness = Chain("the run"), Witness()
    with tempfile.TemporaryDirectory() as folder, open_store(location.format(folder)) as store:

        def record(run, received, at):
            event, line = chain.write(received, at)
            store.append(chain.summary(), [line], expected=event.seq - 1)
            return event

        record(None, Started("run", workflow._plan, {}), 0)
        witness.joined(chain.run)
        for _ in range(60):
            with suppress(fsm.RefusedError):
                witness.watch(chain.run, next_input(chain.run, random), record)
            loaded = Chain.of(store.read("run"), "the run")
            assert exact(loaded.run) == exact(chain.run)
            if random.random() < 0.3:
                chain = loaded

        state = fsm.load(store, "run")
        assert state == state_of(chain.run, state.activity)  # nobody holds it: it may be orphaned
        assert not fsm.replay(store, "run").diverged
