"""What was begun may have happened, and a doubt is settled before anything else."""

import asyncio
import itertools
import subprocess
import sys
import threading
from contextlib import suppress
from types import ModuleType

import pytest

import fsm
from fsm import Alternative, Fallback, Stage, Workflow
from fsm.adapters import open_store
from support.command_line import invoke


class Bank:
    """Pays, and then raises the next of its errors."""

    def __init__(self, *errors):
        self.paid, self.looks, self.errors = [], 0, list(errors)

    def pay(self, order, why=""):
        self.paid.append(order)
        if self.errors:
            raise self.errors.pop(0)
        return f"receipt {order}"

    def find(self, order, why=""):
        self.looks += 1
        return order in self.paid and f"receipt {order}"

    def effect(self, *options, name="refund"):
        every = {
            "key": lambda order, why="": order,
            "lookup": self.find,
            "undo": lambda result, order, why="": self.paid.remove(order),
        }
        return fsm.effect(name=name, **{option: every[option] for option in options})(self.pay)


def never(attempt):
    return False


def swallowing(call):
    try:
        return call()
    except Exception as error:
        return f"it failed: {error}"


@pytest.mark.parametrize(
    ("error", "is_in_doubt"),
    [
        (TimeoutError(), True),
        (ValueError("the reply does not fit"), True),
        (KeyError("id"), True),
        (RuntimeError("HTTP 429 Too Many Requests"), True),
        (RuntimeError("ConnectionRefusedError: nothing was sent"), True),
        (type("ConnectError", (Exception,), {})(), True),
        (subprocess.CalledProcessError(-9, "pay"), True),
        (fsm.StageError("transient", "try later"), True),
        (fsm.StageError("invalid_input", "no such order"), False),
        (ConnectionRefusedError(), False),
    ],
    ids=repr,
)
def test_only_an_error_that_proves_it_clears_an_effect(go, error, is_in_doubt):
    refund = Bank(*[error] * 3).effect()

    assert (go(lambda a: refund(7)).escalation.signal == "OUTCOME_UNKNOWN") == is_in_doubt


@pytest.mark.parametrize("error", [ConnectionRefusedError(), fsm.StageError("permission", "no")])
def test_what_a_call_within_an_effect_raises_does_not_clear_that_effect(go, error):
    bank, tell = Bank(), Bank(error).effect(name="tell")
    close = fsm.effect(lambda: (bank.pay(7), tell(7)))

    assert (go(lambda a: close()).escalation.signal, bank.paid) == ("OUTCOME_UNKNOWN", [7])


def test_a_question_names_the_call_and_the_line_that_avoids_it(go):
    refund = Bank(TimeoutError()).effect()

    said = str(go(lambda a: refund(7)).escalation)

    assert "refund(order=7, why='') may or may not have happened" in said
    assert "mark refund with @fsm.effect(key=..., lookup=...)" in said


def test_a_lookup_settles_an_error_on_the_spot_and_the_log_says_so(go, memory):
    bank = Bank(ValueError("the reply does not fit"))
    refund = bank.effect("lookup")
    tool = fsm.step(lambda: swallowing(lambda: refund(7)))

    state = go(lambda a: tool())

    assert (state.outputs, state.stages["s"].attempts, bank.paid) == ({"s": "receipt 7"}, 1, [7])
    calls = [t.call for moment in fsm.replay(memory, "r").steps() for t in moment.transitions]
    assert "effect refund(order=7, why=''), which its lookup found" in calls


@pytest.mark.parametrize("nothing", [None, False])
def test_an_error_reaches_the_caller_once_the_lookup_finds_nothing(go, nothing):
    @fsm.effect(lookup=lambda: nothing)
    def refund():
        raise ValueError("no")

    assert go(lambda a: swallowing(refund)).outputs == {"s": "it failed: no"}


def test_a_lookup_is_never_answered_from_the_record(go):
    bank = Bank()
    find = fsm.step(bank.find)
    refund = fsm.effect(key=lambda order: order, lookup=find, name="refund")

    @refund
    def pay(order):
        bank.pay(order)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        go(lambda a: pay(7))

    assert (go(lambda a: pay(7)).outputs, bank.paid) == ({"s": "receipt 7"}, [7])


