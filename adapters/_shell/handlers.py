"""What a command's exit code and output mean in each role: work, a fork, a gate, `when`, `each`."""

import json
import re
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from fsm import Attempt, DefinitionError, Kind, Output, Rating, StageError, Verdict
from fsm.ports.handle import CommandError, Recorder, blocking, check, read_json, redact, wrap

from . import context, failing_tests, leftovers, output_file
from .context_file import ContextFile, spare_files
from .folder import folder_for
from .guard import scratch_folder
from .printing import Printout
from .process import END_KEPT, Ended, OnLine, execute, syntax_error

MAX_COMMAND = 100_000  # bytes; Linux refuses an argument past 128 kB
_NAME_LENGTH = 120
_VERDICT_OPTIONS = ("marginal", "kind", "score", "tasks")

_Handler = TypeVar("_Handler", bound=Callable[[Attempt], Any])


def check_command(command: str) -> None:
    if not isinstance(command, str) or not command.strip():
        raise DefinitionError(f"a command must be text for the shell, not {command!r:.60}")
    if "\0" in command:
        raise DefinitionError("a command cannot hold a NUL character")
    if len(command.encode()) > MAX_COMMAND:
        raise DefinitionError(f"the command is longer than the limit of {MAX_COMMAND:,} bytes")
    # An odd quote is what is left when YAML takes the rest of a line for a comment.
    if any(command.count(quote) % 2 for quote in "'\"") and (error := syntax_error(command)):
        raise DefinitionError(f"the shell cannot read {_short_name(command)!r}: {error}")


class Command:
    """A handler that runs `command` in `folder`. Cancelling it ends the command's process group."""

    whole_stdout = True
    reads_output = True  # it gets the stage's output on stdin, and not the work's input

    def __init__(self, command: str, folder: Path) -> None:
        check_command(command)
        self.command, self.folder = command, folder
        self.__name__ = _short_name(command)

    def __repr__(self) -> str:
        return f"<command {self.__name__!r}>"

    def has_answered(self, ended: Ended) -> bool:
        """If not, the exit is the command's own failure."""
        return ended.exit_code == 0

    async def run(self, attempt: Attempt) -> Ended:
        Recorder.refuse_in_a_rerun(f"the command {self.__name__!r}")  # before it ends any process
        self._require_inputs(attempt)
        stdin = attempt.output if self.reads_output else context.work_input(attempt)
        await leftovers.end_earlier(attempt)
        ended = await run_for(
            attempt, self.command, self.folder, stdin, whole_stdout=self.whole_stdout
        )
        if ended.left_running and not ended.exit_code:
            leftovers.keep(attempt, ended.left_running)
        if not self.has_answered(ended):
            raise CommandError(ended.exit_code, ended.stderr, ended.stdout[-END_KEPT:])
        return ended

    def _require_inputs(self, attempt: Attempt) -> None:
        variables = context.input_variables(attempt)
        for name in re.findall(rf"\b{context.INPUT}\w+", self.command):
            if variables.get(name, "") is None:
                raise StageError(
                    Kind.INVALID_INPUT,
                    f"{name} cannot be set: the inputs are past {context.MAX_INPUTS:,} bytes, two "
                    "have that name, or it holds a NUL. Read it from the file $FSM_CONTEXT",
                )


async def run_for(
    attempt: Attempt,
    command: str | Sequence[str],
    folder: Path,
    stdin: Any,
    *,
    on_line: OnLine | None = None,
    whole_stdout: bool = False,
) -> Ended:
    """As `execute`, but gives the command its attempt, and logs what it prints."""
    name = _short_name(command) if isinstance(command, str) else Path(command[0]).name
    Recorder.refuse_in_a_rerun(f"the command {name!r}")
    spares = spare_files(attempt)
    context_file = spares.pop() if spares else ContextFile()
    with scratch_folder() as scratch:
        stdin_path, context_path = Path(scratch, "stdin"), Path(scratch, "attempt.json")
        await blocking(lambda: stdin_path.write_bytes(context.as_bytes(stdin)))
        await blocking(context_file.write, attempt, context_path)
        with closing(Printout(attempt, name)) as printout:
            ended = await execute(
                command,
                folder=folder_for(attempt, folder),
                environment=context.environment(attempt, context_path),
                stdin=stdin_path,
                on_output=printout.add,
                on_line=on_line,
                whole_stdout=whole_stdout,
            )
        if not ended.left_running:  # which may still have the file open
            context_file.take_back(context_path)
            spares.append(context_file)
    return ended


def one_line(text: str, length: int) -> str:
    """Redacted before it is cut, since half a secret would not be recognised."""
    line = redact(" ".join(text.split())[: 20 * length])
    return line if len(line) <= length else f"{line[: length - 3]}..."


def _short_name(command: str) -> str:
    if check.printable(line := one_line(command, _NAME_LENGTH)):
        return line
    return "".join(letter if letter.isprintable() else "?" for letter in line)


class Fork(Command):
    async def __call__(self, attempt: Attempt) -> str:
        return (await self.run(attempt)).stdout


class Work(Command):
    reads_output = False

    async def __call__(self, attempt: Attempt) -> str | Output:
        """A last line of stderr may be `{"fsm_stage": "plan"}`. Any log may have a `stage`."""
        ended = await self.run(attempt)
        if isinstance(stage := _object_in(ended.stderr).get("fsm_stage"), str):
            return Output(ended.stdout, stage=stage)
        return ended.stdout


