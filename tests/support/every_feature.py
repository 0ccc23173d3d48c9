"""A workflow that uses every feature, and a person who sees it through whatever crashes.

Handlers go by the failures in their history that were not crashes, so a crash changes no script.
"""

import asyncio
import json
from inspect import iscoroutinefunction

import fsm

RUN = "r"


def setbacks(attempt):
    return sum(setback.rule != "crash" for setback in attempt.history)


def script(*results):
    """One result after each setback, and then the last for ever. Exceptions are raised."""

    def handler(attempt):
        result = results[min(setbacks(attempt), len(results) - 1)]
        if isinstance(result, Exception):
            raise result
        return result

    return handler


async def slow_at_first(attempt):
    if not setbacks(attempt):
        await asyncio.Event().wait()
    return "in time"


def asks_first(attempt):
    attempt.note("progress", "half way")
    if not attempt.approved:
        raise fsm.ApprovalNeeded("may I?")
    return "allowed"


def workflow(ledger, *, changed=False):
    def counted(role, handler, gate=None):
        def note(attempt):
            charged = role == "work" and not attempt.revision and attempt.tactic != "fallback"
            ledger.add("executed", name=[attempt.stage, attempt.task, role, gate], charged=charged)

        def plain(attempt):
            note(attempt)
            return handler(attempt)

        async def awaited(attempt):
            note(attempt)
            return await handler(attempt)

        return awaited if iscoroutinefunction(handler) else plain

    def work(*results):
        return counted("work", script(*results))

    def check(*verdicts):
        return counted("check", script(*verdicts))

    def pauses_once(attempt):
        if sum(entry["name"][0] == attempt.stage for entry in ledger.read("executed")) == 1:
            raise fsm.Pause
        return "went on"

    down, broken = ConnectionResetError("connection reset"), ValueError("boom")
    low, high = fsm.Rating(55, 90, 90), fsm.Rating(90, 90, 90)
    stages = [
        fsm.Stage("retried", work(down, "facts")),
        fsm.Stage(
            "gated",
            work("draft"),
            verify=check(fsm.Verdict(False, "nearly", marginal=True), True),
            rate=counted("rate", script(high)),
            forks=fsm.Fork("french", counted("fork", script(down, down, "ébauche"), "french")),
            reviews=fsm.Review("editor", counted("review", script(True), "editor")),
            approval="after",
        ),
        fsm.Stage("timed", counted("work", slow_at_first), timeout=0.002),
        fsm.Stage(
            "rolls_back",
            work("polished"),
            rate=counted("rate", script(low, high)),
            rollback=fsm.Rollback(score_below=60),
        ),
        fsm.Stage("hopeless", work(down), fallbacks=fsm.Fallback("cache", work("stale"))),
        fsm.Stage(
            "replaced", work(broken), alternative=fsm.Alternative(fsm.Stage("detour", work("way")))
        ),
        fsm.Stage("pay", work("paid"), idempotent=False, approval="before"),
        fsm.Stage(
            "team",
            tasks=[
                fsm.Task("first", work(1), assignees=["ann", "bob"]),
                fsm.Task("extra", work(broken), critical=False),
                fsm.Task("second", work(2), needs="first"),
            ],
            verify=check(fsm.Verdict(False, "again", tasks="first"), True),
        ),
        fsm.Stage("pauses", counted("work", pauses_once)),
        fsm.Stage("asks", counted("work", asks_first)),
        fsm.Stage("denied", work(PermissionError("denied"), "let in")),
    ]
    return fsm.Workflow("everything", stages, fsm.Policy(wait=1 if changed else 2))


def see_through(store, ledger, *, awaited=False):
    """Runs, answers and rolls back until the end. All that it knows, it reads from the store."""
    while True:
        so_far = input_types(store)
        flow = workflow(ledger, changed="answered" in so_far)
        try:
            if awaited:
                state = asyncio.run(fsm.arun(flow, store, run_id=RUN))
            else:
                state = fsm.run(flow, store, run_id=RUN)
        except fsm.Pause:
            continue
        if state.escalation:
            _answer(store, state.escalation)
        elif "rolledback" not in so_far:
            fsm.rollback(store, RUN, "denied")
        else:
            return


def input_types(store):
    return {json.loads(line)["input"]["type"] for line in lines_of(store)}


def lines_of(store):
    try:
        return store.read(RUN)
    except fsm.RunNotFoundError:
        return []


def _answer(store, escalation):
    """A stop that crashes led to is accepted, so that they never win the work a new budget."""
    if "approve" in escalation.choices:
        fsm.resolve(store, RUN, "approve", escalation=escalation.id)
    elif escalation.kind == "permission":
        fsm.resolve(store, RUN, "retry", escalation=escalation.id, inputs={"access": True})
    else:
        fsm.resolve(store, RUN, "accept", escalation=escalation.id, output="by hand")
