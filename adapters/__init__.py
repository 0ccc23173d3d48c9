"""Whatever touches the outside: stores, workflow files, the command line, agent frameworks."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._stores import open_store

__all__ = ["Workspace", "load_workflow", "open_store", "wrap"]

if TYPE_CHECKING:
    from ._files import load_workflow
    from ._workspace.wrapping import Workspace
    from ._wrap import wrap
else:
    # A program that only opens a store should not pay for the YAML and schema libraries.
    _HOMES = {"load_workflow": "._files", "Workspace": "._workspace.wrapping", "wrap": "._wrap"}

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)
