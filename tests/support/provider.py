"""A model provider on loopback that speaks chat, Responses, Messages and Gemini, streamed and not.

Its model does what the prompt says. "Do a 1, b 2 + b 3." calls `a(order=1)`, and then `b` twice at
once. A call counts as made once the conversation has a text like `<a 1 ok>`, and the answer lists
those. `trouble(n)` says what is wrong with the nth request:

- a status, or bytes to send as the body
- "drop" closes the connection, and "break" ends a stream half way
- "error" fails in the body, after a 200
- "length", "filter", "refusal" or "context" is how the answer ends
"""

import json
import re
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

INPUT, CACHED, OUTPUT = 1000, 200, 100  # the tokens of every reply; the cached are among the input
ERROR = {"error": {"code": 500, "type": "api_error", "message": "Internal server error"}}


class Said(NamedTuple):
    id: str
    model: str
    text: str
    calls: list  # of (id, name, arguments)
    ending: str


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def thread_of(body):
    return body.get("thread", {}).get("previous_message_id")


# --- Each gives a reply whole, and as events


def chat(said, body):
    head = {"id": said.id, "object": "chat.completion", "created": 1, "model": said.model}
    usage = {"prompt_tokens": INPUT, "completion_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
    usage["prompt_tokens_details"] = {"cached_tokens": CACHED}
    ending = {"length": "length", "filter": "content_filter"}.get(said.ending, "stop")
    field = "refusal" if said.ending == "refusal" else "content"
    message = {"role": "assistant", field: said.text or None}
    deltas = [{"role": "assistant"}, *({field: half} for half in halves(said.text) if half)]
    for index, (id, name, arguments) in enumerate(said.calls):
        call, text = {"id": id, "type": "function"}, json.dumps(arguments)
        whole = call | {"function": {"name": name, "arguments": text}}
        message.setdefault("tool_calls", []).append(whole)
        pieces = [call | {"function": {"name": name, "arguments": ""}}]
        pieces += [{"function": {"arguments": half}} for half in halves(text)]
        deltas += [{"tool_calls": [piece | {"index": index}]} for piece in pieces]
    choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": ending}]
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [choice | {"index": 0}]} for choice in choices]
    events += [chunk | {"choices": [], "usage": usage}] * ("stream_options" in body)
    choice = {"index": 0, "message": message, "finish_reason": ending}
    return head | {"choices": [choice], "usage": usage}, [*events, "[DONE]"]


