"""Pictures of the machine, a workflow or a run. Each is a `Graph`, which a writer spells out."""

from .api import diagram

__all__ = ["diagram"]
