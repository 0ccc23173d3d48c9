"""The log's format, declared: every tag and field that an event can hold.

A field is written only if it is named here, and is left out while it has its default.
`docs/format.md` is generated from these tables.
"""

from enum import StrEnum
from typing import Any

import attrs
from cattrs import Converter, ForbiddenExtraKeysError, override
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn

from .._machine import inputs, plan, service, state
from .._machine.failure import Failure
from .._machine.policy import Policy, Recipe

FORMAT = 3

INPUTS: dict[str, type] = {
    "started": inputs.Started,
    "changed": inputs.Changed,
    "mismatched": inputs.Mismatched,
    "resumed": inputs.Resumed,
    "answered": inputs.Answered,
    "rolledback": inputs.RolledBack,
    "told": inputs.Told,
    "sent": inputs.Sent,
    "produced": inputs.Produced,
    "checked": inputs.Checked,
    "rated": inputs.Rated,
    "reviewed": inputs.Reviewed,
    "asked": inputs.Asked,
    "failed": inputs.Failed,
    "queued": inputs.Queued,
    "noted": inputs.Noted,
    "stepped": inputs.Stepped,
    "effect_begun": inputs.EffectBegun,
    "effect_ended": inputs.EffectEnded,
    "spent": inputs.Spent,
    "delayed": inputs.Delayed,
    "emitted": inputs.Emitted,
    "suspended": inputs.Suspended,
    "waited": inputs.Waited,
    "interrupted": inputs.Interrupted,
}

# Each record's fields. Each bar begins those of the next format.
_FIELDS: dict[type, str] = {
    inputs.Started: "run_id plan inputs | paused",
    inputs.Changed: "plan",
    inputs.Mismatched: "| | reason",
    inputs.Resumed: "",
    inputs.Answered: "choice note inputs has_value value escalation task assignee drop_need "
    "| edited by",
    inputs.RolledBack: "stage note | by | item",
    inputs.Told: "| escalation failed retried",
    inputs.Sent: "| | topic data id",
    inputs.Produced: "action value stage | invalid",
    inputs.Checked: "action verdicts",
    inputs.Rated: "action rating",
    inputs.Reviewed: "action verdict",
    inputs.Asked: "action reason value | | call evidence",
    inputs.Failed: "action failure cut_short timed_out halted evidence | at_limit holdup | stuck",
    inputs.Queued: "| action holdup",
    inputs.Noted: "action topic data",
    inputs.Stepped: "| action call name value position inner | emitted asked seconds error",
    inputs.EffectBegun: "| action call name summary safe undoable module arguments "
    "| within repeats unmarked asked",
    inputs.EffectEnded: "| action call value position inner happened | how effect emitted error",
    inputs.Spent: "| action cost tokens unpriced | call",
    inputs.Delayed: "| | action service failure until",
    inputs.Emitted: "| | action pieces restart",
    inputs.Suspended: "| | action waits position",
    inputs.Wait: "| | call topic until",
    inputs.Waited: "action",
    inputs.Interrupted: "action cut_short | unwritten",
    inputs.Judgement: "gate passed reason marginal kind score tasks",
    inputs.Rating: "f c l",
    Failure: "kind reason rule retry_after | traceback",
    plan.Plan: "name stages policy source | channels remind_after workspace | lands",
    plan.UnitPlan: "name run output_file checks rater approaches max_attempts timeout idempotent "
    "forks reviews approval fallbacks alternative if_failed rollback tasks needs critical "
    "assignees | descriptions returns instructions child when each item uses",
    plan.GatePlan: "name run alternative second_opinion | uses",
    plan.FallbackPlan: "name run impact | uses",
    plan.RollbackPlan: "to score_below failures_above on_timeout",
    Policy: "mode max_attempts wait max_wait revise_yellow expert_review_after verify_budget "
    "review_budget green_from yellow_from max_parallel recipes | max_cost max_tokens max_time",
    Recipe: "retries next_approach waits tactics signal to",
    service.Service: "| name per_minute max_parallel patience",
    service.Holdup: "| service until since forgiven alone | down",
    service.Held: "| service since latest",
    state.OpenAction: "id role gate stand_in until",
    state.Stop: "id rule origin state kind signal to reason cause protected task evidence "
    "| of_child",
    state.Settlement: "| call result",
    state.Merge: "| | commit work checks",
    state.Woken: "| | call message",
    # What a step may `set` in its stage or task.
    state.Unit: "outcome action stop round attempt edition gave_up rolled_back aborted may_start "
    "dropped named spent kinds verify_failures review_failures rejections yellow_revised extended "
    "fallbacks_used first_stop reassigned due revision approach_index used_index fallback tactic "
    "feedback approved output checked rating forks verdicts stood_in may_finish gate_errors "
    "gate_waits gate_feedback | first_output first_feedback fallback_failures edited "
    "owes aborting undone settled undo_failures wanted items held "
    "| fallback_retries approved_calls stuck covers left denied_calls asking waits woken merge "
    "taken_over",
}


