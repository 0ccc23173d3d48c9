"""Where a run stands, as the agent is told it.

Beside the fields of `fsm status --json`, a reply has:

* `advice`: what to do next, in a sentence.
* `work`: the agent's open work, with the fields that `_assignment` gives. Its `criteria` have a
  sentence for each check: what a built-in check asks for, a command's text, or the first paragraph
  of a function's docstring. For a review they are the review's `instructions`.
* `more_work`: how many further items are open. They are shown as the first are done.
* `server_work`: the server's own open actions. A wait for a message may have no `until`.
* `server_trouble`: why the server's work stopped, if the store failed or a handler paused. `next`
  takes it up again. `status` leaves this field out.
* `escalation.message`: the text for a person.
"""

from inspect import cleandoc
from typing import Any

from attrs import evolve

from fsm import Action, Address, Attempt, Stage, Status, Tactic, Task, Workflow, guidance
from fsm.ports.drive import Replica
from fsm.ports.handle import as_text
from fsm.ports.read import View, as_json

from .shortening import ROOM

_OF_THE_ATTEMPT = (
    "instructions number revision approach tactic feedback timeout assignee inputs item needs "
    "output previous key"
)
_ASK_A_PERSON = (
    "Stop, and show a person the escalation's message. Only they can answer it: `fsm status` "
    "shows them how. Call `next` once they have."
)
_TO_DO = {
    "work": "Do what is under `work`, then call `submit` or `fail` with its `action`.",
    "review": "Where the `role` under `work` is review, judge its `output` by its `instructions` "
    "and `criteria`, then call `review` with its `action`.",
}
_WAIT = "The server has work of its own to finish first. Call `next`."
_WAIT_FOR_OTHERS = (
    "The run waits for {}, which only others can send, as with `fsm send`. Stop, and tell a "
    "person. Call `next` once it has been sent."
)
_ADVICE = {
    Status.DONE: "The run is done.",
    Status.ABORTED: "The run was aborted, for good. Tell a person.",
    Status.BLOCKED: _ASK_A_PERSON,
    Status.ESCALATED: _ASK_A_PERSON,
}


def reply(run: Replica, workflow: Workflow) -> dict[str, Any]:
    """With nothing left out. `shortening` makes of it what is sent."""
    view, actions = run.view(), run.actions()
    state = view.state
    servers = [action for action in actions if run.has_handler(action.id)]
    work = [_assignment(view, a, workflow) for a in actions if not run.has_handler(a.id)]
    report = as_json(state)
    if state.escalation:
        report["escalation"]["message"] = str(state.escalation)
    roles = {item["role"] for item in work}
    going_on = " ".join(text for role, text in _TO_DO.items() if role in roles) or _WAIT
    if not work and servers and all(a.role == "wait" and a.until is None for a in servers):
        going_on = _WAIT_FOR_OTHERS.format(run.summary().reason)
    return {
        "advice": _ADVICE.get(state.status, going_on),
        "work": work,
        "server_work": [_place(action) for action in servers],
        **report,
    }


def _place(action: Action) -> dict[str, Any]:
    attempt = action.attempt
    return {
        "role": action.role,
        "stage": attempt.stage,
        "task": attempt.task,
        "until": action.until,
    }


def _definition(workflow: Workflow, address: Address) -> Stage | Task | None:
    """None if the run has yet to hear that the workflow has changed."""
    found: Stage | Task | None = None
    for level in address.lineage:
        inner = found.run if found else workflow
        stages = inner.every_stage() if isinstance(inner, Workflow) else ()
        if (stage := next((s for s in stages if s.name == level.stage), None)) is None:
            return None
        found = next((task for task in stage.tasks if task.name == level.task), stage)
    return found


def _assignment(view: View, action: Action, workflow: Workflow) -> dict[str, Any]:
    attempt = action.attempt
    item = {
        "action": action.id,
        **_place(action),
        **{name: getattr(attempt, name) for name in _OF_THE_ATTEMPT.split()},
        "guidance": _guidance(attempt),
        "returns": attempt.returns,
        "checks": view.at(attempt.address).definition.checks,
        "criteria": criteria(workflow, attempt.address),
        "history": [as_json(setback) for setback in attempt.history],
    }
    if action.role == "work":
        return item
    defined = _definition(workflow, attempt.address)
    reviews = defined.reviews if isinstance(defined, Stage) else ()
    broke = attempt.tactic is Tactic.ADJUST_CONTEXT
    # The work's own tactic and feedback would read as orders to its reviewer.
    return item | {
        "checks": action.gates,
        "criteria": [r.instructions for r in reviews if r.name in action.gates and r.instructions],
        "forks": attempt.forks,
        "guidance": "",
        "tactic": attempt.tactic if broke else None,
        "feedback": attempt.feedback if broke else "",
    }


def _guidance(attempt: Attempt) -> str:
    """A long draft is not quoted, or the advice round it would be left out with it."""
    is_revised = attempt.revision and attempt.previous is None
    field = "output" if is_revised else "previous"
    if len(as_text(getattr(attempt, field))) <= ROOM // 4:
        return guidance(attempt)
    return guidance(evolve(attempt, previous=f"(See `{field}`.)"))


def criteria(workflow: Workflow, address: Address) -> list[str]:
    defined = _definition(workflow, address)
    return [_criterion(check) for check in defined.verify] if defined else []


def _criterion(check: Any) -> str:
    """The first paragraph of its docstring, or else its name."""
    named = getattr(check, "func", check)  # of a partial
    about = " ".join(cleandoc(named.__doc__ or "").partition("\n\n")[0].split())
    return about or str(getattr(named, "__name__", type(named).__name__))
