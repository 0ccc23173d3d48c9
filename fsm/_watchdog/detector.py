"""The signs of a stuck agent. No I/O, clock or lock, and memory that does not grow with calls."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from attrs import Factory, define, frozen

from .._classify import clean
from .._machine.vocabulary import Kind
from .advice import Action, Advice, WatchedCall
from .loops import Loops
from .results import command_in
from .values import as_text, brief, decoded, fingerprint, shortened

CONTEXT = 10  # calls that are remembered, and shown with a confusion
CONFUSED = 3  # bad calls in a row


@frozen
class _Seen:
    call: WatchedCall
    result: str  # shortened
    kind: Kind | None = None


@define(kw_only=True)
class Detector:
    """`before` and `after` give all the advice that applies, which is usually none."""

    tools: frozenset[str] | None = None
    task_tools: frozenset[str] | None = None
    no_retry: frozenset[str] = frozenset()
    may_retry: bool = True  # false puts every tool in `no_retry`
    loops: Loops = Factory(Loops)
    max_corrections: int = 0
    anchors: dict[str, Any] = Factory(dict)

    _calls: int = 0
    _corrections: int = 0
    _drifts: int = 0
    _recent: deque[_Seen] = Factory(lambda: deque(maxlen=CONTEXT))
    _bad_calls: deque[int] = Factory(lambda: deque(maxlen=CONTEXT))

    def begin(
        self,
        tool: str,
        arguments: Any,
        *,
        polling: bool,
        now: float = 0.0,
        number: Callable[[str], str] = str,
    ) -> WatchedCall:
        self._calls += 1
        text = as_text(decoded(arguments))
        command, digest = command_in(arguments), fingerprint(tool, text)
        call = WatchedCall(
            self._calls,
            tool,
            shortened(text),
            digest,
            command and shortened(command),
            polling,
            now,
            number(digest),
        )
        self.loops.asked(call)
        return call

    def before(self, call: WatchedCall, malformed: str) -> list[Advice]:
        tool = brief(call.tool)
        if call.tool and self.tools is not None and call.tool not in self.tools:
            fault = f"{tool} is not in the toolset"
            self._remember(call, f"not run: {fault}")
            return [self._missing_tool(call, fault)]
        if malformed:
            fault = f"the call of {tool} is malformed: {brief(malformed)}"
        elif self.task_tools is not None and call.tool not in self.task_tools:
            fault = f"{tool} is not one of this task's tools ({brief(sorted(self.task_tools))})"
        else:
            return []
        self._remember(call, f"not run: {fault}")
        correction = Advice(call, "correct", Kind.MODEL_CONFUSION, f"Not run: {fault}.")
        return [*self._confusion(call, fault), correction]

    def after(
        self,
        call: WatchedCall,
        result: Any,
        kind: Kind | None,
        facts: Any = None,
        *,
        failed: bool = False,
        retried: bool = False,
        safe: bool = True,
    ) -> list[Advice]:
        """`kind` is what the result means if the call `failed`; `facts` is what it claims."""
        earlier = [seen for seen in self._recent if seen.call.fingerprint == call.fingerprint]
        text = as_text(decoded(result))
        seen = self._remember(call, text, kind)
        found = list(self._loop(seen, text, failed))
        if kind is Kind.TRANSIENT_IPC:
            # The model may have made the retry itself, as a new call.
            repeated = bool(earlier) and earlier[-1].kind is kind
            found.append(self._unreachable(seen, retried or repeated, safe))
        elif kind is Kind.TOOL_NOT_FOUND:
            fault = f"{brief(call.tool)} is missing or denied ({brief(seen.result)})"
            found.append(self._missing_tool(call, fault))
        elif kind is Kind.INVALID_INPUT:
            found += self._confusion(call, brief(seen.result))
        return [*found, *self._drift(call, facts)]

    def may_repeat(self, tool: str) -> bool:
        return self.may_retry and tool not in self.no_retry

    def reanchor(self, *readings: Any) -> None:
        for reading in map(decoded, readings):
            if isinstance(reading, Mapping):
                self.anchors |= {name: reading[name] for name in self.anchors if name in reading}

    def _remember(self, call: WatchedCall, result: str, kind: Kind | None = None) -> _Seen:
        for first_try in [seen for seen in self._recent if seen.call is call]:
            self._recent.remove(first_try)
        self._recent.append(_Seen(call, shortened(result), kind))
        return self._recent[-1]

    def _loop(self, seen: _Seen, result: str, failed: bool) -> Iterator[Advice]:
        call = seen.call
        if loop := self.loops.answered(call, result, failed=failed):
            when = "while polling" if loop.polling else f"(calls {', '.join(map(str, loop.calls))})"
            reason = (
                f"{brief(call.tool)} was called {loop.times} times {when} with the same arguments "
                f"and result: {brief(call.arguments)}"
            )
            pattern = _shown(seen) | {"calls": loop.calls, "times": loop.times}
            yield Advice(call, "stop", Kind.LOOP_DETECTED, reason, {"pattern": pattern})

    def _unreachable(self, seen: _Seen, again: bool, safe: bool) -> Advice:
        call = seen.call
        action: Action = "stop"
        if again and safe:
            what = "failed again when it was retried"
        elif not (safe and self.may_repeat(call.tool)):
            what = "failed, may have taken effect, and must not be retried"
        else:
            action, what = "retry", "failed, and is worth one retry"
        reason = f"{brief(call.tool)} {what}: {brief(seen.result)}"
        return Advice(call, action, Kind.TRANSIENT_IPC, reason)

    def _missing_tool(self, call: WatchedCall, fault: str) -> Advice:
        offered = self.tools if self.task_tools is None else self.task_tools
        others = clean(as_text(sorted(offered - {call.tool}))) if offered else ""
        if self._corrections < self.max_corrections:
            self._corrections += 1
            hint = f"one of {others}" if others else "another tool"
            return Advice(call, "correct", Kind.TOOL_NOT_FOUND, f"{fault}. Use {hint}.")
        capability = brief(call.tool)
        reason = f"{fault}. Request the capability {capability}."
        reason += f" The agent has {others}." if others else ""
        return Advice(call, "stop", Kind.TOOL_NOT_FOUND, reason, {"capability": capability})

    def _confusion(self, call: WatchedCall, fault: str) -> Iterator[Advice]:
        # Parallel calls end in any order, so a run of bad calls is found by their numbers.
        self._bad_calls.append(call.number)
        firsts = range(call.number - CONFUSED + 1, call.number + 1)
        if any(set(range(first, first + CONFUSED)) <= set(self._bad_calls) for first in firsts):
            reason = f"{CONFUSED} calls in a row were malformed or off the task. The last: {fault}"
            context = [{"call": seen.call.number} | _shown(seen) for seen in self._recent]
            yield Advice(call, "stop", Kind.MODEL_CONFUSION, reason, {"context": context})

    def _drift(self, call: WatchedCall, facts: Any) -> Iterator[Advice]:
        facts = decoded(facts) if self.anchors else None
        if not isinstance(facts, Mapping):
            return
        known = {name: fact for name, fact in self.anchors.items() if name in facts}
        anchored = {name: fact for name, fact in known.items() if not _same(fact, facts[name])}
        if anchored:
            found = {name: facts[name] for name in anchored}
            self.anchors |= found
            self._drifts += 1
            reason = (
                f"{brief(call.tool)} reports {brief(found)}, but {brief(anchored)} was anchored."
            )
            action: Action = "reanchor" if self._drifts == 1 else "stop"
            evidence = {"anchored": brief(anchored), "found": brief(found)}
            yield Advice(call, action, Kind.CONTEXT_DRIFT, reason, evidence)


def loop_after(memory: dict[str, Any], tool: str, arguments: Any, result: Any) -> Advice | None:
    """The advice to stop, if this call completes a loop. For a host with a process for each call.

    `memory` starts empty, and is kept up to date. It is JSON data of bounded size, with no secrets.
    """
    detector = Detector(calls=memory.get("calls", 0))
    if memory:
        detector.loops.load(memory["loops"])
    call = detector.begin(tool, arguments, polling=False)
    found = detector.after(call, result, None)
    memory |= {"calls": call.number, "loops": detector.loops.dump()}
    return found[0] if found else None


def _same(one: Any, other: Any) -> bool:
    return as_text(one) == as_text(other) or (one == other) is True


def _shown(seen: _Seen) -> dict[str, Any]:
    call = seen.call
    return {
        "tool": brief(call.tool),
        "arguments": brief(call.arguments),
        "result": brief(seen.result),
    }


def malformation(tool: str, arguments: Any) -> str:
    """What is wrong with the form of a call, if anything."""
    if not tool:
        return "it names no tool"
    arguments = decoded(arguments)
    broken = isinstance(arguments, str) and arguments.lstrip().startswith("{")
    return "its arguments are not valid JSON" if broken else ""