def fields_of(record: type, format: int = FORMAT) -> list[str]:
    return " ".join(_FIELDS[record].split("|")[:format]).split()


class Unknown(Exception):
    """The data has a tag, a field or a word that this release does not."""


def require_known(data: Any, known: Any) -> None:
    for key in data:
        if key not in known:
            raise Unknown(key)


def _undeclared(record: type) -> dict[str, Any]:
    return {
        name: override(omit=True) for name in attrs.fields_dict(record).keys() - fields_of(record)
    }


def _writer(record: type) -> Any:
    return make_dict_unstructure_fn(
        record, converter, _cattrs_omit_if_default=True, **_undeclared(record)
    )


def _reader(record: type) -> Any:
    read: Any = make_dict_structure_fn(
        record, converter, _cattrs_forbid_extra_keys=True, **_undeclared(record)
    )

    def read_known(data: Any, _: type) -> Any:
        try:
            return read(data, record)
        except ForbiddenExtraKeysError as error:
            raise Unknown(min(error.extra_fields)) from None

    return read_known


def _write_policy(policy: Policy) -> dict[str, Any]:
    """Its first fields are written even at their defaults, so that those defaults can change."""
    always = fields_of(Policy, 1)
    data = attrs.asdict(policy)
    return {name: data[name] for name in fields_of(Policy) if name in always or data[name]}


def _read_policy(data: dict[str, Any], _: type) -> Policy:
    require_known(data, fields_of(Policy))
    for recipe in data.get("recipes", {}).values():
        require_known(recipe, fields_of(Recipe))
    return Policy(**data)


def _read_word(word: Any, words: type[StrEnum]) -> StrEnum:
    try:
        return words(word)
    except ValueError:
        if isinstance(word, str):
            raise Unknown(word) from None
        raise


def _is_users_data(kind: Any) -> bool:
    return kind in (Any, dict[str, Any])


attrs.resolve_types(plan.UnitPlan)
converter = Converter(detailed_validation=False)
converter.register_unstructure_hook_factory(_FIELDS.__contains__, _writer)
converter.register_structure_hook_factory(_FIELDS.__contains__, _reader)
converter.register_unstructure_hook(Policy, _write_policy)
converter.register_structure_hook(Policy, _read_policy)
converter.register_structure_hook(StrEnum, _read_word)
converter.register_unstructure_hook_func(_is_users_data, lambda data: data)
converter.register_structure_hook_func(
    lambda kind: _is_users_data(kind) or kind == state.Reference, lambda data, _: data
)

_TAGS = {record: tag for tag, record in INPUTS.items()}


def write_input(received: inputs.Input) -> dict[str, Any]:
    return {"type": _TAGS[type(received)], **converter.unstructure(received)}


def read_input(data: dict[str, Any]) -> inputs.Input:
    fields = dict(data)
    require_known([tag := fields.pop("type")], INPUTS)
    received: inputs.Input = converter.structure(fields, INPUTS[tag])
    return received
