"""Whether an error proves that its call changed nothing. Only its class and fields count.

Only a client's *first* request counts: one that it sent again, or that was redirected, may have
been acted on before the failure that we see.
"""

from collections.abc import Iterator
from traceback import walk_tb

from .._libraries import is_instance
from .._machine.policy import TRANSIENT_KINDS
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
_CONNECTION_LOST = {
    **dict.fromkeys(_HTTPX, "ReadTimeout WriteTimeout ReadError WriteError RemoteProtocolError"),
    "builtins": "ConnectionResetError ConnectionAbortedError BrokenPipeError",
    "urllib3.exceptions": "ReadTimeoutError ProtocolError",
    "aiohttp": "ServerDisconnectedError SocketTimeoutError",
}
# What a tool raises to refuse a call and let the model try again.
_FOR_THE_MODEL = {
    "pydantic_ai": "ModelRetry ToolFailed",
    "langchain_core.tools.base": "ToolException",
}

# Where clients keep their earlier requests: in the error, or in a variable of a frame of theirs.
_EARLIER_IN_ERROR = (
    "history",
    "response.history",
    "response.raw.retries.history",
    "response.ResponseMetadata.RetryAttempts",
)
_EARLIER_IN_FRAME = {
    **dict.fromkeys(("httpx", "httpx2", "aiohttp"), "history"),
    **dict.fromkeys(("openai", "anthropic"), "retries_taken"),
    "requests": "hist",
    "urllib": "new.redirect_dict",
    "urllib3": "retries.history",
}


def did_nothing(
    error: BaseException, outer: BaseException | None = None, *, is_first: bool = True
) -> bool:
    """`outer` was being handled when the call began. `is_first`: no request went before."""
    links, passed_on = list(_chain(error, outer)), list(_unwrapped(error))
    if any(map(_may_have_got_through, links)):
        return False
    if is_first and any(is_instance(link, _NEVER_SENT) for link in passed_on):
        return _caused_by_one_timeout(links)
    is_refusal = (
        (isinstance(error, StageError) and error.kind not in TRANSIENT_KINDS)
        or is_instance(error, _FOR_THE_MODEL)
        or (is_first and any(400 <= (status(link) or 0) < 500 for link in passed_on))
    )
    return is_refusal and not any(isinstance(link, TimeoutError) for link in links)


def _caused_by_one_timeout(links: list[BaseException]) -> bool:
    """A bare timeout is a failed connection's own cause, or else that of an earlier request."""
    is_connecting = any(
        "Timeout" in type(e).__name__ and is_instance(e, _NEVER_SENT) for e in links
    )
    return is_connecting or not any(isinstance(link, TimeoutError) for link in links)


def only_read(error: BaseException) -> bool:
    """Whether the request that failed was a GET, and not one that a write was redirected to."""
    links = list(_unwrapped(error))
    methods = (attribute(e, sent, "method") for e in links for sent in ("request", "request_info"))
    is_get = any(method in ("GET", "HEAD") for method in methods)
    return is_get and not any(map(_is_a_later_request, links))


def was_cut_off(error: BaseException) -> bool:
    """Whether the call timed out, lost its connection or got a 5xx."""
    links = _chain(error, None)
    return any(
        (status(link) or 0) >= 500 or classify(link).kind in TRANSIENT_KINDS for link in links
    )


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
    return not is_refusal or is_instance(link, _CONNECTION_LOST) or _is_a_later_request(link)


def _is_a_later_request(link: BaseException) -> bool:
    for frame, _ in walk_tb(link.__traceback__):
        client = str(frame.f_globals.get("__name__")).partition(".")[0]
        if client == "botocore" and frame.f_locals.get("attempts", 1) != 1:
            return True
        if (path := _EARLIER_IN_FRAME.get(client)) and attribute(
            dict(frame.f_locals), *path.split(".")
        ):
            return True
    return any(attribute(link, *path.split(".")) for path in _EARLIER_IN_ERROR)
