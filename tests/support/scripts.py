"""A scenario's `stages` as a real `fsm.Workflow`, whose handlers answer from their scripts."""

import copy
import itertools
from collections import deque
from contextlib import suppress

import fsm
from fsm._session.interpret import Overdue

ANSWER_KEYS = {"gives", "for_stage", "pass", "fail", "rating", "error", "raises", "asks", "does"}
VERDICT_KEYS = {"marginal", "kind", "score", "tasks"}
OTHER_KEYS = {"given", "times", "retry_after", "tampers", "tools", "watchdog", "interrupt_wait"}
OTHER_KEYS |= {"calls", "swallows", "spends"}
MISHAPS = ("crash", "timeout", "interrupt", "pause", "not_json")


class Interrupt(KeyboardInterrupt):
    """A scripted Ctrl-C, told apart from a real one."""


def only(mapping, keys, what):
    unknown = mapping.keys() - keys
    assert not unknown, f"{what} has unknown keys: {sorted(unknown, key=str)}"
    return mapping


def matches(actual, expected):
    """Equality, but `{has: text}` (or a list of texts) only has to occur in the value."""
    if isinstance(expected, dict) and expected.keys() == {"has"}:
        parts = expected["has"] if isinstance(expected["has"], list) else [expected["has"]]
        return all(part in str(actual) for part in parts)
    return actual == expected


class Cast:
    """The handlers of one play of a scenario.

    The machine would take a handler's failed assertion for a failure of the work, so what goes
    wrong is collected in `problems`.
    """

    def __init__(self, engine, folder=None):
        self.engine, self.folder = engine, folder
        self.problems = []
        self.scripts = []
        self.calls = {}  # steps and effects, by name

    def unused(self):
        return [f"{s.path} has {len(s.answers)} unused answers" for s in self.scripts if s.answers]

    def workflow(self, spec):
        stages = self._stages(spec["stages"])
        return fsm.Workflow("scenario", stages, fsm.Policy(**spec.get("policy", {})))

    def _stages(self, specs):
        return [fsm.Stage(name, **self._unit(name, spec)) for name, spec in specs.items()]

    def _unit(self, path, spec):
        def checks(scripts):
            return [self._script(f"{path} {name}", script) for name, script in scripts.items()]

        def each(sort):
            return lambda specs: [
                sort(name, **self._options(f"{path} {name}", spec)) for name, spec in specs.items()
            ]

        def tasks(specs):
            return [fsm.Task(name, **self._unit(f"{path}/{name}", s)) for name, s in specs.items()]

        def alternative(spec):
            return fsm.Alternative(**spec | {"stages": self._stages(spec["stages"])})

        builders = {
            "run": lambda script: (
                self.workflow(script)
                if isinstance(script, dict)
                else self._script(f"{path} run", script)
            ),
            "when": lambda script: self._script(f"{path} when", script),
            "each": lambda script: self._script(f"{path} each", script),
            "rate": lambda script: self._script(f"{path} rate", script),
            "verify": checks,
            "forks": each(fsm.Fork),
            "reviews": each(fsm.Review),
            "fallbacks": each(fsm.Fallback),
            "tasks": tasks,
            "alternative": alternative,
            "rollback": lambda spec: fsm.Rollback(**spec),
            "uses": lambda spec: fsm.Service(**spec),
        }
        spec = dict(_with_run(spec))
        for sort, decorator in ("steps", fsm.step), ("effects", fsm.effect):
            for name, given in spec.pop(sort, {}).items():
                self.calls[name] = self._call(
                    decorator, name, self._options(f"{path} {name}", given)
                )
        options = {
            key: builders[key](value) if key in builders else value
            for key, value in _with_run(spec).items()
        }
        if "output_file" in options:
            options["run"].output_file = str(self.folder / options.pop("output_file"))
        return options

    def _call(self, decorator, name, options):
        def without_arguments(script):
            return lambda *_: script(fsm.current_attempt())

        options = {k: without_arguments(v) if callable(v) else v for k, v in options.items()}
        run = options.pop("run")
        return decorator(name=name, **options)(lambda: run())

    def _options(self, path, spec):
        spec = _with_run(spec)
        uses = {"uses": fsm.Service(**spec["uses"])} if "uses" in spec else {}
        return {
            key: self._script(f"{path} {key}" if key != "run" else path, value)
            if isinstance(value, list)
            else value
            for key, value in spec.items()
        } | uses

    def _script(self, path, answers):
        self.scripts.append(script := Script(path, answers, self))
        return script


def _with_run(spec):
    return {"run": spec} if isinstance(spec, list) else spec


