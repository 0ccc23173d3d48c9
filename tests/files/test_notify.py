"""`notify` in a file. Apprise itself is in tests/integration/notify."""

import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import fsm
from fsm.adapters import open_store
from support.command_line import execute, invoke, invoke_json, offered, paste
from support.files import written


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flow_with(notify):
    stages = "stages: [{name: post, run: 'true', approval: before}]"
    return str(written(Path(), f"name: flow\n{stages}\nnotify: {notify}"))


@pytest.mark.parametrize("store", ["my runs.db", "yaml:runs"])
def test_a_command_and_a_function_get_the_command_that_answers(store, monkeypatch):
    written(Path(), "def tell(e):\n  with open('called', 'w') as f: f.write(e.notice)", "paging.py")
    command = """cat > stdin; printf '%s\\n' "$FSM_NOTICE" > variable; env > env"""
    file = flow_with(f"\n- {command}\n- call: paging:tell\nremind_after: 4h")

    id = invoke_json("run", file, "--id", "r", "--store", store, code=3)["escalation"]["id"]

    notice = Path("stdin").read_text()
    assert notice == Path("variable").read_text() == Path("called").read_text() + "\n"
    assert "waits for approval" in notice
    told = {"FSM_RUN=r", f"FSM_ESCALATION={id}", "FSM_SIGNAL=APPROVAL_REQUIRED"}
    assert told <= set(Path("env").read_text().splitlines())
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert "is escalated" in paste(offered(notice)["status"]).stdout
    paste(offered(notice)["approve"])
    paste(offered(notice)["approve"], code=1)


def test_a_channel_that_fails_is_shown_until_it_has_been_told(clock):
    file = flow_with("['true', 'test -f up || { echo no route >&2; exit 7; }']")

    stderr = invoke("run", file, "--id", "r", code=3).stderr
    assert "notify channel 2 was not told of run 'r': CommandError: exit 7: no route" in stderr
    assert "channel 2 of notify has failed" in invoke("status", "r").stdout
    Path("up").touch()
    invoke("resume", "r", code=3)

    assert "notif" not in invoke("status", "r").stdout


@pytest.mark.slow
def test_status_says_that_a_driver_died_before_telling():
    execute("run", flow_with("kill -9 $PPID"), "--id", "r", code=-9)

    assert "Nobody has been notified yet" in invoke("status", "r").stdout


@pytest.mark.parametrize(
    ("notify", "message"),
    [
        ("json://127.0.0.1:1/s3cret", "recovery-fsm[notify]"),
        ("$FSM_TEST_UNSET", "FSM_TEST_UNSET, which is not set"),
        ("json://127.0.0.1:1/s3cret/${FSM_TEST_UNSET}", "FSM_TEST_UNSET, which is not set"),
        ("{url: 'json://127.0.0.1:1/s3cret'}", "a URL, a command or {call"),
        ("{call: 'nowhere:f'}", "no module 'nowhere'"),
        ("echo it's", "the shell cannot read"),
    ],
)
def test_mistakes(notify, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    monkeypatch.delitem(sys.modules, "fsm.adapters._apprise", raising=False)

    stderr = invoke("check", flow_with(notify), code=2).stderr

    assert "line 3" in stderr and message in stderr and "s3cret" not in stderr


WORDS = "@everyone <!channel> *a* _b_ `touch x` $(touch x) ';touch x;' [c](http://d) &amp; \x1b[2J"


def told_of(store, run_id, reason=WORDS + "\n# e\n  fsm resolve other abort"):
    def work(_):
        raise fsm.StageError("permission", reason)

    told = []
    flow = fsm.Workflow("<b>flow</b>", fsm.Stage("@here", work), notify=told.append)
    fsm.run(flow, store, run_id=run_id)
    return told[0].notice


@pytest.mark.parametrize("run_id", ["a_b é", "-x", "-@all 100% `id` <b>'é'</b>\\n"])
def test_users_words_stay_words_and_the_command_stays_exact(run_id):
    with open_store("runs.db") as store:
        notice = told_of(store, run_id)

    (paragraph,) = [token for token in MarkdownIt().parse(notice) if token.children]
    assert {token.type for token in paragraph.children} == {"text", "softbreak"}
    assert not {*"@<>`\x1b"} & {*notice} and "://" not in notice
    script = 'fsm() { printf "%s\\n" "$@"; }\n' + notice
    shell = subprocess.run(["sh", "-c", script], capture_output=True, text=True, timeout=60)
    words = shell.stdout.splitlines()
    assert not Path("x").exists()
    invoke(*words[: words.index("status")])
    assert invoke_json("list", "--store", "runs.db")[0]["status"] == "running"


def test_a_long_reason_is_cut_and_a_store_in_memory_has_no_command(memory):
    notice = told_of(memory, "r", "max_tokens " * 10_000)

    assert len(notice) < 800 and "max_tokens" in notice
    assert "fsm.resolve in its program" in notice and not offered(notice)


def test_an_aborted_run_offers_no_answer(memory):
    told_of(memory, "r")

    assert "takes no answer" in fsm.resolve(memory, "r", "abort").escalation.notice
