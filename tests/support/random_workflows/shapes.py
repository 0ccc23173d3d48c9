"""A random workflow, as plain data."""

from dataclasses import dataclass, field, fields, replace
from itertools import count
from typing import NamedTuple


class Tool(NamedTuple):
    """The options of an effect."""

    key: bool = False
    lookup: bool = False
    idempotent: bool = False
    undo: bool = False

    def __str__(self):
        return "_".join(["do", *(name for name, on in self._asdict().items() if on)])


@dataclass(frozen=True)
class Call:
    """One thing to be done once, or once for each item unless it is `shared`."""

    name: str
    tool: Tool
    shared: bool = False  # several stages, tasks or items ask for it
    reworded: bool = False  # a model writes one of its arguments
    within: str = ""  # a "step", or a "catching step", which also has the tries
    tries: int = 0  # with `except Exception` round each; for 0, nothing is caught
    approval: str = ""  # who asks for one: the "effect" or the "step"
    inner: "Call | None" = None  # an effect that this one makes first


@dataclass(frozen=True)
class Part:
    """A stage or a task."""

    name: str
    calls: tuple[Call, ...] = ()
    child: "tuple[Part, ...]" = ()
    tasks: "tuple[Part, ...]" = ()
    each: bool = False
    needs: tuple[str, ...] = ()
    optional: bool = False
    weak: bool = False  # it fails often, so that it gives up
    gate: str = ""  # "check" or "review"
    approval: str = ""  # "before", "after", or asked by the "handler"
    service: bool = False
    fallback: tuple[Call, ...] = ()
    weak_fallback: bool = False
    alternative: "tuple[Part, ...]" = ()
    rollback: str = ""


@dataclass
class Drawing:
    """Draws one workflow. With `careful`, every effect has a key and a lookup."""

    dice: object
    careful: bool
    calls: dict[str, Call] = field(default_factory=dict)

    def __post_init__(self):
        self.numbers = count(1)
        self.tools = [self.tool() for _ in range(self.dice.randint(1, 3))]
        self.in_any_stage = self.shared(lookup=True)
        self.stages = self.path(self.dice.randint(1, 3), depth=0, in_item=False, shared=None)

    def maybe(self, odds, *values):
        return self.dice.random() < odds and (self.dice.choice(values) if values else True)

    def tool(self):
        if self.careful:
            return Tool(key=True, lookup=True, undo=self.maybe(0.7))
        return Tool(self.maybe(0.4), self.maybe(0.3), self.maybe(0.15), self.maybe(0.6))

    def call(self, tool=None, *, shared=False, nested=False):
        within = "" if nested else self.maybe(0.3, "step", "catching step") or ""
        inner = None
        if not nested and not shared and self.maybe(0.12):
            inner = self.call(self.dice.choice(self.tools)._replace(undo=False), nested=True)
        call = Call(
            f"e{next(self.numbers)}",
            tool or self.dice.choice(self.tools),
            shared,
            reworded=not nested and self.maybe(0.5),
            within=within,
            tries=self.maybe(0 if nested else 1 if within == "catching step" else 0.25, 1, 2) or 0,
            approval=self.maybe(0 if inner else 0.1, "effect", "step" if within else "effect")
            or "",
            inner=inner,
        )
        self.calls[call.name] = call
        return call

    def shared(self, *, lookup):
        """A key holds within a stage. Between stages, only a lookup can know."""
        tool = self.dice.choice(self.tools)
        return self.call(tool._replace(key=True, lookup=lookup or tool.lookup), shared=True)

    def work(self, shared):
        calls = [self.call() for _ in range(self.dice.randint(1, 2))]
        calls += [shared] if shared and self.maybe(0.7) else []
        calls += [self.in_any_stage] if self.maybe(0.08) else []
        self.dice.shuffle(calls)
        return tuple(calls)

    def path(self, length, shared, **where):
        sharer = self.dice.randrange(length)
        in_all = shared and shared.tool.lookup
        shares = [shared if in_all or index == sharer else None for index in range(length)]
        stages = [self.stage(shared=share, **where) for share in shares]
        for index, stage in enumerate(stages):
            if (
                index
                and stage.gate == "check"
                and not (stage.each or stage.tasks)
                and self.maybe(0.6)
            ):
                has_gate = any(earlier.gate for earlier in stages[:index])
                back = "gate" if has_gate and self.maybe(0.3) else "previous"
                stages[index] = replace(stage, rollback=back)
        return tuple(stages)

    def stage(self, depth, in_item, shared, detour=False):
        name = f"s{next(self.numbers)}"
        shared = shared or (self.maybe(0.3) and self.shared(lookup=False))
        each = not in_item and self.maybe(0.25)
        part = Part(name, each=each, gate=self.maybe(0.5, "check", "check", "review") or "")
        if depth < 2 and self.maybe(0.25 / (1 + depth)):
            where = {"depth": depth + 1, "in_item": in_item or each, "shared": shared}
            part = replace(part, child=self.path(self.dice.choice([1, 2, 2]), **where))
        elif not each and self.maybe(0.2):
            part = replace(part, tasks=self.team(shared))
        else:
            part = replace(part, calls=self.work(shared), service=self.maybe(0.2))
            part = replace(part, weak=self.maybe(0.35 if depth else 0.2))
        asks_itself = part.calls and not any(c.approval or c.inner for c in part.calls)
        approval = self.maybe(0.12, "before", "after", "handler" if asks_itself else "after")
        part = replace(part, approval=approval or "")
        if not part.tasks and self.maybe(0.5 if part.child else 0.22):
            again = part.calls[:1] if self.maybe(0.5) else ()
            part = replace(part, fallback=tuple(dict.fromkeys(again + self.work(shared))))
            part = replace(part, weak_fallback=self.maybe(0.5))
        if not detour and self.maybe(0.15):
            part = replace(part, alternative=(self.stage(depth + 1, in_item, shared, True),))
        return part

    def team(self, shared):
        tasks = []
        for _ in range(self.dice.randint(2, 3)):
            needs = tuple(task.name for task in tasks if self.maybe(0.3))
            gate = self.maybe(0.3, "check") or ""
            task = Part(f"t{next(self.numbers)}", self.work(shared), needs=needs, gate=gate)
            tasks.append(replace(task, optional=self.maybe(0.3), weak=self.maybe(0.2)))
        return tuple(tasks)


def described(parts, indent=""):
    for part in parts:
        yield f"{indent}{part.name}{_options(part)}"
        for sort in "calls", "fallback":
            for call in getattr(part, sort):
                yield f"{indent}  {sort} {_call(call)}"
        for sort in "child", "tasks", "alternative":
            yield from described(getattr(part, sort), f"{indent}  {sort} ")


def _call(call):
    inner = f", which makes {_call(call.inner)}" if call.inner else ""
    return f"{call.tool}({call.name}){_options(call)}{inner}"


def _options(record):
    values = {one.name: getattr(record, one.name) for one in fields(record)[1:]}
    return "".join(
        f" {name}" if value is True else f" {name}={value}"
        for name, value in values.items()
        if value and (name == "needs" or isinstance(value, int | str))
    )
