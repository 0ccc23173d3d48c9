"""The truth about each job, and a model that works it out from the conversation that it is sent.

It reads only the order's number and the tools' results, so no wording of feedback sways it.
"""

import json
import re

CALLS = 5
PAYMENTS = {1: "refund", 3: "voucher"}  # by their place among the calls
KINDS = tuple(PAYMENTS.values())
FLAWS = "misfit", "broken", "cut"


def cents_of(order, kind):
    return 100 * order + len(kind)


def page_of(order, page):
    return f"Page {page} of the history of order {order}."


def letter(order, receipts):
    return f"We are sorry about order {order}. Please keep {' and '.join(receipts)}."


def invoice(order):
    return {"order": order, "customer": f"Customer {order}", "cents": cents_of(order, "invoice")}


def order_in(messages):
    asked = (json.dumps(message["content"]) for message in messages if message["role"] == "user")
    return int(re.search(r"order (\d+)", next(asked))[1])


def _results(messages):
    return " ".join(json.dumps(m["content"]) for m in messages if m["role"] == "tool")


def _receipt(results, order, kind):
    found = re.findall(rf"receipt-{order}-{kind}-\d+", results)
    return found[-1] if found else None


def next_step(order, messages):
    """The first call that has no good result in the conversation, or `CALLS` for the letter."""
    results = _results(messages)

    def is_made(step):
        if step in PAYMENTS:
            return _receipt(results, order, PAYMENTS[step])
        return page_of(order, step) in results

    return next((step for step in range(CALLS) if not is_made(step)), CALLS)


def support(request, order, step, flaw, serial, rewords):
    """`serial` differs for each answer, as a real model's ids do."""
    if step == CALLS:
        results = _results(request["messages"])
        text = letter(order, [_receipt(results, order, kind) for kind in KINDS])
        return _choice(text, flaw and "cut")  # free text has no form to break
    if kind := PAYMENTS.get(step):
        note = f"Our mistake, as explained in draft {serial}" if rewords else "Our mistake"
        tool, arguments = "pay", {"kind": kind, "cents": cents_of(order, kind), "note": note}
    else:
        tool, arguments = "read_history", {"page": step}
    return _choice(_document({"order": order} | arguments, flaw), flaw, tool, serial)


def extraction(request, order, flaw, serial):
    """Answers through the tool that is offered for it, or else as text."""
    tool = next((tool["function"]["name"] for tool in request.get("tools", ())), None)
    return _choice(_document(invoice(order), flaw), flaw, tool, serial)


def _document(fields, flaw):
    text = json.dumps(fields | {"order": "the one above"} if flaw == "misfit" else fields)
    return text.replace(",", "", 1) if flaw == "broken" else text


def _choice(text, flaw, tool=None, serial=None):
    text = text[: len(text) * 2 // 3] if flaw == "cut" else text
    message = {"role": "assistant", "content": None if tool else text}
    if tool:
        function = {"name": tool, "arguments": text}
        message["tool_calls"] = [{"id": f"call_{serial}", "type": "function", "function": function}]
    ending = "length" if flaw == "cut" else "tool_calls" if tool else "stop"
    return {"index": 0, "message": message, "finish_reason": ending}
