"""For a driver that needs more than `fsm.Stepper`."""

from typing import TYPE_CHECKING

from .._clock import now
from .._lazy import lazy_names

__all__ = ["BackgroundStepper", "Replica", "loop_after", "now"]

if TYPE_CHECKING:
    from .._drivers.background import BackgroundStepper
    from .._drivers.replica import Replica
    from .._watchdog.detector import loop_after
else:
    _HOMES = {
        "_drivers.background": "BackgroundStepper",
        "_drivers.replica": "Replica",
        "_watchdog.detector": "loop_after",
    }
    _, __getattr__ = lazy_names(globals(), _HOMES)
