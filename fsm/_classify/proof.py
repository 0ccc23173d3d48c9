"""Whether an error proves that its call changed nothing. Classes and fields do, and words do not.

Only a client's *first* request counts: one that it sent again, or that was redirected, may have
been acted on before the failure that we see.
"""

from collections.abc import Iterator
from traceback import walk_tb

from .._libraries import is_instance
from .._machine.policy import BLIPS
from .._results import StageError
from .attributes import attribute, status
from .decide import classify
from .evidence import LONGEST_CHAIN

_HTTPX = "httpx", "httpx2", "httpcore", "httpcore2"
_NEVER_SENT = {
    **dict.fromkeys(_HTTPX, "ConnectError ConnectTimeout PoolTimeout UnsupportedProtocol"),
    "builtins": "ConnectionRefusedError",
    "socket": "gaierror",
    "urllib3.exceptions": "ConnectTimeoutError",  # also a connection that was refused
    "aiohttp": "ClientConnectorError ConnectionTimeoutError",
    "botocore.exceptions": "EndpointConnectionError ConnectTimeoutError",
}
_LOST_ON_THE_WAY = {
    **dict.fromkeys(_HTTPX, "ReadTimeout WriteTimeout ReadError WriteError RemoteProtocolError"),
    "builtins": "ConnectionResetError ConnectionAbortedError BrokenPipeError",
    "urllib3.exceptions": "ReadTimeoutError ProtocolError",
    "aiohttp": "ServerDisconnectedError SocketTimeoutError",
}
# What a tool raises to have the model told that it will not do the call.
_FOR_THE_MODEL = {
    "pydantic_ai": "ModelRetry ToolFailed",
    "langchain_core.tools.base": "ToolException",
}

# Where clients keep their earlier requests: in the error, or in a variable of a frame of theirs.
_CLIENTS = {*_HTTPX, "aiohttp", "anthropic", "botocore", "openai", "requests", "urllib", "urllib3"}
_EARLIER_IN_ERROR = (
    "history",
    "response.history",
    "response.raw.retries.history",
    "response.ResponseMetadata.RetryAttempts",
)
_EARLIER_IN_FRAME = "history", "hist", "retries.history", "retries_taken", "new.redirect_dict"


def did_nothing(error: BaseException, outer: BaseException | None = None) -> bool:
    """`outer` is the exception that was being handled when the call began."""
    links = list(_chain(error, outer))
    if any(map(_may_have_got_through, links)):
        return False
    if any(is_instance(link, _NEVER_SENT) for link in _unwrapped(error)):
        return _caused_by_one_timeout(links)
    is_refusal = (
        (isinstance(error, StageError) and error.kind not in BLIPS)
        or is_instance(error, _FOR_THE_MODEL)
        or any(400 <= (status(link) or 0) < 500 for link in _unwrapped(error))
    )
    return is_refusal and not any(isinstance(link, TimeoutError) for link in links)


def _caused_by_one_timeout(links: list[BaseException]) -> bool:
    """A bare timeout is a failed connection's own cause, or else that of an earlier request."""
    is_connecting = any(
        "Timeout" in type(e).__name__ and is_instance(e, _NEVER_SENT) for e in links
    )
    return is_connecting or not any(isinstance(link, TimeoutError) for link in links)


def only_read(error: BaseException) -> bool:
    """Whether the request that failed was a GET."""
    links = list(_unwrapped(error))
    methods = (attribute(e, sent, "method") for e in links for sent in ("request", "request_info"))
    is_get = any(method in ("GET", "HEAD") for method in methods)
    return is_get and not any(map(_was_redirected, links))


def was_cut_off(error: BaseException) -> bool:
    """Whether the call timed out, lost its connection or got a 5xx."""
    links = _chain(error, None)
    return any((status(link) or 0) >= 500 or classify(link).kind in BLIPS for link in links)


def _chain(error: BaseException, outer: BaseException | None) -> Iterator[BaseException]:
    link: BaseException | None = error
    for _ in range(LONGEST_CHAIN):
        if link is None or link is outer:
            return
        yield link
        link = link.__cause__ or link.__context__


def _unwrapped(error: BaseException) -> Iterator[BaseException]:
    """The error, and those that it only passes on."""
    for link in _chain(error, None):
        yield link
        if not (link.__cause__ or any(held is link.__context__ for held in link.args)):
            return


def _may_have_got_through(link: BaseException) -> bool:
    code = status(link) or 400
    is_refusal = 400 <= code < 500 and code != 408
    return not is_refusal or is_instance(link, _LOST_ON_THE_WAY) or _is_a_later_request(link)


def _is_a_later_request(link: BaseException) -> bool:
    tries = (variables.get("attempts", 1) for variables in _clients_variables(link))  # botocore's
    return _has_any(link, _EARLIER_IN_ERROR, _EARLIER_IN_FRAME) or any(n != 1 for n in tries)


def _was_redirected(link: BaseException) -> bool:
    return _has_any(link, ("history", "response.history"), ("history", "hist"))


def _has_any(link: BaseException, in_error: tuple[str, ...], in_frame: tuple[str, ...]) -> bool:
    places = [(link, in_error), *((variables, in_frame) for variables in _clients_variables(link))]
    return any(attribute(holder, *path.split(".")) for holder, paths in places for path in paths)


def _clients_variables(link: BaseException) -> Iterator[dict[str, object]]:
    for frame, _ in walk_tb(link.__traceback__):
        if str(frame.f_globals.get("__name__")).partition(".")[0] in _CLIENTS:
            yield dict(frame.f_locals)
