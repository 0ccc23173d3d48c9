"""A support agent. Nothing in it retries, sleeps or catches an error.

`python agent.py SHOP_URL` starts the ticket, or carries on with it.
"""

import json
import sys
from dataclasses import dataclass
from urllib.request import urlopen

import fsm
from fsm.adapters import open_store

SHOP = sys.argv[1]


def post(path, **body):
    with urlopen(SHOP + path, json.dumps(body).encode(), timeout=30) as response:
        return json.load(response)


@fsm.step(uses=fsm.Service("model"))  # an answer is paid for once, and an outage is waited out
def ask_model(messages):
    return post("/model", messages=messages)


@fsm.step
def find_order(order):
    return post("/find_order", order=order)


def find_refund(order, why):
    return post("/find_refund", order=order)


@fsm.effect(key=lambda order, why: order, lookup=find_refund)  # once for each order
def refund(order, why):
    return post("/refund", order=order, why=why)


TOOLS = {"find_order": find_order, "refund": refund}


def agent(attempt):
    messages = [attempt.inputs["ticket"], fsm.guidance()]  # says why the last answer was rejected
    while "tool" in (answer := ask_model(messages)):
        messages += [answer, TOOLS[answer["tool"]](**answer["arguments"])]
    return answer["text"]


@dataclass
class Reply:
    to_customer: str
    euros_refunded: int


def states_what_was_paid(attempt):
    stated = attempt.output_as(Reply).euros_refunded
    paid = sum(effect.result["euros"] for effect in attempt.effects)
    return fsm.Verdict(stated == paid, f"the refund was {paid} euros, not {stated}")


support = fsm.Workflow(
    "support",
    [fsm.Stage("answer", agent, returns=Reply, verify=[states_what_was_paid])],
    notify=lambda escalation: post("/call_a_person", notice=escalation.notice),
)

with open_store("runs.db") as store:
    ticket = "My teapot, order 1042, arrived broken."
    state = fsm.run(support, store, run_id="ticket-1", inputs={"ticket": ticket})

print(state.escalation or state.outputs["answer"]["to_customer"])
