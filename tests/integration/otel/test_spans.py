import asyncio
import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as gen_ai

import fsm
from fsm.adapters import open_store
from fsm.adapters.otel import SpanHook
from support.outages import LLM, down_for
from support.pages import blocks
from support.shaped import flow as workflow, release
from support.stores import killed_afterwards

pytestmark = pytest.mark.usefixtures("clock")


class Collector(SimpleSpanProcessor):
    def __init__(self):
        super().__init__(InMemorySpanExporter())
        self.started = []
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(self)
        self.hook = SpanHook(tracer_provider=self.provider)

    def on_start(self, span, parent_context=None):
        self.started.append(span)

    def named(self, name):
        return [span for span in self.started if span.name == name]

    def values(self, name, attribute):
        return [span.attributes.get(f"fsm.{attribute}") for span in self.named(name)]

    def outline(self, parent=None, indent=""):
        """The tree of spans, with a `!` on errors. Each must have ended, within its parent."""
        assert len(self.span_exporter.get_finished_spans()) == len(self.started)
        lines = []
        for span in self.started:
            if span.parent == (parent and parent.context):
                assert not parent or span.end_time <= parent.end_time
                lines.append(indent + span.name + ("" if span.status.is_ok else "!"))
                lines += self.outline(span, indent + " ")
        return lines


@pytest.fixture
def spans(caplog, monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)  # spans go only to memory
    yield Collector()
    assert [r.message for r in caplog.get_records("call") if r.levelno >= logging.WARNING] == []


def fine(attempt):
    return True


def raising(error):
    def work(attempt):
        raise error

    return work


def flaky(attempt):
    if attempt.number == 1:
        raise ConnectionResetError("reset by https://me:hunter2@example.com")
    return "page"


def run(spans, store, *stages):
    return fsm.run(fsm.Workflow("flow", stages), store, run_id="r", on_transition=spans.hook)


def test_run_stage_and_attempt_with_kind_rule_and_score(spans, memory):
    stage = fsm.Stage("a", flaky, rate=lambda _: fsm.Rating(90, 80, 85))
    with spans.provider.get_tracer("app").start_as_current_span("request"):
        run(spans, memory, stage, fsm.Stage("b", fine))
    assert spans.outline() == [
        "request",
        " run flow",
        "  stage a",
        "   attempt a!",
        "   attempt a",
        "  stage b",
        "   attempt b",
    ]
    assert spans.values("attempt a", "kind") == ["transient", None]
    assert spans.values("attempt a", "rule") == ["retry_after_wait", "passed"]
    assert spans.values("attempt a", "score") == [None, 80]
    assert spans.values("attempt a", "tactic") == [None, "extend_timeout"]
    assert spans.values("run flow", "status") == ["done"]
    assert not any("hunter2" in span.to_json() for span in spans.started)


def test_a_fallback_saves_the_stage_and_an_escalation_fails_the_run(spans, memory):
    saved = fsm.Stage("a", raising(ValueError()), fallbacks=[fsm.Fallback("cache", fine)])
    run(spans, memory, saved, fsm.Stage("b", raising(PermissionError("denied"))))
    assert spans.outline() == [
        "run flow!",
        " stage a",
        "  attempt a!",
        "  attempt a",
        " stage b!",
        "  attempt b!",
    ]
    assert spans.values("run flow", "signal") == ["PERMISSION_REQUIRED"]


def test_approvals_answers_and_rollbacks_leave_nothing_open_and_are_no_errors(spans, memory):
    stages = fsm.Stage("a", fine), fsm.Stage("b", fine, approval="before")
    run(spans, memory, *stages)
    fsm.resolve(memory, "r", "approve", on_transition=spans.hook)
    run(spans, memory, *stages)
    fsm.rollback(memory, "r", "a", on_transition=spans.hook)
    assert "!" not in "".join(spans.outline())
    assert spans.values("run flow", "status") == ["escalated", "paused", "done", "paused"]


def test_an_automatic_rollback_ends_the_withdrawn_stage(spans, memory):
    check, back = lambda attempt: attempt.number > 1, fsm.Rollback(failures_above=0)
    run(spans, memory, fsm.Stage("a", fine), fsm.Stage("b", fine, verify=check, rollback=back))
    stages = [line for line in spans.outline() if "stage" in line]
    assert stages == [" stage a", " stage b"] * 2