def _in_full(answer, path):
    if answer == "pass":
        return {"pass": True}
    if answer in MISHAPS:
        return {"does": answer}
    if not isinstance(answer, dict):
        return {"rating" if isinstance(answer, list) else "gives": answer}
    only(answer, ANSWER_KEYS | VERDICT_KEYS | OTHER_KEYS, f"an answer of {path}")
    assert answer.keys() & (ANSWER_KEYS | {"tools"}), f"an answer of {path} answers nothing"
    assert answer.get("does", "crash") in MISHAPS, f"{path} cannot do {answer['does']!r}"
    return answer


class Script:
    """One handler. It belongs to one stage or task, so parallel tasks cannot disturb it."""

    def __init__(self, path, answers, cast):
        self.path, self.cast = path, cast
        self.__name__ = path.split()[-1]
        full = [_in_full(answer, path) for answer in answers]
        self.answers = deque(answer for answer in full for _ in range(answer.get("times", 1)))
        self.keys = []

    def __call__(self, attempt):
        if not self.answers:
            self.cast.problems.append(f"{self.path} was called once too often, with {attempt}")
            raise fsm.StageError("permission", "the script has run out")
        answer = self.answers.popleft()
        self._compare(attempt, answer.get("given", {}))
        self.keys.append(attempt.key)
        if answer.get("tampers"):
            for data in (attempt.inputs, *attempt.outputs.values()):
                data.clear()
        if "interrupt_wait" in answer:
            self.cast.engine.interrupt_next_wait(after=answer["interrupt_wait"])
        attempt.spend(**answer.get("spends", {}))
        for name in answer.get("calls", ()):
            with suppress(*[Exception] * answer.get("swallows", False)):
                self.cast.calls[name]()
        if "tools" in answer:
            _use_tools(attempt, answer["tools"], answer.get("watchdog", {}))
        return self._answer(answer)

    def _compare(self, attempt, given):
        derived = {
            "key": "same" if attempt.key in self.keys else "new",
            "history": [setback.kind for setback in attempt.history],
            "effects": [effect.result for effect in attempt.effects],
        }
        for name, expected in given.items():
            actual = derived.get(name, getattr(attempt, name, "no such field"))
            if not matches(actual, expected):
                call = f"call {len(self.keys) + 1} of {self.path}"
                self.cast.problems.append(f"{call} was given {name} {actual!r}, not {expected!r}")

    def _answer(self, answer):
        match answer:
            case {"does": "crash"}:
                self.cast.engine.crash()
            case {"does": "not_json"}:
                return object()
            case {"does": mishap}:
                raise {"timeout": Overdue, "interrupt": Interrupt, "pause": fsm.Pause}[mishap]
            case {"error": text}:
                raise RuntimeError(text)
            case {"raises": kind}:
                raise fsm.StageError(
                    kind, f"a {kind} failure", retry_after=answer.get("retry_after")
                )
            case {"asks": reason}:
                raise fsm.ApprovalNeeded(reason, answer.get("gives", True))
            case {"rating": dimensions}:
                return fsm.Rating(*dimensions)
            case {"pass": _} | {"fail": _}:
                options = {key: answer[key] for key in VERDICT_KEYS & answer.keys()}
                return fsm.Verdict("pass" in answer, answer.get("fail", ""), **options)
            case {"for_stage": stage}:
                return fsm.Output(answer["gives"], stage=stage)
        return copy.deepcopy(answer.get("gives"))


def _use_tools(attempt, calls, settings):
    """Shows the calls to a real watchdog, on a clock that jumps a minute whenever it is read."""
    options = dict(settings)
    anchor = options.pop("anchor", {})
    for probe in options.keys() & {"status", "health", "logs"}:
        options[probe] = lambda reading=options[probe]: reading
    dog = fsm.Watchdog(attempt, clock=itertools.count(step=60).__next__, **options)
    dog.anchor(anchor)
    for call in calls:
        only(call, {"call", "with", "gets", "errors", "unapproved", "times"}, "a tool call")
        for _ in range(call.get("times", 1)):
            _use_tool(dog, call)


def _use_tool(dog, call):
    errors = list(call.get("errors", ()))

    def tool():
        if errors:
            error = RuntimeError(errors.pop(0))
            error.request = {"method": "GET"}  # so that it is safe to make again
            raise error
        return call.get("gets")

    if call.get("unapproved"):
        advice = dog.before(call["call"], call.get("with", {}))
        while advice.action != "stop":
            advice = dog.waiting(advice)
        advice.raise_for_stop()
    dog.call(call["call"], call.get("with", {}), tool)
