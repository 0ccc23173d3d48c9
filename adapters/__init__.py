"""Whatever touches the outside: stores, workflow files, the command line, agent frameworks."""

from typing import TYPE_CHECKING

from ._stores import open_store

__all__ = ["load_workflow", "open_store"]

if TYPE_CHECKING:
    from ._files import load_workflow
else:

    def __getattr__(name: str) -> object:
        # A program that only opens a store should not pay for the YAML and schema libraries.
        if name != "load_workflow":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._files import load_workflow

        return load_workflow
