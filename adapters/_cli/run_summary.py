"""Shows where a run stands: its stages, its result or its escalation, and what to do next."""

import json
from collections.abc import Iterator
from functools import partial

from attrs import evolve

import fsm
from fsm import Repository, Status, host
from fsm.host import LARGE_BATCH, Batch, Run, repeat_warnings

from .._advice import doing, next_steps, untold
from .output import print_json, say, say_table
from .workspace import where_its_work_is

_COLOURS = {Status.DONE: "green", Status.RUNNING: "cyan", Status.ESCALATED: "yellow"}
_OUTPUT_LINES, _OUTPUT_CHARACTERS = 20, 2_000


def show(store: Repository, run: Run, location: str, *, as_json: bool, stages: bool = True) -> None:
    """Under `--json`, the state is the document, and what a person must know goes to stderr."""
    state = host.state_of(run)
    if run.status is Status.RUNNING:  # only the store can tell whether its driver lives
        seen = host.observe(store, run.run_id)
        state = evolve(state, activity=seen.activity, wakes_at=seen.wakes_at)
    say_to_person = partial(say, err=as_json)
    status = "paused" if run.paused and run.status is Status.RUNNING else run.status
    headline = f"Run {run.run_id} of {run.plan.name} is {status}."
    say_to_person(headline, colour=_COLOURS.get(run.status, "red"))
    if as_json:
        print_json(host.as_json(state))
    elif stages:
        show_stages(state)
    if spent := _spending(run.cost, run.tokens):
        unknown = f", and the price of {run.unpriced} is not known" if run.unpriced else ""
        say_to_person(f"\nSpent: {spent}{unknown}.")
    if owed := host.undos_owed(run):
        more = f", and {len(owed) - 5:,} more" if owed[5:] else ""
        say_to_person(
            f"\nOwed, when it is next driven: the undo of {', '.join(owed[:5])}{more}.",
            colour="yellow",
        )
    if left := host.effects_left(run):
        say_to_person(f"\n{left}", colour="yellow")
    for warning in repeat_warnings(run):
        say_to_person(f"\nNote: {warning}.", colour="yellow")
    for line in where_its_work_is(run):
        say_to_person(line)
    if stuck := host.stuck_agent_message(run):
        say_to_person(f"\n{stuck}")
    for line in doing(run, state, store):
        say_to_person(line)
    if state.escalation:
        say_to_person(f"\n{state.escalation}")
        for line in untold(run, state.escalation):
            say_to_person(line, colour="red")
    if run.status not in (Status.DONE, Status.ABORTED):
        if state.activity is not host.Activity.WORKING:
            say_to_person("\n".join(["", *next_steps(store, run, state.escalation, location)]))
    elif run.status is Status.DONE and not as_json:
        show_output(*list(state.outputs.items())[-1])


def _spending(cost: float, tokens: int) -> str:
    return ", ".join([f"cost {cost:.4g}"] * bool(cost) + [f"{tokens:,} tokens"] * bool(tokens))


def show_stages(state: fsm.RunState) -> None:
    spent = state.cost or state.tokens

    def row(name: str, unit: fsm.StageState) -> list[str]:
        score = "" if unit.score is None else str(unit.score)
        return [
            name,
            unit.state,
            "not taken" if unit._not_taken else unit.outcome or "",
            str(unit.attempts),
            score,
            *([_spending(unit.cost, unit.tokens)] if spent else []),
            _counts(unit._batch),
        ]

    head = ["  STAGE", "STATE", "OUTCOME", "ATTEMPTS", "SCORE", *(["SPENT"] if spent else []), ""]
    say()
    say_table([head, *(row(name, unit) for name, unit in _listed(state.stages, "  "))])


def _listed(units: dict[str, fsm.StageState], indent: str) -> Iterator[tuple[str, fsm.StageState]]:
    """Of a large batch, only the first items that met trouble."""
    for name, unit in units.items():
        yield indent + name, unit
        parts, batch = unit.stages or unit.tasks, unit._batch
        if batch and batch.total > LARGE_BATCH:
            parts = {index: parts[index] for index in batch.troubled[:LARGE_BATCH]}
        yield from _listed(parts, indent + "  ")


def _counts(batch: Batch | None) -> str:
    if batch and len(batch.troubled) > LARGE_BATCH:
        return f"{batch} ({LARGE_BATCH} of {len(batch.troubled):,} with trouble follow)"
    return str(batch or "")


def show_output(stage: str, output: object) -> None:
    as_json = partial(
        json.dumps, indent=2, ensure_ascii=False, default=lambda b: f"<{len(b)} bytes>"
    )
    text = output if isinstance(output, str) else as_json(output)
    if output is None or not text.strip():
        return
    lines = text.rstrip()[:_OUTPUT_CHARACTERS].split("\n")[:_OUTPUT_LINES]
    say("\n  ".join([f"\nOutput of {stage}:", *lines]))
    if "\n".join(lines) != text.rstrip():
        say("  ... (--json gives all of it)")
