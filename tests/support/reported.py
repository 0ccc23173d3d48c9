"""Runs for the reports to explain."""

import json
from contextlib import suppress

import fsm
from fsm.adapters import open_store
from fsm.ports.read import View

HTML = '<img src=x onerror="document.title=1"></script><script>document.title=2</script>'


def script(*results, clock=None, seconds=0):
    """A handler that returns or raises each of these in turn, and then repeats the last."""
    left = list(results)

    def handler(attempt):
        if clock:
            clock.advance(seconds)
        result = left.pop(0) if len(left) > 1 else left[0]
        if isinstance(result, BaseException):
            raise result
        return result

    return handler


def wrong(reason="wrong", kind="logic"):
    return fsm.StageError(kind, reason)


def run(store, *stages, run_id="r", **policy):
    return fsm.run(fsm.Workflow("flow", stages, fsm.Policy(**policy)), store, run_id=run_id)


def left_waiting(store, flow, what="a message"):
    """Puts the run "r" into the store as a worker would leave it, once it waits for this."""

    def copy(transition):
        if (transition.call or "").startswith(what):
            run = View.recorded(scratch, "r")
            store.append(run.summary, run.lines, expected=0)
            raise KeyboardInterrupt

    with open_store("memory:") as scratch, suppress(KeyboardInterrupt):
        fsm.run(flow, scratch, run_id="r", on_transition=copy)


def data(store, run_id="r"):
    return json.loads(fsm.report(store, run_id, format="json"))


def incident(store, clock):
    """A little of everything, ending blocked."""

    def work(*results, seconds=40):
        return script(*results, clock=clock, seconds=seconds)

    def has_assumptions(attempt):
        return fsm.Verdict("Assumptions" in attempt.output, "section 2 states no assumptions")

    tasks = [
        fsm.Task("tables", work("4 tables", seconds=0)),
        fsm.Task(
            "analysis",
            work(wrong("no quantitative evidence"), "3 case studies"),
            needs=["tables"],
            assignees=["analyst"],
        ),
        fsm.Task("charts", work(wrong("no plotting tool", "resource")), critical=False),
    ]
    stages = [
        fsm.Stage("fetch", work(TimeoutError("read timed out"), {"rows": 412}, seconds=30)),
        fsm.Stage(
            "research",
            work(f"Tides {HTML}", f"Assumptions {HTML}", seconds=70),
            verify=[has_assumptions],
            rate=script(fsm.Rating(85, 80, 78)),
            reviews=[fsm.Review("reviewer", script(fsm.Verdict(True, score=82)))],
        ),
        fsm.Stage("planning", tasks=tasks),
        fsm.Stage(
            "draft",
            work(wrong("the quota is spent", "resource"), seconds=15),
            rate=script(fsm.Rating(80, 62, 75)),
            fallbacks=[fsm.Fallback("small-model", work("A short draft"), impact="high")],
        ),
        fsm.Stage("review", work(wrong("table 3 contradicts the summary"), seconds=25)),
        fsm.Stage("publish", work("published")),
    ]
    flow = fsm.Workflow("tide-report", stages, fsm.Policy(max_parallel=1))
    return fsm.run(flow, store, run_id="r")


def long_run(store, stages=1000):
    def work(attempt):
        if attempt.stage.endswith("07") and attempt.number == 1:
            raise wrong(f"{attempt.stage} slipped")
        return "x" * 200

    return run(store, *(fsm.Stage(f"step-{number}", work) for number in range(stages)))
