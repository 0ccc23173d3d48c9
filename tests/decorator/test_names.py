"""A function whose name others may share needs one of its own."""

import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from functools import cache, partial, update_wrapper, wraps

import pytest

import fsm
from fsm import stage


class Account:
    def __init__(self, owner):
        self.owner = owner

    def ask(self):
        return self.owner

    __call__ = ask


@dataclass
class Owner:
    name: str


def echo(text=""):
    return text


def giving(text):
    return lambda function: wraps(function)(lambda *_: function(text))


def closure(owner):
    def ask():
        return owner

    return ask


def from_a_local(owner):
    prompt = owner.lower()

    def ask():
        return prompt

    return ask


def by_default(held):
    def ask(held=held):
        return held

    return ask


def by_branch(owner):
    if owner == "ann":

        def ask():
            return "ann"
    else:

        def ask():
            return "bob"

    return ask


def wrapped_within(owner):
    @giving(owner)
    def ask(text=""):
        return text

    return ask


def with_a_client(owner):
    def ask(client=Account(owner)):  # noqa: B008
        return client.owner

    return ask


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda owner: Account(owner).ask, "is a bound method"),
        (lambda owner: cache(Account(owner).ask), "is a bound method"),
        (Account, "is not a plain function"),
        (lambda owner: partial(echo, owner), "is not a plain function"),
        (lambda owner: owner.lower, "is not a plain function"),
        ({"ann": lambda: "ann", "bob": lambda: "bob"}.get, "is a lambda"),
        (closure, "captures owner"),
        (from_a_local, "captures prompt"),
        (lambda owner: cache(closure(owner)), "captures owner"),
        (by_branch, "is defined twice"),
        (lambda owner: giving(owner)(echo), "is wrapped"),
        (lambda owner: update_wrapper(partial(lambda *args: args[0], owner), echo), "is wrapped"),
        (wrapped_within, "is wrapped"),
        (with_a_client, "default of 'client'"),
    ],
)
def test_it_is_refused_until_it_has_a_name_or_a_run_id(memory, make, reason):
    with pytest.raises(fsm.DefinitionError, match=rf"(?s){reason}.*fsm.stage\(store, name="):
        stage(memory)(make("ann"))

    owners = ["ann", "bob", "ann"]
    assert [stage(memory, name=f"ask-{owner}")(make(owner))() for owner in owners] == owners
    assert [stage(memory, run_id=owner)(make(owner))() for owner in owners] == owners
    assert len(memory.list()) == 4


@pytest.mark.parametrize("default", [Owner("ann"), b"ann", [object()], {"by": Owner("ann")}])
def test_a_default_that_the_inputs_do_not_show_whole_needs_a_name(memory, default):
    with pytest.raises(fsm.DefinitionError, match="default of 'held'"):
        stage(memory)(by_default(default))


def test_simple_defaults_tell_a_factorys_functions_apart(memory):
    defaults = ["ann", "bob", ("ann", 1), {"on": date(2030, 1, 2)}]
    answers = ["ann", "bob", ["ann", 1], {"on": "2030-01-02"}]
    assert [stage(memory)(by_default(each))() for each in defaults] == answers


MODULE = """
class Base:
    def ask(self):
        return "base"

class Desk(Base):
    @stage(store, ignore="self")
    def ask(self):
        return super().ask()

for owner in owners:
    @stage(store)
    @giving(owner)
    def ask(text=object()):
        return text
"""


def test_a_modules_function_may_be_wrapped_and_reloaded_but_not_made_in_a_loop(memory):
    module = {"__name__": "shop", "stage": stage, "store": memory, "giving": giving}
    module["owners"] = ["ann"]
    for _ in range(2):
        exec(MODULE, module)
        assert (module["ask"](), module["Desk"]().ask()) == ("ann", "base")
    assert len(memory.list()) == 2

    with pytest.raises(fsm.DefinitionError, match="is wrapped"):
        exec(MODULE, module | {"owners": ["ann", "bob"]})


SCRIPT = """
import multiprocessing, fsm
from fsm.adapters import open_store

@fsm.stage(open_store("runs.db"), {options})
def ask(question):
    print("asked", flush=True)
    return {answer!r}

if __name__ == "__main__":
    print(ask("who"), flush=True)
    {then}
"""


def script(path, answer, options="", then=""):
    path.write_text(SCRIPT.format(answer=answer, options=options, then=then))
    return subprocess.run([sys.executable, path], cwd=path.parent, capture_output=True, text=True)


@pytest.mark.slow
def test_a_script_does_not_get_another_scripts_result(tmp_path):
    assert script(tmp_path / "ann.py", "ann").stdout == "asked\nann\n"
    assert script(tmp_path / "ann.py", "edited").stdout == "ann\n"

    refusal = script(tmp_path / "bob.py", "bob").stderr.splitlines()[-1]
    assert "belongs to the ask of ann.py" in refusal
    assert script(tmp_path / "bob.py", "bob", "name='bob'").stdout == "asked\nbob\n"
    assert script(tmp_path / "renamed.py", "", refusal.rpartition(", ")[2]).stdout == "ann\n"


@pytest.mark.slow
def test_a_spawned_process_has_its_parents_runs(tmp_path):
    then = "multiprocessing.get_context('spawn').Process(target=ask, args=['who']).start()"
    done = script(tmp_path / "ann.py", "ann", then=then)
    assert (done.stdout, done.stderr) == ("asked\nann\n", "")
