"""A run's page, report and status tell what happened, in plain words."""

import re

import pytest
import yaml

import fsm
from fsm import Fallback, Stage, Task
from fsm.adapters import open_store
from fsm.ports.read import view
from support.command_line import invoke, paste
from support.reported import data, run, script, wrong
from support.told import KEY, ask, assert_in_order, read, refund, ticket

pytestmark = pytest.mark.usefixtures("clock")
fine, denied = script("fine"), script(wrong("no access", "permission"))
FORMATS = "html", "markdown"


@pytest.fixture
def store(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with open_store("yaml:runs") as store:
        yield store


def everywhere(store):
    status = invoke("status", "r", "--store", "yaml:runs").stdout
    return " ".join(status.split()), *(read(store, format) for format in FORMATS)


@pytest.mark.parametrize("format", FORMATS)
def test_steps_effects_a_crash_and_a_rejection(memory, format):
    ticket(memory)
    text = read(memory, format)

    assert_in_order(
        text,
        "attempt 1",
        "cost 0.00032, 960 tokens",
        "ask(question='question 1')",
        "reused",
        "cost 0.00004, 120 tokens",
        "Gave The answer to question 1.",
        "refund(order=7, euros=40)",
        "Gave refund-7",
        "ask(question='question 5')",
        "attempt 1 crashed",
        "reused 6 calls from the log",
        "ask (5 times), refund(order=7, euros=40)",
        "ask(question='question 6')",
        "mail(to='ann@example.com', api_key='[redacted]')",
        "gave its output The answer to an ending.",
        "attempt 1 failed a check",
        "attempt 2",
        "Told it does not apologise",
        "reused 1 call from the log Not made again refund(order=7, euros=40)",
        "attempt 2 passed",
    )
    assert KEY not in fsm.report(memory, "r", format=format) + str(data(memory))


def test_the_costs_of_calls_and_of_attempts_each_add_up_to_the_runs(memory):
    cost = ticket(memory).cost
    attempts = view(memory, "r").stages[0].history.attempts

    assert sum(call["cost"] for call in data(memory)["calls"]) == pytest.approx(cost)
    assert [attempt.cost for attempt in attempts] == pytest.approx([cost / 2] * 2)


@pytest.mark.parametrize("steps", [30, pytest.param(300, marks=pytest.mark.slow)])
def test_an_effect_among_many_steps_is_never_folded_away(store, steps):
    def work(_):
        for number in range(2 * steps):
            ask(number)
            if number == steps:
                refund(7, 40)

    run(store, Stage("s", work))

    for text in everywhere(store)[1:]:
        assert "refund(order=7, euros=40)" in text
        assert ("more steps" in text) == (steps > 30)


def test_the_effects_of_items_that_are_only_counted_are_listed(memory):
    run(memory, Stage("s", lambda a: refund(a.item, 5), each=lambda _: range(21)))
    for format in FORMATS:
        assert "Gave refund-20" in read(memory, format).partition("In s \u203a item 20")[2]


def test_a_step_that_returns_a_reply_is_a_model_call_and_shows_the_tools_that_nobody_recorded(
    memory,
):
    @fsm.step
    def chat(messages):
        content = {"role": "model", "parts": [{"text": f"Reply {len(messages)}"}]}
        return {"candidates": [{"content": content}], "usageMetadata": {"promptTokenCount": 5}}

    def work(_):
        talk = [{"role": "user", "parts": [{"text": "Where is it?"}]}]
        said = chat(talk)["candidates"][0]["content"]
        chat([*talk, said, {"parts": [{"functionResponse": {"response": "in Oslo"}}]}])

    run(memory, Stage("s", work))
    told = "Asked Where is it? Answered Reply 1 chat", "tokens Tools gave in Oslo Answered Reply 3"
    assert_in_order(read(memory), *told)


def test_bytes_are_told_in_every_format(memory):
    run(
        memory,
        Stage("s", lambda a: fsm.step(lambda b: b, name="f")(a.item), each=lambda _: [b"\xff"]),
    )
    assert data(memory)["calls"][0]["result"] == data(memory)["steps"]["s"]["items"]["0"]["item"]
    assert all("attempt 1 passed" in read(memory, format) for format in FORMATS)


def test_a_step_that_raised_and_a_message_are_told(memory):
    @fsm.step
    def look(name):
        raise KeyError(name)

    def work(_):
        with pytest.raises(KeyError):
            look("ann")
        return fsm.receive("customer")

    flow = fsm.Workflow("w", Stage("s", work))
    fsm.start(flow, memory, run_id="r")
    fsm.send(memory, "r", "customer", "Where is it?")
    fsm.run(flow, memory, run_id="r")

    told = "look(name='ann') failed Raised KeyError: 'ann'", "Message Where is it?"
    assert_in_order(read(memory), *told)


@pytest.mark.parametrize(
    ("answer", "words"), [({"output": "paid"}, "happened"), ({}, "did not happen")]
)
def test_the_history_says_what_a_person_said_of_an_effect(store, answer, words):
    @fsm.effect
    def pay(euros):
        raise TimeoutError("no reply")

    run(store, Stage("s", lambda _: pay(5)))
    assert "pay(euros=5) effect in doubt" in read(store)
    fsm.resolve(store, "r", "retry", by="ana", **answer)

    log = invoke("log", "r", "--store", "yaml:runs").stdout
    for text in log, fsm.diagram(fsm.load(store, "r")), *everywhere(store)[1:]:
        assert words in text and "answered retry" not in text
    assert f"ana said that pay(euros=5) {words}" in read(store)


def test_an_undo_that_was_waived_is_not_shown_as_made(memory):
    book = fsm.effect(lambda: "seat", undo=lambda seat: denied(None), name="book")
    stage = Stage("s", lambda _: book(), approval="after")
    run(memory, stage)
    fsm.resolve(memory, "r", "skip")
    run(memory, stage)
    fsm.resolve(memory, "r", "skip", by="ana")

    assert_in_order(read(memory), "book() effect not undone", "ana went on without undoing book()")


@pytest.mark.parametrize(
    "item",
    [{"api_key": KEY}, f"postgres://ann:{KEY[8:]}@db/x", "x" * 190 + f" {KEY}", {"name": KEY}],
)
def test_a_secret_in_an_item_is_masked(store, item):
    run(store, stage := Stage("s", lambda a: a.item, each=lambda _: [item], approval="after"))
    fsm.resolve(store, "r", "retry", note=f"use {KEY}")
    run(store, stage)

    texts = [fsm.report(store, "r", format=format) for format in (*FORMATS, "json")]
    for text in *texts, everywhere(store)[0], fsm.diagram(fsm.load(store, "r")):
        assert KEY[8:16] not in text


def test_items_are_named_by_value_and_skipped_ones_are_counted(store):
    def work(attempt):
        return denied(attempt) if attempt.item["id"] in ("b.pdf", "d.pdf") else "text"

    stage = Stage("read", work, each=lambda _: [{"id": f"{n}.pdf", "pages": 3} for n in "abcd"])
    run(store, stage)
    assert "Item 1: b.pdf What happened" in everywhere(store)[0]
    for item in 1, 3:
        fsm.resolve(store, "r", "skip", item=item)
    run(store, stage)

    for text in everywhere(store):
        assert "4 items: 2 done, 2 skipped, 0 remaining" in text
        assert "read \u203a d.pdf was skipped." in text
    assert data(store)["steps"]["read"]["item_counts"]["skipped"] == 2


def test_the_failures_of_an_item_that_a_later_list_dropped_still_count(store, tmp_path):
    def work(attempt):
        return (
            script(wrong("smudged"))(attempt) if (attempt.item, attempt.number) == ("c", 1) else 1
        )

    stage = Stage("s", work, each=script([*"abc"], [*"ab"]))
    run(store, stage)
    fsm.rollback(store, "r", "s")
    run(store, stage)

    report = data(store)
    [failure] = report["failure_analysis"]
    assert (failure["root_cause"], report["headline"]["with_failure"]) == ("smudged", 1)
    assert report["workflow_metrics"]["failure_recovery"]["total_retry_attempts"] == 1
    assert yaml.safe_load((tmp_path / "runs/r/state.yaml").read_text())["failure_analysis"]
    for format in FORMATS:
        assert_in_order(read(store, format), "s \u203a c", "attempt 1 failed", "smudged")


@pytest.mark.parametrize(("priced", "words"), [(0, "cost not known"), (2, "cost at least 2.00")])
def test_an_unpriced_model_is_never_free(store, priced, words):
    run(store, Stage("s", lambda attempt: attempt.spend(priced, 900, unpriced="mine-7b")))
    for text in everywhere(store):
        assert text.count(words) >= 2  # for the run, and for its stage
        assert "the price of mine-7b is not known" in text and "cost 0," not in text


def test_a_small_cost_at_its_limit_has_no_exponent(store):
    run(store, Stage("s", lambda _: [ask(1), ask(2)]), max_cost=0.00003)
    for text in everywhere(store):
        assert "has cost 0.00004, and max_cost is 0.00003" in text


BROKEN = fsm.Review("judge", script(wrong()), alternative=script(True))
DETOUR = Stage("i", script(wrong()), alternative=fsm.Alternative([Stage("j", fine)]))


@pytest.mark.parametrize(
    ("stage", "answer", "words"),
    [
        (
            Stage("s", script(wrong()), fallbacks=Fallback("b", fine, impact="low")),
            "",
            "fallback b",
        ),
        (
            Stage("s", tasks=[Task("a", fine), Task("b", script(wrong()), critical=False)]),
            "",
            "b failed",
        ),
        (Stage("s", fine, reviews=BROKEN), "", "s passed only by a gate's stand-in"),
        (Stage("s", fsm.Workflow("child", DETOUR)), "", "s took an alternative path"),
        (Stage("s", denied), "skip", "s was skipped"),
        (Stage("s", fine, verify=script(False)), "accept", "s was accepted by a person"),
    ],
)
def test_a_degraded_run_never_looks_clean(store, stage, answer, words):
    run(store, stage)
    if answer:
        fsm.resolve(store, "r", answer)

    status, page, report = everywhere(store)
    assert all(words in text for text in (status, page, report))
    assert status.startswith("Run r of flow is done, but degraded.")
    assert "flow degraded" in page and "Status: degraded" in report


def test_a_stage_that_was_not_wanted_is_no_shortfall(memory):
    run(memory, Stage("s", fine, when=script(False)))
    assert (view(memory, "r").standing, data(memory)["shortfalls"]) == ("done", [])


@pytest.mark.parametrize(
    "stage",
    [
        Stage("s", script(wrong(), "fine"), approval="after"),
        Stage("s", script(wrong())),
        Stage("s", script(wrong("ls, three times", "loop_detected"))),
    ],
)
def test_a_person_alone_meets_none_of_the_guides_terms(store, stage):
    run(store, stage)
    status, page, report = everywhere(store)

    assert not re.search(r"(?i)sisyphus|team.lead|approval_blocked", status + page + report)
    assert not re.search(r"(?i)\(A\)|approach [ABC]\b", status + page)


def test_a_score_under_a_stages_own_floor_keeps_its_colour(store):
    rated = {"rate": script(fsm.Rating(55, 80, 80)), "rollback": fsm.Rollback(score_below=60)}
    run(store, Stage("a", fine), Stage("b", fine, **rated))
    for text in everywhere(store):
        assert "55 (YELLOW)" in text and not re.search(r"\bRED\b", text)


def test_a_reports_commands_name_its_store(store):
    run(store, Stage("s", denied))
    paste(data(store)["escalation"]["options"][-1]["command"])
    assert fsm.load(store, "r").status == "aborted"


def test_a_number_among_the_items_is_not_taken_for_an_index(memory):
    run(memory, Stage("s", fine, each=lambda _: [1, 1]))
    assert [item.label for item in view(memory, "r").stages[0].parts] == ["value 1", "item 1"]


def test_an_answer_to_a_large_batch_is_told_once_and_is_no_second_attempt(memory):
    child = fsm.Workflow("child", [Stage("draft", fine, approval="after")])
    run(memory, batch := Stage("s", child, each=lambda _: list(range(21))))
    fsm.resolve(memory, "r", "approve", item="all", by="Ann", note="All read.")
    run(memory, batch)

    page = read(memory)
    assert_in_order(page, "Ann answered approve for items 0, 1,", "9 and 11 more", "All read.")
    assert not re.search("attempt 2|2 attempts", page)
    assert "disbands" not in read(memory, "markdown")
