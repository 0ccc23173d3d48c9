"""A mistake is refused with its file, line and cause, and so is a file past a limit."""

import json
import subprocess
import sys

import pytest
import yaml
from hypothesis import HealthCheck, given, settings, strategies as st

import fsm
from support.files import EVERYTHING, written

HEAD = "name: f\nstages:\n  - name: s\n"

IN_A_STAGE = [  # these begin on line 4
    ("verfy: x", 4, "unknown key 'verfy' in the stage; did you mean 'verify'?"),
    ("Run: x", 4, "did you mean 'run'?"),
    ("zzz:\n  - 1", 4, "unknown key 'zzz' in the stage; there are: name, run"),
    ("run: a\nrun: b", 5, "the key 'run' is repeated from line 4"),
    ("max_attempts: 2.9", 4, "max_attempts must be a whole number of 1 or more, not 2.9"),
    ("max_attempts: true", 4, "not 'true'"),
    ("max_attempts: 0", 4, "1 or more, not 0"),
    ("max_attempts: [1]", 4, "must be a single value, not a list"),
    ("timeout: 0s", 4, "above 0"),
    ("timeout: 1:30", 4, "timeout must be seconds, or have a unit"),
    ("idempotent: nope", 4, "idempotent must be true or false, not 'nope'"),
    ("approval: befor", 4, "approval cannot be 'befor'; did you mean 'before'?"),
    ("approaches: [a, null]", 4, "put 'null' in quotes"),
    ("approaches: []", 3, "approaches must not be empty"),
    ("rollback: gate", 4, "rollback must be a mapping"),
    ("run: ! grep -q x", 4, "YAML takes '!' for a tag; put the whole value in quotes"),
    ("run: !!python/object/apply:os.getcwd []", 4, "for a tag"),
    ("run: [ -f x ]", 4, "put it in quotes"),
    ("verify: [ -f x ]", 4, "put it in quotes"),
    ("verify:\n- grep -q Total: 3", 5, "no built-in check 'grep -q Total'; if this is a command"),
    ("verify:\n- grep -q a\n  - grep -q b", 6, "it continues the value above"),
    ("run: echo Total: 3", 4, "quote a value that holds ': '"),
    ("run: grep ' # x' file", 4, 'the shell cannot read "grep \'"'),
    ('run: "a\\0b"', 4, "cannot hold a NUL"),
    ("run: a\x1bb", 4, "the control character '\\x1b'"),
    ("run: " + "x" * 100_001, 4, "longer than the limit"),
    ("run: 'open\nrate: x", 5, "that began on line 4"),
    ("run: *nowhere", 4, "the alias '*nowhere' has no finished anchor"),
    ("verify: &loop [*loop]", 4, "no finished anchor"),
    ("<<: text", 4, "<< merges mappings, not 'text'"),
    ("run: {{ name }}", 4, "a key must be text, not a mapping"),
    ("run: {cal: x}", 4, "did you mean 'call'?"),
    ("run: ' '\nverify: [' ']", 5, "each of verify cannot be ' '"),
    ("run: {agent: claude, prompt: a, command: [[]]}", 4, "must be a single value"),
    ("run: {workflw: a.yaml}", 4, "did you mean 'workflow'?"),
    ("returns: Order", 4, "returns must be a JSON Schema or a type as module:Name"),
    ("verify: {}", 4, "needs 'call'"),
    ("output: x.md", 3, "run must be a command"),
    ('run: x\noutput: "a\\nb"', 5, "output must not hold control characters"),
    ("verify: {section: [a]}", 4, "did you mean 'sections'?"),
    ("verify: user_story", 4, "no command 'user_story'; did you mean the check 'user_stories'?"),
    ("verify: min_length 300", 4, "did you mean the check 'min_length: ...'?"),
    ("verify: min_length:300", 4, "did you mean the check 'min_length: ...'?"),
    ("verify: {covers_requirements: brif}", 4, "no stage or task is named 'brif'"),
    ("verify:\n- sections: Summary, Sources", 5, "put it in [brackets] if it is a list"),
    ("approaches: quick, deep", 4, "put it in [brackets] if it is a list"),
    ("verify: sections", 4, "the check sections needs 'names'"),
    ("verify: {sections: false}", 4, "to turn a check off, take it out"),
    ("verify: {user_stories: 3}", 4, "user_stories cannot be '3'"),
    ("verify: {min_length: 3, length: 4}", 4, "given 'length' twice"),
    ("verify: {min_score: {threshold: 1}}", 4, "min_score needs one function"),
    ("verify: {min_score: {threshold: high}}", 4, "threshold must be a number"),
    ("verify: {json_schema: {type: objet}}", 4, "objet"),
    ("forks:\n- name: r\n  run:", 6, "the fork needs 'run'"),
    ("forks: {name: a, run: x}\nreviews: {name: a}", 5, "on line 4 is named 'a' too"),
    ("tasks:\n- name: text\n- name: b\n  needs: test", 7, "'test'; did you mean 'text'?"),
    ("tasks:\n- {name: a, needs: b}\n- {name: b, needs: a}", 3, "in a cycle: "),
    ("alternative:\n  stages: {name: s}", 5, "a stage on line 3 is named 's' too"),
    ("alternative:\n  stages: {name: text}\n  if_failed: [s, test]", 6, "did you mean 'text'?"),
    ("fallbacks:\n- {name: a, run: x}\n- {name: a, run: y}", 6, "on line 5 is named 'a' too"),
    ("idempotent: no\nfallbacks: {name: b, run: x}", 3, "cannot have fallbacks"),
]

