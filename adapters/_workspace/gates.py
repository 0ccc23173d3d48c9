"""Gates on what a stage has committed: three checks, and the diff for a reviewer."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from fsm import Attempt, DefinitionError, Verdict
from fsm.ports.handle import check, part_of

from .._shell.folder import ActiveWorkspace, folder_for, workspace_of
from .._shell.paths import file_of
from .._text import listed
from .git import Git
from .installs import remove

Check = Callable[[Attempt], Verdict]

MAX_DIFF = 200_000  # characters that a reviewer is given

_IMPORT = re.compile(
    r"(?m)^(?:from \S+ import (?:\([^)]*\)|.*)|import (?:\{[^}]*\})?.*"
    r"|(?:const|let|var) (?:\{[^}]*\}|\w+) *= *require\(.*)"
)
_BLOCK = re.compile(r"""(?ms)^[ \t]*/\*.*?\*/|("{3}|'{3}).*?\1""")
_TURNS_TESTS_OFF = re.compile(
    r"\b(?:pytest|mark|unittest|self|t|this|test|it|describe)\.(?:skip|skipTest|xfail|only|todo)\b"
    r"|\bexpectedFailure\b|\b(?:skip|todo): *true|\bskip[iI]f\(True\b|\b__test__ *= *False"
)
_TEST_SCRIPT = re.compile(r'"(?:pre|post)?test(?::[^"]*)?"\s*:\s*"(?:\\.|[^"\\])*"')
_STRING = re.compile(r"""(["'`]).*?\1""")
_DEFINITION = re.compile(r"(?m)^([ \t]*)(?:async )?(?:def|class) (\w+)")
_FUNCTION = re.compile(r"^(?:async )?(?:def|func|fn) |\bfunction\b[^()]*\(|=>")
_TEST = re.compile(r"\s*(?:(?:async )?(?:def|fn) test|func Test|(?:test|it)\b[.\w]*\()")
_WAY_OUT = re.compile(
    r"(?:^|[:;{)])\s*(return|except|catch|if False|if \(false|(?:sys\.|os\._|process\.)exit)\b"
)


def must_change(*, marginal: bool = False) -> Check:
    """The stage changes at least one file.

    Args:
        marginal: A failure is revised, and spends no attempt.
    """

    def fault(tree: ActiveWorkspace, attempt: Attempt) -> str:
        if _changed(Git(tree.worktree), tree):
            return ""
        return "No file has changed. Files that Git ignores do not count."

    return _check(must_change, fault, marginal)


def must_not_change(*, marginal: bool = False) -> Check:
    """The stage changes no file but its `output`. New files that it leaves behind are deleted.

    Args:
        marginal: A failure is revised, and spends no attempt.
    """

    def fault(tree: ActiveWorkspace, attempt: Attempt) -> str:
        names = _but_the_output(_changed(Git(tree.worktree), tree), tree, attempt)
        return f"Change no file. These were changed: {listed(names)}." if names else ""

    return _check(must_not_change, fault, marginal)


def delete_scratch_files(git: Git, tree: ActiveWorkspace, attempt: Attempt) -> None:
    """After work that `must_not_change` anything, so that a scratch file costs no attempt."""
    names = git.paths("ls-files", "--others", "--exclude-standard")
    for name in _but_the_output(names, tree, attempt):
        remove(tree.worktree / name)
        with suppress(OSError):
            os.removedirs((tree.worktree / name).parent)


def must_keep(paths: str | Sequence[str], *, marginal: bool = False) -> Check:
    """The stage removes nothing from these files, and turns no test in them off.

    It may add to them, change their imports and layout, and move text from one to another.
    It may not skip a test, define it again, or give it an early `return` or an `except`.
    Of a `package.json` only the test scripts are kept, so that packages can be upgraded.

    Args:
        paths: Files or folders, as in a `.gitignore` in the current folder: `test_*.py`, `tests/`.
        marginal: A failure is revised, and spends no attempt.
    """
    return keeping(Path.cwd(), paths, marginal=marginal)


def keeping(folder: Path, paths: str | Sequence[str], *, marginal: bool = False) -> Check:
    patterns = [check.name(path, "must_keep: each of paths") for path in check.several(paths)]
    if not patterns:
        raise DefinitionError("must_keep needs at least one path")
    specs = [spec for pattern in patterns for spec in _pathspecs(pattern)]

    def fault(tree: ActiveWorkspace, attempt: Attempt) -> str:
        own = folder_for(attempt, folder)
        git = Git(own if own.is_relative_to(tree.worktree) else tree.worktree)
        names = _changed(git, tree, *specs)
        old = {name: _kept_part(git, tree.start, name) for name in names}
        new = {name: _kept_part(git, tree.commit, name) for name in names}
        losses = listed(list(_losses(old, new)), "\n")
        return losses and f"{losses}\nYou may add to these files, but must keep what they had."

    judge = _check(must_keep, fault, marginal)
    judge.__doc__ = f"It removes nothing from {', '.join(patterns)}."
    return judge


def _kept_part(git: Git, commit: str | None, name: str) -> str | None:
    text = git.ask("cat-file", "blob", f"{commit}:{name}")
    is_manifest = Path(name).name == "package.json"
    return "\n".join(_TEST_SCRIPT.findall(text)) if text and is_manifest else text


