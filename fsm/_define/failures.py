"""Effects that failed before a wait or an approval, and whose errors the handler caught.

A failed effect has no record, so that a retry makes it again. But what led up to a wait is history:
a card that was declined in a chat's first turn must not be charged when that turn is replayed. So a
wait logs those errors, and the same calls of the same work raise them again.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, cast

from .. import _classify
from .._libraries import classes, is_instance
from .._machine.vocabulary import Kind
from .._results import StageError
from .._values import NotData, copy, to_data
from .._values.records import full_name
from .calls import is_plain
from .notes import Notes

_TOPIC = "fsm.failed_effect"
_OF_THE_SYSTEM = "errno", "strerror", "filename"  # of an `OSError`, which `vars` lacks
_RESPONSES = {"httpx": "Response", "httpx2": "Response", "requests": "Response"}
_INVALID = {"pydantic_core": "ValidationError"}


class Failures:
    """A `place` is the id of the call round an effect, and the effect's own."""

    def __init__(self, notes: Notes, key: str) -> None:
        self._notes, self._key = notes, key
        self._new: deque[tuple[str, Exception]] = deque()
        self._logged: list[tuple[str, Exception]] = []  # of those that this handler has been given

    def add(self, place: str, error: Exception) -> None:
        self._new.append((place, error))

    def log(self) -> None:
        while self._new:
            place, error = self._new.popleft()
            self._logged.append((place, error))
            self._notes.add(_TOPIC, {"key": self._key, "place": place} | described(error))

    def next_at(self, place: str) -> Exception | None:
        if not (ahead := self._ahead.get(place)):
            return None
        self._logged.append((place, error := rebuilt(copy(ahead.popleft()))))
        return error

    def end_with(self, result: Any) -> None:
        """Forgets an error that ends the work after all, so that a retry makes the effect."""
        for place, error in self._logged:
            if _comes_from(result, error):
                self._notes.add(_TOPIC, {"key": self._key, "place": place})

    def pass_over(self) -> None:
        """The handler goes on from a saved state, and will not come to them."""
        self._ahead.clear()

    @cached_property
    def _ahead(self) -> dict[str, deque[Any]]:
        ahead: dict[str, deque[Any]] = {}
        for topic, data in self._notes.earlier:
            if topic == _TOPIC and data["key"] == self._key:
                errors = ahead.setdefault(data["place"], deque())
                if "text" in data:
                    errors.append(data)
                else:
                    errors.pop()
        return ahead


def _comes_from(result: Any, error: Exception, depth: int = 10) -> bool:
    if result is error or not (depth and isinstance(result, BaseException)):
        return result is error
    parts = result.exceptions if isinstance(result, BaseExceptionGroup) else ()
    links = result.__cause__ or result.__context__, *parts
    return any(_comes_from(link, error, depth - 1) for link in links)


def described(error: Exception) -> dict[str, Any]:
    """With those attributes that are plain data and hold no secret, and what a server replied."""
    fields = vars(error) | {"args": list(error.args)}
    if isinstance(error, OSError):
        fields |= {name: value for name in _OF_THE_SYSTEM if (value := getattr(error, name))}
    fields |= {"kind": error.kind.value} if isinstance(error, StageError) else {}
    kept = {}
    for name, value in fields.items():
        with suppress(NotData, ValueError, RecursionError):  # such as NaN
            is_data = is_plain(value) or type(value) is bytes
            if is_data and _classify.clean(text := f"{name}={value!r}") == text:
                kept[name] = to_data(value, name)
    names, text = [full_name(cls) for cls in type(error).__mro__[:-3]], ""
    with suppress(Exception):  # its own `__str__` may raise
        text = _classify.clean(str(error))
    data = {"classes": names or ["builtins.Exception"], "text": text, "fields": kept}
    if is_instance(response := fields.get("response"), _RESPONSES):
        body = vars(response).get("_content") or b""  # if it has been read
        body = _classify.clean(body.decode(errors="replace"))
        data["response"] = [full_name(type(response)), vars(response)["status_code"], body]
    return data


def rebuilt(data: dict[str, Any]) -> Exception:
    """Of the nearest class that this process has. Nothing is imported, and no `__init__` runs."""
    known = {full_name(cls): cls for cls in _descendants(Exception)}
    error = Exception(data["text"])
    for invalid in classes(_INVALID):  # which cannot be extended
        if full_name(invalid) == data["classes"][0]:
            problem = {"type": "value_error", "input": None, "ctx": {"error": data["text"]}}
            return cast(Exception, cast(Any, invalid).from_exception_data("data", [problem]))
    for cls in filter(None, map(known.get, data["classes"])):
        with suppress(TypeError):  # some classes can be neither extended nor made empty
            own = {
                "__str__": lambda _: data["text"],
                "__module__": cls.__module__,
                "_is_copy": True,
            }
            copied: Any = type(cls.__name__, (cls,), own | {"__qualname__": cls.__qualname__})
            error = copied.__new__(copied)
            break
    error.args = tuple(data["fields"].pop("args", [data["text"]]))
    vars(error).update(data["fields"])
    for name in _OF_THE_SYSTEM if isinstance(error, OSError) else ():
        setattr(error, name, data["fields"].get(name))
    if isinstance(error, StageError):
        error.kind, error.reason = Kind(error.kind), data["text"]
    if "response" in data:
        vars(error)["response"] = _response(*data["response"])
    return error


def _response(name: str, status: int, body: str) -> Any:
    for cls in classes(_RESPONSES):
        if full_name(cls) == name:
            response = cls() if name.startswith("requests.") else cls(status)
            vars(response).update(status_code=status, _content=body.encode(), encoding="utf-8")
            return response
    return None


def _descendants(cls: type) -> Iterator[type]:
    yield cls
    below: list[type] = type.__subclasses__(cls)
    for each in below:
        yield from () if "_is_copy" in vars(each) else _descendants(each)