@pytest.mark.parametrize("then", ["another effect", "an output", "a fallback", "skip", "abort"])
def test_a_doubt_is_looked_up_though_its_call_never_comes_again(go, memory, then):
    bank = Bank(KeyboardInterrupt())
    refund = bank.effect("lookup", "undo")
    looks_before_mail = []
    mail = fsm.effect(lookup=lambda: None, name="mail")(
        lambda: looks_before_mail.append(bank.looks)
    )
    options = {"fallbacks": [Fallback("f", lambda a: "other")] * (then == "a fallback")}
    with pytest.raises(KeyboardInterrupt):
        go(lambda a: refund(7), **options)

    def changed(attempt):
        if then not in ("another effect", "an output"):
            raise fsm.StageError("invalid_input", "no")
        return mail() if then == "another effect" else "fine"

    state = go(changed, **options)
    if then in ("skip", "abort"):
        fsm.resolve(memory, "r", then)
        state = go(changed, **options)

    assert state.status == ("aborted" if then == "abort" else "done")
    assert (bank.looks, bank.paid) == (1, [7] * then.startswith("an"))
    assert looks_before_mail == [1] * (then == "another effect")


def test_an_answer_for_a_batch_shows_every_doubt_that_it_covers(go, memory, tmp_path):
    refund = Bank(*[TimeoutError()] * 3).effect("undo")
    stage = Stage("s", lambda a: refund(a.item), each=lambda a: [1, 2, 3])

    stop = go(stage).escalation
    fsm.resolve(memory, "r", "skip")
    state = go(stage)

    for told in str(stop), stop.notice:
        assert all(f"refund(order={order}" in told for order in (1, 2, 3))
    assert state.status == "done"
    calls = [t.call for moment in fsm.replay(memory, "r").steps() for t in moment.transitions]
    assert sum("left to a person" in (call or "") for call in calls) == 3


def test_a_doubt_that_was_left_is_asked_about_if_its_call_comes_again(go, memory):
    bank = Bank(TimeoutError())
    refund = bank.effect()
    go(lambda a: refund(7))
    fsm.resolve(memory, "r", "skip")
    go(lambda a: refund(7))
    fsm.rollback(memory, "r", "s")

    assert (go(lambda a: refund(7)).escalation.signal, bank.paid) == ("OUTCOME_UNKNOWN", [7])


def test_the_status_of_an_aborted_run_names_what_was_not_undone(tmp_path, clock):
    mail, refund = Bank().effect(name="mail"), Bank(TimeoutError()).effect("undo")
    flow = Workflow("w", [Stage("s", lambda a: (mail(1), refund(7)))])
    with open_store(path := str(tmp_path / "runs.db")) as store:
        fsm.run(flow, store, run_id="r")
        fsm.resolve(store, "r", "abort")
        assert fsm.run(flow, store, run_id="r").status == "aborted"

    said = invoke("status", "r", "--store", path).output

    assert "Not undone: mail(order=1" in said
    assert "In doubt: refund(order=7" in said


# --- A key


def places(pay):
    rejected = {"verify": [lambda a: a.output == "receipt 7"]}

    def badly(attempt):
        return f"{pay(attempt)}?"

    child = Workflow("c", [Stage("t", badly, **rejected)])
    return {
        "a child's fallback": [Stage("s", child, fallbacks=[Fallback("f", pay)])],
        "a path": [Stage("s", badly, **rejected, alternative=Alternative([Stage("t", pay)]))],
        "items at once": [Stage("s", pay, each=lambda a: range(8))],
    }


@pytest.mark.parametrize("options", [("key",), ("key", "lookup")], ids=str)
@pytest.mark.parametrize("place", places(never))
def test_a_key_holds_across_a_stage(go, place, options):
    bank, words = Bank(), itertools.count()
    refund = bank.effect(*options)

    state = go(*places(lambda a: refund(7, why=str(next(words))))[place])

    assert (state.status, bank.paid) == ("done", [7])


@pytest.mark.parametrize("place", ["a child's fallback", "a path"])
def test_an_equal_call_is_not_made_again_by_work_that_takes_its_place(go, place):
    bank = Bank()
    refund = bank.effect()

    assert (go(*places(lambda a: refund(7))[place]).status, bank.paid) == ("done", [7])


def test_a_key_holds_when_items_are_listed_anew(go, memory):
    bank, lists = Bank(), iter([[[7, "a"]], [[7, "b"], [8, "c"]]])
    refund = bank.effect("key")
    stage = Stage("s", lambda a: refund(*a.item), each=lambda a: next(lists))
    go(stage)
    fsm.rollback(memory, "r", "s")

    assert (go(stage).status, bank.paid) == ("done", [7, 8])


