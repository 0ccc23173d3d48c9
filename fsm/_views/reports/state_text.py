"""The text of a `state.yaml`. Only the stages and tasks that have changed are rendered anew."""

import re
from collections import Counter
from enum import StrEnum
from typing import Any

import yaml

from ..._machine.state import Unit
from . import metrics, state
from .history import History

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
    """`entries` and `most_attempts` measure the run as it was last rendered."""

    def __init__(self, run_id: str) -> None:
        self.entries = self.most_attempts = 0
        self.history = History(f"run {run_id!r}")
        self._steps: dict[Unit, bytes] = {}
        self._analyses: dict[Unit, bytes] = {}
        self._sizes: dict[Unit, int] = {}
        self._tallies: dict[Unit, Counter[str]] = {}

    def render(self) -> bytes:
        history = self.history
        stages = history.stages()
        units = [unit for stage in stages for unit in (stage, *stage.tasks.values())]
        for unit in units:
            if unit in history.changed or unit not in self._steps:
                history.changed.discard(unit)
                self._refresh(unit)
        self.entries = sum(self._sizes[unit] for unit in units)
        counts = metrics.total(self._tallies[stage] for stage in stages)
        analysis = b"".join(self._analyses[unit] for unit in units)
        parts = [
            _NOTICE,
            _dump(state.heading(history.run)),
            b"steps:\n",
            *(self._steps[unit] for unit in units),
            _dump({"workflow_metrics": metrics.workflow_metrics(counts)}),
            b"failure_analysis:\n" + analysis if analysis else b"failure_analysis: []\n",
        ]
        return b"".join(parts)

    def _refresh(self, unit: Unit) -> None:
        history, record = self.history, self.history.of(unit)
        step = state.step(history.run, record)
        if unit.task:
            self._steps[unit] = _dump([step], indent=4)
        else:
            tasks_follow = b"    tasks:\n" if unit.tasks else b""
            self._steps[unit] = _dump({unit.stage: step}, indent=2) + tasks_follow
            self._tallies[unit] = metrics.tally(history.team(unit))
        analysis = metrics.failure_analysis(record)
        self._analyses[unit] = _dump(analysis) if analysis else b""
        self._sizes[unit] = 1 + len(record.attempts) + len(record.failures)
        self.most_attempts = max(self.most_attempts, len(record.attempts))
