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
    "_session.execution": "definition_of Finished",
    "_drivers.journal": "Journal",
    "_log.chain": "read_run",
    "_log.repository": "check_store",
    "_drivers.presence": "workers_of",
    "_services.access": "Services",
    "_clock": "now",
    "_locks": "ForkSafeLock",
    # Keeping an index
    "_log.query": "Query",
    "_machine.activity": "Details notice_due",
    "_machine.vocabulary": "Activity",
    # Sending inputs elsewhere
    "_log.format": "read_input write_input",
    "_machine.inputs": "Failed Input Mismatched PRINTED Progress Waited",
    # Making and wrapping handlers
    "_define.declaring": "Handler",
    "_define.workflow": "check_workflow is_async with_handlers",
    "_define.attempt": "running",
    "_define.ledger": "Ledger current_call",
    "_define.effects": "judged_output unmarked_call",
    "_procedures": "Nap Procedure arun_calls run_calls",
    "_define.guidance": "as_text judging_prompt paragraphs quoted",
    "_define.outputs": "Published",
    "_results": "Halt is_pause",
    "_drivers.output_file": "owner_name owner_of read_output_file record_name records_folder",
    "_drivers.edits": "output_file_of run_ended with_edits",
    "_drivers.plugs": "workspace_adapters",
    "_machine.output_paths": "output_path",
    # Users' data and errors
    "_values": "NotData bytes_as_json copy to_data",
    "_limits": "LATE_EFFECT MAX_DEPTH MAX_NESTING MAX_STAGES MAX_VALUE",
    "_classify": "CommandError clean redact signal_name telling_lines",
    # Showing a run
    "_machine.state": "Run Unit",
    "_machine.queries": "family item_of lineage speaker",
    "_machine.meaning": "Meaning",
    "_machine.table": "meaning_of",
    "_views.answers": "addressee answer_options answers_in request_of stopped_parts",
    "_views.doubts": "effects_left",
    "_views.outages": "outages",
    "_views.reports.headline": "Headline headline",
    "_views.reports.page": "page_templates",
    "_views.batches": "LARGE_BATCH Batch standing",
    "_views.state": "as_json escalation_of repeat_warnings state_of undos_owed",
    "_views.transitions": "Level transitions_in",
    "_drivers.finding": "observe observed runs_matching",
    "_services.line": "health_of",
    "_views.notice": "Via",
    "_views.printed": "Printed read_printed",
    "_views.recovery": "stuck_agent_message",
    "_views.text": "counted visible",
    "_views.reports.state_text": "StateText",
    # Recorded runs
    "_views.replay.recording": "Recording",
    "_watchdog.audit": "findings_in",
}

if TYPE_CHECKING:
    from ._classify import (
        CommandError as CommandError,
        clean as clean,
        redact as redact,
        signal_name as signal_name,
        telling_lines as telling_lines,
    )
    from ._clock import now as now
    from ._define.attempt import running as running
    from ._define.declaring import Handler as Handler
    from ._define.effects import judged_output as judged_output, unmarked_call as unmarked_call
    from ._define.guidance import (
        as_text as as_text,
        judging_prompt as judging_prompt,
        paragraphs as paragraphs,
        quoted as quoted,
    )
    from ._define.ledger import Ledger as Ledger, current_call as current_call
    from ._define.outputs import Published as Published
    from ._define.workflow import (
        check_workflow as check_workflow,
        is_async as is_async,
        with_handlers as with_handlers,
    )
    from ._drivers.edits import (
        output_file_of as output_file_of,
        run_ended as run_ended,
        with_edits as with_edits,
    )
    from ._drivers.finding import (
        observe as observe,
        observed as observed,
        runs_matching as runs_matching,
    )
    from ._drivers.journal import Journal as Journal
    from ._drivers.output_file import (
        owner_name as owner_name,
        owner_of as owner_of,
        read_output_file as read_output_file,
        record_name as record_name,
        records_folder as records_folder,
    )
    from ._drivers.plugs import workspace_adapters as workspace_adapters
    from ._drivers.presence import workers_of as workers_of
    from ._limits import (
        LATE_EFFECT as LATE_EFFECT,
        MAX_DEPTH as MAX_DEPTH,
        MAX_NESTING as MAX_NESTING,
        MAX_STAGES as MAX_STAGES,
        MAX_VALUE as MAX_VALUE,
    )
    from ._locks import ForkSafeLock as ForkSafeLock
    from ._log.chain import read_run as read_run
    from ._log.format import read_input as read_input, write_input as write_input
    from ._log.query import Query as Query
    from ._log.repository import check_store as check_store
    from ._machine.activity import Details as Details, notice_due as notice_due
    from ._machine.inputs import (
        PRINTED as PRINTED,
        Failed as Failed,
        Input as Input,
        Mismatched as Mismatched,
        Progress as Progress,
        Waited as Waited,
    )
    from ._machine.meaning import Meaning as Meaning
    from ._machine.output_paths import output_path as output_path
    from ._machine.queries import (
        family as family,
        item_of as item_of,
        lineage as lineage,
        speaker as speaker,
    )
    from ._machine.state import Run as Run, Unit as Unit
    from ._machine.table import meaning_of as meaning_of
    from ._machine.vocabulary import Activity as Activity
    from ._procedures import (
        Nap as Nap,
        Procedure as Procedure,
        arun_calls as arun_calls,
        run_calls as run_calls,
    )
    from ._results import Halt as Halt, is_pause as is_pause
    from ._services.access import Services as Services
    from ._services.line import health_of as health_of
    from ._session.execution import Finished as Finished, definition_of as definition_of
    from ._session.session import Session as Session
    from ._values import (
        NotData as NotData,
        bytes_as_json as bytes_as_json,
        copy as copy,
        to_data as to_data,
    )
    from ._views.answers import (
        addressee as addressee,
        answer_options as answer_options,
        answers_in as answers_in,
        request_of as request_of,
        stopped_parts as stopped_parts,
    )
    from ._views.batches import LARGE_BATCH as LARGE_BATCH, Batch as Batch, standing as standing
    from ._views.doubts import effects_left as effects_left
    from ._views.notice import Via as Via
    from ._views.outages import outages as outages
    from ._views.printed import Printed as Printed, read_printed as read_printed
    from ._views.recovery import stuck_agent_message as stuck_agent_message
    from ._views.replay.recording import Recording as Recording
    from ._views.reports.headline import Headline as Headline, headline as headline
    from ._views.reports.page import page_templates as page_templates
    from ._views.reports.state_text import StateText as StateText
    from ._views.state import (
        as_json as as_json,
        escalation_of as escalation_of,
        repeat_warnings as repeat_warnings,
        state_of as state_of,
        undos_owed as undos_owed,
    )
    from ._views.text import counted as counted, visible as visible
    from ._views.transitions import Level as Level, transitions_in as transitions_in
    from ._watchdog.audit import findings_in as findings_in
else:
    __all__, __getattr__ = lazy_names(globals(), _HOMES)
    __all__.append("check")
