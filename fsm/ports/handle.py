"""For making and wrapping handlers: what that needs beside `fsm.Attempt`.

| Job | Names |
|---|---|
| Wrap handlers, plain and async alike | `wrap`, `procedure`, `blocking`, `calling` |
| Record an agent's calls | `Recorder`, `Reply`, `give` |
| Keep files in step with a run | `part_of`, `Plugin` |
| Raise and recognise errors | `CommandError`, `is_pause` |
| Check and store users' data | `check`, `as_data`, `read_json`, `MAX_VALUE` |
| Show it | `as_text`, `redact` |
"""

from typing import TYPE_CHECKING

from .. import _arguments
from .._lazy import lazy_names

check = _arguments  # strict checks of arguments, with messages in the library's words

_HOMES = {
    "_classify": "CommandError redact",
    "_define.guidance": "as_text",
    "_define.recorder": "Recorder as_data",
    "_define.wrapping": "blocking wrap",
    "_define.model_calls": "give",
    "_procedures": "calling procedure",
    "_replies": "Reply",
    "_drivers.edits": "Plugin",
    "_session.actions": "part_of",
    "_limits": "MAX_VALUE",
    "_results": "is_pause",
    "_values": "read_json",
}

if TYPE_CHECKING:
    from .._classify import CommandError as CommandError, redact as redact
    from .._define.guidance import as_text as as_text
    from .._define.model_calls import give as give
    from .._define.recorder import Recorder as Recorder, as_data as as_data
    from .._define.wrapping import blocking as blocking, wrap as wrap
    from .._drivers.edits import Plugin as Plugin
    from .._limits import MAX_VALUE as MAX_VALUE
    from .._procedures import calling as calling, procedure as procedure
    from .._replies import Reply as Reply
    from .._results import is_pause as is_pause
    from .._session.actions import part_of as part_of
    from .._values import read_json as read_json
else:
    __all__, __getattr__ = lazy_names(globals(), _HOMES)
    __all__ += ("check",)
