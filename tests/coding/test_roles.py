"""What an agent is told and gives in each role, and how it is defined."""

import json
import re
from pathlib import Path

import pytest

import fsm
from fsm.adapters import load_workflow, open_store
from fsm.adapters.coding import agent
from fsm.ports.read import view
from support.command_line import invoke
from support.files import workflow_of, written
from support.stand_in_agent import INIT, answers, calls, result, says

PAGE = Path(__file__).parents[2] / "docs/coding-agents.md"


def test_work_is_told_everything_on_stdin_and_its_words_stay_whole(program, run, tmp_path):
    (tmp_path / "task.md").write_text("Mend $(it).")
    program.will(answers("[]")).will(answers("Here:\n```json\n[1]\n```"))
    work = program.as_(prompt=None, prompt_file="task.md", args=["a b;$c", "", 3])
    schema = {"type": "array", "minItems": 1}
    stage = {"run": work, "instructions": "Be brief.", "returns": schema}

    state = run({"run": "echo plan"}, {"run": "echo design"}, stage, inputs={"ticket": 7})

    assert state.outputs["s3"] == [1]
    assert program.arguments()[6:] == ["a b;$c", "", "3"]
    order = r'Mend \$\(it\).*Be brief.*"ticket": 7.*s1:.*plan.*s2:.*design.*Feedback.*minItems'
    assert re.match(order, program.told(2), re.S)


def test_a_persons_note_reaches_the_reviewer_and_later_approaches(program, run, memory):
    for answer in "one", {"passed": True}, "two", {"passed": False, "reason": "no"}, "three":
        program.will(answers(answer))
    program.will(answers({"passed": True})).will(answers())
    reviews = [{"name": "r", "run": program.as_()}]
    stages = {"run": program.as_(), "reviews": reviews, "approval": "after"}, {"run": program.as_()}
    run(*stages)
    fsm.resolve(memory, "r", "retry", note="Also do X.")
    run(*stages)
    fsm.resolve(memory, "r", "approve")
    run(*stages)

    assert [program.told(n).count("Also do X.") for n in range(1, 8)] == [0, 0, 1, 1, 1, 1, 0]


def test_old_outputs_that_do_not_fit_are_pointed_to(program, run):
    program.will(answers(), then='cp "$FSM_CONTEXT" context')

    run({"run": "seq 1000 21000"}, {"run": "seq 30000 41000"}, {"run": program.as_()})

    assert ["21000" in program.told(), "41000" in program.told()] == [False, True]
    assert "$FSM_CONTEXT" in program.told()
    assert "21000" in (program.folder / "context").read_text()


def test_an_item_and_a_task_get_what_is_theirs(program, run):
    program.will(answers()).will(answers())
    tasks = [{"name": "a", "run": "echo from-a"}, {"name": "b", "run": program.as_(), "needs": "a"}]

    run({"each": "inputs.files", "run": program.as_()}, {"tasks": tasks}, inputs={"files": ["x"]})

    assert "<item>\nx\n</item>" in program.told(1)
    assert "from-a" in program.told(2)


def test_a_lead_names_the_task_to_redo_and_assignees_are_told(program, run):
    program.will(answers()).will(answers({"passed": False, "reason": "thin", "tasks": ["b"]}))
    program.will(answers()).will(answers({"passed": True, "tasks": ["nobody's"]}))
    tasks = [
        {"name": "a", "run": "true"},
        {"name": "b", "run": program.as_(), "assignees": ["Ada", "Ben"]},
    ]

    state = run({"tasks": tasks, "reviews": [{"name": "lead", "run": program.as_()}]})

    assert [task.attempts for task in state.stages["s1"].tasks.values()] == [1, 2]
    assert "out of: a, b." in program.told(2)
    assert "assigned to Ada" in program.told(1)


def test_an_agent_gives_the_score_for_min_score(program, run):
    program.will(answers({"score": 0.6})).will(answers({"score": 0.9}))
    check = {"min_score": {"run": program.as_(prompt="From 0 to 1."), "threshold": 0.8}}

    state = run({"run": 'printf %s "$FSM_FEEDBACK"', "verify": check})

    assert state.outputs["s1"] == "The claude score is 0.6; it must be at least 0.8."


def test_its_prompt_and_calls_are_noted_without_secrets(program, run, memory):
    secret = "sk-ant-api03-" + "aB3" * 20
    program.will(INIT, calls("1", got="x" * 9000, command=f"login {secret}", timeout=5), result())
    run({"run": program.as_()})

    prompt, call = view(memory, "r").notes("call")

    assert prompt["asked"].startswith("Mend it.")
    assert call["asked"] == {"command": "login [redacted]", "timeout": 5}
    assert len(call["result"]) < 2100


