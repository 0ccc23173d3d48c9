"""The FastAPI page's service in two processes, with a model and a bank on loopback."""

import json
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

import fsm
from fsm.adapters import open_store
from support.provider import Said, providing

PAGE = Path(__file__).parents[3] / "docs" / "integrations" / "fastapi.md"


def model(number, body, name, ending):
    """Refunds the euros that the customer names, and then says what came of it."""
    last = body["messages"][-1]
    if last["role"] == "tool" or not last["content"].isdigit():
        return Said("id", name, f"[{last['content']}]", [], ending)
    call = f"call{number}", "refund", {"order": 7, "euros": int(last["content"])}
    return Said("id", name, "", [call], ending)


class Bank(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.refunds.append(asked["euros"])
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Service:
    """On a socket that we listen on, so that a request waits for the process to start."""

    def __init__(self, folder, environment, stack):
        self.socket = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        url = f"http://127.0.0.1:{self.socket.getsockname()[1]}"
        self.http = stack.enter_context(httpx.Client(base_url=url, timeout=120))
        self.where = {"cwd": folder, "env": os.environ | environment}
        self.start()
        stack.callback(self.kill)

    def start(self):
        fd = self.socket.fileno()
        command = [sys.executable, "-m", "uvicorn", "service:app", "--fd", str(fd)]
        self.process = subprocess.Popen(command, pass_fds=[fd], **self.where)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def say(self, number, text):
        self.http.put(f"/chats/ann/messages/{number}", json={"text": text}).raise_for_status()


class Browser:
    def __init__(self):
        self.text, self.last = "", "0"

    def reads(self, service, ending):
        headers = {"Last-Event-ID": self.last}
        with service.http.stream("GET", "/chats/ann/events", headers=headers) as response:
            lines = filter(None, response.iter_lines())
            for id, kind, data in zip(lines, lines, lines, strict=True):
                self.last, data = id.removeprefix("id: "), json.loads(data.removeprefix("data: "))
                self.text = "" if kind == "event: restart" else self.text + data
                if self.text.endswith(ending):
                    return True
        return False


def test_a_chat_goes_through_an_approval_a_webhook_a_restart_and_a_follow_up(tmp_path):
    [example] = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.S | re.M)
    (tmp_path / "service.py").write_text(example)
    with ExitStack() as stack:
        provider = stack.enter_context(providing())
        provider.say = model
        bank = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Bank))
        bank.refunds = []
        threading.Thread(target=bank.serve_forever, daemon=True).start()
        stack.callback(bank.shutdown)
        environment = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "made up"}
        environment["BANK_URL"] = f"http://127.0.0.1:{bank.server_port}"
        one, two = (Service(tmp_path, environment, stack) for _ in range(2))
        store, browser = stack.enter_context(open_store(tmp_path / "runs.db")), Browser()

        def decide(choice, **more):
            *_, stop = fsm.watch(store, "ann")
            query = {"escalation": stop.data["escalation"]["id"], **more}
            two.http.post(f"/chats/ann/refund/{choice}", params=query).raise_for_status()

        one.say(1, "Hello")
        two.say(1, "Hello")
        assert browser.reads(two, "[Hello]")
        two.say(2, "900")
        decide("deny", note="too much")
        assert browser.reads(one, "too much]")
        one.say(3, "150")
        list(fsm.watch(store, "ann"))
        (tmp_path / "service.py").write_text(example.replace('"2d"', '"10ms"'))
        for service in one, two:
            service.kill()
            service.start()
        decide("approve")
        for service in one, two:  # it may come before the refund is recorded
            news = {"chat": "ann", "order": 7, "id": "b1", "status": "paid"}
            service.http.post("/webhooks/bank", json=news).raise_for_status()
        assert browser.reads(one, "[paid]")
        assert browser.reads(two, "closed.")
        list(fsm.watch(store, "ann"))

        assert one.http.put("/chats/ann/messages/4", json={"text": "?"}).status_code == 409
    said = "[Hello][a person denied this call: too much][paid]Is all well with your order?"
    said += "This chat is now closed."
    assert (browser.text, bank.refunds, len(provider.requests)) == (said, [150], 5)
