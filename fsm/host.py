"""What an adapter may import beside `fsm`: ours do nothing else, and another package's can too.

These names are not promised. They may change in any release, so pin the version that you test.
"""

from typing import TYPE_CHECKING

from . import _arguments
from ._lazy import lazy_names

check = _arguments  # strict checks of arguments, with messages in our words

_HOMES = {
    # Driving a run
    "_session.session": "Session",
    "_session.execution": "Finished",
    "_drivers.journal": "Journal read_run",
    "_drivers.concurrent": "perform",
    "_drivers.api": "run_id_or_new",
    "_drivers.output_file": "read_output_file",
    "_define.workflow": "check_workflow is_async",
    "_log.repository": "check_store",
    "_log.format": "read_input write_input",
    "_machine.inputs": "Failed Input Noted Waited",
    "_clock": "now",
    # Showing one
    "_machine.state": "Run",
    "_machine.meaning": "Meaning",
    "_machine.table": "meaning_of",
    "_views.state": "as_json escalation_of repeat_warnings state_of",
    # Users' data
    "_classify": "clean",
}

if TYPE_CHECKING:
    from ._classify import clean as clean
    from ._clock import now as now
    from ._define.workflow import check_workflow as check_workflow, is_async as is_async
    from ._drivers.api import run_id_or_new as run_id_or_new
    from ._drivers.concurrent import perform as perform
    from ._drivers.journal import Journal as Journal, read_run as read_run
    from ._drivers.output_file import read_output_file as read_output_file
    from ._log.format import read_input as read_input, write_input as write_input
    from ._log.repository import check_store as check_store
    from ._machine.inputs import Failed as Failed, Input as Input, Noted as Noted, Waited as Waited
    from ._machine.meaning import Meaning as Meaning
    from ._machine.state import Run as Run
    from ._machine.table import meaning_of as meaning_of
    from ._session.execution import Finished as Finished
    from ._session.session import Session as Session
    from ._views.state import (
        as_json as as_json,
        escalation_of as escalation_of,
        repeat_warnings as repeat_warnings,
        state_of as state_of,
    )
else:
    __all__, __getattr__ = lazy_names(globals(), _HOMES)
