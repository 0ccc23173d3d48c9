"""Names that are imported when first used, so that a program pays only for what it needs."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_names(
    namespace: dict[str, Any], homes: dict[str, str]
) -> tuple[list[str], Callable[[str], Any]]:
    """A module's `__all__` and `__getattr__`. `homes` maps modules of `fsm` to their names."""
    home_of = {name: home for home, names in homes.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in home_of:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        namespace[name] = getattr(import_module(f"fsm.{home_of[name]}"), name)
        return namespace[name]

    return sorted(home_of), find