WHOLE_FILES = [
    ("", 1, "the file is empty"),
    ("# nothing\n", 1, "the file is empty"),
    ("- a", 1, "the file must be a mapping"),
    ("stages: {name: s}", 1, "the workflow needs 'name'"),
    ("name: f\nstages: []", 1, "at least one stage"),
    (HEAD + "\trun: x", 4, "a tab indents this line"),
    ("name:\xa0f\n# two\nstages: []", 1, "a no-break space"),
    ("```yaml\n" + HEAD, 1, "a Markdown fence"),
    ("[" * 10**5, 1, "nested deeper than the limit of 100"),
    (f"x-a: &a {'a' * 10**6}\nx-b: [{'*a, ' * 20}]", 2, "with its aliases expanded"),
    ("x-a: &a nope\n" + HEAD + "    idempotent: *a", 5, "must be true or false"),
    (HEAD + "---\nname: g", 5, "a second document"),
    (HEAD + "policy: {green_from: 10}", 4, "must not be above green_from"),
    (HEAD + "policy:\n  recipes:\n    logik: {}", 6, "did you mean 'logic'?"),
    (HEAD + "policy:\n  recipes:\n    logic: {}\n    LOGIC: {}", 7, "two recipes for logic"),
    (HEAD + "policy: {recipes: [logic]}", 4, "recipes must be a mapping"),
    (HEAD + "rules: {name: r, kind: logic, match: (}", 4, "not a regular expression"),
    (HEAD.encode() + b"    run: caf\xe9", 4, "save the file as UTF-8"),
    ("name: " + "n" * 201, 1, "the limit is 200"),
    ("x-a: " + "[" * 100 + "]" * 100, 1, "nested deeper than the limit of 100"),
    ("x-a: &a " + "[" * 60 + "]" * 60 + "\nx-b: " + "[" * 60 + "*a" + "]" * 60, 2, "deeper"),
]

JSON_FILES = [
    ("\n", 1, "the file is empty"),
    ('{\n"name": "f"\n"stages": []}', 3, "this is not JSON: expecting ',' delimiter"),
    ('{"name": "f",\n/* a\nb */ "name": "g"}', 3, "repeated from line 1"),
    ('{"name": "f",\n"stages": [,]}', 2, "this is not JSON"),
    ('{"name": "f",\n"stages": [null]}', 2, "each of stages must be a mapping"),
    ('{"name":\n"\\ud83d"}', 2, "half of a character"),
    ('{"policy": {"wait":\nNaN}}', 2, "wait must be seconds"),
    ("[" * 100_000, 1, "nested deeper"),
    ("\n" + "[" * 200_000 + '"\\x', 2, "nested deeper"),
]


def in_a_stage(text):
    return HEAD + "".join(f"    {line}\n" for line in text.split("\n"))


