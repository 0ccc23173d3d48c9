"""A shop and a scripted model on loopback. They make the trouble, and count what reaches them.

The shop has no defence against a second refund: it pays whenever it is asked.
"""

import json
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

ORDERS = {1042: {"item": "teapot", "euros": 40}}
OUTAGE = 4  # requests in a row; a stage has only three attempts


class Down(Exception):
    pass


class Shop(HTTPServer):
    """`see(who, what)` hears of each request. `trouble(name)` is called as each trouble begins."""

    def __init__(self, see, trouble):
        super().__init__(("127.0.0.1", 0), Api)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.see, self.trouble = see, trouble
        self.answered = Counter()  # how often the model answered each conversation
        self.failed = self.refunds_asked_for = self.people_called = 0
        self.refunds = []

    def model(self, messages):
        _ticket, guidance, *turns = messages
        if turns and self.failed < OUTAGE:
            if not self.failed:
                self.trouble("outage")
            self.failed += 1
            self.see("model", "503 Service Unavailable")
            raise Down
        self.answered[json.dumps(messages)] += 1
        feedback = next((line for line in guidance.splitlines() if "Feedback" in line), None)
        if not turns:
            if feedback:
                self.see("model", f'is told "{feedback}"')
            return self._call("find_order", order=1042)
        if turns[-2]["tool"] == "find_order":
            self.refunds_asked_for += 1
            return self._call("refund", order=1042, why="damaged" if feedback else "broken")
        return self._reply(turns[-1]["euros"], is_careful=bool(feedback))

    def _call(self, tool, **arguments):
        self.see("model", f"asks for {tool}({', '.join(map(repr, arguments.values()))})")
        return {"tool": tool, "arguments": arguments}

    def _reply(self, euros, is_careful):
        if not is_careful:
            self.trouble("bad answer")
            euros *= 10
        text = f"Sorry about your teapot. We have refunded {euros} euros."
        self.see("model", f'answers "{text}"')
        return {"text": json.dumps({"to_customer": text, "euros_refunded": euros})}

    def find_order(self, order):
        self.see("shop", "order {} is a {item}, for {euros} euros".format(order, **ORDERS[order]))
        return ORDERS[order]

    def refund(self, order, why):
        self.refunds.append(refund := {"order": order, "euros": ORDERS[order]["euros"], "why": why})
        self.see("shop", f"PAYS {refund['euros']} euros for order {order}")
        if len(self.refunds) == 1:
            self.trouble("kill")
        return refund

    def find_refund(self, order):
        found = next((refund for refund in self.refunds if refund["order"] == order), None)
        self.see("shop", f"is asked whether order {order} was refunded: {'yes' if found else 'no'}")
        return found

    def call_a_person(self, notice):
        self.people_called += 1
        self.see("shop", f"calls a person: {notice}")


class Api(BaseHTTPRequestHandler):
    ROUTES = "model", "find_order", "refund", "find_refund", "call_a_person"

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if (route := self.path.lstrip("/")) not in self.ROUTES:
            self.send_error(404)
            return
        try:
            answer = getattr(self.server, route)(**body)
        except Down:
            self.send_error(503)
            return
        with suppress(ConnectionError):  # the agent may have been killed
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass
