"""The same workflows on Temporal: `worker` serves one, and `Runs` starts and answers its runs.

One Temporal workflow, `RunWorkflow`, hosts the machine and keeps the run's log. Every action is an
activity, which reads that log and then does the job exactly as the local driver would.
"""

from importlib.util import find_spec

from fsm._errors import DefinitionError

if find_spec("temporalio") is None:
    raise DefinitionError("Temporal needs an extra: pip install 'recovery-fsm[temporal]'")

from ._client import Runs
from ._host import RunWorkflow
from ._worker import worker

__all__ = ["RunWorkflow", "Runs", "worker"]
