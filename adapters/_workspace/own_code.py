"""Makes a Python import a worktree's code where its environment points to the user's checkout.

It is copied, as `sitecustomize`, for the project's own interpreter. That may be an old one, and
has none of our packages.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path


def redirect(checkout: Path, tree: Path) -> None:
    """Once the `.pth` files have been read. A second call changes nothing."""
    prefixes = (Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix))
    not_its_code = {tree, *(prefix for prefix in prefixes if checkout in prefix.parents)}

    def moved(name: str) -> str:
        path = Path(name).resolve()
        above = {path, *path.parents}
        if checkout not in above or above & not_its_code or "site-packages" in path.parts:
            return name
        return str(tree / path.relative_to(checkout))

    paths = []
    for entry in sys.path:
        # An install may be a copy, or a folder of links, which no change of path would mend.
        for project in _projects_in(Path(entry)):
            if (own := moved(project)) != project:
                paths.append(f"{own}/src" if Path(own, "src").is_dir() else own)
        paths.append(moved(entry))
    sys.path[:] = dict.fromkeys(paths)

    # The import finders of setuptools, and of `editables`, which Hatch and PDM use.
    modules = [module for name, module in sys.modules.items() if name.startswith("__editable__")]
    tables = [getattr(module, name, {}) for module in modules for name in ("MAPPING", "NAMESPACES")]
    for table in tables + [getattr(finder, "_redirections", {}) for finder in sys.meta_path]:
        for name, place in table.items():
            table[name] = moved(place) if isinstance(place, str) else list(map(moved, place))


def _projects_in(folder: Path) -> list[str]:
    """The folders from which the packages here were installed."""
    import json
    from urllib.parse import unquote

    records = folder.glob("*.dist-info/direct_url.json")
    urls = (json.loads(record.read_bytes()).get("url", "") for record in records)
    return [unquote(url[len("file://") :]) for url in urls if url.startswith("file://")]


def start(checkout: str, tree: str) -> None:
    hides_another = __name__ == "sitecustomize"  # the interpreter's own
    if hides_another:  # first, since this folder is in the checkout and would be redirected
        sys.path.remove(str(Path(__file__).parent))
    redirect(Path(checkout), Path(tree))
    if hides_another:
        ours = sys.modules.pop(__name__)
        with suppress(ImportError):
            import_module(__name__)
        sys.modules.setdefault(__name__, ours)