@pytest.mark.parametrize("in_children", [False, True])
def test_items_that_share_a_doubt_need_one_answer(go, memory, in_children):
    bank = Bank(TimeoutError())
    refund = bank.effect("key")
    inner = Stage("t", lambda a: refund(7))
    stage = Stage(
        "s", Workflow("c", [inner]) if in_children else inner.run, each=lambda a: range(3)
    )
    go(stage, policy={"max_parallel": 1})
    fsm.resolve(memory, "r", "retry", output="receipt 7")

    assert (str(go(stage).outputs).count("receipt 7"), bank.paid) == (3, [7])


def test_items_with_closures_of_their_own_do_not_share_a_key(go):
    banks = [Bank(), Bank()]

    go(lambda a: banks[a.item].effect("key")(7), each=lambda a: [0, 1])

    assert [bank.paid for bank in banks] == [[7], [7]]


def test_what_is_only_found_is_not_ours_to_undo(go, memory):
    bank = Bank()
    bank.pay(7)
    refund = bank.effect("key", "lookup", "undo")
    go(lambda a: refund(7), approval="after")
    fsm.resolve(memory, "r", "abort")

    assert (go(lambda a: refund(7), approval="after").status, bank.paid) == ("aborted", [7])


def test_a_shared_effect_is_undone_only_with_its_last_user(go, memory):
    bank = Bank()
    refund = bank.effect("key", "undo")

    def work(attempt):
        receipt = refund(7)
        if attempt.item == 0:
            raise fsm.StageError("permission", "no")
        return receipt

    stages = Stage("s", work, each=lambda a: [0, 1]), Stage("t", never, approval="after")
    go(*stages, policy={"max_parallel": 1})
    fsm.resolve(memory, "r", "skip", item=0)
    assert (go(*stages).outputs["s"], bank.paid) == ([None, "receipt 7"], [7])

    fsm.resolve(memory, "r", "abort")
    assert (go(*stages).status, bank.paid) == ("aborted", [])


def test_runs_that_race_for_one_key_make_it_once(any_store):
    bank, lined_up = Bank(), threading.Barrier(6)
    refund = bank.effect("key", "lookup")
    flow = Workflow("w", [Stage("s", lambda a: (lined_up.wait(), refund(7))[1])])

    async def race():
        return await asyncio.gather(*(fsm.arun(flow, any_store) for _ in range(6)))

    assert {state.outputs["s"] for state in asyncio.run(race())} == {"receipt 7"}
    assert bank.paid == [7]


# --- Work that leaves its record


def paused_after(go, call):
    def work(attempt):
        call()
        raise fsm.Pause

    with pytest.raises(fsm.Pause):
        go(work)


@pytest.mark.parametrize("change", ["a word", "a name"])
def test_recovering_work_that_changes_a_call_asks_with_both_calls(go, memory, change):
    bank = Bank()
    paused_after(go, lambda: bank.effect()(7, "late"))
    name, why = ("refund", "delayed") if change == "a word" else ("pay_back", "late")

    def work(attempt):
        return bank.effect(name=name)(7, why)

    stop = go(work).escalation
    fsm.resolve(memory, "r", "retry", output="receipt 7")

    assert stop.reason == f"{name}(order=7, why={why!r}) may repeat refund(order=7, why='late')"
    assert "The earlier call gave 'receipt 7'" in str(stop)
    assert (go(work).outputs, bank.paid) == ({"s": "receipt 7"}, [7])


def test_a_person_can_say_that_the_call_is_a_new_one(go, memory):
    bank = Bank()
    refund, mail = bank.effect(), Bank().effect(name="mail")
    paused_after(go, lambda: refund(7))

    def work(attempt):
        return refund(8), mail(8)

    go(work)
    fsm.resolve(memory, "r", "retry")

    assert (go(work).status, bank.paid) == ("done", [7, 8])


def test_a_renamed_effect_with_no_argument_in_common_is_asked_about(go, memory):
    bank = Bank()
    refund, renamed = bank.effect(), bank.effect(name="pay_back")
    paused_after(go, lambda: refund(7, "late"))

    def work(attempt):
        return renamed(8, "sorry"), renamed("#7", "sorry")

    assert " may repeat " in go(work).escalation.reason
    fsm.resolve(memory, "r", "retry")

    assert "may repeat refund(order=7, why='late')" in go(work).escalation.reason
    assert bank.paid == [7, 8]


def test_a_renamed_effect_that_follows_a_new_call_is_shown_beside_its_like(go, memory):
    bank, asked = Bank(), []
    refund, renamed = bank.effect(), bank.effect(name="pay_back")
    paused_after(go, lambda: [refund(6, "torn"), refund(7, "late")])

    def work(attempt):
        return [renamed(order, "sorry") for order in (8, 7, 6)]

    for answer in {}, {"output": "receipt 7"}, {"output": "receipt 6"}:
        asked.append(go(work).escalation.reason.partition(" may repeat ")[2])
        fsm.resolve(memory, "r", "retry", **answer)

    assert asked[1:] == ["refund(order=7, why='late')", "refund(order=6, why='torn')"]
    assert (go(work).status, bank.paid) == ("done", [6, 7, 8])


