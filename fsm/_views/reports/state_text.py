"""The text of a `state.yaml`. Only the stages and tasks that have changed are rendered anew."""

import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import cache
from typing import Any

import yaml

from ..._log.chain import Chain
from ..history import History
from ..source import Source
from ..view import Part, View
from . import metrics, steps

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

    `version` is how many events it has read.

    `stages`, `items`, `most_attempts` and `entries` (parts, attempts and failures) measure the run,
    for a store that writes a large one less often. The last three are as it was last rendered.
    """

    def __init__(self, run_id: str) -> None:
        self.version = self.entries = self.items = self.most_attempts = 0
        self._history = History()
        self._chain = Chain(f"run {run_id!r}", self._history.collector)
        self._figures: dict[Part, tuple[object, int, metrics.Figures]] = {}  # after stamp and size
        self._texts: dict[Part, bytes] = {}
        self._lesson = cache(lambda **entry: _dump([entry]))  # an entry of the analysis, as text

    @property
    def stages(self) -> int:
        return len(self._chain.run.plan.stages)

    def read(self, lines: Iterable[str]) -> None:
        """Follows these further lines of the log. Raises `CorruptRunError`."""
        for _ in self._chain.follow(lines):
            self._history.add(self._chain.run)
        self.version = self._chain.version

    def render(self) -> bytes:
        source = Source(self._chain.run)
        source.history = self._history  # so that it is not replayed
        parts = list((run := View(source.run, source)).walk())
        counts, entries = metrics.total(
            [*map(self._refreshed, parts), *map(metrics.figures_of_gone, run.gone)]
        )
        self.entries = sum(self._figures[part][1] for part in parts)
        self.items = sum(part.is_item for part in parts)
        analysis = b"".join(self._lesson(**entry) for entry in entries)
        pieces = [
            _NOTICE,
            _dump(steps.heading(run)),
            b"steps:\n",
            *self._steps(run.stages, indent=2),
            _dump({"workflow_metrics": metrics.workflow_metrics(counts)}),
            b"failure_analysis:\n" + analysis if analysis else b"failure_analysis: []\n",
        ]
        return b"".join(pieces)

    def _refreshed(self, part: Part) -> metrics.Figures:
        known = self._figures.get(part)
        if known is None or known[0] != part.stamp:
            size = 1 + len(part.history.attempts) + len(part.history.failures)
            known = self._figures[part] = part.stamp, size, metrics.figures_of(part)
            self._texts.pop(part, None)
            self.most_attempts = max(self.most_attempts, part.attempts)
        return known[2]

    def _steps(self, parts: list[Part], indent: int) -> Iterator[bytes]:
        for part in parts:
            if part not in self._texts:
                step, in_list = steps.step(part), part.address.task and not part.is_item
                self._texts[part] = _dump([step] if in_list else {part.name: step}, indent)
            yield self._texts[part]
            if inner := part.listed:
                key = steps.parts_key(part)
                yield f"{' ' * (indent + 2)}{key}:\n".encode()
                yield from self._steps(inner, indent + (2 if key == "tasks" else 4))
