"""Replaying one run, from a store or from an export."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any

from attrs import evolve, fields_dict

from ... import _arguments as check
from ..._classify import ErrorRule
from ..._errors import DefinitionError
from ..._log.repository import Repository
from ..._machine.policy import Policy, recipe_for
from ..exports import read_export
from ..view import View
from .courses import Courses
from .hindsight import checked
from .results import Replay

WhatIf = Policy | Mapping[str, Any] | None


def replay(
    store: Repository, run_id: str, *, policy: WhatIf = None, rules: Sequence[ErrorRule] = ()
) -> Replay:
    """Decides again from the recorded inputs, and compares. Executes and writes nothing.

    A `Policy` replaces the recorded one; a mapping changes only the keys that it names. `rules`
    are tried on the text of each recorded error. A damaged log raises `CorruptRunError`.

    Even a longer wait is a difference. A stage's own `max_attempts` outranks the policy's. A rule
    with a function is refused, since the log has only an error's text.
    """
    return _replay(View.recorded(store, run_id), policy, rules)


def assert_replays(
    path: str | PathLike[str], *, policy: WhatIf = None, rules: Sequence[ErrorRule] = ()
) -> None:
    """Fails a test unless the run that `fsm export` wrote to `path` is decided as it was."""
    __tracebackhide__ = True  # pytest then points at the caller
    result = _replay(View.of(read_export(path), str(path)), policy, rules)
    if result.diverged:
        raise AssertionError(str(result))


def _replay(recorded: View, policy: WhatIf, rules: Sequence[ErrorRule]) -> Replay:
    if isinstance(policy, Mapping) and "rules" in policy:  # as a file of `--policy` has them
        policy = dict(policy)
        rules = (*checked(rules), *checked(policy.pop("rules")))
    return Courses(recorded, partial(_policy_to_try, policy), checked(rules)).result()


def _policy_to_try(given: WhatIf, recorded: Policy) -> Policy:
    if given is None or isinstance(given, Policy):
        return given or recorded
    if not isinstance(given, Mapping):
        raise DefinitionError(f"policy must be an fsm.Policy or a mapping, not {given!r:.60}")
    for key in given:
        check.one_of(key, fields_dict(Policy), "a key of the policy")
    recipes = dict(recorded.recipes)
    for kind, whole in Policy(recipes=given.get("recipes", {})).recipes.items():
        part = given["recipes"][kind]
        recipes[kind] = (
            evolve(recipe_for(recorded, kind), **part) if isinstance(part, Mapping) else whole
        )
    return evolve(recorded, **{**given, "recipes": recipes})
