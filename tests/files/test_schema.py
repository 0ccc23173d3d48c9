"""The schema and the manual follow the definitions, and those follow the library.

Run this file with Python to write the manual's table of keys anew.
"""

import inspect
import json
import re
from functools import cache
from pathlib import Path

import attrs
import pytest
import yaml
from jsonschema import Draft202012Validator

import fsm
from fsm import checks
from support.command_line import invoke
from support.files import EVERYTHING

ROOT = Path(__file__).parents[2]
MANUAL = ROOT / "docs/workflow-files.md"
RECORDS = {
    "workflow": fsm.Workflow,
    "policy": fsm.Policy,
    "recipe": fsm.Recipe,
    "rule": fsm.ErrorRule,
    "stage": fsm.Stage,
    "task": fsm.Task,
    "fork": fsm.Fork,
    "review": fsm.Review,
    "fallback": fsm.Fallback,
    "rollback": fsm.Rollback,
    "alternative": fsm.Alternative,
    "service": fsm.Service,
}
TABLE = "workflow", "workspace", *list(RECORDS)[1:]


@cache
def schema():
    return json.loads(invoke("check", "--schema").stdout)


def test_the_shipped_schema_is_current():
    assert json.loads((ROOT / "specs/workflow.schema.json").read_text()) == schema()
    Draft202012Validator.check_schema(schema())


def test_the_schema_and_the_reader_take_the_manuals_examples(load, tmp_path):
    (tmp_path / "judges.py").write_text("self_rate = print")
    examples = re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    assert examples
    for text in EVERYTHING, *examples:
        Draft202012Validator(schema()).validate(yaml.safe_load(text))
        assert load(text).stages


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("verify:", "verfy:"),
        ("sections:", "section:"),
        ("max_attempts: 5", "max_attempts: 2.9"),
        ("90s", "soon"),
        ("before", "during"),
        ("run: ./ask.sh", "run: {cal: a}"),
    ],
)
def test_the_schema_refuses(right, wrong):
    data = yaml.safe_load(EVERYTHING.replace(right, wrong))
    assert not Draft202012Validator(schema()).is_valid(data)


@pytest.mark.parametrize("name", RECORDS)
def test_a_file_can_say_whatever_python_can(name):
    sort, keys = RECORDS[name], schema()["$defs"][name]["properties"]
    options = {field.name for field in attrs.fields(sort) if not field.name.startswith("_")}
    options.discard("source")
    assert keys.keys() - {"output", "workspace", "land"} == options


@pytest.mark.parametrize("name", checks.__all__)
def test_a_file_can_use_every_built_in_check(name):
    [form] = (f for f in schema()["$defs"]["check"]["anyOf"] if f.get("required") == [name])
    keys = [key for key in form["properties"] if key not in (name, "call", "run")]
    assert keys == list(inspect.signature(getattr(checks, name)).parameters)
    assert f"| `{name}(" in MANUAL.with_name("stages.md").read_text()


def table_of_keys():
    def cells(record):
        return (f"`{key}`" + r"\*" * (key in record["required"]) for key in record["properties"])

    rows = [f"| {name} | {', '.join(cells(schema()['$defs'][name]))} |\n" for name in TABLE]
    return "".join(["<!-- keys -->\n| In the | Keys |\n|---|---|\n", *rows, "<!-- /keys -->"])


def test_the_manual_has_every_key():
    assert table_of_keys() in MANUAL.read_text()


if __name__ == "__main__":
    block = r"(?s)<!-- keys -->.*<!-- /keys -->"
    MANUAL.write_text(re.sub(block, lambda _: table_of_keys(), MANUAL.read_text()))
