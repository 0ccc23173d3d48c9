"""Replaying every run of a store, and adding up what a policy would change."""

from typing import Any

from attrs import define, field

import fsm
from fsm import CorruptRunError, Replay, Repository, RunNotFoundError, Status
from fsm.ports.read import money

from .._text import counted


@define
class Survey:
    """Savings count only the runs whose ending is known, in the record and in the replay.

    They are negative where the policy costs more. A success is degraded if the run is still done,
    but with a stage that no longer passes in full. A run that still needs a person is neither lost
    nor in the savings.
    """

    runs: int = 0
    changed: dict[str, str] = field(factory=dict)  # by run id: where and how
    successes_lost: list[str] = field(factory=list)
    successes_gained: list[str] = field(factory=list)
    successes_degraded: list[str] = field(factory=list)
    no_longer_need_a_person: list[str] = field(factory=list)
    still_need_a_person: list[str] = field(factory=list)  # done in the record, after an answer
    by_evidence: list[str] = field(factory=list)
    unknown: list[str] = field(factory=list)
    attempts_saved: int = 0
    waiting_saved: float = 0.0
    cost_saved: float = 0.0
    damaged: dict[str, str] = field(factory=dict)

    def add(self, result: Replay) -> None:
        if not result.diverged:
            return
        run_id, then, now = result.run_id, result.recorded, result.replayed
        self.changed[run_id] = str(result.divergence)
        if Status.RUNNING in (then.status, now.status):
            self.unknown.append(run_id)
            return
        if result.evidence:
            self.by_evidence.append(run_id)
        if then.status is Status.DONE and then.answers and now.status is not Status.DONE:
            self.still_need_a_person.append(run_id)  # the record cannot say what they would answer
            return
        if now.status is Status.DONE and then.answers and not now.answers:
            self.no_longer_need_a_person.append(run_id)
        self.attempts_saved += then.attempts - now.attempts
        self.waiting_saved = round(self.waiting_saved + then.waiting - now.waiting, 3)
        self.cost_saved = round(self.cost_saved + then.cost - now.cost, 10)
        match then.status is Status.DONE, now.status is Status.DONE:
            case True, False:
                self.successes_lost.append(run_id)
            case False, True:
                self.successes_gained.append(run_id)
            case True, True if set(now.not_passed) - set(then.not_passed):
                self.successes_degraded.append(run_id)

    def __str__(self) -> str:
        lines = [f"{len(self.changed):,} of {counted(self.runs, 'run')} would change."]
        lines += (f"  {run_id}: {how}" for run_id, how in self.changed.items())
        if_any = {
            "No longer need a person": self.no_longer_need_a_person,
            "Still need a person": self.still_need_a_person,
            "Ending inferred from later tries": self.by_evidence,
        }
        if self.changed:
            lines += [
                _listed("Successes lost", self.successes_lost),
                _listed("Successes gained", self.successes_gained),
                _listed("Successes degraded", self.successes_degraded),
                *(_listed(title, ids) for title, ids in if_any.items() if ids),
                _listed("Ending unknown", self.unknown),
                f"Attempts saved: {self.attempts_saved:,}",
                f"Waiting saved: {self.waiting_saved:,.1f} s",
                f"Cost saved: {'-' * (self.cost_saved < 0)}{money(abs(self.cost_saved))}",
            ]
        return "\n".join([*lines, *(f"Left out: {why}" for why in self.damaged.values())])


def _listed(title: str, run_ids: list[str]) -> str:
    return f"{title}: {len(run_ids):,}" + (f" ({', '.join(run_ids)})" if run_ids else "")


def survey(store: Repository, policy: dict[str, Any] | None, **filters: Any) -> Survey:
    """One damaged run does not hide the others: it is listed, and left out of the sums."""
    found = Survey()
    for summary in fsm.find(store, **filters):
        try:
            found.add(fsm.replay(store, summary.run_id, policy=policy))
            found.runs += 1
        except RunNotFoundError:  # deleted since the listing
            continue
        except CorruptRunError as error:
            found.damaged[summary.run_id] = str(error)
    return found
