"""For making and wrapping handlers: what that needs beside `fsm.Attempt`.

| Job | Names |
|---|---|
| Wrap handlers, plain and async alike | `wrap`, `procedure`, `blocking`, `calling` |
| Poll | `naps` |
| Record an agent's calls | `Recorder`, `Reply`, `give`, `Unrecorded` |
| Keep files in step with a run | `part_of`, `Plugin` |
| Raise and recognise errors | `CommandError`, `is_pause` |
| Check and store users' data | `check`, `to_data`, `from_data`, `read_json`, `MAX_VALUE` |
| Show it | `as_text`, `redact` |
"""

from typing import TYPE_CHECKING

from .. import _arguments
from .._lazy import lazy_names
from .._values import copy

check = _arguments  # strict checks of arguments, with messages in the library's words
from_data = copy  # the reverse of `to_data`: a copy in which bytes are bytes again

_HOMES = {
    "_classify": "CommandError redact",
    "_define.guidance": "as_text",
    "_define.recorder": "Recorder",
    "_define.step_call": "Unrecorded",
    "_define.wrapping": "blocking wrap",
    "_define.model_calls": "give",
    "_procedures": "calling naps procedure",
    "_replies": "Reply",
    "_drivers.edits": "Plugin",
    "_session.actions": "part_of",
    "_limits": "MAX_VALUE",
    "_results": "is_pause",
    "_values": "read_json to_data",
}

if TYPE_CHECKING:
    from .._classify import CommandError as CommandError, redact as redact
    from .._define.guidance import as_text as as_text
    from .._define.model_calls import give as give
    from .._define.recorder import Recorder as Recorder
    from .._define.step_call import Unrecorded as Unrecorded
    from .._define.wrapping import blocking as blocking, wrap as wrap
    from .._drivers.edits import Plugin as Plugin
    from .._limits import MAX_VALUE as MAX_VALUE
    from .._procedures import calling as calling, naps as naps, procedure as procedure
    from .._replies import Reply as Reply
    from .._results import is_pause as is_pause
    from .._session.actions import part_of as part_of
    from .._values import read_json as read_json, to_data as to_data
else:
    __all__, __getattr__ = lazy_names(globals(), _HOMES)
    __all__ += "check", "from_data"
