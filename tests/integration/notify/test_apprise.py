"""The real Apprise, against a loopback server."""

import json
import logging
import re
from pathlib import Path

import pytest

from support.command_line import invoke, offered, paste
from support.files import written
from support.http import Reply, refusing, serve

SECRET = "Zq7hunter2"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG, "apprise")


def flow_with(notify):
    run = "echo '403 Forbidden <!channel> @all **now**' >&2; exit 1"
    flow = {"name": "flow", "stages": [{"name": "post", "run": run}], "notify": notify}
    return str(written(Path(), json.dumps(flow), "flow.json"))


def hook(address, scheme="json"):
    return f"{address.replace('http', scheme)}/{SECRET}"


@pytest.mark.parametrize("whole", [True, False])
def test_a_url_from_the_environment_is_told_and_never_shown(whole, monkeypatch, caplog):
    with serve() as server:
        monkeypatch.setenv("HOOK", hook(server.url) if whole else SECRET)
        file = flow_with("$HOOK" if whole else hook(server.url).replace(SECRET, "${HOOK}"))
        invoke("check", file)
        assert server.count == 0
        result = invoke("run", file, "--id", "r", code=3)

    (request,) = server.requests
    sent = json.loads(request.body)
    assert request.path == f"/{SECRET}"
    assert sent["title"] == "PERMISSION_REQUIRED in run 'r' of 'flow'"
    assert "403 Forbidden" in sent["message"]
    paste(offered(sent["message"])["retry"])
    assert SECRET not in result.output + caplog.text + invoke("export", "r").stdout


def test_a_chat_gets_no_mention():
    with serve() as server:
        invoke("run", flow_with(hook(server.url, "mmost")), code=3)

    text = json.loads(server.requests[0].body)["text"]
    assert "Forbidden" in text and not {*"@<*"} & {*text}


def test_a_failure_is_tried_again_and_shown_without_the_url(clock, caplog):
    with serve(Reply(500, f"no {SECRET}")) as server, refusing() as closed:
        result = invoke("run", flow_with([hook(server.url), hook(closed)]), code=3)

    assert server.count == 3
    assert re.search(r"channel 1 was not told .* JSON failed: HTTP 500", result.stderr)
    assert re.search(r"channel 2 was not told .* JSON failed: no connection", result.stderr)
    assert SECRET not in result.output + caplog.text


@pytest.mark.parametrize("url", [f"nosuch://{SECRET}", f"slack:/{SECRET}", f"tgram://{SECRET}"])
def test_check_refuses_a_bad_url(url, caplog):
    stderr = invoke("check", flow_with(url), code=2).stderr

    assert "line 1: Apprise cannot use this URL" in stderr
    assert SECRET not in stderr + caplog.text


def test_the_manuals_example_is_valid(monkeypatch):
    page = Path(__file__).parents[3] / "docs/answers.md"
    written(Path(), "page_me = print", "paging.py")
    monkeypatch.setenv("SLACK_URL", "json://127.0.0.1:1/")

    invoke("check", str(written(Path(), re.search(r"(?s)```yaml\n(.*?)```", page.read_text())[1])))
