"""All that the agent may ask. There is no tool to skip, roll back or answer."""

import asyncio
import secrets
from inspect import signature
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from fsm import (
    DefinitionError,
    Kind,
    RefusedError,
    Repository,
    StageError,
    Verdict,
    Workflow,
    classify,
)
from fsm.ports.drive import BackgroundStepper, Replica

from .replies import reply
from .shortening import page, shortened

Answer = dict[str, Any]


class ServedRuns:
    """The runs of one workflow in one store. The agent is shown each tool's docstring."""

    def __init__(self, workflow: Workflow, store: Repository, patience: float) -> None:
        self._workflow, self._store, self._patience = workflow, store, patience
        self._steppers: dict[str, BackgroundStepper] = {}

    async def start(self, run_id: str | None = None, inputs: Answer | None = None) -> Answer:
        """Start a run and get your first work. With the id of an existing run, join that run."""
        run_id = secrets.token_hex(6) if run_id is None else run_id
        await self._stepper(run_id).start(inputs)
        return await self._next_work(run_id)

    async def next(self, run_id: str) -> Answer:
        """Ask what to do next in a run. Waits a while if the server is still busy with it."""
        await self._stepper(run_id).resume()
        return await self._next_work(run_id)

    async def submit(self, run_id: str, action: str, output: Any) -> Answer:
        """Hand in the result of your work.

        The server checks it, and tells you what is next: other work, or the same again with
        feedback.
        """
        return await self._report(run_id, action, output, "work")

    async def review(
        self,
        run_id: str,
        action: str,
        passed: bool,
        reason: str = "",
        marginal: bool = False,
        score: int | None = None,
    ) -> Answer:
        """Give your verdict on the `output` of an item under `work` whose `role` is review."""
        if not (passed or reason.strip()):
            raise DefinitionError("a rejection needs a reason, which is the next try's feedback")
        verdict = Verdict(passed, reason, marginal=marginal, score=score)
        return await self._report(run_id, action, verdict, "review")

    async def fail(self, run_id: str, action: str, error: str, kind: str | None = None) -> Answer:
        """Report that you could not do your work. The server decides whether you try again."""
        stated = error if kind is None else StageError(kind, error)
        failure = await asyncio.to_thread(classify, stated, rules=self._workflow.rules)
        return await self._report(run_id, action, failure, None)

    async def status(self, run_id: str) -> Answer:
        """See where a run stands. Changes nothing."""
        return await asyncio.to_thread(lambda: shortened(self._whole_reply(run_id)))

    async def read(self, run_id: str, path: str, offset: int = 0) -> Answer:
        """Read a long value, a page at a time.

        In other answers a stub stands in its place: {"left_out": LENGTH, "read": PATH}. Changes
        nothing.
        """
        return await asyncio.to_thread(lambda: page(self._whole_reply(run_id), path, int(offset)))

    async def close(self) -> None:
        await asyncio.gather(*(stepper.close() for stepper in self._steppers.values()))

    def _stepper(self, run_id: str) -> BackgroundStepper:
        if run_id not in self._steppers:
            self._steppers[run_id] = BackgroundStepper(self._workflow, self._store, run_id)
        return self._steppers[run_id]

    def _load(self, run_id: str) -> Replica:
        (run := Replica(run_id)).read(self._store.read(run_id))
        if (name := run.summary().workflow) != self._workflow.name:
            raise RefusedError(
                f"run {run_id!r} is of the workflow {name!r}, "
                f"and this server has {self._workflow.name!r}"
            )
        return run

    def _whole_reply(self, run_id: str) -> Answer:
        return reply(self._load(run_id), self._workflow)

    async def _report(self, run_id: str, action: str, result: Any, role: str | None) -> Answer:
        run = await asyncio.to_thread(self._load, run_id)
        for opened in (each for each in run.actions() if each.id == action):
            if run.has_handler(action):
                raise RefusedError(
                    f"action {action!r} is the server's own, and not yours to report"
                )
            if role not in (None, opened.role):
                tool = "submit" if opened.role == "work" else "review"
                raise RefusedError(f"the role of action {action!r} is {opened.role}: call `{tool}`")
            await self._stepper(run_id).report(action, result)
            return await self._next_work(run_id)
        raise RefusedError(f"action {action!r} of run {run_id!r} is not open")

    async def _next_work(self, run_id: str) -> Answer:
        await (stepper := self._stepper(run_id)).wait(self._patience)
        return await self.status(run_id) | {"server_trouble": stepper.trouble}


TOOLS = "start", "next", "submit", "fail", "status", "review", "read"
READ_ONLY = "status", "read"
_ARGUMENTS: dict[str, dict[str, Any]] = {
    "run_id": {"type": "string", "description": "The run's id."},
    "inputs": {"type": "object", "description": "What the run is to work on, by name."},
    "action": {"type": "string", "description": "The `action` of an item under `work`."},
    "output": {"description": "The whole result: text, or any other JSON data."},
    "passed": {"type": "boolean", "description": "Whether the output is good enough."},
    "reason": {"type": "string", "description": "What must change. Its author is told this."},
    "marginal": {"type": "boolean", "description": "A small fault: revise, do not start afresh."},
    "score": {"type": "integer", "minimum": 0, "maximum": 100, "description": "Of 100."},
    "path": {"type": "string", "description": "A stub's `read`, such as outputs/draft."},
    "offset": {"type": "integer", "minimum": 0, "description": "The last page's `next_offset`."},
    "error": {"type": "string", "description": "What went wrong. Quote the error message exactly."},
    "kind": {
        "type": "string",
        "enum": [kind.value for kind in Kind],
        "description": "Leave it out to have the error classified. `logic` means that your "
        "approach did not work, and asks for another.",
    },
}


def description_of(tool: str) -> str:
    return " ".join((getattr(ServedRuns, tool).__doc__ or "").split())


def schema_of(tool: str) -> dict[str, Any]:
    _, *parameters = signature(getattr(ServedRuns, tool)).parameters.values()
    return {
        "type": "object",
        "properties": {each.name: _ARGUMENTS[each.name] for each in parameters},
        "required": [each.name for each in parameters if each.default is each.empty],
        "additionalProperties": False,
    }


async def call(runs: ServedRuns, name: str, arguments: dict[str, Any]) -> Answer:
    if name not in TOOLS:
        raise DefinitionError(f"there is no tool {name!r:.60}; the tools are {', '.join(TOOLS)}")
    schema = schema_of(name)
    # Some models fill in every optional argument, with null.
    given = {k: v for k, v in arguments.items() if v is not None or k in schema["required"]}
    if mistake := best_match(Draft202012Validator(schema).iter_errors(given)):
        place = "".join(f"{part}: " for part in mistake.path)
        raise DefinitionError(f"wrong arguments for {name}: {place}{mistake.message:.500}")
    answer: Answer = await getattr(runs, name)(**given)
    return answer