def test_parallel_tasks_and_their_own_spans(spans, memory):
    together = threading.Barrier(2, timeout=60)

    def work(attempt):
        with trace.use_span(spans.hook.span_of(attempt)):
            spans.provider.get_tracer("app").start_span(f"call {attempt.task}").end()
        return together.wait()

    extra = fsm.Task("z", raising(ValueError()), critical=False)
    run(spans, memory, fsm.Stage("team", tasks=[fsm.Task("x", work), fsm.Task("y", work), extra]))
    assert spans.outline() == [
        "run flow",
        " stage team",
        "  attempt team",
        *("  task x", "   attempt x", "    call x"),
        *("  task y", "   attempt y", "    call y"),
        *("  task z!", "   attempt z!"),
    ]
    assert spans.hook.span_of(fsm.Attempt(run_id="r", stage="team")) is trace.INVALID_SPAN


@pytest.mark.parametrize("error", [KeyboardInterrupt, fsm.Pause])
@pytest.mark.parametrize("place", ["run", "verify"])
def test_an_interruption_ends_every_span(spans, memory, error, place):
    with pytest.raises(error):
        run(spans, memory, fsm.Stage("a", **{"run": fine, "verify": fine, place: raising(error)}))
    run(spans, memory, fsm.Stage("a", fine, verify=fine))
    assert spans.outline() == ["run flow", " stage a", "  attempt a"] * 2
    assert spans.values("run flow", "status") == ["paused", "done"]


def test_cancelling_a_team_at_work_and_in_waits_gives_one_run_span(spans, memory, clock):
    clock.time_to = lambda until, since: 3600

    async def main():
        waits, both_wait = [], asyncio.Event()

        def hook(transition):
            spans.hook(transition)
            waits.extend([transition] if transition.wait_until else [])
            if len(waits) == 2:
                both_wait.set()

        async def hang(attempt):
            await asyncio.Event().wait()

        works = {"w": hang, "x": flaky, "y": flaky, "z": hang}
        team = fsm.Stage("team", tasks=[fsm.Task(name, work) for name, work in works.items()])
        task = asyncio.create_task(fsm.arun(fsm.Workflow("flow", team), memory, on_transition=hook))
        await both_wait.wait()
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    assert sum("task" in line for line in spans.outline()) == 4
    assert spans.values("run flow", "status") == ["paused"]


def test_a_new_process_shows_the_lost_attempt(spans, tmp_path):
    def die(pause):
        with open_store(tmp_path / "runs.db") as store:
            run(spans, store, fsm.Stage("a", fine), fsm.Stage("b", lambda _: pause()))

    with killed_afterwards(die):
        pass
    with open_store(tmp_path / "runs.db") as store:
        run(spans, store, fsm.Stage("a", fine), fsm.Stage("b", fine))
    assert spans.outline() == ["run flow", " stage b", "  attempt b!", "  attempt b"]
    assert spans.values("attempt b", "classified_by") == ["crash", None]
    assert spans.values("attempt b", "attempt") == [1, 2]


@pytest.mark.parametrize("by", ["tasks", "threads"])
def test_concurrent_runs_keep_to_their_own_traces(spans, memory, by):
    flow = fsm.Workflow("flow", [fsm.Stage("a", flaky)])

    async def gather():
        await asyncio.gather(*(fsm.arun(flow, memory, on_transition=spans.hook) for _ in range(50)))

    if by == "tasks":
        asyncio.run(gather())
    else:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: fsm.run(flow, memory, on_transition=spans.hook), range(50)))
    assert spans.outline() == ["run flow", " stage a", "  attempt a!", "  attempt a"] * 50
    assert len({(s.context.trace_id, s.attributes["fsm.run_id"]) for s in spans.started}) == 50


def test_leaving_the_block_ends_the_spans_of_a_run_that_was_dropped(spans, memory):
    with spans.hook as hook:
        fsm.Stepper(fsm.Workflow("flow", [fsm.Stage("a")]), memory, on_transition=hook)
    assert spans.outline() == ["run flow", " stage a", "  attempt a"]