def _pathspecs(pattern: str) -> list[str]:
    glob = pattern.strip("/") if "/" in pattern.rstrip("/") else f"**/{pattern.rstrip('/')}"
    return [":(glob)**"] if pattern == "." else [f":(glob){glob}", f":(glob){glob}/**"]


def _losses(old: dict[str, str | None], new: dict[str, str | None]) -> Iterator[str]:
    """Each has the texts of the same files, and None for one that is not there."""
    lost = _all_pieces(old) - _all_pieces(new)
    for name, text in old.items():
        left = set(_lines(new[name]))
        lines = sorted(_lines(text), key=left.__contains__)  # the likeliest first
        line = next((line for line in lines if lost.keys() & _pieces(name, line)), None)
        is_moved = text in new.values() or any(map(str.strip, lines))
        if new[name] is None and (line or not is_moved):
            yield f"{name} is deleted"
        elif line:
            yield f"{name} has lost: {line.strip():.200}"
    for mark in _marks(new) - _marks(old):
        yield f"{mark} turns tests off"
    for name in old:
        kept = {line.strip() for line in _lines(old[name])}
        for test, word in _ways_out(new[name]) - _ways_out(old[name]):
            if test in kept:
                yield f"{name} has a new `{word}`, which can turn this test off: {test:.200}"
        for _, test in _repeated(new[name]) - _repeated(old[name]):
            yield f"{name} now defines {test} twice, which turns the first off"


def _repeated(text: str | None) -> Counter[tuple[str, str]]:
    """Python tests and their classes that hide an earlier one, by their own class and name."""
    names, outer = Counter[tuple[str, str]](), ""
    for indent, name in _DEFINITION.findall("\n".join(_lines(text))):
        outer = outer if indent else name
        names[outer, name] += name.lower().startswith("test")
    return names - Counter(names.keys())


def _ways_out(text: str | None) -> Counter[tuple[str, str]]:
    """What lets a test end without failing, by its first line. Inner functions do not count."""
    found, functions = Counter[tuple[str, str]](), list[tuple[int, str]]()
    for line in _lines(text):
        code = line.strip()
        if not code or code.startswith(("#", "//", ")")):  # which may end the test's parameters
            continue
        indent = len(line) - len(line.lstrip())
        functions = [each for each in functions if each[0] < indent]
        if _FUNCTION.search(code := _STRING.sub("", code)):
            functions.append((indent, line.strip()))
        elif functions and _TEST.match(test := functions[-1][1]):
            found.update((test, word) for word in _WAY_OUT.findall(code.lstrip("} ")))
    return found


def _lines(text: str | None) -> list[str]:
    """Without imports. Those within a block comment or a long string are marked as such."""
    plain = _IMPORT.sub("", text or "")
    return _BLOCK.sub(lambda block: block[0].replace("\n", "\n# "), plain).splitlines()


def _pieces(name: str, line: str) -> list[tuple[str, str]]:
    """What a formatter leaves as it is, and so does a new item in a list.

    Each goes with its file's suffix, since a test that is moved to a `.bak` file is gone.
    """
    plain = "".join(line.split()).replace("'", '"')
    return [(Path(name).suffix, piece) for piece in re.findall(r"[^,;()\[\]{}]+", plain)]


def _all_pieces(texts: dict[str, str | None]) -> Counter[tuple[str, str]]:
    lines = ((name, line) for name, text in texts.items() for line in _lines(text))
    return Counter(piece for name, line in lines for piece in _pieces(name, line))


def _marks(texts: dict[str, str | None]) -> Counter[str]:
    return Counter(mark for text in texts.values() for mark in _TURNS_TESTS_OFF.findall(text or ""))


def diff_for(tree: ActiveWorkspace) -> str:
    """All that has changed in this worktree, up to the commit that is being judged."""
    options = "--patch", "--find-renames", "--no-ext-diff", "--no-textconv"
    patch = Git(tree.worktree).raw("diff-tree", *options, tree.base, tree.commit)
    text = patch.decode(errors="replace")
    more = '\n... The rest is left out. See it with: git diff "$FSM_BASE"'
    return text[:MAX_DIFF] + more * (len(text) > MAX_DIFF)


def _changed(git: Git, tree: ActiveWorkspace, *specs: str) -> list[str]:
    """From the top of the worktree."""
    return git.changed(str(tree.start), tree.commit, *specs)


def _but_the_output(names: list[str], tree: ActiveWorkspace, attempt: Attempt) -> list[str]:
    part = part_of(attempt)
    output = part and file_of(part)
    own = output and folder_for(attempt, Path(os.path.normpath(output)))
    return [name for name in names if tree.worktree / name != own]


def _check(
    maker: Callable[..., Check], fault: Callable[[ActiveWorkspace, Attempt], str], marginal: bool
) -> Check:
    check.flag(marginal, f"{maker.__name__}: marginal")

    def judge(attempt: Attempt) -> Verdict:
        if (tree := workspace_of(attempt)) is None:
            raise DefinitionError(f"{maker.__name__} needs a workspace: see Workspace.around")
        reason = tree.start and fault(tree, attempt)
        return Verdict(False, reason, marginal=marginal) if reason else Verdict(True)

    judge.__name__, judge.__doc__ = maker.__name__, str(maker.__doc__).partition("\n")[0]
    return judge
