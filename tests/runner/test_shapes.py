"""`each`, `when` and child workflows, as a program uses them."""

import threading

import pytest

import fsm
from fsm import core
from support.engines import awaited

pytestmark = pytest.mark.usefixtures("clock")


def flow(*stages, **policy):
    return fsm.Workflow("w", stages, fsm.Policy(**policy))


@pytest.mark.slow
def test_one_item_of_500_fails_for_good_and_retry_redoes_only_it(memory):
    done, mended = [], []

    def read(attempt):
        if attempt.item == "doc 137" and not mended:
            raise fsm.StageError("invalid_input", "it is a scan")
        done.append(attempt.item)
        return attempt.item.upper()

    documents = [f"doc {number}" for number in range(500)]
    batch = flow(fsm.Stage("read", read, each=lambda a: a.inputs["documents"]))
    stop = fsm.run(batch, memory, run_id="r", inputs={"documents": documents}).escalation

    assert (len(done), stop.item, stop.items) == (499, 137, (137,))
    assert "1 of 500 items stopped; item 137: it is a scan" in str(stop)

    mended.append(True)
    fsm.resolve(memory, "r", "retry")
    state = fsm.run(batch, memory, run_id="r")

    assert (state.outputs["read"], len(done)) == ([name.upper() for name in documents], 500)
    assert not fsm.replay(memory, "r").diverged
    assert not fsm.replay(memory, "r", policy={"max_parallel": 3}).unanswered


@pytest.mark.parametrize("drive", [fsm.run, awaited])
@pytest.mark.parametrize("as_children", [False, True])
def test_items_work_in_parallel_up_to_the_limit(memory, drive, as_children):
    together, at_work, most = threading.Barrier(3, timeout=30), set(), []

    def work(attempt):
        at_work.add(attempt.key)
        together.wait()
        most.append(len(at_work))
        together.wait()
        at_work.remove(attempt.key)

    each = flow(fsm.Stage("inner", work)) if as_children else work
    state = drive(flow(fsm.Stage("s", each, each=lambda a: range(9)), max_parallel=3), memory)

    assert (state.status, max(most)) == ("done", 3)


def test_equal_items_have_effects_of_their_own_and_each_is_held_to_returns(memory):
    sent = []
    mail = fsm.effect(lambda to: sent.append(to))
    stage = fsm.Stage(
        "s", lambda a: mail(a.item) or "[1]", each=lambda a: ["ann", "ann"], returns=list[int]
    )

    assert (fsm.run(flow(stage), memory).outputs, sent) == ({"s": [[1], [1]]}, ["ann", "ann"])


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ("abc", "`each` must give a list, not str"),
        ({"a": 1}, "`each` must give a list, not dict"),
        (range(10_001), "10,001 items; the limit is 10,000"),
        ([object()], "the list from `each` is not JSON data"),
    ],
)
def test_a_wrong_list_is_named(memory, items, message):
    stop = fsm.run(flow(fsm.Stage("s", lambda a: 1, each=lambda a: items)), memory).escalation

    assert (stop.stage, message in stop.reason) == ("s", True)


def nested(depth):
    return flow(fsm.Stage("s", nested(depth - 1) if depth > 1 else lambda a: a.inputs["x"]))


def test_workflows_nest_up_to_the_limit(any_store):
    state = fsm.run(nested(10), any_store, run_id="r", inputs={"x": 1})

    assert str(state.outputs) == "{'s': " * 10 + "1" + "}" * 10
    assert state.stages["s"].stages["s"].outcome == "passed"
    assert state == fsm.load(any_store, "r")
    assert all(fsm.report(any_store, "r", format=form) for form in ("markdown", "html", "json"))


def work(attempt):
    return None


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: nested(11), "deeper than the limit of 10"),
        (lambda: fsm.Stage("s", flow(fsm.Stage("i", work), max_cost=1)), "cannot declare max_cost"),
        (lambda: fsm.Stage("s", nested(1), returns=int), "cannot declare returns"),
        (lambda: fsm.Stage("s", each=work, tasks=fsm.Task("t", work)), "cannot declare tasks"),
        (lambda: fsm.Stage("s", work, each=[1, 2]), "each must be a function"),
        (lambda: fsm.Stage("s", work, when=True), "when must be a function"),
        (lambda: fsm.Task("t", nested(1), assignees="ann"), "cannot declare assignees"),
    ],
)
def test_what_has_no_sense_is_refused_at_definition(define, message):
    with pytest.raises(fsm.DefinitionError, match=message):
        define()


def test_a_child_is_mended_and_resumed_but_may_not_lose_what_has_started(memory):
    def parent(*stages):
        return flow(fsm.Stage("story", flow(*stages), each=lambda a: [1]))

    fsm.run(parent(fsm.Stage("build", lambda a: 1 / 0)), memory, run_id="r")
    fsm.resolve(memory, "r", "retry")

    with pytest.raises(fsm.RefusedError, match="within 'story', stage 1 started as 'build'"):
        fsm.run(parent(fsm.Stage("make", work)), memory, run_id="r")
    state = fsm.run(parent(fsm.Stage("build", work), fsm.Stage("test", work)), memory, run_id="r")
    assert state.outputs == {"story": [{"build": None, "test": None}]}


