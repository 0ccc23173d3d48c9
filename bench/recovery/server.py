"""The loopback provider and ledger of one batch. They alone inject faults and keep the counts.

A fault is drawn from the seed, the job, its step and how often that step has been asked for, so
all subjects meet the same ones. Only the rate limit and the outage depend on the time as well.
"""

import json
import math
import random
from collections import Counter, defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import cycle
from typing import Any, NamedTuple

from . import model

_TAKES = 0.2  # seconds of the batch's clock, for every reply but a model's answer
_BURST = 4  # requests that the rate limit lets through at once
_ERRORS = {
    403: ("permission_denied", "This project may not use the model."),
    429: ("rate_limit_exceeded", "Rate limit reached for requests."),
    500: ("server_error", "The server had an error while processing your request."),
    503: ("server_error", "The service is unavailable."),
}


class Reply(NamedTuple):
    body: Any
    status: int = 200
    takes: float = _TAKES
    kills: bool = False  # the client's process, while it waits for this
    retry_after: int = 0


class Server(HTTPServer):
    request_queue_size = 64
    timeout = 0.05

    def __init__(self, job, count, faults, seed, clock):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.job, self.faults, self.seed, self.clock = job, faults, seed, clock
        self.orders = range(101, 101 + count)
        self.requests = defaultdict(Counter)  # by order: how its model requests ended
        self.ledger = defaultdict(list)  # by order and kind: the receipt and cents of each entry
        self.is_killing = False  # a process can die only once, so a second kill is kept for later
        self.is_deployed = False
        self.unanswered = {}  # by order: the kind, if its last request paid and got no receipt
        self.refused_at = defaultdict(list)  # by order: when a doomed job got its error
        self._paying = {}  # by order: the kind of its last payment, and when the reply is due
        self._keys, self._draws = {}, Counter()
        self._back_at, self._tokens, self._filled_at = None, _BURST, 0.0

        chance, steps = random.Random(seed), range(model.CALLS + 1 if job == "agent" else 1)
        unused = iter(chance.sample(self.orders, count))
        # By order: the step from which a job gets only one error, and its status.
        self.doomed = {
            next(unused): (chance.choice(steps), status)
            for status in [403] * faults.forbidden + [500] * faults.failing
        }
        # An agent's kills fall in turn on a write that has been made, and on a model request.
        places = cycle([model.KINDS, steps] if job == "agent" else [steps])
        self._kills = {(next(unused), chance.choice(next(places))) for _ in range(faults.kills)}
        # A deploy falls on a model request, once that job has paid something.
        later = steps[min(model.PAYMENTS) + 1 :] or steps
        self._deploys = {(next(unused), chance.choice(later)) for _ in range(faults.deploys)}
        self._kills |= self._deploys

    def complete(self, request):
        order = model.order_in(request["messages"])
        step = model.next_step(order, request["messages"]) if self.job == "agent" else 0
        self.unanswered.pop(order, None)
        self._paying.pop(order, None)
        if refusal := self._refusal(order, step):
            self.requests[order][refusal.status] += 1
            return refusal
        chance = self._chance("answer", order, step)
        flaw = chance.choice(model.FLAWS) if chance.random() < self.faults.bad else None
        self.requests[order]["bad" if flaw else "good"] += 1
        serial = f"{order}_{self.requests[order].total()}"
        if self.job == "agent":
            choice = model.support(request, order, step, flaw, serial, self.faults.rewords)
        else:
            choice = model.extraction(request, order, flaw, serial)
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        body = {"id": serial, "object": "chat.completion", "created": 1, "model": request["model"]}
        body |= {"choices": [choice], "usage": usage}
        return Reply(body, takes=chance.uniform(1, 3), kills=self._kills_at(order, step))

    def history(self, request):
        return Reply(model.page_of(request["order"], request["page"]))

    def pay(self, request):
        """A key that has been seen gets its first receipt again. `None` is a lost reply."""
        order, kind, key = request["order"], request["kind"], request["key"]
        if (receipt := self._keys.get(key)) is None:
            receipt = f"receipt-{order}-{kind}-{len(self.ledger[order, kind]) + 1}"
            self.ledger[order, kind].append((receipt, request["cents"]))
            self._keys |= {key: receipt} if key else {}
        self.unanswered.pop(order, None)
        self._paying[order] = kind, self.clock.now + _TAKES
        if self._kills_at(order, kind):
            return Reply(receipt, kills=True)
        drawn = self._chance("write", order, kind).random()
        if drawn < self.faults.lost + self.faults.late_errors:
            self.unanswered[order] = kind
            return None if drawn < self.faults.lost else _error(500)
        return Reply(receipt)

    def find(self, request):
        entries = self.ledger[request["order"], request["kind"]]
        return Reply(entries[0][0] if entries else None)

    def killed(self):
        """The process has died, and the replies that were on their way are lost with it."""
        self.is_killing = False
        for order, (kind, due) in self._paying.items():
            if self.clock.now <= due:
                self.unanswered[order] = kind

    def _refusal(self, order, step):
        now = self.clock.now
        if self._back_at is None and order == self.orders[len(self.orders) // 2]:
            self._back_at = now + self.faults.outage
        if now < (self._back_at or 0):
            return _error(503)
        first, status = self.doomed.get(order, (math.inf, None))
        if step >= first:
            self.refused_at[order].append(now)
            return _error(status)
        if rate := self.faults.per_minute / 60:
            self._tokens = min(self._tokens + (now - self._filled_at) * rate, _BURST)
            self._filled_at = now
            if self._tokens < 1:
                return _error(429)._replace(retry_after=math.ceil((1 - self._tokens) / rate))
            self._tokens -= 1
        fails = self._chance("error", order, step).random() < self.faults.errors
        return _error(500) if fails else None

    def _chance(self, *about):
        self._draws[about] += 1
        return random.Random(repr((self.seed, about, self._draws[about])))

    def _kills_at(self, *place):
        if self.is_killing or place not in self._kills:
            return False
        self._kills.remove(place)
        self.is_killing = True
        self.is_deployed |= place in self._deploys
        return True


def _error(status):
    code, message = _ERRORS[status]
    return Reply({"error": {"message": message, "type": code, "code": code}}, status)


class _Handler(BaseHTTPRequestHandler):
    wbufsize = -1

    def handle(self):
        with suppress(ConnectionError):  # the client has been killed
            super().handle()

    def do_POST(self):
        server, length = self.server, int(self.headers.get("Content-Length", 1))
        routes = {
            "/v1/chat/completions": server.complete,
            "/history": server.history,
            "/pay": server.pay,
            "/find": server.find,
        }
        sent = self.rfile.read(length)
        if len(sent) < length or not (reply := routes[self.path](json.loads(sent))):
            return
        body = json.dumps(reply.body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(body)}
        headers |= {"X-Takes": reply.takes, "X-Kills": reply.kills}
        self.send_response(reply.status)
        for name, value in (headers | {"Retry-After": reply.retry_after}).items():
            if value:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
