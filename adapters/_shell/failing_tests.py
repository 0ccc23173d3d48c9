"""Distinguishes a test runner's report of failing tests from a command that could not run."""

import re
import signal

from fsm.ports.handle import CommandError

from .process import END_KEPT, Ended

# As GNU make ends a recipe that failed: `make[1]: *** [Makefile:4: test] Error 1`.
_RECIPE = r"(?m)^g?make(?:\[\d+\])?: \*\*\* \[(?:[^\n]*:\d+: )?([^\n]*)\] Error (\d{1,3})$"
_TEST_TARGET = r"(?i)(?<![a-z])(?:py|unit|doc)?(?:test|check|spec)s?(?![a-z])"
# The tests, or what they import, cannot be loaded. Ctrl-C has pytest's exit 2 as well.
_PYTEST = r"(?m)^(?:_+ ERROR collecting |!+ Interrupted: \d+ errors? during collection)"
_CONFTEST = r"(?m)^ImportError while loading conftest "
_PART = 50_000  # characters
_SAYS_ITS_KIND = 65, 75, 77, 124  # exit codes that the classifier has a meaning for


def could_run(exit_code: int) -> bool:
    """The shell found the program and could start it, and no signal ended it."""
    is_signal = exit_code < 0 or exit_code - 128 in list(signal.Signals)
    return exit_code not in (126, 127) and not is_signal


def is_plain_report(ended: Ended) -> bool:
    """Whether an exit above 1 is just how make or pytest says that tests fail."""
    text = printed(ended)
    if ended.exit_code == 4:
        return bool(re.search(_CONFTEST, text))
    if ended.exit_code != 2:
        return False
    if re.search(_PYTEST, text):
        return True
    if not (recipe := re.search(_RECIPE, text)):  # the first is that of the innermost make
        return False
    target, code = recipe[1], int(recipe[2])
    is_test = re.search(_TEST_TARGET, target) or re.search(_CONFTEST, text)
    return code == 1 or bool(is_test and could_run(code) and code not in _SAYS_ITS_KIND)


def feedback(ended: Ended) -> str:
    """Only the ends of a long text are searched for errors, and a test may fail in its middle."""
    text = printed(ended)
    if len(text) > _PART:
        parts = re.findall(rf"(?s).{{1,{_PART}}}(?:\n|$)|.{{{_PART}}}", text)
        text = "\n".join(map(_errors_in, parts))
    return _errors_in(text)


def _errors_in(text: str) -> str:
    return CommandError(1, text).printed()


def printed(ended: Ended) -> str:
    """Without colours."""
    return re.sub(r"\x1b\[[\d;]*m", "", f"{ended.stdout[-END_KEPT:]}\n{ended.stderr}")
