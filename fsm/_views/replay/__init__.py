"""Deciding a recorded run again, under its own policy or another. Nothing is executed."""

from .api import assert_replays, replay
from .results import Replay

__all__ = ["Replay", "assert_replays", "replay"]
