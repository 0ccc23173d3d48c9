"""Escalations, metrics, users' text, and the command."""

import json
import shlex
import stat
from html.parser import HTMLParser

import attrs
import pytest
from markdown_it import MarkdownIt

import fsm
from fsm import Stage, Task, report
from fsm.adapters import open_store
from fsm.ports.read import view
from support.command_line import invoke
from support.reported import HTML, data, incident, run, script, wrong

pytestmark = pytest.mark.usefixtures("clock")
fine = script("fine")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        self.text += text


def figures(store, run_id="r"):
    return data(store, run_id)["workflow_metrics"]["failure_recovery"]


def five_stages(store, clock, run_id="r"):
    def work(failures):
        return script(*[wrong()] * failures, "fine", clock=clock, seconds=360)

    stages = [Stage(f"s{n}", work(failures)) for n, failures in enumerate([0, 1, 0, 2, 0])]
    run(store, *stages, run_id=run_id)


def test_both_rates(any_store, clock):
    five_stages(any_store, clock)
    expected = {
        "total_stages": 5,
        "stages_with_retries": 2,
        "total_retry_attempts": 3,
        "successful_recoveries": 2,
        "escalations": 0,
        "sisyphus_budget_exhaustion": 0,
        "recovery_rate": "100%",
        "retry_success_rate": "67%",
        "average_retry_time": "6 minutes",
    }
    assert figures(any_store).items() >= expected.items()


def test_with_no_retry_there_is_no_rate(memory):
    run(memory, Stage("s", fine))
    assert figures(memory)["recovery_rate"] is None
    assert "- **Recovery rate**: n/a" in report(memory, "r")
    assert "Nothing has needed a decision." in report(memory, "r")


@pytest.mark.parametrize(("part", "rate"), [(0, "0%"), (1, "1%"), (999, "99%"), (1000, "100%")])
def test_a_rate_is_not_rounded_to_all_or_none(memory, monkeypatch, part, rate):
    run(memory, Stage("s", script(wrong(), "fine")), run_id="alone")
    run(memory, Stage("s", script(wrong())), run_id="stopped")
    briefs = {brief.run_id: brief for brief in memory.select_briefs()}
    many = [briefs["alone"]] * part + [briefs["stopped"]] * (1000 - part)
    monkeypatch.setattr(memory, "select_briefs", lambda **_: many)
    assert view(memory).headline["recovered_share"] == rate


def test_a_team_that_defers_its_retried_task_has_not_recovered(memory):
    run(memory, Stage("s", tasks=[Task("a", fine), Task("b", script(wrong()), critical=False)]))
    assert (figures(memory)["recovery_rate"], figures(memory)["deferred_tasks"]) == ("0%", 1)


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0, "0 seconds"), (0.0124, "0.012 seconds"), (60, "1 minute"), (129_600, "1.5 days")],
)
def test_durations(memory, clock, seconds, words):
    run(memory, Stage("s", script(wrong(), "fine", clock=clock, seconds=seconds)))
    assert figures(memory)["average_retry_time"] == words


def test_across_a_store_with_one_run_damaged_and_one_just_deleted(memory, clock, monkeypatch):
    five_stages(memory, clock, "a")
    five_stages(memory, clock, "b")
    run(memory, Stage("s1", script(wrong("still wrong"))), run_id="c")
    summary = memory.list()[0]
    memory.append(attrs.evolve(summary, run_id="bad", version=1), ["{}"], expected=0)
    listing = [*memory.list(), attrs.evolve(summary, run_id="gone")]
    monkeypatch.setattr(memory, "list", lambda: listing)
    found = data(memory, None)
    assert (found["runs"], found["statuses"]) == (3, {"done": 2, "blocked": 1})
    assert figures(memory, None)["recovery_rate"] == "80%"
    worst = {"stage": "s1", "failures": 5, "runs": 3, "recovered_runs": 2, "latest_run": "c"}
    assert found["failure_analysis"][0].items() >= worst.items()
    assert [run["run_id"] for run in found["unreadable"]] == ["bad"]
    for format in "markdown", "html":
        assert "damaged at event 1" in report(memory, format=format)


def test_an_empty_store(memory):
    assert "Nothing has failed." in report(memory)


def test_wrong_calls(memory, monkeypatch):
    with pytest.raises(fsm.RunNotFoundError):
        report(memory, "r")
    with pytest.raises(fsm.DefinitionError, match="format"):
        report(memory, "r", format="pdf")
    with pytest.raises(fsm.DefinitionError, match="open_store"):
        report("runs.db", "r")
    monkeypatch.setattr(memory, "read", lambda run_id: [])
    with pytest.raises(fsm.CorruptRunError):
        report(memory, "r")


