"""Workflows that are small enough to explore in full, and between them use every feature."""

from fsm import (
    Alternative,
    Fallback,
    Fork,
    Kind,
    Policy,
    Review,
    Rollback,
    Service,
    Stage,
    Task,
    Workflow,
)


def handler(attempt):
    raise AssertionError("the explorer answers in every handler's place")


def small(**changes):
    return Policy(**{"max_attempts": 2, "verify_budget": 2, "review_budget": 2} | changes)


def once(name, **more):
    return Stage(name, handler, max_attempts=1, **more)


LLM = Service("llm")
TICKET = Workflow("ticket", [once("x", verify=handler)], small(verify_budget=1))

WORKFLOWS = {
    flow.name: flow
    for flow in [
        Workflow("every kind", Stage("a", handler), Policy()),
        Workflow("changed", Stage("a", handler, approval="after"), small()),
        Workflow(
            "checks and rater",
            Stage("a", handler, returns=int, verify=handler, rate=handler),
            small(revise_yellow=True, recipes={"transient": {"retries": 1}}),
        ),
        Workflow(
            "fork and reviews",
            once(
                "a",
                forks=Fork("f", handler, alternative=handler),
                reviews=[Review("r", handler), Review("s", handler)],
            ),
            small(),
        ),
        Workflow(
            "second opinion",
            Stage(
                "a",
                handler,
                reviews=Review("r", handler, alternative=handler, second_opinion=handler),
            ),
            small(max_attempts=3, review_budget=3),
        ),
        Workflow(
            "approvals",
            [
                Stage("a", handler, approval="before", idempotent=False, verify=handler),
                once("b", approval="after"),
            ],
            small(expert_review_after=1),
        ),
        Workflow(
            "unrepeatable",
            Stage("a", handler, idempotent=False, verify=handler, rate=handler),
            small(),
        ),
        Workflow(
            "fallback and alternative",
            once(
                "a",
                verify=handler,
                fallbacks=Fallback("f", handler),
                alternative=Alternative(once("x"), if_failed="a"),
            ),
            small(verify_budget=1),
        ),
        Workflow(
            "fallback retried and edited",
            Stage("a", handler, verify=handler, approval="after", fallbacks=Fallback("f", handler)),
            small(verify_budget=1),
        ),
        Workflow("progress and a limit", Stage("a", handler, verify=handler), small(max_cost=1)),
        Workflow(
            "two effects",
            Stage("a", handler, fallbacks=Fallback("f", handler)),
            small(max_attempts=1),
        ),
        Workflow(
            "effects of two stages",
            [once("a"), once("b", forks=Fork("f", handler))],
            small(max_attempts=1),
        ),
        Workflow(
            "effects of a child",
            Stage(
                "a",
                Workflow("inner", [once("x"), once("y")], small(max_attempts=1)),
                fallbacks=Fallback("f", handler),
            ),
            small(max_attempts=1),
        ),
        Workflow(
            "mismatch in a workspace",
            Stage("t", tasks=Task("p", handler), verify=handler),
            small(max_attempts=1),
            _merge=handler,
        ),
        Workflow(
            "two tasks merge",
            Stage("t", tasks=[Task("p", handler, verify=handler), Task("q", handler)]),
            small(max_attempts=1, verify_budget=1),
            _merge=handler,
        ),
        Workflow(
            "a stage lands",
            [once("a", verify=handler, approval="after"), once("land")],
            small(verify_budget=1),
            _merge=handler,
            _lands=True,
        ),
        Workflow(
            "a backlog lands",
            [Stage("t", tasks=Task("p", TICKET, critical=False)), once("land")],
            small(max_attempts=1),
            _merge=handler,
            _lands=True,
        ),
        Workflow(
            "a team at its limit",
            Stage("a", tasks=[Task("t", handler), Task("u", handler)]),
            small(max_attempts=1, max_cost=1, max_parallel=1),
        ),
        Workflow(
            "effects of a task", Stage("a", tasks=Task("t", handler, critical=False)), small()
        ),
        Workflow(
            "service",
            Stage("a", handler, uses=LLM, reviews=Review("r", handler, uses=LLM)),
            small(review_budget=1),
        ),
        Workflow(
            "service and fallback",
            [
                Stage("a", handler, fallbacks=Fallback("f", handler, uses=LLM)),
                once("b", uses=LLM, idempotent=False),
            ],
            small(),
        ),
        Workflow(
            "service bypassed", once("a", uses=LLM, fallbacks=Fallback("f", handler)), small()
        ),
        Workflow("lookup", Stage("a", handler), small()),
        Workflow("when", [once("a", when=handler, approval="before"), once("b")], small()),
        Workflow("each", once("a", each=handler), small(max_parallel=1)),
        Workflow(
            "child",
            Stage("a", Workflow("inner", once("x", approval="after"), small()), verify=handler),
            small(),
        ),
        Workflow(
            "children under each",
            Stage("a", Workflow("inner", once("x"), small()), each=handler),
            small(max_attempts=1),
        ),
        Workflow(
            "rollback",
            [
                once("a"),
                once("b", rate=handler, rollback=Rollback(score_below=60, on_timeout=True)),
            ],
            small(),
        ),
        Workflow(
            "rollback to gate",
            [
                once("a", alternative=Alternative(once("x"))),
                once("b", verify=handler, rollback=Rollback("gate", failures_above=0)),
            ],
            small(),
        ),
        Workflow(
            "approved detour",
            once(
                "a",
                approval="before",
                alternative=Alternative(once("x")),
                rollback=Rollback("gate", on_timeout=True),
            ),
            small(),
        ),
        Workflow(
            "parallel team",
            Stage(
                "t",
                tasks=[Task("p", handler, critical=False), Task("q", handler, max_attempts=1)],
                alternative=Alternative(once("x")),
            ),
            small(),
        ),
        Workflow(
            "team lead",
            Stage(
                "t",
                tasks=Task("p", handler, critical=False, assignees=["ann", "bo"], rate=handler),
                reviews=Review("lead", handler),
            ),
            small(),
        ),
        Workflow(
            "lead and needs",
            Stage(
                "t",
                tasks=[Task("p", handler), Task("q", handler, needs="p", critical=False)],
                verify=handler,
            ),
            small(max_attempts=1),
        ),
        Workflow(
            "team with needs",
            Stage(
                "t",
                tasks=[Task("p", handler), Task("q", handler, needs="p")],
            ),
            small(max_parallel=1),
        ),
        Workflow(
            "unrepeatable task",
            Stage(
                "t",
                tasks=[Task("p", handler), Task("q", handler, needs="p", idempotent=False)],
                verify=handler,
            ),
            small(max_attempts=1),
        ),
        Workflow("messages", Stage("a", handler), small()),
        Workflow(
            "messages to a team",
            Stage("t", tasks=[Task("p", handler), Task("q", handler)]),
            small(max_attempts=1, max_parallel=1),
        ),
    ]
}

