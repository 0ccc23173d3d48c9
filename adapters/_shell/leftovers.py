"""What a command that succeeded has left running, such as a server.

It stays for the gates and for later stages. It is ended when that work is rejected or done again,
and when a run with a workspace ends. The log has a note of it, so any process can end it.
"""

from functools import partial

from fsm import Address, Attempt, Role
from fsm.ports.handle import Recorder
from fsm.ports.read import View

from .process import Family, end

TOPIC = "command.left_running"


def keep(attempt: Attempt, family: Family) -> None:
    recorder = Recorder.of(attempt)
    if not recorder or attempt.role in (Role.WHEN, Role.EACH):
        return
    attempt.note(TOPIC, list(family), save="later")
    recorder.after_commits(partial(_is_settled, attempt.address, recorder.action, family))


def _is_settled(address: Address, action: str, family: Family, run: View) -> bool:
    """Ends the processes if the work was rejected. False while that is still undecided."""
    part = run.at(address)
    has_reported = not (part.action and part.action.id == action)
    is_redone = has_reported and part.state in ("PENDING", "RUNNING")
    if is_rejected := is_redone or bool(part.stop and part.stop.cause == "failure"):
        end(family.still_running).run()
    return is_rejected or part.state == "DONE"


async def end_earlier(attempt: Attempt) -> None:
    """For work that had passed and is done again, or that another process began."""
    for note in attempt.notes(TOPIC) if attempt.role is Role.WORK else ():
        await end(Family(*note).still_running)


def end_all(run: View) -> None:
    for note in run.notes(TOPIC):
        end(Family(*note).still_running).run()
