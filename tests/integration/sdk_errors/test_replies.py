"""What a step gives back of an SDK's reply makes the same next request as the reply itself."""

import pytest
from anthropic.types import Message
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

import fsm

CHOICE = {"index": 0, "message": {"role": "assistant", "content": None, "reasoning": "Hm"}}
CHAT = {"id": "c", "object": "chat.completion", "created": 1, "model": "m"}
REPLIES = [
    (ChatCompletion, CHAT | {"choices": [CHOICE | {"finish_reason": "stop"}]}),
    (ChatCompletion, CHAT | {"choices": [CHOICE | {"finish_reason": "a word of its own"}]}),
    (Response, {"id": "r", "output": [{"type": "reasoning", "id": "rs", "summary": []}]}),
    (Message, {"id": "m", "role": "assistant", "content": [{"type": "text", "text": "Hi"}]}),
]


@pytest.mark.parametrize("mark", [fsm.step, fsm.effect])
@pytest.mark.parametrize(("kind", "sent"), REPLIES)
def test_a_reply_has_only_the_fields_that_its_provider_sent(memory, clock, mark, kind, sent):
    seen = []

    @mark
    def typed() -> list[kind]:
        return [kind.construct(**sent)]  # as the client does

    @mark
    def untyped():
        return kind.construct(**sent)

    def work(attempt):
        seen.extend([typed()[0].to_dict(), untyped()])
        if len(seen) == 2:
            raise ConnectionError

    assert fsm.run(fsm.Workflow("w", [fsm.Stage("a", work)]), memory).status == "done"
    assert seen == [sent] * 4
