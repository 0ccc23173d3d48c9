"""The text of a `state.yaml`. Only the stages and tasks that have changed are rendered anew."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Any

import yaml

from ..._machine.queries import stages_in_play
from ..._machine.state import Unit
from ..batches import parts_shown
from ..history import History
from ..records import Past
from . import metrics, state
from .wording import Data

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
        self._history = History(f"run {run_id!r}")
        # By part: what it was made from, its entries of the analysis, and its counts; and its text.
        self._made: dict[Unit, tuple[object, list[Data], Counter[str]]] = {}
        self._texts: dict[Unit, bytes] = {}
        self._lessons: dict[tuple[Any, ...], bytes] = {}  # each entry of the analysis, as text

    @property
    def stages(self) -> int:
        return len(self._history.run.plan.stages)

    def read(self, lines: Iterable[str]) -> None:
        """Follows these further lines of the log. Raises `CorruptRunError`."""
        self._history.read(lines)

    def render(self) -> bytes:
        run, pasts = self._history.run, self._history.pasts()
        made = [self._refreshed(past) for past in pasts]
        self.entries = sum(1 + len(past.attempts) + len(past.failures) for past in pasts)
        self.items = sum(len(past.unit.tasks) for past in pasts if past.unit.plan.each)
        counts = sum((tally for *_, tally in made if tally), Counter[str]())
        analysis = self._analysis(entry for _, entries, _ in made for entry in entries)
        parts = [
            _NOTICE,
            _dump(state.heading(run)),
            b"steps:\n",
            *self._steps(stages_in_play(run), indent=2),
            _dump({"workflow_metrics": metrics.workflow_metrics(counts)}),
            b"failure_analysis:\n" + analysis if analysis else b"failure_analysis: []\n",
        ]
        return b"".join(parts)

    def _refreshed(self, past: Past) -> tuple[object, list[Data], Counter[str]]:
        unit = past.unit
        source = unit.changed, unit.plan, unit.team.items  # an item shows its part of the list
        if unit not in self._made or self._made[unit][0] != source:
            tally = Counter() if unit.task else metrics.tally(self._history, past)
            self._made[unit] = source, metrics.failure_analysis(past), tally
            self._texts.pop(unit, None)
            self.most_attempts = max(self.most_attempts, len(past.attempts))
        return self._made[unit]

    def _steps(self, units: list[Unit], indent: int) -> Iterator[bytes]:
        for unit in units:
            if unit not in self._texts:
                step, in_list = state.step(self._history[unit]), unit.task and not unit.is_item
                data = [step] if in_list else {unit.task or unit.stage: step}
                self._texts[unit] = _dump(data, indent)
            yield self._texts[unit]
            if inner := parts_shown(unit):
                key = state.parts_key(unit)
                yield f"{' ' * (indent + 2)}{key}:\n".encode()
                yield from self._steps(inner, indent + (2 if key == "tasks" else 4))

    def _analysis(self, entries: Iterable[Data]) -> bytes:
        known, self._lessons = self._lessons, {}
        for entry in metrics.merged(entries):
            key = tuple(entry.values())
            self._lessons[key] = known.get(key) or _dump([entry])
        return b"".join(self._lessons.values())
