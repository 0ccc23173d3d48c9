"""The same workflows on Temporal: `worker` serves one, and `Runs` starts and answers its runs.

One Temporal workflow, `RunWorkflow`, hosts the machine and keeps the run's log. Every action is an
activity, which reads that log and then carries it out exactly as the local driver would.
"""

from .._extras import needs_extra

with needs_extra("temporal", "Temporal"):
    from ._client import Runs
    from ._worker import worker
    from ._workflow import RunWorkflow

__all__ = ["RunWorkflow", "Runs", "worker"]