def test_a_missing_extra_is_named():
    program = "import sys; sys.modules['opentelemetry'] = None; import fsm.adapters.otel"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "recovery-fsm[otel]" in ended.stderr


def test_the_page(spans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = "integrations/opentelemetry.md"
    [example], [outline] = blocks(page, "python"), blocks(page, "text")
    exec(example.replace("SimpleSpanProcessor(ConsoleSpanExporter())", "seen"), {"seen": spans})
    assert spans.outline() == outline.splitlines()


def test_items_and_children_nest_and_spending_adds_up_once(spans, memory):
    fsm.run(release(), memory, on_transition=spans.hook)

    assert spans.outline()[-6:] == [
        "  item stories!",
        "   attempt stories",
        "   stage build",
        "    attempt build",
        "   stage review!",
        "    attempt review!",
    ]
    assert spans.values("item stories", "item") == [0, 1, 2]
    assert spans.values("item stories", "cost") == [0.25, 0.5, 0.25]
    assert spans.values("attempt build", "tokens") == [100] * 4
    assert spans.values("stage stories", "cost") == spans.values("run w", "cost") == [1]
    assert spans.values("run w", "tokens") == [400]
    reviews = {
        span.attributes["fsm.stage"]: span.attributes for span in spans.named("stage review")
    }
    assert reviews["stories/0/review"]["fsm.taken"] is False
    assert reviews["stories/2/review"]["error.type"] == "permission"


def test_span_of_works_in_a_child_whatever_its_names_hold(spans, memory):
    def work(attempt):
        return spans.hook.span_of(attempt).attributes["fsm.stage"]

    child = workflow(fsm.Stage("a/b", work))
    parent = workflow(fsm.Stage("a/b", child, each=lambda a: [0, 1]))

    outputs = fsm.run(parent, memory, on_transition=spans.hook).outputs
    assert outputs == {"a/b": [{"a/b": "a/b/0/a/b"}, {"a/b": "a/b/1/a/b"}]}


def test_a_resumed_child_nests_and_counts_only_what_it_spends_now(spans, memory):
    fsm.run(release(), memory, run_id="r")
    fsm.rollback(memory, "r", "stories")
    fsm.run(release(), memory, run_id="r", on_transition=spans.hook)

    assert spans.outline().count("   stage build") == 3
    assert spans.values("run w", "cost") == [0.75]


@pytest.mark.parametrize("part", ["work", "review"])
def test_an_outage_is_one_span(memory, spans, clock, part):
    call = down_for(clock, 3600)
    stages = {
        "work": fsm.Stage("a", call, uses=LLM),
        "review": fsm.Stage("a", fine, reviews=fsm.Review("judge", call, uses=LLM)),
    }
    fsm.run(workflow(stages[part]), memory, on_transition=spans.hook)

    assert spans.outline()[-2:] == ["  attempt a", "   wait llm"]
    assert spans.values("wait llm", "failed_tries") == [call.failures - 2]
    assert sum(len(span.events) for span in spans.started) < 20


def test_patience_who_answered_and_the_genai_conventions(memory, spans, clock):
    stage = fsm.Stage("a", down_for(clock, 3600), uses=fsm.Service("llm", patience=600))
    fsm.run(workflow(stage), memory, run_id="r", on_transition=spans.hook)
    fsm.resolve(memory, "r", "skip", by="ana", on_transition=spans.hook)

    assert "   wait llm!" in spans.outline()
    assert spans.named("stage a")[-1].events[0].attributes["fsm.by"] == "ana"
    attributes = spans.named("run w")[0].attributes
    assert attributes["error.type"] == "transient"
    assert attributes[gen_ai.GEN_AI_OPERATION_NAME] == "invoke_workflow"
    assert attributes["gen_ai.agent.name"] == attributes["gen_ai.workflow.name"] == "w"


def test_a_timer_is_an_event_and_an_items_approval_is_no_error(memory, spans):
    pay = fsm.effect(approval=True)(lambda euros: euros)

    def work(_):
        fsm.sleep("1h")
        return pay(200)

    fsm.run(workflow(fsm.Stage("s", work, each=lambda _: [0])), memory, on_transition=spans.hook)

    assert all(span.status.is_ok for span in spans.started)
    [item] = spans.named("item s")
    assert "a timer" in [event.attributes.get("fsm.call") for event in item.events]
