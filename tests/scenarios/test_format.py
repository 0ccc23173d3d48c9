"""A scenario that says something untrue, or nothing, must fail."""

import re
from pathlib import Path

import pytest
import yaml

from support.engines import StoreEngine
from support.scenarios import ROUTINE, Scenario, play

README = (Path(__file__).parents[2] / "specs" / "README.md").read_text(encoding="utf-8")

TRUE = """
name: A blip
stages:
  fetch: {run: [{raises: transient}, {gives: rows, given: {number: 2}}]}
rules: {fetch: [retry_after_wait, passed]}
kinds: {fetch: [transient]}
waits: {fetch: [2]}
advice: []
ends: done
outputs: {fetch: rows}
results: {fetch: {attempts: 2}}
"""


@pytest.fixture
def play_text(memory, clock):
    return lambda text: play(Scenario.of(yaml.safe_load(text)), StoreEngine(memory, clock))


@pytest.mark.parametrize(
    "text", [TRUE, *re.findall(r"```yaml\n- (.*?)```", README, re.DOTALL)], ids=["own", "readme"]
)
def test_a_true_scenario_passes(play_text, memory, text):
    play_text(text if text is TRUE else f"  {text}")
    assert [run.status for run in memory.list()] == ["done"]


@pytest.mark.parametrize(
    ("true", "untrue", "complaint"),
    [
        ("outputs:", "output:", "unknown keys"),
        ("given:", "gievn:", "unknown keys"),
        ("{run:", "{tmeout: 1, run:", "tmeout"),
        ("ends: done", "", "expects too little"),
        ("2}}]", "2}}, spare]", "1 unused answers"),
        (", {gives: rows, given: {number: 2}}", "", "once too often"),
        ("number: 2", "number: 3", "was given number 2, not 3"),
        ("number: 2", "numbr: 2", "no such field"),
        ("[retry_after_wait, passed]", "[passed]", "rules: expected"),
        ("[retry_after_wait, passed]", "[attempt_started, retry_after_wait, passed]", "rules: "),
        ("[transient]", "[logic]", "kinds: expected"),
        ("[2]", "[3]", "waits: expected"),
        ("[2]", "[1.8]", "waits: expected"),
        ("advice: []", "advice: [stop]", "advice: expected"),
        ("ends: done", "ends: blocked", "ends: expected"),
        ("{fetch: rows}", "{fetch: columns}", "outputs: expected"),
        ("attempts: 2", "attempts: 1", "attempts of fetch: expected"),
        ("advice: []", "escalation: {to: user}", "escalation's to: expected"),
        ("advice: []", "then: [{answer: retry, refused: another reason}]", "nothing to answer"),
    ],
)
def test_an_untrue_one_fails(play_text, true, untrue, complaint):
    with pytest.raises((AssertionError, TypeError), match=complaint):
        play_text(TRUE.replace(true, untrue))


def test_the_readme_lists_the_routine_rules():
    listed = README.partition("routine ones:")[2].partition(".")[0]
    assert set(re.findall(r"`(\w+)`", listed)) == ROUTINE
