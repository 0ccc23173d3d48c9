"""A chat whose key expires in the middle."""

import pytest

import fsm
from support import shop
from support.loops import Chat


@pytest.mark.parametrize("refused", [3, 4, 5])
def test_a_retry_pays_for_no_earlier_turn_again(provider, memory, clock, refused):
    loop = Chat(provider.url)

    def chat(attempt):
        talk = []
        while text := fsm.receive("customer", timeout="1h"):
            talk.append({"role": "user", "content": text})
            loop(talk)

    flow = fsm.Workflow("w", [fsm.Stage("s", chat)])
    fsm.start(flow, memory, run_id="r")
    for message in "Hello.", "Do ship 1.", "Do ship 2.":
        fsm.send(memory, "r", "customer", message)
    provider.fail({refused: 401})
    assert fsm.run(flow, memory, run_id="r").escalation.kind == "permission"
    fsm.resolve(memory, "r", "retry")

    assert fsm.run(flow, memory, run_id="r").status == "done"
    assert (shop.made(), len(provider.requests)) == (["ship 1", "ship 2"], 5 + 1)
