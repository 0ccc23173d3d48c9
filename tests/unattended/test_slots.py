"""Work that waits for a service holds no place, and takes one again when it wakes."""

import random

import pytest

from fsm import Policy, Service, Stage, Task, Workflow, core

LLM = Service("llm")
TWO = Policy(max_parallel=2)


def test_tasks_that_wait_for_a_service_let_the_others_work():
    asking = [Task(name, print, uses=LLM) for name in "abc"]
    team = Stage("team", tasks=[*asking, Task("local", print)])
    decision = core.start(Workflow("flow", team, Policy(max_parallel=1)), run_id="r", now=0)

    for _ in range(30):
        action = min(decision.actions, key=lambda action: action.role == "wait")
        if action.attempt.task == "local":
            break
        result = RuntimeError("HTTP 503 Service Unavailable") if action.role == "work" else None
        decision = core.decide(decision.snapshot, core.Result(action, result), now=0)

    roles = {action.attempt.task: action.role for action in decision.actions}
    assert roles == {"a": "wait", "b": "wait", "c": "wait", "local": "work"}


def batch(name, work, **options):
    return Stage(name, work, each=lambda _: range(4), **options)


def child(*stages):
    return Workflow("child", stages, TWO)


SHAPES = {
    "items": (batch("ask", print, uses=LLM), 4),
    "children": (batch("outer", child(Stage("ask", print, uses=LLM), Stage("then", print))), 4),
    "grandchildren": (batch("outer", child(Stage("mid", child(Stage("ask", print, uses=LLM))))), 4),
    "nested": (batch("outer", child(batch("ask", print, uses=LLM), Stage("then", print))), 16),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "seed", [*range(5), *(pytest.param(n, marks=pytest.mark.slow) for n in range(5, 25))]
)
def test_max_parallel_holds_and_nothing_is_lost_in_whatever_order_they_wake(shape, seed):
    (stage, requests), chance = SHAPES[shape], random.Random(seed)
    decision = core.start(Workflow("flow", stage, TWO), run_id="r", now=0)
    served, most_waiting = [], 0

    def outer(action):
        return action.attempt.address.path[1:2]

    for now in range(2000):
        if not (actions := decision.actions):
            break
        working = [action for action in actions if action.role == "work"]
        assert len({outer(action) for action in working}) <= 2
        assert all([*map(outer, working)].count(outer(action)) <= 2 for action in working)
        most_waiting = max(most_waiting, len({outer(action) for action in actions}))
        action = chance.choice(working if working and now < 40 else actions)
        result = range(4) if action.role == "each" else None
        if action.role == "work" and action.attempt.stage == "ask":
            if now < 40 or chance.random() < 0.4:
                result = RuntimeError("HTTP 429 Too Many Requests")
            else:
                served.append(action.attempt.key)
        decision = core.decide(decision.snapshot, core.Result(action, result), now=now * 60)

    assert decision.snapshot.state().status == "done"
    assert len(set(served)) == len(served) == requests
    assert most_waiting == 4
