"""Reading an execution's log from outside the workflow."""

from datetime import timedelta
from typing import Any

from temporalio.client import Client

from ._log import Log
from ._protocol import LOG, QUERY_PAGE, STATUS

PATIENCE = timedelta(seconds=30)  # for a worker to answer


async def catch_up(log: Log, client: Client, workflow_id: str, execution: str) -> None:
    async def query(name: str, *args: Any) -> Any:
        handle = client.get_workflow_handle(workflow_id, run_id=execution)
        return await handle.query(name, args=args, rpc_timeout=PATIENCE)

    while True:
        offset = len(log.text)
        if (page := await query(LOG, offset)) is None:  # it has yet to take the log over
            execution = (await query(STATUS))["earlier"]
            continue
        log.extend(offset, page)
        if len(page) < QUERY_PAGE:
            return