def responses(said, body):
    head = {"id": said.id, "object": "response", "created_at": 1, "model": said.model}
    head |= {"status": "in_progress", "output": [], "background": body.get("background", False)}
    text = {"type": "output_text", "text": said.text, "annotations": []}
    part = {"type": "refusal", "refusal": "No."} if said.ending == "refusal" else text
    message = {"type": "message", "id": "m", "role": "assistant", "content": [part]}
    output = [message] * bool(said.text) + [
        {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
        for id, name, arguments in said.calls
    ]
    usage = {"input_tokens": INPUT, "output_tokens": OUTPUT}
    usage["input_tokens_details"] = {"cached_tokens": CACHED}
    whole = head | {"status": "completed", "output": output, "usage": usage}
    if why := {"length": "max_output_tokens", "filter": "content_filter"}.get(said.ending):
        whole |= {"status": "incomplete", "incomplete_details": {"reason": why}}
    if said.ending == "error":
        whole |= {"status": "failed", "error": {"code": "server_error", "message": "Sorry."}}
    events = [("created", {"response": head})]
    for index, item in enumerate(output):
        at = {"output_index": index, "content_index": 0, "item_id": "m", "logprobs": []}
        if item is message:
            events += [("output_item.added", at | {"item": item | {"content": []}})]
            events += [("content_part.added", at | {"part": text | {"text": ""}})]
            events += [("output_text.delta", at | {"delta": half}) for half in halves(said.text)]
        else:
            events += [("output_item.added", at | {"item": item})]
    events += [(whole["status"], {"response": whole})]
    return whole, [{"type": f"response.{kind}", "sequence_number": 0} | e for kind, e in events]


def messages(said, body):
    head = {"id": said.id, "type": "message", "role": "assistant", "model": said.model}
    usage = {"input_tokens": INPUT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1}
    endings = {"length": "max_tokens", "context": "model_context_window_exceeded"}
    usual = "tool_use" if said.calls else "end_turn"
    ending = {"stop_reason": (endings | {"refusal": "refusal"}).get(said.ending, usual)}
    content = [{"type": "text", "text": said.text}] * bool(said.text)
    content += [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in said.calls]
    events = [{"type": "message_start", "message": head | {"content": [], "usage": usage}}]
    for index, block in enumerate(content):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [("text", "text", half) for half in halves(said.text)]
        else:
            pieces = halves(json.dumps(block["input"]))
            empty, deltas = {"input": {}}, [("input_json", "partial_json", p) for p in pieces]
        steps = [("start", {"content_block": block | empty})]
        steps += [("delta", {"delta": {"type": f"{t}_delta", key: p}}) for t, key, p in deltas]
        steps += [("stop", {})]
        events += [{"type": f"content_block_{kind}", "index": index} | e for kind, e in steps]
    last = {"output_tokens": OUTPUT}
    events += [{"type": "message_delta", "delta": ending, "usage": last}, {"type": "message_stop"}]
    return head | ending | {"content": content, "usage": usage | last}, events


def gemini(said, body):
    def reply(parts, tokens=1, **ending):
        usage = {"promptTokenCount": INPUT, "cachedContentTokenCount": CACHED}
        usage |= {"candidatesTokenCount": tokens}
        usage["candidatesTokensDetails"] = [{"modality": "TEXT", "tokenCount": tokens}]
        candidate = {"content": {"role": "model", "parts": parts}, **ending}
        return {"candidates": [candidate], "modelVersion": said.model, "usageMetadata": usage}

    ending = {"length": "MAX_TOKENS", "filter": "SAFETY"}.get(said.ending, "STOP")
    calls = [{"functionCall": {"name": name, "args": args}} for _, name, args in said.calls]
    first, *rest = [{"text": half} for half in halves(said.text) if half] + calls
    whole = reply([{"text": said.text}] * bool(said.text) + calls, OUTPUT, finishReason=ending)
    return whole, [reply([first]), reply(rest, OUTPUT, finishReason=ending)]


APIS = {"/chat/completions": chat, "/responses": responses, "/messages": messages, "ontent": gemini}


class Provider(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.lock = [], threading.Lock()
        self.trouble = lambda number: None
        self.preface = ""  # what the model says before its calls
        self.rewords = True  # its calls have a `why` that is never the same
        self.mid_stream = lambda: None  # is called once a stream's first words are sent
        self.conversations, self.in_background = {}, {}  # by a response's id

    def fail(self, troubles):
        self.trouble = troubles.get

    def say(self, number, body, model, ending):
        """`None` if a call lacks its result or a result its call, which real providers refuse."""
        before = self.conversations.get(body.get("previous_response_id") or thread_of(body), "")
        text, id = before + json.dumps(body), f"resp_{number}"
        is_prose = "Calling tools" in text  # as smolagents words its turns
        if not is_prose and set(Counter(re.findall(r"call_\d+_\d+", text)).values()) - {2}:
            return None
        results = dict.fromkeys(re.findall(r"<\w+ \d+ [\w ]+>", text))
        plan = "".join(re.findall(r"Do ((?:\w+ \d+(?:, | \+ )?)+)\.", text)[-1:])
        turns = (re.findall(r"(\w+) (\d+)", turn) for turn in plan.split(","))
        left = ([call for call in turn if "<{} {} ".format(*call) not in text] for turn in turns)
        why = {"why": f"take {number}" if self.rewords else "asked"}
        calls = [(name, {"order": int(n)} | why) for name, n in next(filter(None, left), ())]
        answer = " ".join(["Done:", *results, *["Sorry."] * ("apologise" in text)])
        answer = '{"total": 12}' if "total" in text else answer
        if not calls and '"final_answer"' in text:
            calls = [("final_answer", {"answer": answer})]
        calls = [(f"call_{number}_{i}", *call) for i, call in enumerate(calls)]
        self.conversations[id] = text + " ".join(call[0] for call in calls)
        return Said(id, model, self.preface if calls else answer, calls, ending)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """A background response is finished at the second look."""
        looks = self.server.in_background.get(self.path.rpartition("/")[2], [{"data": []}])
        self.send(200, looks.pop(0) if looks[1:] else looks[0])

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        path, _, query = self.path.partition("?")
        with server.lock:
            server.requests.append(body)
            trouble = server.trouble(number := len(server.requests))
        model = body.get("model") or path.rpartition("/")[2].partition(":")[0]
        is_stream = body.get("stream") or "alt=sse" in query
        if (thread := thread_of(body)) and not server.conversations.get(thread):
            error = {"message": "No.", "details": {"error_code": "thread_not_found"}}
            return self.send(404, {"error": error})
        if isinstance(trouble, int):
            message = "unknown field: stream_options" if trouble == 422 else "No."
            return self.send(trouble, {"error": {"code": trouble, "message": message}})
        if isinstance(trouble, bytes):
            return self.send(200, trouble, is_stream and trouble.startswith(b"data:"))
        if trouble == "drop":
            return None
        if not (said := server.say(number, body, model, trouble)):
            return self.send(400, {"error": {"message": "tool calls and results do not match"}})
        whole, events = next(api for end, api in APIS.items() if path.endswith(end))(said, body)
        if body.get("background"):
            server.in_background[said.id] = [events[0]["response"], whole]
            return self.send(200, events[0]["response"] | {"status": "queued"})
        if not is_stream:
            return self.send(200, ERROR if trouble == "error" else whole)
        return self.stream(events, halves(said.text)[0], trouble)

    def stream(self, events, first_words, trouble):
        self.send(200, b"", is_events=True)
        for event in events:
            self.send_event(event)
            if first_words and json.dumps(first_words) in json.dumps(event):
                first_words = ""
                self.server.mid_stream()
                if trouble == "error":
                    self.send_event({"type": "error"} | ERROR)
                if trouble in ("break", "error"):
                    return

    def send_event(self, event):
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        data = event if isinstance(event, str) else json.dumps(event)
        self.wfile.write(f"{name}data: {data}\n\n".encode())

    def send(self, status, body, is_events=False):
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if is_events else "application/json")
        self.send_header("x-request-id", "secret-of-the-reply")
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def handle(self):
        with suppress(ConnectionError):  # the client has left, or was killed
            super().handle()

    def log_message(self, *_):
        pass


@contextmanager
def providing():
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield provider
        finally:
            provider.shutdown()