def test_an_item_within_a_child_is_answered_from_the_parent_and_its_own_rules_apply(memory):
    def read(attempt):
        if attempt.item and attempt.number == 1:
            raise RuntimeError("smudged" if attempt.item == 1 else "torn")

    rule = fsm.ErrorRule("smudge", "logic", "smudged")
    child = fsm.Workflow("inner", [fsm.Stage("read", read, each=lambda a: [0, 1, 2])], rules=[rule])
    parent = flow(fsm.Stage("batch", child))

    stop = fsm.run(parent, memory, run_id="r").escalation
    assert (stop.stage, stop.within, stop.items) == ("batch", "batch/read", (2,))

    fsm.resolve(memory, "r", "accept", item=2, output="by hand", escalation=stop.id)
    assert fsm.run(parent, memory, run_id="r").outputs == {
        "batch": {"read": [None, None, "by hand"]}
    }


def test_a_child_with_unrepeatable_work_is_not_started_again_unasked(memory):
    child = flow(fsm.Stage("charge", work, idempotent=False))

    stop = fsm.run(flow(fsm.Stage("s", child, verify=[lambda a: False])), memory).escalation

    assert stop.rule == "not_repeatable"


def test_a_rollback_undoes_the_effects_of_every_child_newest_first(memory):
    undone = []
    book = fsm.effect(lambda item: item, undo=lambda result, item: undone.append(item))
    child = flow(fsm.Stage("book", lambda a: book(a.item)))
    parent = flow(fsm.Stage("s", child, each=lambda a: [1, 2, 3]), max_parallel=1)

    fsm.run(parent, memory, run_id="r")
    fsm.rollback(memory, "r", "s")

    assert (fsm.run(parent, memory, run_id="r").status, undone) == ("done", [3, 2, 1])


def test_a_host_and_the_pure_core_are_asked_when_and_each(memory):
    shaped = flow(fsm.Stage("s", flow(fsm.Stage("inner")), when=work, each=work))
    answers = {"when": True, "each": ["a", "b"]}
    host, decision = fsm.Stepper(shaped, memory), core.start(shaped, run_id="r", now=0)

    while actions := host.actions():
        host.report(actions[0], answers.get(actions[0].role, actions[0].attempt.item))
    while actions := decision.actions:
        result = core.Result(actions[0].id, answers.get(actions[0].role, actions[0].attempt.item))
        decision = core.decide(core.Snapshot(decision.snapshot.dump()), result, now=1)

    expected = {"s": [{"inner": "a"}, {"inner": "b"}]}
    assert host.state().outputs == decision.snapshot.state().outputs == expected


@pytest.mark.parametrize("as_children", [False, True])
def test_after_a_rollback_an_item_keeps_its_effects_wherever_it_stands(memory, as_children):
    sent, lists = [], iter([["ann", "bob"], ["zoe", "bob", "ann"]])
    mail = fsm.effect(lambda: sent.append(item := fsm.current_attempt().item) or item)
    each = flow(fsm.Stage("send", lambda a: mail())) if as_children else lambda a: mail()
    batch = flow(fsm.Stage("s", each, each=lambda a: next(lists)), max_parallel=1)

    fsm.run(batch, memory, run_id="r")
    fsm.rollback(memory, "r", "s")
    state = fsm.run(batch, memory, run_id="r")

    assert sent == ["ann", "bob", "zoe"]
    assert state.outputs["s"] == [{"send": n} if as_children else n for n in ("zoe", "bob", "ann")]
    assert state == fsm.load(memory, "r")


@pytest.mark.parametrize("depth", [2, 3])
def test_an_unknown_effect_is_settled_through_nested_batches(memory, depth):
    made = []

    @fsm.effect
    def send():
        made.append("sent")
        raise TimeoutError

    nested = lambda a: send()  # noqa: E731
    for level in range(depth):
        nested = fsm.Workflow(f"w{level}", [fsm.Stage("s", nested, each=lambda a: [0])])
    fsm.run(nested, memory, run_id="r")
    fsm.resolve(memory, "r", "retry", output="ok")
    assert (fsm.run(nested, memory, run_id="r").status, made) == ("done", ["sent"])


def test_a_retry_of_the_batch_leaves_an_unknown_outcome_that_was_not_shown(memory):
    made = []

    def work(attempt):
        made.append(attempt.item)
        if made.count(attempt.item) == 1:
            raise PermissionError if attempt.item == "a" else TimeoutError

    batch = fsm.Workflow("w", [fsm.Stage("s", work, each=lambda a: ["a", "b"], idempotent=False)])
    fsm.run(batch, memory, run_id="r")
    with pytest.raises(fsm.RefusedError, match="name the item"):
        fsm.resolve(memory, "r", "accept")
    fsm.resolve(memory, "r", "retry")
    stop = fsm.run(batch, memory, run_id="r").escalation
    assert (stop.signal, stop.item, sorted(made)) == ("OUTCOME_UNKNOWN", 1, ["a", "a", "b"])


@pytest.mark.parametrize("outer", ["item", "task"])
def test_a_batch_in_a_child_stays_skipped_once_its_effects_are_undone(memory, outer):
    booked = []
    book = fsm.effect(lambda n: booked.append(n), undo=lambda result, n: booked.remove(n))

    def pay(attempt):
        book(attempt.item)
        if attempt.item:
            raise fsm.StageError("permission", "no")

    child = flow(fsm.Stage("pay", pay, each=lambda a: [0, 1]))
    if outer == "item":
        parent, named = flow(fsm.Stage("s", child, each=lambda a: ["x"])), 0
    else:
        parent, named = flow(fsm.Stage("s", tasks=fsm.Task("x", child))), "x"

    fsm.run(parent, memory, run_id="r")
    fsm.resolve(memory, "r", "skip", **{outer: named})

    assert (fsm.run(parent, memory, run_id="r").status, booked) == ("done", [])