@pytest.mark.parametrize(("order", "paid"), [(7, [7]), (8, [7, 8])])
def test_a_lookup_decides_whether_a_changed_call_is_new(go, order, paid):
    bank = Bank()
    refund = bank.effect("lookup")
    paused_after(go, lambda: refund(7, "late"))

    assert (go(lambda a: refund(order, "delayed")).status, bank.paid) == ("done", paid)


def test_a_fresh_attempt_may_be_rewording_a_call(go):
    bank = Bank()
    refund = bank.effect()

    stop = go(lambda a: refund(7, f"wording {a.number}"), verify=[never]).escalation

    assert (stop.signal, bank.paid) == ("OUTCOME_UNKNOWN", [7])


def test_saying_that_one_call_is_new_says_nothing_of_the_next(go, memory):
    bank = Bank()
    refund = bank.effect()

    def work(attempt):
        return [refund(order, f"wording {attempt.number}") for order in [8, 7][-attempt.number :]]

    go(work, verify=[never])
    fsm.resolve(memory, "r", "retry")

    assert go(work, verify=[never]).escalation.reason.startswith("refund(order=7, why='wording 2')")
    assert bank.paid == [7, 8]


def test_and_so_may_one_whose_earlier_function_has_gone(go, memory, monkeypatch):
    bank = Bank()

    def deploy(name):
        monkeypatch.setitem(sys.modules, "shop", shop := ModuleType("shop"))
        shop.pay = bank.pay
        exec(f"import fsm\n@fsm.effect\ndef {name}(order): return pay(order)", vars(shop))
        return lambda attempt: getattr(shop, name)(7)

    go(deploy("refund"), approval="after")
    fsm.resolve(memory, "r", "retry", note="be kinder")
    stop = go(deploy("pay_back"), approval="after").escalation

    assert (stop.reason, bank.paid) == ("pay_back(order=7) may repeat refund(order=7)", [7])


def test_a_call_that_was_refused_is_not_made_after_its_rewording_was(go):
    paid, refusals = [], [fsm.StageError("invalid_input", "say why")]

    @fsm.effect
    def refund(why):
        if refusals:
            raise refusals.pop()
        paid.append(why)

    def insist():
        with suppress(fsm.StageError):
            return refund("")
        return refund("late")

    paused_after(go, insist)

    assert (go(lambda a: insist()).escalation.signal, paid) == ("OUTCOME_UNKNOWN", ["late"])


def test_calls_that_only_come_in_another_order_need_nobody(go):
    bank = Bank()
    pay = bank.effect()
    paused_after(go, lambda: (pay(1), pay(2)))

    @fsm.effect(name="refund")
    async def refund(order, why=""):
        return bank.pay(order)

    async def work(attempt):
        return await asyncio.gather(refund(3), refund(2), refund(1))

    assert (go(work).status, bank.paid) == ("done", [1, 2, 3])


def test_the_parts_of_an_effect_that_is_looked_up_count_as_made(go):
    bank = Bank()
    refund = bank.effect()

    @fsm.effect(lookup=lambda: "closed")
    def close():
        refund(7)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        go(lambda a: close())

    assert (go(lambda a: (close(), refund(7), refund(8))).status, bank.paid) == ("done", [7, 7, 8])


def test_two_objects_never_get_each_others_results(go):
    ann, bob = Bank(), Bank()

    stop = go(lambda a: [each.effect("key")(7) for each in (ann, bob)]).escalation

    assert "give each a name=" in stop.reason


def test_an_argument_is_not_dropped_for_the_name_of_its_class(go):
    runtime = type("Runtime", (str,), {})
    ask = fsm.step(lambda language: language.upper())

    def work(attempt):
        said = ask(runtime("go" if attempt.history else "python"))
        if not attempt.history:
            raise ConnectionResetError
        return said

    assert go(work).outputs == {"s": "GO"}


# --- Undoing


