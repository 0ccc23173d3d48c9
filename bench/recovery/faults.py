"""The troubles that a batch of jobs is put through, and how large a batch is."""

from typing import NamedTuple

SEED = 1
SETTINGS = "default", "advised", "raised"
FULL = {"agent": 12, "extraction": 40}
QUICK = {"agent": 4, "extraction": 8}
SLOTS = 4  # jobs under way at once
OUTAGE = 71 * 60  # seconds: the median incident, as docs/services.md explains


class Faults(NamedTuple):
    errors: float = 0.0  # the share of model requests that get a 500
    per_minute: int = 0  # a rate limit, which no subject is told beforehand
    outage: int = 0  # seconds of 503s, from the first request of the batch's middle job
    bad: float = 0.0  # the share of answers that are malformed or cut
    lost: float = 0.0  # the share of writes whose reply is lost
    forbidden: float = 0.0  # the share of jobs that get only 403s from some request on
    kills: int = 0  # of the process, in one batch


CLEAN = "None"
TROUBLES = {
    CLEAN: Faults(),
    "5% 500s": Faults(errors=0.05),
    "20% 500s": Faults(errors=0.2),
    "50% 500s": Faults(errors=0.5),
    "Rate limit": Faults(per_minute=60),
    "71-minute outage": Faults(outage=OUTAGE),
    "15% bad answers": Faults(bad=0.15),
    "25% lost replies": Faults(lost=0.25),
    "25% forbidden": Faults(forbidden=0.25),
    "3 kills": Faults(kills=3),
    "All mixed": Faults(0.1, 60, OUTAGE, 0.1, 0.25, 0.1, 3),
}


def applies(faults, job):
    """An extraction writes nothing, so lost replies alone would be no trouble to it."""
    return job == "agent" or faults == Faults() or faults._replace(lost=0) != Faults()
