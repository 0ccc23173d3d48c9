"""What the console says an answer will do is what it does, once."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import fsm
from fsm.adapters import open_store
from fsm.ports.read import view
from support.console import client_for, fails, fields_of, form_of, serving, words

SECRET = "sk-ant-api03-" + "x7Kq" * 20


@pytest.fixture
def client(address):
    with client_for(address) as client:
        yield client


@pytest.fixture
def start(memory):
    """Starts runs of these stages, and gives what carries one on."""

    def start(*stages, ids=("r",), name="flow", **options):
        flow = fsm.Workflow(name, stages, **options)
        for run_id in ids:
            fsm.run(flow, memory, run_id=run_id)
        return lambda run_id=ids[0]: fsm.run(flow, memory, run_id=run_id)

    return start


def asks(attempt):
    if not attempt.approved:
        raise fsm.ApprovalNeeded(f"send draft {attempt.number}?", True)


def no_reply(order):
    raise TimeoutError("no reply")


refund = fsm.effect(no_reply, undo=lambda *_: None)


def groups(client):
    page = client.get("").text
    return [html.unescape(link) for link in re.findall(r'class="button" href="(group.*?)"', page)]


def group_form(client, **fields):
    page = client.get(groups(client)[0])
    runs = map(html.unescape, re.findall(r'name="run" value="(.*?)"', page.text))
    return fields_of(page) | {"run": list(runs), "by": "Ada"} | fields


def test_a_retry_of_items_that_wait_for_approval_reaches_all_that_were_confirmed(
    client, memory, start
):
    go_on = start(fsm.Stage("s", asks, each=lambda _: list("abcde")))
    asked = client.post("resolve", data=form_of(client, alike="yes"))
    assert "Retry: 5 items in run r?" in words(asked)

    recorded = client.post("resolve", data=fields_of(asked), follow_redirects=True)
    assert "recorded for all 5" in words(recorded)
    assert "Ada answered retry for items 0, 1, 2, 3, 4," in words(recorded)
    go_on()
    assert [part.stop.reason for part in view(memory, "r").stopped] == ["send draft 2?"] * 5


def test_a_confirmation_that_no_longer_holds_for_every_task_reaches_none(client, memory, start):
    go_on = start(fsm.Stage("s", tasks=[fsm.Task(name, asks) for name in "abc"]))
    asked = client.post("resolve", data=form_of(client, answer="approve", alike="yes"))
    assert "Approve: 3 tasks in run r?" in words(asked)
    fsm.resolve(memory, "r", "retry", task="c")
    go_on()

    assert client.post("resolve", data=fields_of(asked)).status_code == 409
    assert len(view(memory, "r").stopped) == 3


def test_a_result_must_be_given_and_is_never_an_earlier_draft(client, start):
    def work(attempt):
        return "an old draft" if attempt.number == 1 else refund(7)

    go_on = start(fsm.Stage("s", work, verify=lambda a: a.output != "an old draft"))
    assert re.search(r'name="result" rows="8">\s*</textarea>', client.get("answer?id=r").text)
    form = form_of(client, answer="happened", output="an old draft")
    assert "the result is empty" in words(client.post("resolve", data=form))

    asked = client.post("resolve", data=form | {"result": "re_1"})
    shown = words(client.post("resolve", data=fields_of(asked), follow_redirects=True))
    assert re.search(r"Ada said that no_reply\(.*7\) happened", shown)
    assert go_on().outputs == {"s": "re_1"}


def test_work_that_is_not_idempotent_is_run_again_only_after_a_warning(client, memory, start):
    start(fsm.Stage("pay", lambda _: no_reply(7), idempotent=False))
    assert not re.search(r'type="radio"[^>]* checked', client.get("answer?id=r").text)
    assert "resolve" not in fsm.load(memory, "r").escalation.notice

    assert client.post("resolve", data=form_of(client, answer="retry")).status_code == 409
    asked = words(client.post("resolve", data=form_of(client, answer="again")))
    assert "that will happen twice. Will run again, though it is not idempotent" in asked
    assert view(memory, "r").answers == []


@pytest.mark.parametrize(
    ("answer", "options", "fate", "calls"),
    [
        ("abort", ["undo"], ", and will be neither checked nor undone", []),
        ("skip", ["undo"], ", and will be neither checked nor undone", []),
        (
            "abort",
            ["undo", "lookup"],
            ": will be checked, and undone if it has",
            ["lookup", "undo"],
        ),
        ("abort", ["lookup"], ": will be checked, but not undone", ["lookup"]),
    ],
)
def test_the_confirmation_says_what_becomes_of_each_effect(
    client, memory, answer, options, fate, calls
):
    called = []
    hooks = {name: lambda *_, name=name: called.append(name) or "found" for name in options}

    @fsm.effect(**hooks)
    def pay():
        raise KeyboardInterrupt

    @fsm.effect(undo=lambda _: called.append("unbook"))
    def book():
        pass

    @fsm.effect
    def mail():
        pass

    flow = fsm.Workflow("flow", [fsm.Stage("s", lambda _: [book(), mail(), pay()])])
    with pytest.raises(KeyboardInterrupt):
        fsm.run(flow, memory, run_id="r")
    asked = client.post("resolve", data=form_of(client, answer=answer))

    made = "Will be undone book() Has happened, and will not be undone mail()"
    assert f"{made} May have happened{fate} pay()" in words(asked)
    called.clear()
    client.post("resolve", data=fields_of(asked))
    fsm.run(flow, memory, run_id="r")
    assert called == [*calls, "unbook"]


def test_a_rollback_of_one_item_names_it_by_its_value(client, start):
    go_on = start(fsm.Stage("s", lambda a: a.number, each=lambda _: ["ann", "bob"]))
    asked = client.post("rollback", data=form_of(client, stage="s", item="1"))

    assert "Roll back: run r, to s \u203a bob?" in words(asked)
    client.post("rollback", data=fields_of(asked))
    assert go_on().outputs == {"s": [1, 2]}


def test_a_group_says_how_many_calls_it_covers_and_goes_past_a_damaged_run(client, memory, start):
    start(fsm.Stage("s", lambda a: refund(a.item), each=lambda _: [1, 2]), ids=["a", "b", "c"])
    summary = fsm.find(memory)[0]
    lines = memory.read(summary.run_id)
    memory.delete(summary.run_id)
    memory.append(summary, [*lines[:-1], "{}"], expected=0)

    asked = client.post("resolve-group", data=group_form(client, answer="not-happened"))
    assert "It did not happen: 4 calls in 2 runs?" in words(asked)
    assert (words(asked).count("may or may not"), "Left out: 1 run" in words(asked)) == (4, True)
    done = client.post("resolve-group", data=fields_of(asked))
    assert "recorded for 4 calls in 2 runs" in words(done)
    assert "None of these runs can be read" in words(client.get("group?" + CAUSE))


CAUSE = "signal=OUTCOME_UNKNOWN&kind=transient&workflow=flow&stage=s"


def test_a_form_that_is_sent_twice_is_recorded_once_and_refused_neither_time(client, memory, start):
    start(fsm.Stage("s", fails("no key")), ids=["r", "a", "b"])
    form = form_of(client)
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: client.post("resolve", data=form), range(2)))
    assert [reply.status_code for reply in replies] == [303, 303]
    assert client.post("resolve", data=form | {"note": "changed"}).status_code == 409

    sure = fields_of(client.post("resolve-group", data=group_form(client, answer="retry")))
    for _ in range(2):
        assert "recorded for 2 runs" in words(client.post("resolve-group", data=sure))
    assert [len(view(memory, run_id).answers) for run_id in "rab"] == [1, 1, 1]
    late = client.post("resolve-group", data=sure | {"once": "of another page"})
    assert (late.status_code, "nothing is recorded" in words(late)) == (409, True)


def test_one_outside_error_is_one_group_wherever_it_stopped_a_run(client, start):
    def denied(path):
        return fails(f"403 Forbidden for url https://pay.test/{path}")

    start(fsm.Stage("refund", denied("refunds/7")), ids=["a"])
    start(fsm.Stage("charge", denied("charges"), each=lambda _: [1, 2]), ids=["b"])
    start(fsm.Stage("invoice", denied("invoices")), ids=["c"], name="other")
    start(fsm.Stage("push", fails("the deploy key is read-only")), ids=["d", "e"])
    start(fsm.Stage("one", fails("too short", "logic")), ids=["f"])
    start(fsm.Stage("two", fails("too short", "logic")), ids=["g"])

    inbox = words(client.get(""))
    assert re.findall(r"Answer all \d+", inbox) == ["Answer all 3", "Answer all 2"]
    assert "flow \u203a refund, charge; other \u203a invoice" in inbox
    asked = client.post("resolve-group", data=group_form(client, answer="retry"))
    assert "Retry: 2 stages and 2 items in 3 runs?" in words(asked)


def test_one_outage_is_one_group(client, start, clock):
    service = fsm.Service("openai", patience=600)
    for run_id, error in {"a": "503 Service Unavailable", "b": "timed out", "c": "502"}.items():
        start(fsm.Stage(run_id, fails(error, "transient"), uses=service), ids=[run_id])

    assert "Resource required flow \u203a a, b, c transient Answer all 3" in words(client.get(""))


def test_a_reminder_has_the_true_age(client, start, clock):
    notices = []
    stage = fsm.Stage("s", str, approval="before")
    go_on = start(stage, notify=lambda asked: notices.append(asked.notice), remind_after=3600)
    clock.advance(2 * 3600)
    go_on()

    assert ["it has waited for 2:00:00" in notice for notice in notices] == [False, True]
    assert "2 h ago" in words(client.get(""))


def test_a_secret_in_an_item_or_a_call_is_masked(client, memory, start):
    @fsm.effect(approval=True)
    def post(item):
        pass

    items = [{"token": SECRET, "n": n} for n in range(3)]
    start(fsm.Stage("s", lambda a: post(a.item) if a.item["n"] else a.item, each=lambda _: items))
    asked = client.post("resolve", data=form_of(client, answer="approve", alike="yes"))
    escalation = fsm.load(memory, "r").escalation

    texts = client.get("").text, client.get("answer?id=r").text, asked.text
    assert "Approve: 2 items" in words(asked)
    assert not [t for t in (*texts, escalation.notice, str(escalation)) if "x7Kqx7Kq" in t]


def test_commands_name_the_store_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_store("my.db") as store, serving(store, "my.db") as address:
        fsm.run(fsm.Workflow("flow", [fsm.Stage("s", fails("no key"))]), store, run_id="r")
        with client_for(address) as client:
            shown = words(client.post("resolve", data=form_of(client), follow_redirects=True))

    assert f"fsm worker MODULE:NAME --store sqlite:{tmp_path}/my.db" in shown


def test_the_outputs_that_one_approval_covers_are_shown_first(client, start):
    draft = fsm.Stage("draft", lambda a: f"Dear {a.item}, {SECRET}", approval="after")
    start(fsm.Stage("s", fsm.Workflow("letter", [draft]), each=lambda _: ["Ann", "Bob"]))
    form = form_of(client, answer="approve", alike="yes")

    assert "Bob Dear Bob, [redacted]" in words(client.get("answer?id=r"))
    assert "Bob: Dear Bob, [redacted]" in words(client.post("resolve", data=form))


def test_a_run_that_is_being_aborted_offers_nothing_more(client, memory, start):
    book = fsm.effect(lambda: 1, name="book", undo=lambda _: None)
    start(fsm.Stage("s", lambda _: book(), approval="after"))
    fsm.resolve(memory, "r", "abort")

    page = client.get("answer?id=r")
    assert "the undo of book()" in words(page)
    assert "<form" not in page.text


def test_an_abort_while_items_work_names_the_doubts_of_those_that_stopped(client, memory):
    batch = fsm.Stage("s", lambda a: refund(a.item), each=lambda _: [1, 2])
    host = fsm.Stepper(fsm.Workflow("flow", [batch]), memory, run_id="r")
    for _ in "each", "the first item":
        host.perform(host.actions()[0])

    asked = words(client.post("resolve", data=form_of(client, answer="abort")))
    assert re.search(r"May have happened, [\w ]+ no_reply\(order=1\)", asked)


def test_a_confirmation_has_the_end_of_a_long_call(client, start):
    wire = fsm.effect(lambda letter, euros: None, name="wire", approval=True)
    start(fsm.Stage("s", lambda a: wire("Dear customer, " * 99, a.item), each=lambda _: [5, 9000]))

    asked = client.post("resolve", data=form_of(client, answer="approve", alike="yes"))
    assert "euros=9000" in words(asked)
