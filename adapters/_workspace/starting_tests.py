"""Tells tests that cannot start from tests that fail for want of the work.

Both may fail to import something. Where the output leaves it open, the work goes ahead.
"""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from .._shell.failing_tests import printed
from .._shell.process import Ended
from .git import Git

_NO_RUNNER = re.compile(
    r"^g?make\S*: \*\*\* (?:.* Error 12[67]$|No rule to make target|No targets)"
    r"|^npm .*(?:Missing script|Could not read package\.json)|^Error: no test specified"
    r"|^\S.*python[\d.]*: (?:No module named|can't open file)|^\S*sh: \d+: cannot open"
    r"|^ERROR: usage: |^INTERNALERROR>",
    re.M,
)
_NO_FILE = re.compile(r".*(?:No such file or directory|ENOENT|: not found|directory not found).*")
_NO_MODULE = re.compile(r"(?:No module named|Cannot find (?:module|package)) '([^']+)'")
# pytest ran no test: it could not load them, or none got past its fixtures.
_NONE_RAN = re.compile(
    r"^ImportError while loading conftest |^[= ]*(?:\d+ (?:skipped|warnings?), )*\d+ errors? in ",
    re.M,
)
_RAISED = re.compile(r"^E {3}([\w.]+)(?::|$)", re.M)
_FAULTS_OF_THE_CODE = re.compile(
    r"(Import|ModuleNotFound|Attribute|Name|Type|Syntax|Indentation|NotImplemented|Assertion)Error"
)
_MANIFESTS = "*pyproject.toml", "*requirements*.txt", "*setup.cfg", "*setup.py", "*Pipfile"


def cannot_start(ended: Ended, tree: Path, git: Git) -> bool:
    text = printed(ended)
    if ended.exit_code in (126, 127) or _NO_RUNNER.search(text):
        return True
    if any(_should_be_there(name, tree, git) for name in set(_NO_MODULE.findall(text))):
        return True
    errors = _RAISED.findall(text) if _NONE_RAN.search(text) else []
    return not all(map(_FAULTS_OF_THE_CODE.fullmatch, errors))


def _should_be_there(module: str, tree: Path, git: Git) -> bool:
    """Whether it is a package that the project depends on, and not code that is yet to come."""
    grep = partial(git.ask, "grep", "-l")
    package = re.match(r"(?:@[\w.-]+/)?\w[\w.-]*", module)
    if package and grep("-F", f'"{package[0]}":', "--", "*package.json"):
        return True
    if not module.isidentifier():  # a path, or a part of a package that was found
        return False
    declared = rf"""(^|["' ]){module.replace("_", "[-_]")} *(["'<>=~![;]|$)"""
    imported = rf"^(import|from) {module}([ .,]|$)"
    return bool(
        (tree / "src" / module).exists()
        or grep("-iE", "-e", declared, "--and", "--not", "-e", "^(name|desc)", "--", *_MANIFESTS)
        or grep("-E", imported, "--", "*.py", ":!*test_*.py", ":!*_test.py", ":!*tests.py")
    )


def missed(ended: Ended, tree: Path, absent: Iterable[str]) -> list[str]:
    """Those of the checkout's files, `absent` from the worktree, that the tests looked for."""
    text = printed(ended).replace(f"{tree}/", "")
    paths = re.findall(r"[\w./@-]+", " ".join(_NO_FILE.findall(text)))
    for module in _NO_MODULE.findall(text):
        path = module if "/" in module else module.replace(".", "/")
        paths += (path + suffix for suffix in ("", ".py", ".js", ".json", ".ts"))
    # A relative one may start from any folder.
    wanted = {re.sub(r"^(\.\.?/)+", "", path) for path in paths if path[0] != "/"}
    return [
        name
        for name in absent
        if any(f"/{name}".endswith(f"/{path}") or path.startswith(f"{name}/") for path in wanted)
    ]
