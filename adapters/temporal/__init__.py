"""The same workflows on Temporal: `worker` serves one, and `Runs` starts and answers its runs.

One Temporal workflow, `RunWorkflow`, hosts the machine and keeps the run's log. Every action is an
activity, which reads that log and then carries it out exactly as the local driver would.

* A decision is the local activity `fsm.record`, whose marker holds it. A history whose inputs do
  not match its decisions fails with `NondeterminismError`.
* An answer, a rollback or a message is the update `request`. A run that is at work takes only
  messages and `abort`, and the rest raise `RunBusyError`. `accept` reads an output file on the
  machine that answers, if it is there.
* The status and the log are the queries `status` and `log`. A displaced output file is the signal
  `note`, which is in the history before the file is touched. What is emitted is that signal too.
* After a worker shuts down, another goes on. After a cancellation or `fsm.Pause`, `start` does.
* A run that is done or aborted is a completed workflow. A rollback or an added stage starts a new
  execution under the same id, as does resuming a cancelled or terminated one.
* A run continues as new once its history has 2,000 events or has grown by 8 MB. It first lets the
  actions under way end, and starts no others meanwhile; a `sleep` or `receive` is carried over. The
  new execution copies the whole log, so earlier ones may then expire.
* The workers' workflow is the one that counts. It is compared with the run's on each resumption and
  before each action, and its folder may differ between machines. A run that it does not fit is
  offered again every 30 seconds, or at once by `start`.
* `watch` polls the server up to ten times a second. After some 600 batches of emitted output in one
  action, watchers get it later: the delay doubles with each 100, to a minute at 1,500.
* A handler stays in place between two messages only if the same worker gets both.
* With no worker for 30 seconds, `send` raises a `StoreError` that names the `id` to send again
  with. Past 10 senders to one run at once, Temporal turns them back, and they retry for seconds.
* A run has at most 200 actions under way, and the others wait.
* Sizes are those of ASCII JSON, in which any other character takes 6 bytes, and an emoji 12.
"""

from .._extras import needs_extra

with needs_extra("temporal", "Temporal"):
    from ._client import Runs
    from ._worker import worker
    from ._workflow import RunWorkflow

__all__ = ["RunWorkflow", "Runs", "worker"]
