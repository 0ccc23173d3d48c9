"""Gives a worktree its own version of what is installed in the user's checkout.

Nothing that is written there reaches the user's files, and nothing there leads to the user's code.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from .._shell.folder import ActiveWorkspace
from . import own_code

_CACHES = shutil.ignore_patterns(".cache", ".vite", "__pycache__")


def is_install(path: Path) -> bool:
    return _is_venv(path) or (path.name == "node_modules" and path.is_dir())


def _is_venv(path: Path) -> bool:
    return os.path.isfile(path / "pyvenv.cfg")  # noqa: PTH113 (it may be unreadable)


def copy(name: str, tree: ActiveWorkspace, private: Path) -> None:
    """Unless the worktree has it. It is made in the folder `private`, so that it arrives whole."""
    source, target, draft = tree.checkout / name, tree.worktree / name, private / "draft"
    if os.path.lexists(target):
        return
    remove(draft)
    if _is_venv(source):
        _layer_over(source, draft, target, _hook(private))
    elif source.is_dir():
        shutil.copytree(source, draft, symlinks=True, ignore=_CACHES)
        _repoint_links(source, draft, tree)
    else:
        shutil.copy2(source, draft)
    if is_install(source):  # which the user may never have told Git to ignore
        (draft / ".gitignore").write_text("*\n")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(draft, target)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _repoint_links(source: Path, draft: Path, tree: ActiveWorkspace) -> None:
    """A link into the checkout, as to a package of a Node workspace, leads into the worktree."""
    for link in [path for path in draft.rglob("*") if path.is_symlink()]:
        name = link.relative_to(draft)
        end = Path(os.path.normpath(source.resolve() / name.parent / link.readlink()))
        if end.is_relative_to(source.resolve()) and not link.readlink().is_absolute():
            continue
        if end.is_relative_to(tree.checkout):
            end = tree.worktree / end.relative_to(tree.checkout)
            if source == tree.checkout / "node_modules" and (source / name).is_dir():
                _mask(tree.worktree.parent / source.name / name)
        link.unlink()
        link.symlink_to(end)


def _mask(package: Path) -> None:
    """If the work deletes a package, Node looks in the folders above, and so in the checkout."""
    package.mkdir(parents=True, exist_ok=True)
    (package / "package.json").write_text('{"exports": {}}')


def _layer_over(venv: Path, draft: Path, target: Path, hook: Path) -> None:
    """An empty virtual environment that also finds the packages of `venv`, which may be large."""
    (draft / "bin").mkdir(parents=True)
    shutil.copy(venv / "pyvenv.cfg", draft)
    for program in filter(Path.is_file, venv.glob("bin/*")):
        own = draft / "bin" / program.name
        if program.is_symlink():
            own.symlink_to(program.resolve())
            continue
        content = program.read_bytes()
        if content.startswith(b"#!") or program.stem == "activate":
            content = content.replace(bytes(venv), bytes(target))
        own.write_bytes(content)
        shutil.copymode(program, own)
    for packages in venv.glob("lib*/*/site-packages"):
        own = draft / packages.relative_to(venv)
        own.mkdir(parents=True)
        calls = f"site.addsitedir({str(packages)!a}); runpy.run_path({str(hook)!a})"
        (own / "zz_fsm.pth").write_text(f"import runpy, site; {calls}\n")  # read last


def _hook(private: Path) -> Path:
    return private / "python" / "sitecustomize.py"


def write_hook(tree: ActiveWorkspace, private: Path) -> None:
    call = f"start({str(tree.checkout)!a}, {str(tree.worktree)!a})"
    _hook(private).parent.mkdir(parents=True, exist_ok=True)
    _hook(private).write_text(f"{Path(own_code.__file__).read_text()}\n\n{call}\n")


def variables(tree: ActiveWorkspace, private: Path, copied: Iterable[str]) -> dict[str, str]:
    """For its commands. The hook serves any Python, also one whose environment is elsewhere."""
    paths = str(_hook(private).parent), os.environ.get("PYTHONPATH")
    # Bytecode would count as a change if it is not ignored, and can outlive a quick edit.
    found = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "PYTHONDONTWRITEBYTECODE": "1"}
    programs = os.get_exec_path()
    for name in copied:  # or else `pip install -e .` would change an environment that is active
        theirs, own = tree.checkout / name, tree.worktree / name
        if str(theirs / "bin") in programs and _is_venv(own):
            programs.insert(programs.index(str(theirs / "bin")), str(own / "bin"))
            found |= {"VIRTUAL_ENV": str(own), "PATH": os.pathsep.join(programs)}
    return found
