"""The troubles that a batch of jobs is put through, and how large a batch is."""

from typing import NamedTuple

SEEDS = 1, 2, 3, 4, 5
SETTINGS = "default", "advised", "raised"
JOBS = 6  # in a batch
SLOTS = 3  # jobs under way at once
OUTAGE = 71 * 60  # seconds: the median incident, as docs/services.md explains


class Faults(NamedTuple):
    errors: float = 0.0  # the share of model requests that get a 500
    per_minute: int = 0  # a rate limit, which no subject is told beforehand
    outage: int = 0  # seconds of 503s, from the first request of the batch's middle job
    bad: float = 0.0  # the share of answers that are malformed or cut
    lost: float = 0.0  # the share of writes whose reply is lost
    late_errors: float = 0.0  # the share of writes that are made, and then get a 500
    forbidden: int = 0  # jobs that get only 403s from some request on
    failing: int = 0  # jobs that get only 500s from some request on
    kills: int = 0  # of the process
    deploys: int = 0  # kills after which the prompt is another
    rewords: bool = False  # the model words a payment differently each time that it is asked


FAILING = "A request always fails"
TROUBLES = {
    "20% 500s": Faults(errors=0.2),
    "50% 500s": Faults(errors=0.5),
    "Rate limit": Faults(per_minute=45),
    "71-minute outage": Faults(outage=OUTAGE),
    "15% bad answers": Faults(bad=0.15),
    FAILING: Faults(failing=1),
    "25% lost replies": Faults(lost=0.25),
    "25% 500s after a write": Faults(late_errors=0.25),
    "3 kills": Faults(kills=3),
    "A new prompt": Faults(deploys=1),
    # Other words show only when the model is asked again, so something must make it be.
    "Reworded calls": Faults(rewords=True, kills=1, deploys=1),
    "All mixed": Faults(
        errors=0.1,
        per_minute=45,
        outage=OUTAGE,
        bad=0.1,
        lost=0.1,
        late_errors=0.1,
        forbidden=1,
        failing=1,
        kills=1,
        deploys=1,
        rewords=True,
    ),
}
# An extraction calls no tool.
_OF_TOOLS = "25% lost replies", "25% 500s after a write", "Reworded calls"


def applies(trouble, job):
    return job == "agent" or trouble not in _OF_TOOLS