def test_both_forms_of_an_escalation(memory):
    run(memory, Stage("s", script(wrong("first line\nsecond line")), max_attempts=12))
    forms = data(memory)["escalation"]["messages"]
    heading, *lines = forms["short"].splitlines()
    assert heading == "RECOVERY ESCALATION"
    short = dict(line.split(": ", 1) for line in lines)
    assert list(short) == ["Failure class", "Observed", "Attempted", "Status", "Request"]
    assert short["Observed"] == "first line second line"
    assert short["Attempted"].startswith("2 earlier; attempt 3: FAIL")
    for part in (
        "**Stage**: s",
        "**Attempt Count**: 12/12",
        "2. Approach B (take the feedback as a constraint) → FAIL (first line<br>second line)",
        "- Classification: logic",
        "- Diagnosis: first line",
        "- Blocker: The round's attempts are spent.",
        "**Request**: a fix",
        "- Option 4:",
        "**Evidence**: `steps[s]`",
    ):
        assert part in forms["long"]
    assert all(form in report(memory, "r") for form in forms.values())


def test_an_aborted_run_offers_nothing(memory):
    run(memory, Stage("s", fine, approval="before"))
    fsm.resolve(memory, "r", "abort")
    stop = data(memory)["escalation"]
    assert (stop["options"], stop["request"]) == ([], "nothing: the run is aborted")
    assert "**Approaches Tried**: none" in stop["messages"]["long"]
    assert figures(memory)["escalations"] == 1


@pytest.mark.parametrize("run_id", ["r", "-it's $HOME"])
@pytest.mark.parametrize("option", range(4))
def test_each_options_command_works(tmp_path, monkeypatch, run_id, option):
    monkeypatch.setenv("FSM_STORE", location := f"yaml:{tmp_path}/runs")
    with open_store(location) as store:
        task = Task("a task", fine, verify=[script(False)])
        run(store, Stage("s", tasks=[task]), run_id=run_id)
        offered = data(store, run_id)["escalation"]["options"][option]
        words = shlex.split(offered["command"])[1:]
        invoke(*words)
        answers = [e for e in data(store, run_id)["decisions"] if e["kind"] == "answer"]
    assert [answer["details"]["choice"] for answer in answers] == [offered["choice"]]


NAME = "<b>*a*</b> `b` | _c_ [d](e) &amp; ~~f~~ \\ #"
REASON = f"{HTML}\n# head\n```\n![x](http://example.invalid/x) \x1b[31m\u202e"


def unruly_run(store):
    task = Task(NAME, script(HTML + "\x1b"), verify=[script(fsm.Verdict(False, REASON))])
    fsm.run(fsm.Workflow(NAME, [Stage(NAME, tasks=[task])]), store, run_id=NAME)


def test_users_text_stays_text_in_markdown(memory):
    unruly_run(memory)
    text = report(memory, NAME)
    page = Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))
    assert not {"img", "script", "b", "em", "s"} & set(page.tags)
    assert page.tags.count("h1") == 1
    assert "a" not in page.tags
    assert page.text.startswith(f"Run {NAME}\n")
    assert f"Diagnosis: {HTML}# head" in page.text
    assert not {"\x1b", "\u202e"} & set(text)


def test_users_text_stays_text_in_html(memory):
    unruly_run(memory)
    html = report(memory, NAME, format="html")
    page = Page(html)
    assert "img" not in page.tags
    assert page.tags.count("script") == 2
    assert HTML + "\\x1b" in page.text
    assert not {"\x1b", "\u202e"} & set(html)


@pytest.fixture
def command(tmp_path, clock, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_store("runs.db") as store:
        incident(store, clock)
    return lambda *words, code=0: invoke("report", *words, "--store", "runs.db", code=code)


def test_the_command_prints(command):
    assert command("r").stdout.startswith("# Run r\n")
    assert command().stdout.startswith("# All runs\n")
    assert json.loads(command("r", "--json").stdout)["status"] == "blocked"
    assert command("r", "--format", "html").stdout.startswith("<!doctype html>")


def test_the_command_writes_a_private_file_in_the_format_of_its_name(command, tmp_path):
    assert command("r", "-o", "r.html").stdout == ""
    assert (tmp_path / "r.html").read_text("utf-8").startswith("<!doctype html>")
    assert stat.S_IMODE((tmp_path / "r.html").stat().st_mode) == 0o600
    told = json.loads(command("r", "-o", "r.md", "--json").stdout)
    assert told == {"path": "r.md", "format": "markdown"}


def test_the_command_refuses_and_keeps_an_old_file(command, tmp_path):
    (tmp_path / "old.md").write_text("old")
    command("nothing", "-o", "old.md", code=1)
    assert (tmp_path / "old.md").read_text() == "old"
    command("r", "--json", "--format", "html", code=2)
    assert "missing/r.md" in command("r", "-o", "missing/r.md", code=1).stderr
