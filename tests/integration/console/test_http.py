"""The console as a plain client meets it: the command, who is let in, bad input and limits."""

import html
import re
import signal
import socket
import sys

import pytest

import fsm
from fsm.adapters._console import app, run_pages
from support.command_line import invoke
from support.console import client_for, command, fails, form_of, outage, serving, words
from support.reported import left_waiting

FLOW = fsm.Workflow("flow", [fsm.Stage("work", fails("no key"))])


@pytest.fixture
def client(address, memory):
    fsm.run(FLOW, memory, run_id="r")
    with client_for(address) as client:
        yield client


def test_the_command_serves_a_new_store_on_loopback_and_ends_at_ctrl_c(tmp_path):
    with command(cwd=tmp_path) as (process, address), client_for(address) as client:
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{32}/", address)
        assert "To begin, write a starter workflow and run it: fsm init fsm run" in words(
            client.get("")
        )
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_the_command_says_why_it_cannot_serve(tmp_path, monkeypatch):
    def serve(*options):
        return invoke("serve", *map(str, options), code=None).output

    assert "typo.db" in serve("--store", tmp_path / "typo.db")
    assert not list(tmp_path.iterdir())
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on port {port}" in serve("--port", port, "--store", "memory:")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "fsm.adapters._console.server", raising=False)
    assert "pip install 'recovery-fsm[console]'" in serve("--store", "memory:")


def test_only_the_printed_address_lets_one_in(client, address, memory):
    root, token = address.rstrip("/").rsplit("/", 1)
    with serving(memory) as another:
        others = another.split("/")[3]

    for path in "/", "/runs", f"/{token[:-1]}/", f"/{token}x/", f"/{others}/", "/é/":
        response = client.get(root + path)
        assert (response.status_code, token in response.text) == (403, False)
    assert client.get("", headers={"Host": "localhost:9", "Origin": ""}).status_code == 200
    for name in "console.test", "127.0.0.1.console.test":
        headers = {"Host": name, "Origin": f"http://{name}"}
        assert client.get("", headers=headers).status_code == 403


def test_an_answer_must_come_from_a_page_of_the_console(client, memory):
    form = form_of(client)
    for origin in "http://console.test", "http://127.0.0.1:1", "null", "":
        assert client.post("resolve", data=form, headers={"Origin": origin}).status_code == 403
    assert fsm.load(memory, "r").status == "escalated"

    assert client.post("resolve", data=form).status_code == 303
    assert fsm.load(memory, "r").status == "running"


def test_no_get_changes_anything(client, memory):
    before, form = (
        (memory.read("r"), memory.shared_records()),
        form_of(client, sure="1", workflow="flow"),
    )

    assert {client.get(path, params=form).status_code for path in app._READING} == {200}
    assert {client.get(path, params=form).status_code for path in app._WRITING} == {405}
    assert (memory.read("r"), memory.shared_records()) == before


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("run?id=nobody", 404, "nobody"),
        ("run?id=nobo", 404, "Search for it"),
        ("answer", 400, "a run id must be text"),
        ("runs?status=fine", 400, "status must be one of"),
        ("runs?before=soon", 400, "'soon' is not a position in the list"),
        ("runs?workflow=%00", 400, "must not hold control characters"),
        ("overview?period=ever", 400, "the period must be one of"),
        ("output?id=r&stage=rest", 400, "the run has no stage 'rest'"),
        ("group?workflow=flow&signal=HANDOFF", 200, "None of these runs is waiting any more"),
    ],
)
def test_a_wrong_address_says_what_is_wrong(client, path, status, message):
    response = client.get(path)

    assert (response.status_code, message in words(response)) == (status, True)


def test_a_wrong_form_says_what_is_wrong_and_records_nothing(client, memory, monkeypatch):
    before = memory.read("r")
    for path, fields, message in [
        ("resolve", {"answer": "approve"}, "'Approve' does not fit this run"),
        ("resolve", {"answer": "maybe"}, "the answer must be one of"),
        ("resolve", {"by": " "}, "your name must be text that is not empty"),
        ("resolve", {"inputs": "[1]"}, "inputs"),
        ("resolve", {"inputs": "[" * 100_000}, "the inputs must be JSON"),
        ("resolve", {"seen": "junk"}, "the run has changed"),
        ("rollback", {"stage": "rest"}, "the stage must be one of work"),
        ("rollback", {"stage": "work", "item": "0"}, "it has no `each`"),
        ("resolve", {"answer": "write"}, "the output is empty"),
        ("resolve-group", {"answer": "write", "output": "x"}, "is for one run at a time"),
        ("resolve-group", {}, "no run is ticked"),
        ("resolve-group", {"run": ["x"] * 2000}, "the form cannot be read"),
    ]:
        response = client.post(path, data=form_of(client, **fields))
        assert (response.is_client_error, message in words(response)) == (True, True), message
    assert "cannot be read" in words(client.post("resolve", content=b"id=%ff"))
    monkeypatch.setattr(app, "MAX_FORM", 1 << 20)
    assert "over 1 MB" in words(client.post("resolve", data={"note": "x" * (1 << 20)}))
    assert memory.read("r") == before


