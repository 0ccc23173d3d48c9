"""The process that cleans up after a driver that was killed, and so cannot clean up itself.

One guard serves all of a driver's commands. It reads a pipe, the lifeline, with a line for each
command's session that starts or ends. When the driver dies the lifeline closes, and the guard
kills the sessions that are left, with those that they started, and removes the scratch folder.
If C code forks the driver without telling Python, the guard waits for that fork too.
"""

import atexit
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from .._forks import Descriptor, no_fork

SHELL = "/bin/sh"
AGENT_MARK = "FSM_AGENT"  # a variable of a coding agent's processes: a path in the scratch folder

# A shell script, so that `killall python` spares it. It goes to the background, so that a program
# that waits for all its children does not wait for it.
_SCRIPT = r"""
exec 3<&0
{
    while read -r message session; do  # sh has no sets, so each session is a variable
        case $message in
            started) export "session_$session=running" ;;
            ended) unset "session_$session" ;;
        esac
    done
    sessions=$(set | while IFS== read -r name _; do
        case $name in (session_*) echo "${name#session_}" ;; esac
    done)
    # Stopped first, since a dead process's children can no longer be found by their parent.
    for session in $sessions; do kill -s STOP -- "-$session"; done
    # Each process's id, parent, group and session, where there is a /proc to find them in.
    number='\([0-9]*\)'
    table=$(test "$sessions" && cat /proc/[0-9]*/stat |
        sed -n "s/^$number .*) . $number $number $number .*/\1 \2 \3 \4/p")
    # What an agent's commands have left running has no parent, and is known by its mark.
    for pid in $(test "$table" && grep -lzx "$MARK.*" /proc/[0-9]*/environ | cut -d / -f 3); do
        sessions="$sessions $(echo "$table" | grep "^$pid " | cut -d ' ' -f 4)"
    done
    while test "$sessions"; do
        within=$(printf ' %s$\n' $sessions)
        members=$(echo "$table" | grep -e "$within")
        table=$(echo "$table" | grep -v -e "$within")
        for group in $sessions $(echo "$members" | cut -d ' ' -f 3); do
            kill -s KILL -- "-$group"
        done
        test "$members" || break
        # Then the sessions that they have started, as a coding agent does for each command.
        children=$(printf '^[0-9]* %s \n' $(echo "$members" | cut -d ' ' -f 1))
        sessions=$(echo "$table" | grep -e "$children" | cut -d ' ' -f 4)
    done
    rm -rf -- "$SCRATCH"
} <&3 &
"""


class Guard:
    def __init__(self) -> None:
        self.scratch = Path(mkdtemp(prefix="fsm-"))
        reading, writing = os.pipe()
        self.lifeline = Descriptor(writing)
        with os.fdopen(reading, "rb") as message:
            subprocess.run(
                [SHELL, "-c", _SCRIPT],
                cwd="/",
                env={
                    "PATH": f"{os.defpath}:{os.environ.get('PATH', '')}",
                    "SCRATCH": str(self.scratch),
                    "MARK": f"{AGENT_MARK}={self.scratch}/",
                },
                stdin=message,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                check=True,
            )
        atexit.register(self._remove_scratch)

    def forget(self, session: int) -> None:
        self._send(f"ended {session}")

    def works(self) -> bool:
        """Not in a forked child, nor if someone has killed it or removed the scratch folder."""
        return self._send("") and self.scratch.is_dir()

    def _send(self, message: str) -> bool:
        with suppress(BrokenPipeError):
            if self.lifeline.is_open:
                os.write(self.lifeline.fd, f"{message}\n".encode())
                return True
        return False

    def _remove_scratch(self) -> None:
        if self.lifeline.is_open:  # a forked child leaves it to its parent
            shutil.rmtree(self.scratch, ignore_errors=True)


_current: Guard | None = None


def current_guard() -> Guard:
    global _current
    with no_fork:
        if _current is None or not _current.works():
            _current = Guard()
        return _current


def scratch_folder() -> "TemporaryDirectory[str]":
    """For one command's files."""
    return TemporaryDirectory(dir=current_guard().scratch, ignore_cleanup_errors=True)
