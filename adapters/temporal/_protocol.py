"""What clients, the workflow and its activities say to each other, and how much they may.

Running workflows have these names and messages in their histories, so they are a format.
"""

import json
from enum import StrEnum, auto
from typing import Any, TypeVar

from attrs import Factory, frozen
from cattrs import Converter
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from fsm import RefusedError, RunBusyError
from fsm.ports.handle import check

WORKFLOW = "fsm.run"
PERFORM, RECALL = "fsm.perform", "fsm.recall"  # activities
RECORD = "fsm.record"  # the local activity
STATUS, LOG = "status", "log"  # queries
REQUEST = "request"  # the update
NOTE = "note"  # the signal
MEMO = "fsm"
NOTIFY = "tell"  # in the place of an action: send the notifications

# Temporal takes 2 MB in a payload and 50 MB in a history. Each history holds the whole log.
MAX_MESSAGE = 1_800_000
MAX_LOG = 24_000_000

# Bytes of the log that travel at once. What goes into a history is applied in one workflow task,
# which must be brief. A query of an ended execution replays all of it, so there should be few.
HISTORY_PAGE = 500_000
QUERY_PAGE = 1_000_000  # leaves room for a payload codec that makes data larger

REFUSALS = {error.__name__: error for error in (RefusedError, RunBusyError)}

Input = dict[str, Any]  # as `Replica` gives and takes it
_T = TypeVar("_T")


class Mode(StrEnum):
    HELD = auto()  # nothing is handed out until someone resumes the run
    RESUMING = auto()  # a worker is asked whether the workflow has changed
    DRIVING = auto()


@frozen(kw_only=True)
class Start:
    """An execution begins with a run's first input, or takes over the log of an `earlier` one."""

    lost_after: float
    mode: Mode = Mode.DRIVING
    first: list[Input] = Factory(list)
    earlier: str | None = None


@frozen
class Request:
    """An answer, a rollback, a message, or with no input just the wish that the run go on."""

    inputs: list[Input] = Factory(list)
    resume: bool = True

    @property
    def is_message(self) -> bool:
        return any(received.get("type") == "sent" for received in self.inputs)


@frozen
class ActionRequest:
    """An action to carry out, or `None` to compare workflows only.

    The log is `size` bytes long and ends with `tail`, which spares most requests a query.
    """

    action: str | None
    size: int
    tail: str


@frozen
class Recall:
    execution: str
    offset: int


@frozen
class News:
    """What a worker has to tell. An action that it leaves open is handed out again."""

    inputs: list[Input] = Factory(list)
    leaving: bool = False  # the worker is shutting down, and another should go on
    misfit: str | None = None  # why the worker's workflow cannot do this run


@frozen
class Memo:
    """The workflow's memo, which can be read with no worker."""

    lost_after: float
    idle: bool = False
    misfit: str | None = None


def workflow_id(run_id: str) -> str:
    return f"fsm:{check.name(run_id, 'a run id')}"


def run_id_in(workflow_id: str) -> str:
    return workflow_id.removeprefix("fsm:")


def queue_for(workflow: str, task_queue: str | None) -> str:
    return f"fsm:{workflow}" if task_queue is None else check.name(task_queue, "the task queue")


converter = Converter(omit_if_default=True, detailed_validation=False)
# An input is JSON data already.
converter.register_unstructure_hook_func(lambda kind: kind == Input, lambda data: data)
converter.register_structure_hook_func(lambda kind: kind == Input, lambda data, _: {**data})


def pack(message: Any) -> RawValue:
    """Not left to Temporal's converter, which would sort the keys of users' data."""
    text = json.dumps(converter.unstructure(message), separators=(",", ":"))
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=text.encode()))


def unpack(packed: RawValue, kind: type[_T]) -> _T:
    return converter.structure(json.loads(packed.payload.data), kind)


def excess(packed: RawValue, what: str, limit: int = MAX_MESSAGE) -> str | None:
    """Says so if a message is too large to send."""
    if (size := len(packed.payload.data)) <= limit:
        return None
    bound = "Temporal's payload limit" if limit == MAX_MESSAGE else "the size of this run's log"
    return (
        f"{what} takes {size:,} bytes as JSON, and {bound} leaves room for {limit:,}: "
        "keep large data elsewhere, and pass on where it is"
    )
