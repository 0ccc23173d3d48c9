"""The effects that modules define at their top level. Another process can find only those."""

import inspect
import sys
from pathlib import Path
from types import FrameType
from typing import Any

_DEFINED = "__fsm_effects__"  # in a module: its effects, by name


def home_for(where: FrameType, name: str) -> str:
    """The module whose top level `where` is, unless that already has an effect of this name."""
    code, names = where.f_code, where.f_globals
    in_a_function = code.co_flags & inspect.CO_OPTIMIZED or "<locals>" in code.co_qualname
    return "" if in_a_function or name in names.get(_DEFINED, ()) else _importable(names)


def add(where: FrameType, name: str, definition: object) -> None:
    where.f_globals.setdefault(_DEFINED, {})[name] = definition


def find(module: str, name: str) -> Any:
    return _names_of(module).get(_DEFINED, {}).get(name)


def is_gone(module: str, name: str) -> bool:
    """Whether the module is here, and no longer has the effect: it was renamed or removed."""
    return bool(_names_of(module)) and find(module, name) is None


def _names_of(module: str) -> dict[str, Any]:
    script = vars(sys.modules["__main__"])
    is_the_script = module == _importable(script)
    return script if is_the_script else getattr(sys.modules.get(module), "__dict__", {})


def _importable(names: dict[str, Any]) -> str:
    """A script is known by the name that a worker would import it under."""
    name, spec = names.get("__name__", ""), names.get("__spec__")
    if name in ("__main__", "__mp_main__"):
        return str(spec.name if spec else Path(names.get("__file__") or name).stem)
    return str(name)
