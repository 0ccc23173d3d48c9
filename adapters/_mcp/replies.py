"""Where a run stands, as the agent is told it."""

import json
from typing import Any

from fsm import Action, RefusedError, Status, Workflow, guidance
from fsm.host import Run, Session, as_json, state_of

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


def check_served(run: Run, workflow: Workflow) -> None:
    """Joining another workflow's run would swap its gates for ours."""
    if run.plan.name != workflow.name:
        raise RefusedError(
            f"run {run.run_id!r} is of the workflow {run.plan.name!r}, "
            f"and this server has {workflow.name!r}"
        )


def reply(session: Session) -> dict[str, Any]:
    run, actions = session.run, session.actions()
    state = state_of(run)
    servers = [action for action in actions if session.has_handler(action.id)]
    work = [_assignment(run, action) for action in actions if not session.has_handler(action.id)]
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
        "server_work": [_place(action) | {"role": action.role} for action in servers],
        **report,
    }


def _place(action: Action) -> dict[str, Any]:
    return {"stage": action.attempt.stage, "task": action.attempt.task, "until": action.until}


def _assignment(run: Run, action: Action) -> dict[str, Any]:
    attempt = action.attempt
    told = "number revision approach tactic feedback timeout assignee inputs item needs output"
    return {
        "action": action.id,
        **_place(action),
        **{name: getattr(attempt, name) for name in (*told.split(), "previous", "key")},
        "guidance": guidance(attempt),
        "returns": attempt._schema and json.loads(attempt._schema),
        "checks": run.open[action.id].plan.checks,
        "history": [as_json(setback) for setback in attempt.history],
    }
