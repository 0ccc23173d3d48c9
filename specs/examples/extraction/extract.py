"""Turns customers' messages into typed orders, with a model small enough for a laptop's CPU.

python extract.py ["a message" ...]
"""

import sys
import zlib
from functools import cache

from pydantic import BaseModel, PositiveInt
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer, set_seed

import fsm
from fsm.adapters import open_store

MESSAGES = [
    "Hi, this is Maria Lopez. Please send 3 desk lamps to our office in Lisbon.",
    "Order from Tom Baker: 12 coffee mugs, delivery to Leeds. Thanks!",
    "We have moved to Graz and need 40 folding chairs there by Friday. Regards, Eva Huber",
    "Kenji Mori called about invoice 2291. He wants 6 more keyboards, shipped to Osaka.",
    "Could you get 25 notebooks to Nairobi? They are for Amina Yusuf, who starts on 2 May.",
]


class Order(BaseModel):
    customer: str
    quantity: PositiveInt
    city: str


APPROACHES = {
    "extract": "Extract the order as JSON.",
    "copy": "Copy the person's name, the number of items and the city from the message into JSON.",
}
WORKED_EXAMPLE = [
    {"role": "user", "content": "Please send 5 chairs to Rome. Thanks, Ann Lee"},
    {"role": "assistant", "content": '{"customer": "Ann Lee", "quantity": 5, "city": "Rome"}'},
]
QUESTIONS = {
    "customer": "What is the name of the person?",
    "quantity": "How many items are ordered?",
    "city": "Which city is the order sent to?",
}


@cache
def load(name, kind):
    return AutoTokenizer.from_pretrained(name), kind.from_pretrained(name)


def chat(instructions, message, seed):
    tokenizer, model = load("HuggingFaceTB/SmolLM2-135M-Instruct", AutoModelForCausalLM)
    turns = [
        {"role": "system", "content": instructions},
        *WORKED_EXAMPLE,
        {"role": "user", "content": message},
    ]
    tokens = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
    set_seed(zlib.crc32(f"{message} {seed}".encode()))  # so that a run can be repeated
    [reply] = model.generate(**tokens, max_new_tokens=60, do_sample=True, temperature=0.5)
    return tokenizer.decode(reply[tokens.input_ids.shape[1] :], skip_special_tokens=True)


def short_answer(prompt):
    tokenizer, model = load("google/flan-t5-base", AutoModelForSeq2SeqLM)
    [reply] = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=12)
    return tokenizer.decode(reply, skip_special_tokens=True)


def ask(attempt):
    # Not `fsm.guidance(attempt)`: that quotes the rejected answer, which so small a model copies.
    instructions = f"{APPROACHES[attempt.approach]}\n\n{attempt.feedback}".strip()
    return chat(instructions, attempt.inputs["message"], seed=attempt.number)


def field_by_field(attempt):
    """Another model, which is asked one short question for each field."""
    message = attempt.inputs["message"]
    return {field: short_answer(f"{message}\n\n{asked}") for field, asked in QUESTIONS.items()}


def copied(attempt):
    """A schema cannot tell a name from an invented one. By now the output fits `Order`."""
    message, order = attempt.inputs["message"], attempt.output
    invented = [key for key in ("customer", "city") if not order[key] or order[key] not in message]
    return fsm.Verdict(not invented, f"Copy {' and '.join(invented)} from the message.")


STAGE = fsm.Stage(
    "order",
    ask,
    returns=Order,
    verify=[copied],
    approaches=APPROACHES,
    fallbacks=[fsm.Fallback("field-by-field", field_by_field)],
)


def main(messages):
    flow = fsm.Workflow("extract", [STAGE])
    with open_store("orders.db") as store:
        for message in messages:
            state = fsm.run(flow, store, inputs={"message": message})
            stage = state.stages["order"]
            print(f"{message}\n  {state.escalation or state.outputs['order']}")
            print(f"  {stage.outcome or state.status} at attempt {stage.attempts}: {state.run_id}")


if __name__ == "__main__":
    main(sys.argv[1:] or MESSAGES)
