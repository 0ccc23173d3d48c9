"""A classified failure."""

from attrs import field, frozen

from .vocabulary import Kind


@frozen
class Failure:
    """What went wrong, classified.

    Args:
        kind: The sort of failure, which picks the recipe.
        reason: The error in words, redacted and bounded.
        rule: The name of the rule that gave the kind.
        retry_after: The seconds that the error asked us to wait.
        traceback: Where an exception was raised, redacted and bounded.
    """

    kind: Kind
    reason: str
    rule: str
    retry_after: float | None = None
    traceback: str = field(default="", repr=False, eq=False)
