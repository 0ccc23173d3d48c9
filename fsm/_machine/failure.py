"""A classified failure."""

from attrs import frozen

from .vocabulary import Kind


@frozen
class Failure:
    """What went wrong, its `kind`, the `rule` that said so, and any wait that it asked for."""

    kind: Kind
    reason: str
    rule: str
    retry_after: float | None = None
