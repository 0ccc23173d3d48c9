"""The log's format is what `fsm/_log/format.py` declares. Run this file to write its page anew."""

import json
from pathlib import Path

import attrs
import pytest

import fsm
from fsm._log import format
from fsm._machine import inputs
from fsm._machine.admit import REPORTS
from fsm._machine.state import Unit
from fsm.ports.read import view
from support.recorded import put, records, sealed, single

PAGE = Path(__file__).parents[1] / "docs" / "format.md"
MARK = "<!-- generated: python tests/test_format.py -->\n"
TAGS = {record: tag for tag, record in format.INPUTS.items()}


def cell(record, name):
    default = attrs.fields_dict(record)[name].default
    if default is attrs.NOTHING:
        return f"`{name}`"
    value = default.factory() if isinstance(default, attrs.Factory) else default
    return f"`{name}={json.dumps(value, separators=(',', ':'))}`"


def page():
    lines = [""]
    for record in format._FIELDS:
        name = f"input `{TAGS[record]}`" if record in TAGS else record.__name__
        words = [f"- {'`set`' if record is Unit else name}:"]
        for number in range(1, format.FORMAT + 1):
            added = format.fields_of(record, number)[len(format.fields_of(record, number - 1)) :]
            if added and number > 1:
                words.append(f"+{number}")
            words += (cell(record, name) for name in added)
        lines.append(" ".join(words).removesuffix(":"))
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


def test_the_page_has_every_field_with_its_default():
    """A default is left out of the log, so changing one changes what old logs mean."""
    assert PAGE.read_text() == page()


def test_every_input_and_every_field_of_a_record_is_declared():
    of_a_run = (
        inputs.Started,
        inputs.Changed,
        inputs.Mismatched,
        inputs.Resumed,
        inputs.Answered,
        inputs.RolledBack,
        inputs.Told,
        inputs.Sent,
    )
    assert set(TAGS) == {*of_a_run, *REPORTS}
    for record in format._FIELDS.keys() - {Unit}:
        assert set(format.fields_of(record)) == set(attrs.fields_dict(record)), record


LATER = {
    "a policy key": lambda events: events[0]["input"]["plan"]["policy"].update(novel=1),
    "a stage key": lambda events: events[0]["input"]["plan"]["stages"][0].update(novel=1),
    "an event key": lambda events: events[1].update(novel=1),
    "an input": lambda events: events[1]["input"].update(type="novel"),
    "a field of an input": lambda events: events[1]["input"].update(novel=1),
    "a kind": lambda events: events[1]["input"]["failure"].update(kind="novel"),
    "a field of a stage": lambda events: events[1]["steps"][0]["set"].update(novel=1),
}


@pytest.mark.parametrize("change", LATER.values(), ids=LATER)
def test_what_only_a_later_release_writes_is_not_called_damage(memory, change):
    fsm.run(single(1), memory, run_id="r")
    events = records(memory.read("r"))
    memory.delete("r")
    change(events)
    put(memory, "r", sealed(events))

    with pytest.raises(fsm.StoreError, match=r"written by a newer release.*'novel'") as raised:
        fsm.load(memory, "r")
    assert not isinstance(raised.value, fsm.CorruptRunError)


def test_a_run_of_a_later_rulebook_loads_but_is_not_replayed(memory):
    fsm.run(single(1), memory, run_id="r")
    events = records(memory.read("r"))
    memory.delete("r")
    events[0]["rulebook"] = 99
    put(memory, "r", sealed(events))

    assert fsm.load(memory, "r").status == "done"
    with pytest.raises(fsm.StoreError, match="newer release"):
        fsm.replay(memory, "r")


def test_a_change_of_workflow_records_only_the_change(memory):
    stages = [fsm.Stage(f"stage {number}", lambda a: 1) for number in range(60)]
    for count in range(1, 61):
        fsm.run(fsm.Workflow("w", stages[:count]), memory, run_id="r")

    sizes = [len(line) for line in memory.read("r") if '"changed"' in line]
    assert len(sizes) == 59
    assert max(sizes) < min(sizes) + 20
    assert len(fsm.load(memory, "r").outputs) == 60


def test_any_change_is_read_back_as_it_was_made(memory):
    a, b, c, d = (fsm.Stage(name, approval="before") for name in "abcd")
    flows = [
        fsm.Workflow("w", [a, b, c, d], source="w.yaml"),
        fsm.Workflow("w", [a, d, b, c], fsm.Policy(wait=1)),
        fsm.Workflow("renamed", [a, fsm.Stage("d", timeout=3), c], fsm.Policy(wait=1)),
    ]
    for flow in flows:
        fsm.Stepper(flow, memory, run_id="r")
        assert view(memory, "r").definition == flow._plan


if __name__ == "__main__":
    PAGE.write_text(page())
