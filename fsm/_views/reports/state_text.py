"""The text of a `state.yaml`. Only the stages and tasks that have changed are rendered anew."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Any

import yaml

from ..._machine.state import Unit
from . import metrics, state
from .history import History, parts_shown

_NOTICE = b"# Made from log.jsonl, and never read back: an edit here changes nothing.\n"
# Anything else is quoted, so that no version of YAML takes it for a number, a date or a bool.
_PLAIN = re.compile(r"(?![yYnN]$)[A-Za-z][\w -]*", re.ASCII)
_NO_WRAPPING = 2**30


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, value: str) -> yaml.ScalarNode:
    text = value.encode(errors="backslashreplace").decode()  # YAML has no lone surrogates
    style = None if _PLAIN.fullmatch(text) else '"'
    return yaml.ScalarNode("tag:yaml.org,2002:str", text, style=style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_multi_representer(StrEnum, _represent_text)


def _dump(data: Any, indent: int = 0) -> bytes:
    text: bytes = yaml.dump(
        data,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        width=_NO_WRAPPING,
        encoding="utf-8",
    )
    return b"".join(b" " * indent + line for line in text.splitlines(keepends=True))


class StateText:
    """A run's `state.yaml`: `read` its log as that grows, and `render` it when it is wanted.

    `stages`, `items`, `most_attempts` and `entries` (parts, attempts and failures) measure the run,
    for a store that writes a large one less often. The last three are as it was last rendered.
    """

    def __init__(self, run_id: str) -> None:
        self.entries = self.items = self.most_attempts = 0
        self.history = History(f"run {run_id!r}")
        self._steps: dict[Unit, bytes] = {}
        self._analyses: dict[Unit, list[dict[str, Any]]] = {}
        self._lessons: dict[tuple[Any, ...], bytes] = {}  # each entry of the analysis, as text
        self._tallies: dict[Unit, Counter[str]] = {}

    @property
    def stages(self) -> int:
        return len(self.history.run.plan.stages)

    def read(self, lines: Iterable[str]) -> None:
        """Follows these further lines of the log. Raises `CorruptRunError`."""
        self.history.read(lines)

    def render(self) -> bytes:
        history = self.history
        records = history.records()
        units = [record.unit for record in records]
        for unit in units:
            if unit in history.changed or unit not in self._analyses:
                history.changed.discard(unit)
                self._refresh(unit)
        self.entries = sum(1 + len(record.attempts) + len(record.failures) for record in records)
        self.items = sum(len(unit.tasks) for unit in units if unit.plan.each)
        counts = metrics.total(self._tallies[unit] for unit in units if unit.task is None)
        analysis = self._analysis(units)
        parts = [
            _NOTICE,
            _dump(state.heading(history.run)),
            b"steps:\n",
            *self._texts(history.stages(), indent=2),
            _dump({"workflow_metrics": metrics.workflow_metrics(counts)}),
            b"failure_analysis:\n" + analysis if analysis else b"failure_analysis: []\n",
        ]
        return b"".join(parts)

    def _refresh(self, unit: Unit) -> None:
        record = self.history.of(unit)
        self._steps.pop(unit, None)
        if unit.task is None:
            self._tallies[unit] = metrics.tally(self.history.team(unit))
        self._analyses[unit] = metrics.failure_analysis(record)
        self.most_attempts = max(self.most_attempts, len(record.attempts))

    def _texts(self, units: list[Unit], indent: int) -> Iterator[bytes]:
        for unit in units:
            if unit not in self._steps:
                step = state.step(self.history.run, self.history.of(unit))
                in_list = unit.task and not unit.is_item
                self._steps[unit] = _dump(
                    [step] if in_list else {unit.task or unit.stage: step}, indent
                )
            yield self._steps[unit]
            if inner := parts_shown(unit):
                key = state.parts_key(unit)
                yield f"{' ' * (indent + 2)}{key}:\n".encode()
                yield from self._texts(inner, indent + (2 if key == "tasks" else 4))

    def _analysis(self, units: list[Unit]) -> bytes:
        known, self._lessons = self._lessons, {}
        for entry in metrics.merged(entry for unit in units for entry in self._analyses[unit]):
            key = tuple(entry.values())
            self._lessons[key] = known.get(key) or _dump([entry])
        return b"".join(self._lessons.values())
