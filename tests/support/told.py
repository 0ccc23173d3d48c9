"""A run whose story has a little of everything, and ways to read a report as a person would."""

import re
from html import unescape

import fsm
from fsm.adapters import open_store
from fsm.ports.read import View

KEY = "sk-proj-4f9aZ81kQ0bXw27LmNpR55tU"


@fsm.step
def ask(question):
    fsm.current_attempt().spend(0.00004, 120)
    return f"The answer to {question}."


@fsm.effect(key=lambda order, euros: order, lookup=lambda order, euros: None)
def refund(order, euros):
    return f"refund-{order}"


@fsm.effect(key=lambda to, api_key: to, lookup=lambda to, api_key: None)
def mail(to, api_key):
    return {"sent": to, "token": api_key}


def support(attempt):
    for number in range(1, 8):
        ask(f"question {number}")
        if number == 3:
            refund(attempt.inputs["order"], 40)
    mail("ann@example.com", KEY)
    return ask("a polite ending" if attempt.feedback else "an ending")


def is_polite(attempt):
    return fsm.Verdict("polite" in attempt.output, "it does not apologise")


def ticket(store):
    """Its process dies after the fifth question, and then its first answer is rejected."""
    flow = fsm.Workflow("support", [fsm.Stage("reply", support, verify=[is_polite])])

    with open_store("memory:") as scratch:
        fsm.run(flow, scratch, run_id="r", inputs={"order": 7, "api_key": KEY})
        whole = View.recorded(scratch, "r")
    cut = View.of(whole.lines[: whole.calls[5].event])
    store.append(cut.summary, cut.lines, expected=0)
    return fsm.run(flow, store, run_id="r")


def read(store, format="html"):
    """The words of the run "r"'s report on one line, without its markup."""
    text = fsm.report(store, "r", format=format)
    if format == "html":
        text = unescape(re.sub(r"(?s)<(style|script).*?</\1>|<[^>]+>", " ", text))
    else:
        text = re.sub(r"\\(.)|\*\*|^ *- (?:([A-Z][\w ]+):)?", r"\1\2", text, flags=re.MULTILINE)
    return " ".join(text.split())


def assert_in_order(text, *passages):
    for passage in passages:
        assert passage in text, (passage, text)
        text = text.partition(passage)[2]
