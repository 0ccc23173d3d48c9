"""Finds `module:function`, looking first in the workflow file's folder.

Python keeps one module of each name, but two folders may each have a `judges.py`. So while a
folder's modules are imported, others of the same names are set aside; whichever came first keeps
the name afterwards.
"""

import importlib
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from fsm import DefinitionError, classify
from fsm.ports.store import ForkSafeLock

from .nodes import quoted, suggestion

REFERENCE = r"^[^:\s/]+:[^:\s]+$"

_lock = ForkSafeLock()
_appended: set[str] = set()  # folders on `sys.path` for imports that their functions make later
_displaced: dict[str, dict[str, ModuleType]] = {}  # by folder: modules whose names were taken


def find(reference: str, folder: Path) -> Any:
    if not callable(found := look_up(reference, folder)):
        raise DefinitionError(f"{reference} is of type {type(found).__name__}, not a function")
    return found


def look_up(reference: str, folder: Path) -> Any:
    if not re.match(REFERENCE, reference) or reference.startswith("."):
        raise DefinitionError(f"call must be 'module:function', not {quoted(reference)}")
    module, attributes = reference.split(":")
    found: Any = _import(module, str(folder))
    for name in attributes.split("."):
        if not hasattr(found, name):
            public = (name for name in dir(found) if not name.startswith("_"))
            raise DefinitionError(f"{module} has no {quoted(name)}{suggestion(name, public)}")
        found = getattr(found, name)
    return found


def _import(module: str, folder: str) -> ModuleType:
    try:
        with _lock, _looking_in(folder, module.partition(".")[0]):
            return importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            hint = "; leave out '.py'" if module.endswith(".py") else ""
            cause = f"there is no module {quoted(module)} in {folder}, and none is installed{hint}"
        else:
            cause = f"importing {module} raised {_described(error, folder)}"
        raise DefinitionError(cause) from error


def _described(error: BaseException, folder: str) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(folder)]
    line = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return classify(error).reason + line


@contextmanager
def _looking_in(folder: str, wanted: str) -> Iterator[None]:
    importlib.invalidate_caches()
    others = [entry for entry in sys.path if entry in _appended and entry != folder]
    clashing = {
        name
        for name, module in list(sys.modules.items())
        if "." not in name and _clashes(name, _home(module), folder, wanted, others)
    }
    aside = _take(clashing)
    sys.modules.update(own := _displaced.pop(folder, {}))
    sys.path[:] = [folder, *(entry for entry in sys.path if entry not in others)]
    try:
        yield
    finally:
        with suppress(ValueError):  # the module may have changed the path itself
            sys.path.remove(folder)
        sys.path += others
        if folder not in sys.path:
            sys.path.append(folder)
            _appended.add(folder)
        _displaced[folder] = own | _take(clashing)
        sys.modules.update(aside)


def _clashes(name: str, home: str | None, folder: str, wanted: str, others: list[str]) -> bool:
    """Whether a module that is already imported would be mistaken for one of this folder."""
    if home == folder or name in ("fsm", "__main__"):
        return False
    if home in others or name in _displaced.get(folder, ()):
        return True
    if name in sys.stdlib_module_names and name != wanted:
        return False
    spec = PathFinder.find_spec(name, [folder])
    return spec is not None and spec.has_location


def _home(module: object) -> str | None:
    """The folder in which a top-level module or package was found."""
    spec = getattr(module, "__spec__", None)
    paths = getattr(spec, "submodule_search_locations", None) or [getattr(spec, "origin", None)]
    path = next(iter(paths))
    return str(Path(path).parent.resolve()) if isinstance(path, str) and "/" in path else None


def _take(packages: set[str]) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    return {name: sys.modules.pop(name) for name in names}
