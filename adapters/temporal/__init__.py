"""The same workflows on Temporal: `worker` serves one, and `Runs` starts and answers its runs.

One Temporal workflow, `RunWorkflow`, hosts the machine and keeps the run's log. Every action is an
activity, which reads that log and then does the job exactly as the local driver would.
"""

from .._extras import needs_extra

with needs_extra("temporal", "Temporal"):
    from ._client import Runs
    from ._host import RunWorkflow
    from ._worker import worker

__all__ = ["RunWorkflow", "Runs", "worker"]
