"""For a driver that needs more than `fsm.Stepper`."""

from typing import TYPE_CHECKING

from .._clock import now
from .._lazy import lazy_names

__all__ = ["BackgroundStepper", "Input", "Replica", "now"]

if TYPE_CHECKING:
    from .._drivers.background import BackgroundStepper
    from .._drivers.replica import Input, Replica
else:
    _HOMES = {"_drivers.background": "BackgroundStepper", "_drivers.replica": "Input Replica"}
    _, __getattr__ = lazy_names(globals(), _HOMES)
