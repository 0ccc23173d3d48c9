"""A shop's API on loopback, with two faults that real ones have.

It limits the rate of requests for orders, and each page repeats the last order of the page before.
"""

import json
import math
import random
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

PAGE, PAGES = 12, 5
LIMIT, WINDOW = 3, 2.0  # requests, in so many seconds

_dice = random.Random(7)
ORDERS = [
    {
        "id": 1000 + number,
        "region": _dice.choices(["North", "South", "West", "Unassigned"], [5, 4, 3, 2])[0],
        "amount": _dice.randrange(20, 400),
    }
    for number in range(PAGE * PAGES)
]


class Shop(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Api)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.served = []  # when each page went out

    def handle_error(self, request, client_address):
        """A client that was killed is no news here."""

    def seconds_to_wait(self):
        if len(self.served) < LIMIT:
            return 0
        return self.served[-LIMIT] + WINDOW - time.monotonic()


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/ledger":
            ledger = Counter()
            for order in ORDERS:
                ledger[order["region"]] += order["amount"]
            self.reply(200, ledger)
        elif (wait := self.server.seconds_to_wait()) > 0:
            self.reply(429, {"error": "too many requests"}, retry_after=math.ceil(wait))
        else:
            self.server.served.append(time.monotonic())
            page = int(self.path.removeprefix("/orders/"))
            orders = ORDERS[max(page * PAGE - 1, 0) : (page + 1) * PAGE]
            self.reply(200, {"orders": orders, "total": len(ORDERS), "last": page == PAGES - 1})

    def reply(self, status, body, retry_after=None):
        self.send_response(status)
        if retry_after:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
