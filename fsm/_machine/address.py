"""Which part of a run."""

from typing import NamedTuple


class Address(NamedTuple):
    """A stage, or one of its tasks or items. `str()` gives it as "story/3/review".

    Names may hold a "/", so that text is only for people. Compare addresses, and not their text.

    Attributes:
        stage: The stage's name.
        task: A task's name or an item's index, as text.
        within: The stage or item that runs the child workflow in which this lies.
    """

    stage: str
    task: str | None = None
    within: "Address | None" = None

    @property
    def path(self) -> tuple[str, ...]:
        """Every name on the way here, from the outside in."""
        own = (self.stage,) if self.task is None else (self.stage, self.task)
        return self.within.path + own if self.within else own

    @property
    def lineage(self) -> "tuple[Address, ...]":
        """Those that it lies within, from the outside in, and then itself."""
        return (*self.within.lineage, self) if self.within else (self,)

    @property
    def of_stage(self) -> "Address":
        return Address(self.stage, None, self.within)

    def __str__(self) -> str:
        return "/".join(self.path)