def test_a_child_whose_effects_its_fallback_undid_makes_them_again(go, memory):
    bank, is_up = Bank(), []
    book = bank.effect("undo")

    def hotel(attempt):
        if not is_up:
            raise ConnectionResetError
        return "a room"

    trip = Workflow("trip", [Stage("flight", lambda a: book(1)), Stage("hotel", hotel)])
    stage = Stage("s", trip, fallbacks=[Fallback("agency", lambda a: (book(2), hotel(a)))])
    assert (go(stage).status, bank.paid) == ("blocked", [2])
    is_up.append(True)
    fsm.resolve(memory, "r", "retry")

    assert (go(stage).outputs["s"]["flight"], bank.paid) == ("receipt 1", [1])


def test_an_earlier_attempt_cannot_be_accepted_once_its_effects_are_undone(go, memory):
    book = Bank().effect("undo")
    go(lambda a: book(a.number), verify=[never])

    with pytest.raises(fsm.RefusedError, match="have been undone"):
        fsm.resolve(memory, "r", "accept", attempt=1)
    assert fsm.resolve(memory, "r", "accept", attempt=3).status == "done"


def test_an_aborted_run_gives_no_output_that_rests_on_what_was_undone(go, memory):
    book = Bank().effect("undo")
    works = {"plan": lambda a: "a plan", "book": lambda a: book(1), "tell": lambda a: "booked"}
    stages = [*itertools.starmap(Stage, works.items()), Stage("last", never, approval="before")]
    go(*stages)
    fsm.resolve(memory, "r", "abort")

    assert go(*stages).outputs == {"plan": "a plan"}


def test_the_part_of_an_effect_that_did_not_happen_is_undone_by_itself(go, memory):
    bank = Bank()
    seat = bank.effect("undo")

    @fsm.effect(undo=never)
    def trip():
        seat(7)
        raise fsm.StageError("permission", "no")

    go(lambda a: trip())
    fsm.resolve(memory, "r", "abort")

    assert (go(lambda a: trip()).status, bank.paid) == ("aborted", [])


def test_stores_with_equal_runs_each_get_their_own_undo(clock):
    banks, stores = [Bank(), Bank()], [open_store("memory:") for _ in range(2)]
    flows = [
        Workflow("w", [Stage("s", lambda a, bank=bank: bank.effect("undo")(7), approval="after")])
        for bank in banks
    ]
    for flow, store in zip(flows, stores, strict=True):
        fsm.run(flow, store, run_id="r")
    fsm.resolve(stores[0], "r", "abort")
    fsm.run(flows[0], stores[0], run_id="r")

    assert [bank.paid for bank in banks] == [[], [7]]


PROGRAM = """
import dataclasses, sys, fsm
from fsm.adapters import open_store

@dataclasses.dataclass
class Order:
    number: int

def cancel(result, *args, **kwargs):
    print("undone", result, args, kwargs)

@fsm.effect(undo=cancel, ignore="client")
def book(order: Order, *notes, api_key="", client="usual") -> Order:
    return Order(order.number + 1)

def of(tenant):
    return fsm.effect(undo=cancel, name="book")(lambda order: tenant)

flow = fsm.Workflow("w", [fsm.Stage("s", lambda a: [{call}] and None, approval="after")])
with open_store("runs.db") as store:
    state = fsm.run(flow, store, run_id="r")
    if sys.argv[1:]:
        print(state.escalation.reason, "SECRET" in "".join(store.read("r")))
    else:
        fsm.resolve(store, "r", "abort")
"""


@pytest.mark.parametrize(
    ("call", "told"),
    [
        ("book(Order(1), 'aisle')", "undone Order(number=2) (Order(number=1), 'aisle')"),
        ("book(Order(1), client=object())", "the log does not have all its arguments"),
        (
            "book(Order(1), api_key='sk-SECRET0123456789abcdefgh')",
            "does not have all its arguments",
        ),
        ("of('acme')(1)", "is not defined at the top level"),
    ],
)
@pytest.mark.slow
def test_another_process_undoes_with_the_very_arguments_or_asks(tmp_path, call, told):
    (tmp_path / "shop.py").write_text(PROGRAM.format(call=call))
    for arguments in [], ["again"]:
        command = [sys.executable, "shop.py", *arguments]
        said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    assert told in said.stdout
    assert ("undone Order" in said.stdout) == told.startswith("undone")
    assert said.stdout.endswith("False\n")


def test_a_long_argument_is_redacted_before_it_is_cut(go, memory):
    password = "Xk7pQ2mV9wLz4RtB8nYc3HdF6sJa1GeU5oKi0ZxWqP7rT2vM"
    url = f"postgresql://reporting_service_user:{password}@db.example.test/app"
    migrate = Bank(TimeoutError()).effect("undo")

    stop = go(lambda a: migrate(url)).escalation

    assert password[:20] not in "".join([*memory.read("r"), stop.notice])
