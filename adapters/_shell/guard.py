"""The process that cleans up after a driver that was killed, and so cannot clean up itself.

One guard serves all of a driver's commands. It reads a pipe, the lifeline, on which it is told of
each command's session that starts or ends. When the driver dies the lifeline closes, and the guard
kills the sessions that are left and removes the driver's scratch folder.
"""

import atexit
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from .forking import Private, no_fork

SHELL = "/bin/sh"

# A shell script, so that `killall python` spares it. It goes to the background, so that a program
# that waits for all its children does not wait for it.
_SCRIPT = """
exec 3<&0
{
    while read -r news session; do  # sh has no sets, so each session is a variable
        case $news in
            started) export "session_$session=running" ;;
            ended) unset "session_$session" ;;
        esac
    done
    members=$(set | while IFS== read -r name _; do
        case $name in (session_*) session=${name#session_} ;; (*) continue ;; esac
        kill -s KILL -- "-$session"
        echo ") . [0-9]* [0-9]* $session "  # as Linux has it: state, parent, group, session
    done)
    # A session's other groups, where there is a /proc to find them in.
    test "$members" && grep -h -e "$members" /proc/[0-9]*/stat | while read -r line; do
        set -- ${line##*") "}
        kill -s KILL -- "-$3"
    done
    rm -rf -- "$SCRATCH"
} <&3 &
"""


class Guard:
    def __init__(self) -> None:
        self.scratch = Path(mkdtemp(prefix="fsm-"))
        reading, writing = os.pipe()
        self.lifeline = Private(writing)
        with os.fdopen(reading, "rb") as news:
            subprocess.run(
                [SHELL, "-c", _SCRIPT],
                cwd="/",
                env={"PATH": os.environ.get("PATH", os.defpath), "SCRATCH": str(self.scratch)},
                stdin=news,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                check=True,
            )
        atexit.register(self._remove_scratch)

    def forget(self, session: int) -> None:
        self._tell(f"ended {session}")

    def works(self) -> bool:
        """Not in a forked child, nor if someone has killed it or removed the scratch folder."""
        return self._tell("") and self.scratch.is_dir()

    def _tell(self, news: str) -> bool:
        with suppress(BrokenPipeError):
            if not self.lifeline.closed:
                os.write(self.lifeline.descriptor, f"{news}\n".encode())
                return True
        return False

    def _remove_scratch(self) -> None:
        if not self.lifeline.closed:  # a forked child leaves it to its parent
            shutil.rmtree(self.scratch, ignore_errors=True)


_current: Guard | None = None


def current_guard() -> Guard:
    global _current
    with no_fork:
        if _current is None or not _current.works():
            _current = Guard()
        return _current
