"""The rule that an escalation offers must work when it is pasted."""

import re
import subprocess
import traceback

import pytest
import yaml
from hypothesis import given, settings, strategies as st

import fsm
from fsm import classify
from fsm.adapters import open_store
from fsm.ports.handle import CommandError


def offered(error):
    """The lines of the escalation that hold a rule: for Python, and for a workflow file."""

    def work(attempt):
        raise error

    with open_store("memory:") as store:
        stop = fsm.run(fsm.Workflow("w", [fsm.Stage("s", work)]), store).escalation
    return re.findall(r"(?m)^ *(fsm\.ErrorRule\(.*|rules: \[.*)", str(stop))


def pasted(error):
    assert classify(error).kind == "unknown"
    python, in_a_file = offered(error)
    rule = eval(python, {"fsm": fsm})
    assert [fsm.ErrorRule(**keys) for keys in yaml.safe_load(in_a_file)["rules"]] == [rule]
    return rule


def wrapped(cause):
    error = RuntimeError("the step broke")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    "raised",
    [
        RuntimeError,
        lambda text: wrapped(OSError(text)),
        lambda text: ExceptionGroup("all", [OSError(text)]),
        lambda text: CommandError(3, f"starting up\n{text}\n"),
        lambda text: CommandError(3, "", text),
        lambda text: CommandError(2, f"{text}\nmake: *** [all] Error 1"),
        lambda text: subprocess.CalledProcessError(3, ["tool"], b"", text.encode()),
    ],
)
@pytest.mark.parametrize(
    "template",
    [
        "licence seat {n} is taken by job-{n}f (since 10:{n})",
        "ledger '{word}' is being rebalanced, see https://x.test/{word}",
        "{n}: the spool at /var/{word} wasn't drained",
        "\x1b[31mthe kiln\x1b[0m is cold for token={word}{n}",
        "{{'code': 'seat_pool_idle', 'message': '{word} {n}'}}",
        'odd "); import os # [a-z]* \\ {{x}} $HOME {n}',
        "窯が冷えています {n}",
    ],
)
def test_it_matches_the_next_occurrence_and_no_other_error(raised, template):
    rule = pasted(raised(template.format(n=17, word="north")))
    again = classify(raised(template.format(n=42, word="south")), rules=[rule])
    assert (again.kind, again.rule) == ("transient", rule.name)
    assert classify(raised("the moon is square"), rules=[rule]).kind == "unknown"


def test_its_form():
    assert offered(OSError("the kiln is cold at shelf 7")) == [
        'fsm.ErrorRule("the-kiln-is", "transient", r"OSError: the kiln is cold at shelf")',
        "rules: [{name: 'the-kiln-is', kind: transient, "
        "match: 'OSError: the kiln is cold at shelf'}]",
    ]


def test_a_silent_command_is_known_by_its_exit_code():
    rules = [pasted(CommandError(3, ""))]
    kinds = [classify(CommandError(code, ""), rules=rules).kind for code in (3, 30)]
    assert kinds == ["transient", "unknown"]


@pytest.mark.parametrize(
    "mistake",
    [
        "{}['city']",
        "[][0]",
        "None.city",
        "city",
        "1 / 0",
        "'a' + 1",
        "len(1, 2)",
        "int('many')",
        "[].index(1)",
        "max([])",
        "next(iter([]))",
        "2.0 ** 9999",
        "assert False, 'the kiln is cold'",
    ],
)
def test_a_mistake_in_the_program_gets_no_rule(mistake):
    with pytest.raises(Exception) as raised:
        exec(mistake, {})
    error = raised.value
    printed = CommandError(1, "".join(traceback.format_exception(error)))
    for form in (error, wrapped(error), ExceptionGroup("all", [error]), printed):
        assert offered(form) == []


def test_no_words_give_no_rule():
    assert offered(CommandError(3, "1234 5678")) == []


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.text(st.sampled_from("ab é1\n\r\t'\"\\/.:,-_=[]()*\x1b\u2028\x85"), max_size=30))
@pytest.mark.slow
def test_whatever_the_text_the_rule_is_valid_and_matches(text):
    error = RuntimeError(text)
    rule = pasted(error)
    assert classify(error, rules=[rule]).rule == rule.name