def writing(declared: Path, work: _Handler) -> _Handler:
    """A command or an agent whose output is the text that it writes to this file."""
    resumes = not isinstance(work, Work)  # an agent goes on from what it had written

    def reading(attempt: Attempt, call: Any) -> Generator[Any, Any, Any]:
        path = context.file_for(attempt, str(declared))
        marked = yield from blocking(output_file.prepare, str(declared), path, attempt, resumes)
        token = context.output_path.set(path)
        try:
            result = yield from call
        finally:
            context.output_path.reset(token)
            yield from blocking(output_file.note_content, output_file.LEFT, path, attempt)
        text = yield from blocking(output_file.written_since, path, marked)
        return Output(text, stage=result.stage) if isinstance(result, Output) else text

    writer = wrap(work, reading)
    vars(writer)["output_file"] = str(declared)
    return writer


def after_restoring(path: str, fallback: Callable[[Attempt], Any]) -> Callable[[Attempt], Any]:
    """A fallback is a new attempt, so it does not find what the stage's own work left in `path`."""

    def restoring(attempt: Attempt, call: Any) -> Generator[Any, Any, Any]:
        yield from blocking(output_file.restore, context.file_for(attempt, path), attempt)
        return (yield from call)

    return wrap(fallback, restoring)


class When(Command):
    reads_output = False

    def has_answered(self, ended: Ended) -> bool:
        return ended.exit_code in (0, 1)

    async def __call__(self, attempt: Attempt) -> bool:
        ended = await self.run(attempt)
        return ended.exit_code == 0 and ended.stdout.strip().lower() != "false"


class Each(Command):
    reads_output = False

    async def __call__(self, attempt: Attempt) -> list[Any]:
        stdout = (await self.run(attempt)).stdout
        try:
            return items_in(stdout)
        except ValueError as error:
            raise StageError(Kind.INVALID_INPUT, f"{self.__name__} printed {error}") from None


def items_in(text: str) -> list[Any]:
    """A JSON list, or an item on each line. Broken or fenced JSON is never taken for lines."""
    text = text.lstrip("\ufeff")
    lines = [line for line in map(str.strip, re.split("[\r\n]", text)) if line]
    if not any(line.startswith(("[", "{", "```")) for line in lines):
        return lines
    try:
        items = read_json(text)
    except ValueError as error:
        raise ValueError(f"text that looks like JSON, and is not one JSON list: {error}") from None
    if not isinstance(items, list):
        raise ValueError("a JSON object, and each needs a list")
    return items


class Check(Command):
    """A check or a review."""

    def __init__(self, command: str, folder: Path) -> None:
        super().__init__(command, folder)
        self.__doc__ = f"This command passes: {self.__name__}"  # what an MCP client is told

    def has_answered(self, ended: Ended) -> bool:
        return ended.exit_code in (0, 1) or failing_tests.is_plain_report(ended)

    async def __call__(self, attempt: Attempt) -> Verdict:
        exit_code, stdout, stderr, _ = ended = await self.run(attempt)
        if exit_code > 1:
            return Verdict(False, failing_tests.feedback(ended))
        said = _object_in(stdout)
        if "passed" in said:
            return self._verdict(said, exit_code)
        if exit_code == 0:
            return Verdict(True)
        printed = "\n".join(filter(None, (stdout.strip(), stderr.strip())))
        return Verdict(False, printed or self.__name__)

    def _verdict(self, said: dict[str, Any], exit_code: int) -> Verdict:
        """The runner checks the options, as it does for a verdict from any handler."""
        try:
            passed = check.flag(said["passed"], "passed") and exit_code == 0
        except DefinitionError as nonsense:
            raise StageError(Kind.LOGIC, f"{self.__name__}: {nonsense}") from None
        options = {name: said[name] for name in _VERDICT_OPTIONS if said.get(name) is not None}
        if isinstance(options.get("kind"), str):
            options["kind"] = options["kind"].lower()
        reason = said.get("reason") or ("" if passed else self.__name__)
        return Verdict(passed, reason if isinstance(reason, str) else json.dumps(reason), **options)


class Tests(Check):
    """A test runner, whose exit codes and JSON mean nothing to us but pass or fail."""

    whole_stdout = False

    def __init__(self, command: str, folder: Path, *, marginal: bool = False) -> None:
        super().__init__(command, folder)
        self.marginal = check.flag(marginal, "tests: marginal")

    def has_answered(self, ended: Ended) -> bool:
        return failing_tests.could_run(ended.exit_code)

    async def __call__(self, attempt: Attempt) -> Verdict:
        if (ended := await self.run(attempt)).exit_code == 0:
            return Verdict(True)
        reason = failing_tests.feedback(ended) or f"{self.__name__} exited with {ended.exit_code}"
        return Verdict(False, reason, marginal=self.marginal)


class Scorer(Command):
    async def __call__(self, attempt: Attempt) -> float:
        last_line = (await self.run(attempt)).stdout.strip().rpartition("\n")[2]
        for number in int, float:
            with suppress(ValueError):
                return number(last_line)
        raise StageError(Kind.LOGIC, f"the scorer's last line is {last_line!r:.200}, not a number")


class Rater(Command):
    async def __call__(self, attempt: Attempt) -> Rating:
        stdout = (await self.run(attempt)).stdout
        said = {name.upper(): score for name, score in _object_in(stdout).items()}
        if not said.keys() >= set("FCL"):
            example = '{"F": 85, "C": 80, "L": 78}'
            reason = f"the rater printed {stdout.strip()!r:.200}, not a rating such as {example}"
            raise StageError(Kind.LOGIC, reason)
        return Rating(said["F"], said["C"], said["L"])


def _object_in(stdout: str) -> dict[str, Any]:
    """The JSON object that is all of stdout, or its last line. Empty if there is none."""
    whole = stdout.strip()
    for text in whole, whole.rpartition("\n")[2]:
        try:
            said = read_json(text)
        except ValueError:
            continue
        if isinstance(said, dict):
            return said
    return {}
