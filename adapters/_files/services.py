"""Reading `uses`. A service is declared once, anywhere in a file or its children."""

from typing import Any

from fsm import Service

from .nodes import Mistake, Node, quoted
from .scalars import DURATION, NAME, NUMBER, whole
from .shapes import Key, Reading, Record, Shape

SERVICE = Record(
    "service",
    Service,
    {
        "name": Key(NAME, "Services of one name are one service.", required=True),
        "per_minute": Key(NUMBER, "How many may begin in a minute."),
        "max_parallel": Key(whole(1), "How many may be under way at once."),
        "patience": Key(
            DURATION, "How long work waits while it is down, before a person is asked."
        ),
    },
)


def _read_uses(node: Node, what: str, reading: Reading) -> Any:
    services = reading.services
    if isinstance(node.value, list):
        raise Mistake(node.line, f"{what} must be one service, as a name or a mapping, not a list")
    if isinstance(node.value, str):
        return _named(NAME.read(node, what, reading), reading)
    service = SERVICE.read(node, what, reading)
    if node.value.keys() & SERVICE.keys.keys() == {"name"}:
        return _named(service.name, reading)
    here = f"{reading.given}, line {node.line}"
    first, where = services.declared.setdefault(service.name, (service, here))
    if first != service:
        raise Mistake(
            node.line,
            f"the service {quoted(service.name)} is declared differently in {where}; "
            "declare it once, and give only its name elsewhere",
        )
    return service


def _named(name: str, reading: Reading) -> Any:
    if name in reading.services.declared:
        return reading.services.declared[name][0]
    reading.services.assumed.add(name)
    return Service(name)


USES = Shape(_read_uses, {"anyOf": [NAME.schema, SERVICE.schema]})