def test_one_python_handler_serves_in_every_role(program, memory):
    scores = {"factual_grounding": 90, "completeness": 80, "logical_coherence": 85}
    for answer in "draft", {"passed": True}, scores, "brouillon", {"passed": True}:
        program.will(answers(answer))
    it = agent("claude", lambda attempt: f"For {attempt.stage}.", command=[program.program])
    gates = {"forks": fsm.Fork("french", it), "reviews": fsm.Review("second", it)}

    state = fsm.run(fsm.Workflow("w", [fsm.Stage("s", it, verify=it, rate=it, **gates)]), memory)

    stage = state.stages["s"]
    assert (state.outputs, stage.forks) == ({"s": "draft"}, {"french": "brouillon"})
    assert stage.score == 80  # the lowest of the three
    assert all("<output>\ndraft" in program.told(start) for start in range(2, 6))
    assert "brouillon" in program.told(5)


def test_what_is_kept_of_its_work_is_words_and_not_events(program, tmp_path):
    secret = "sk-ant-api03-" + "aB3" * 20
    retry = {"type": "system", "subtype": "api_retry", "error_status": 529}
    program.will(INIT, says("Looking."), calls("1", command=f"login {secret}"), retry)
    program.will(INIT, calls("2", "Read", "no such file", failed=True, file_path="a"), result())
    store = f"sqlite:{tmp_path}/runs.db"
    with open_store(store) as opened:
        fsm.run(workflow_of(tmp_path, {"run": program.as_()}), opened, run_id="r")

    shown = invoke("output", "r", "--store", store).output

    assert "Looking.\n> Bash: login [redacted]\n(retrying after 529)\n" in shown
    assert "> Read: a\n! no such file\n" in shown
    assert "session_id" not in shown


def test_a_marginal_verdict_is_a_revision(program, run):
    program.will(answers({"passed": False, "reason": "a typo", "marginal": True}))
    program.will(answers({"passed": True}))

    state = run({"run": 'printf %s "$FSM_ATTEMPT $FSM_FEEDBACK"', "verify": program.as_()})

    assert re.match("1 .*a typo", state.outputs["s1"])


@pytest.mark.parametrize(
    "answer", ["Looks good!", {"passed": "maybe"}, {"reason": "fine"}, "draft"]
)
def test_no_verdict_breaks_the_gate_and_leaves_the_work_alone(answer, program, run):
    program.will(answers(answer)).will(answers({"passed": True}))

    state = run({"run": "printf draft", "verify": program.as_()})

    assert (state.status, state.stages["s1"].attempts, program.starts) == ("done", 1, 2)
    assert "not the JSON that was asked for" in program.told(2)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("agent: cloud, prompt: x", "claude"),
        ("agnet: claude, prompt: x", "did you mean 'agent'"),
        ("prompt: x", "needs 'agent'"),
        ("agent: claude", "either prompt or prompt_file"),
        ("agent: claude, prompt: x, prompt_file: flow.yaml", "either prompt or prompt_file"),
        ("agent: claude, prompt_file: gone.md", "gone.md: there is no such file"),
        ("agent: claude, prompt_file: empty.md", "is empty"),
        (r'agent: claude, prompt_file: "\e[2J"', "control characters"),
        ("agent: claude, prompt: x, args: --model opus", "args must be a list"),
        ("agent: claude, prompt: x, args: [--output-format=text]", "fsm sets the format"),
        ('agent: codex, prompt: x, command: "it\'s"', "cannot be split"),
        ("agent: codex, prompt: x, command: []", "must name a program"),
    ],
)
@pytest.mark.parametrize("key", ["run", "verify"])
def test_a_mistake_in_a_file_is_named_with_its_line(key, keys, said, tmp_path):
    written(tmp_path, "\n", "empty.md")
    path = written(tmp_path, f"name: w\nstages:\n  - name: s\n    {key}: {{{keys}}}\n")

    with pytest.raises(fsm.DefinitionError, match=f"line 4: .*{re.escape(said)}"):
        load_workflow(path)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"name": "gemini"}, "claude or codex"),
        ({"prompt": " "}, "a prompt must be"),
        ({"args": "--model opus"}, "a list of texts"),
        ({"args": ["--max-turns", 3]}, "a list of texts"),
        ({"args": ["\0"]}, "NUL"),
        ({"command": ""}, "must name a program"),
    ],
)
def test_a_mistake_in_python_is_refused_at_once(arguments, said):
    with pytest.raises(fsm.DefinitionError, match=said):
        agent(**{"name": "claude", "prompt": "x"} | arguments)


def test_files_know_every_agent():
    names = json.loads(invoke("check", "--schema").stdout)["$defs"]["agent"]["properties"]["agent"]
    with pytest.raises(fsm.DefinitionError, match=f"be {' or '.join(names['enum'])}, not"):
        agent("other", "x")


def test_the_pages_examples_define_workflows(tmp_path):
    examples = dict(re.findall(r"^```(\w+)\n(.*?)^```$", PAGE.read_text(), re.M | re.S))

    exec(examples["python"], names := {})

    assert repr(names["implement"].run) == "<agent codex>"
