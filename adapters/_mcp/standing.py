"""Whose turn it is, and where a run stands as the agent is told it."""

from typing import Any

from fsm._define.workflow import Workflow
from fsm._errors import RefusedError
from fsm._machine.state import Run, Unit
from fsm._machine.vocabulary import Role, Status
from fsm._session.actions import Action, action_of, open_actions
from fsm._views.state import as_json, state_of

_ASK_A_PERSON = (
    "Stop, and show a person the escalation's message. Only they can answer it: `fsm status` "
    "shows them how. Call `next` once they have."
)
_ADVICE = {
    Status.DONE: "The run is done.",
    Status.ABORTED: "The run was aborted, for good. Tell a person.",
    Status.BLOCKED: _ASK_A_PERSON,
    Status.ESCALATED: _ASK_A_PERSON,
}


def is_agents(unit: Unit) -> bool:
    """Whether the unit's open action is work that has no handler."""
    is_work = unit.action is not None and unit.action.role is Role.WORK
    return is_work and unit.plan.run is None and not unit.fallback


def agents_actions(run: Run) -> list[Action]:
    return [action_of(run, unit) for unit in run.open.values() if is_agents(unit)]


def servers_actions(run: Run) -> list[Action]:
    agents = {id for id, unit in run.open.items() if is_agents(unit)}
    return [action for action in open_actions(run) if action.id not in agents]


def check_served(run: Run, workflow: Workflow) -> None:
    """Joining another workflow's run would swap its gates for ours."""
    if run.plan.name != workflow.name:
        raise RefusedError(
            f"run {run.run_id!r} is of the workflow {run.plan.name!r}, "
            f"and this server has {workflow.name!r}"
        )


def standing(run: Run) -> dict[str, Any]:
    state = state_of(run)
    work = [_assignment(run, action) for action in agents_actions(run)]
    report = as_json(state)
    if state.escalation:
        report["escalation"]["message"] = str(state.escalation)
    going_on = (
        "Do what is under `work`, then call `submit` or `fail` with its `action`."
        if work
        else "The server has work of its own to finish first. Call `next`."
    )
    return {
        "advice": _ADVICE.get(run.status, going_on),
        "work": work,
        "server_work": [_place(action) | {"role": action.role} for action in servers_actions(run)],
        **report,
    }


def _place(action: Action) -> dict[str, Any]:
    return {"stage": action.attempt.stage, "task": action.attempt.task, "until": action.until}


def _assignment(run: Run, action: Action) -> dict[str, Any]:
    attempt = action.attempt
    told = "number revision approach tactic feedback timeout assignee inputs needs output key"
    return {
        "action": action.id,
        **_place(action),
        **{name: getattr(attempt, name) for name in told.split()},
        "checks": run.open[action.id].plan.checks,
        "history": [as_json(setback) for setback in attempt.history],
    }
