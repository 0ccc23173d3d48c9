"""The model and the effects. The world's own errors all say "(world)"."""

from functools import partial
from itertools import product
from types import FunctionType

import fsm

from .shapes import Tool

SERVICE = fsm.Service("model")
SPELLINGS = "", "_renamed"

BEFORE_ACTING = (
    partial(fsm.StageError, "logic", "refused (world)"),
    partial(fsm.StageError, "invalid_input", "refused (world)"),
    partial(ConnectionRefusedError, 111, "Connection refused (world)"),
    partial(TimeoutError, "timed out (world)"),
    partial(RuntimeError, "HTTP 503 Service Unavailable (world)"),
)
AFTER_ACTING = (
    partial(TimeoutError, "timed out (world)"),
    partial(ConnectionResetError, 104, "Connection reset by peer (world)"),
    partial(RuntimeError, "HTTP 500: rate limit (world)"),
    partial(fsm.StageError, "transient", "no reply (world)"),
    partial(ValueError, "1 validation error for Reply (world)"),
    partial(KeyError, "id (world)"),
)
PASSING = partial(ConnectionResetError, 104, "Connection reset by peer (world)")
LASTING = partial(PermissionError, "403 Forbidden (world)")
LOOKUP_FAILS = partial(ConnectionResetError, 104, "Connection reset in a lookup (world)")


def current_life():
    return fsm.current_attempt().context


def may_fail(world, sort, what, *errors):
    if make := world.trouble(sort, what, *errors):
        error = make()
        world.tell(f"{what}: {sort}: {error!r}", what if what in world.meant else None)
        raise error


def needs_approval(what):
    if not fsm.current_attempt().approved:
        raise fsm.ApprovalNeeded(f"may I do what={what!r}?")


def _answer(prompt, payments):
    """Never the same words twice."""
    life, attempt = current_life(), fsm.current_attempt()
    with life.reaching() as world:
        if seconds := world.trouble("outage", prompt, 5, 60, 600):
            world.down_until = life.clock.now() + seconds
        if life.clock.now() < world.down_until:
            raise RuntimeError("HTTP 503 Service Unavailable (world)")
        payments.append(payment := world.pay((attempt.key, prompt)))
        life.may_die("after paying")
    attempt.spend(cost=1)
    with life.reaching() as world:
        may_fail(world, "model error", prompt, PASSING)
    return f"wording {payment}"


_ASK = {
    False: fsm.step(name="ask", ignore=["payments"])(_answer),
    True: fsm.step(name="ask_service", ignore=["payments"], uses=SERVICE)(_answer),
}


def ask(prompt, *, through_service=False):
    """A kill may lose a payment only until the step that made it has returned."""
    payments = []
    words = _ASK[through_service](prompt, payments)
    with current_life().reaching() as world:
        world.unsure -= set(payments)
        world.answered.add((fsm.current_attempt().key, prompt))
    return words


def call_tool(what, why, attempt_key):
    with current_life().reaching() as world:
        call, stands = world.call_of(what), world.find(what)
        spelling = SPELLINGS["rename" in world.edits]
        if not (call.tool.key and call.tool.lookup):
            # Only a recovery can tell a renamed tool from a new one, so other work keeps the name.
            if call.shared:
                spelling = SPELLINGS[0]
            elif stands and stands.attempt_key != attempt_key:
                spelling = stands.spelling
        world.meant[what] = spelling, attempt_key
        more = {"urgent": True} if "parameter" in world.edits else {}
    return globals()[f"{call.tool}{spelling}"](what, why, **more)


def _act(what: str, why: str, urgent: bool = False) -> str:
    life, request = current_life(), fsm.current_attempt().key
    with life.reaching() as world:
        call, inner = world.call_of(what), world.inner_of(what)
        attempt_key = world.meant[what][1]
    if call.approval == "effect":
        needs_approval(what)
    with life.reaching() as world:
        world.tell(f"{what} is requested, with {why!r}", what)
        if call.tool.idempotent and request in world.by_request:
            may_fail(world, "error before", what, *BEFORE_ACTING[2:])
            return world.by_request[request]
        may_fail(world, "error before", what, *BEFORE_ACTING)
    inner_result = call_tool(inner, why, attempt_key) if inner else ""
    with life.reaching() as world:
        life.may_die(f"before doing {what}")
        result = world.by_request[request] = world.do(what, inner_result)
        life.may_die(f"after doing {what}")
        may_fail(world, "error after", what, *AFTER_ACTING)
    return result


def key(what, why, urgent=False):
    return what


def lookup(what, why, urgent=False):
    with current_life().reaching() as world:
        if world.trouble("lookup error", what):
            world.unfindable.add(what)
            world.tell(f"the lookup of {what} fails", what)
            raise LOOKUP_FAILS()
        deed = world.find(what)
        world.tell(f"{what} is looked up: {deed and deed.result}", what)
        return deed and deed.result


def undo(result, what, why, urgent=False):
    life = current_life()
    with life.reaching() as world:
        may_fail(world, "undo error", what, PASSING, LASTING)
        life.may_die(f"before undoing {what}")
        world.undo(what, result)
        life.may_die(f"after undoing {what}")
        may_fail(world, "undo error", what, PASSING)


def _copy_of_act(name):
    code = _act.__code__.replace(co_name=name, co_qualname=name)
    function = FunctionType(code, globals(), name, _act.__defaults__)
    function.__annotations__ = _act.__annotations__
    return function


# Marked at the top level, so that another process can find them.
_OPTIONS = {"key": key, "lookup": lookup, "idempotent": True, "undo": undo}
for _tool, _spelling in product(map(Tool._make, product([False, True], repeat=4)), SPELLINGS):
    _chosen = {option: value for option, value in _OPTIONS.items() if getattr(_tool, option)}
    globals()[f"{_tool}{_spelling}"] = fsm.effect(**_chosen)(_copy_of_act(f"{_tool}{_spelling}"))