def test_an_answer_to_an_earlier_run_with_the_same_id_is_refused(client, memory, clock):
    form = form_of(client)
    memory.delete("r")
    assert fsm.run(FLOW, memory, run_id="r").escalation.id == form["stop"]

    assert client.post("resolve", data=form).status_code == 409
    assert client.post("rollback", data=form | {"stage": "work", "sure": 1}).status_code == 409


def test_the_answers_are_worded_for_the_cause(client, memory):
    def offered(stage, run_id, **policy):
        fsm.run(fsm.Workflow("flow", [stage], fsm.Policy(**policy)), memory, run_id=run_id)
        page = client.get("answer", params={"id": run_id}).text
        return re.findall(r"<span><b>(.*?)</b>", page)

    def refuse(result):
        raise PermissionError("no key")

    @fsm.effect(undo=refuse)
    def post() -> int:
        return 1

    costly = fsm.Stage("s", lambda attempt: attempt.spend(cost=2), verify=[bool])
    posting = fsm.Stage("s", lambda _: post(), approval="after")

    assert offered(fsm.Stage("s", str, approval="before"), "a")[:2] == ["Approve", "Ask again"]
    assert offered(costly, "b", max_cost=1)[0] == "Go on"
    offered(posting, "c")
    fsm.resolve(memory, "c", "skip")
    assert offered(posting, "c") == ["Retry the undo", "Skip the undo", "Abort"]
    assert client.post("resolve", data=form_of(client, "c", answer="leave", sure=1)).is_redirect
    assert fsm.run(fsm.Workflow("flow", [posting]), memory, run_id="c").status == "done"


def test_one_run_shows_that_a_service_is_down_until_nobody_tries_it(address, memory, clock):
    outage(memory, clock, "patient", alone=True)

    with client_for(address) as client:
        assert "openai is down It first failed 2 min ago" in words(client.get(""))
        clock.advance(3600)
        page = words(client.get(""))

    assert ("is down" in page, "No worker is running for flow" in page) == (False, True)


def test_pages_hold_every_run_once_and_newest_first(any_store, clock):
    for number in range(104):
        fsm.start(FLOW, any_store, run_id=f"run {number:03}")
        clock.advance(number % 4 == 0)  # so that a page ends among runs that began together

    with serving(any_store) as address, client_for(address) as client:
        pages, path = [], "runs?activity=ready&workflow=flow&period=day"
        while path:
            page = client.get(html.unescape(path)).text
            pages.append(re.findall(r">run (\d+)<", page))
            path = "".join(re.findall(r'href="([^"]*)">Older', page))

    assert [len(page) for page in pages] == [50, 50, 4]
    assert [int(number) for page in pages for number in page] == list(range(103, -1, -1))


def test_long_output_shows_its_end(client, memory, tmp_path, monkeypatch):
    file = tmp_path / "flow.yaml"
    file.write_text("name: f\nstages: [{name: a, run: echo first}, {name: b, run: echo second}]")
    fsm.run(fsm.adapters.load_workflow(file), memory, run_id="s")
    monkeypatch.setattr(run_pages, "MAX_SHOWN", 8)

    page = words(client.get("output?id=s"))
    assert ("Only the end is shown" in page, "second" in page, "first" in page) == (1, 1, 0)
    assert "second" not in words(client.get("output?id=s&stage=a"))


def test_a_run_that_waits_for_a_message_says_so_and_is_not_in_the_inbox(address, memory):
    left_waiting(memory, fsm.Workflow("chat", [fsm.Stage("s", lambda _: fsm.receive("paid"))]))

    with client_for(address) as client:
        assert "No run needs an answer" in words(client.get(""))
        for page in "runs", "answer?id=r":
            assert "for a message on 'paid'" in words(client.get(page))


def test_one_call_can_be_denied_with_a_note(address, memory):
    pay = fsm.effect(approval=True)(lambda euros: euros)

    def work(_):
        with pytest.raises(fsm.Denied, match="too much"):
            pay(200)

    flow = fsm.Workflow("shop", [fsm.Stage("s", work)])
    fsm.run(flow, memory, run_id="r")
    with client_for(address) as client:
        assert re.search(r'value="deny" data-takes="" required>', client.get("answer?id=r").text)
        client.post("resolve", data=form_of(client, answer="deny", note="too much"))

    assert fsm.run(flow, memory, run_id="r").status == "done"