@pytest.mark.parametrize(
    ("name", "content", "line", "cause"),
    [("flow.yaml", in_a_stage(text), *rest) for text, *rest in IN_A_STAGE]
    + [("flow.yaml", *case) for case in WHOLE_FILES]
    + [("flow.json", *case) for case in JSON_FILES],
    ids=lambda value: repr(value)[-30:],
)
def test_a_mistake_has_its_line(load, tmp_path, name, content, line, cause):
    with pytest.raises(fsm.DefinitionError) as refusal:
        load(content, name)
    assert str(refusal.value).startswith(f"{tmp_path / name}, line {line}: ")
    assert cause in str(refusal.value)


@pytest.mark.slow
def test_the_limit_on_stages(load):
    stages = [f"- {{name: s{number}}}\n" for number in range(10_001)]
    assert len(load("name: f\nstages:\n" + "".join(stages[1:])).stages) == 10_000
    with pytest.raises(fsm.DefinitionError, match="the limit is 10,000"):
        load("name: f\nstages:\n" + "".join(stages))


def bomb(first, later):
    lines = (f"x-{n}: &a{n} " + later.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 40))
    return "\n".join([f"x-0: &a0 {first}", *lines])


CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
import fsm, fsm.adapters
for path in sys.argv[1:]:
    try:
        fsm.adapters.load_workflow(path)
    except fsm.DefinitionError as error:
        print(error)
"""


def test_endless_files_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    contents = [bomb("a", "[{}]"), bomb("{k: v}", "{{<<: {{k: [{}]}}}}"), bomb("a" * 10**6, "[{}]")]
    contents += ["[" * 10**7, "#" * (17 << 20)]
    paths = [written(tmp_path, text.encode(), f"{n}.yaml") for n, text in enumerate(contents)]
    command = [sys.executable, "-c", CAPPED, *paths, "/dev/zero"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert ["limit" in line for line in said.splitlines()] == [True] * 6


fuzzing = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
SCRAPS = st.sampled_from([*"\t\n :-#&*!|>'\"[]{},?%@\\~0", "&a ", "*a", "<<: ", "---\n", "//", ""])
EDITS = st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 9), SCRAPS | st.text()), max_size=3)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["name", "run", "stages", "json_schema", "min_score", "type", "logic"]),
            inner,
            max_size=3,
        )
    ),
    max_leaves=5,
)


def loads_or_is_placed(load, content, name):
    try:
        assert isinstance(load(content.encode(errors="replace"), name), fsm.Workflow)
    except fsm.DefinitionError as error:
        assert f"{name}, line " in str(error)
        assert str(error).isprintable()


@fuzzing
@given(edits=EDITS, name=st.sampled_from(["flow.yaml", "flow.json"]))
@pytest.mark.slow
def test_damaged_text_never_crashes_the_reader(load, edits, name):
    text = EVERYTHING if name == "flow.yaml" else json.dumps(yaml.safe_load(EVERYTHING), indent=1)
    for place, length, scrap in edits:
        start = place % len(text)
        text = text[:start] + scrap + text[start + length :]
    loads_or_is_placed(load, text, name)


def places(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from places(value)


@fuzzing
@given(place=st.integers(0, 9999), value=VALUES)
@pytest.mark.slow
def test_any_value_anywhere_never_crashes_the_reader(load, place, value):
    data = yaml.load(EVERYTHING, yaml.CSafeLoader)
    everywhere = list(places(data))
    holder, key = everywhere[place % len(everywhere)]
    holder[key] = value
    loads_or_is_placed(load, json.dumps(data), "flow.json")


def test_what_only_looks_like_a_mistake_is_read(load, tmp_path, monkeypatch):
    (tmp_path / "user_story").touch(mode=0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    [stage] = load(
        HEAD
        + """\
    verify: user_story
    tasks:
      - {name: design, needs: brief, verify: {covers_requirements: brief}}
      - {name: brief, approaches: "slow, careful"}
"""
    ).stages
    assert stage.tasks[1].approaches == ("slow, careful",)
    assert [check.command for check in stage.verify] == ["user_story"]


def test_a_fence_around_json_is_named(load):
    with pytest.raises(fsm.DefinitionError, match="line 1: this line is a Markdown fence"):
        load('```json\n{"name": "a"}\n```', "flow.json")
