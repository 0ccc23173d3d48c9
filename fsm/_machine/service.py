"""A service that work depends on, and the news that it holds work up."""

from attrs import field, frozen

from .. import _arguments as check
from .policy import setting

MAX_GAP = 50.0  # seconds between two tries of a service that keeps failing


def _name(name: str) -> str:
    return check.name(name, "a service's name")


@frozen
class Service:
    """Something that work depends on, such as a model provider. Give it as `uses=`.

    Its state is in the store, and is shared by every run and process that uses that store.

    Args:
        name: Services of one name are one service.
        per_minute: How many may begin in a minute. They are spaced evenly.
        max_parallel: How many may be under way at once.
        patience: The seconds that work waits for it while it is down, before a person is asked.
    """

    name: str = field(converter=_name)
    per_minute: float | None = setting(None, check.amount, optional=True, zero=False)
    max_parallel: int | None = setting(None, check.whole, optional=True, least=1)
    patience: float = setting(86_400.0, check.seconds)


@frozen
class Holdup:
    """The service, and not the work, is why an action has no result."""

    service: Service
    until: float  # there is no use in asking before
    since: float | None = None  # when it began to fail; `None` if the work only waits its turn
    forgiven: int = 0  # earlier failures that turned out to be the start of this
    alone: bool = False  # nobody else is known to be affected, so there is no line to join
    down: bool = False  # it is known to be, so work that has a fallback does not wait


@frozen
class Held:
    """A unit's wait for a service, over all its tries."""

    service: Service
    since: float
    latest: float  # when it looks again, whatever the service says


def no_permit(service: Service, *, is_down: bool) -> str:
    """The reason of the error that a step raises when it was not made, for want of a turn."""
    return f"the service '{service.name}' is {'down' if is_down else 'busy'}"


def is_no_permit(reason: str) -> bool:
    state = reason.partition("the service ")[2]
    return "' is down" in state or "' is busy" in state


def gap_after(seconds: float) -> float:
    """The wait before the next try, when trouble has lasted this long."""
    return min(max(seconds / 2, 1.0), MAX_GAP)