OPTIONS = {
    "every kind": {"kinds": list(Kind)},
    "lead and needs": {"task_answers": False},
    "unrepeatable task": {"task_answers": False},
    "changed": {
        "changed": Workflow("changed", once("a", verify=handler, approval="after"), small())
    },
}

_TWO_KINDS = Kind.TRANSIENT, Kind.LOGIC
OPTIONS |= {
    "service": {"kinds": _TWO_KINDS},
    "service and fallback": {"kinds": _TWO_KINDS},
    "service bypassed": {"kinds": _TWO_KINDS},
    "messages": {"kinds": _TWO_KINDS, "messages": 2},
    "messages to a team": {"kinds": [Kind.LOGIC], "messages": 1, "task_answers": False},
    "lookup": {"effects": {"safe": True}, "kinds": [Kind.TRANSIENT]},
    "each": {"kinds": _TWO_KINDS},
    "children under each": {"kinds": _TWO_KINDS},
    "progress and a limit": {"effects": {}, "kinds": _TWO_KINDS},
    "two effects": {"effects": {"safe": True, "unsafe": False}, "kinds": _TWO_KINDS},
    "effects of two stages": {"effects": {"unsafe": False}, "kinds": _TWO_KINDS},
    "effects of a child": {"effects": {"safe": True}, "kinds": [Kind.LOGIC], "only": {"x"}},
    "mismatch in a workspace": {"kinds": _TWO_KINDS, "mismatches": True},
    "two tasks merge": {"kinds": [Kind.LOGIC], "task_answers": False},
    "a stage lands": {"kinds": [Kind.LOGIC]},
    "a backlog lands": {"kinds": [Kind.LOGIC], "task_answers": False},
    "a team at its limit": {"effects": {}, "kinds": _TWO_KINDS, "task_answers": False},
    "effects of a task": {"effects": {"unsafe": False}, "kinds": _TWO_KINDS},
}
