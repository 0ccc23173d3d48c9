"""The routes. A handler is a plain function of the site and the request's fields."""

import asyncio
from collections.abc import Callable
from hashlib import sha256
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from fsm import DefinitionError, Error, RunNotFoundError

from . import answering, inbox, overview, run_pages
from .guard import guarded
from .site import Site, status_for

Handler = Callable[[Site, QueryParams], Response]

MAX_FORM = 8 << 20  # bytes
_MAX_REMEMBERED = 50  # forms
_MAX_FIELDS = inbox.MAX_GROUP + 20

_READING: dict[str, Handler] = {
    "": inbox.inbox,
    "group": inbox.group,
    "runs": overview.runs,
    "overview": overview.overview,
    "run": run_pages.run,
    "report": run_pages.report,
    "output": run_pages.output,
    "answer": run_pages.answer,
    "changes": run_pages.changes,
    "diff": run_pages.diff,
    "alive": lambda *_: Response(),
}
_WRITING: dict[str, Handler] = {
    "resolve": answering.resolve,
    "rollback": answering.rollback,
    "resolve-group": answering.resolve_group,
}
# Under `no-referrer` a browser would send `Origin: null` with our own forms.
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def make_app(site: Site, token: str) -> ASGIApp:
    routes = [
        _route(site, path, handler, method)
        for method, handlers in (("GET", _READING), ("POST", _WRITING))
        for path, handler in handlers.items()
    ]
    return guarded(Starlette(routes=[Mount(f"/{token}", routes=routes)]), token)


def _route(site: Site, path: str, handler: Handler, method: str) -> Route:
    sent: dict[bytes, asyncio.Future[Response]] = {}  # the latest forms, by their digest

    async def once(form: QueryParams) -> Response:
        """A form that is sent twice, as by a double click, gets the first reply again.

        Each page gives its forms a field of their own. One that is refused may be sent again.
        """
        digest = sha256(str(form).encode()).digest()
        if (reply := sent.get(digest)) is None or _has_failed(reply):
            reply = sent[digest] = asyncio.ensure_future(run_in_threadpool(handler, site, form))
        for old in list(sent)[:-_MAX_REMEMBERED]:
            del sent[old]
        return await asyncio.shield(reply)

    async def endpoint(request: Request) -> Response:
        try:
            if method == "POST":
                response = await once(await _form(request))
            else:
                response = await run_in_threadpool(handler, site, request.query_params)
        except Error as error:
            sought = isinstance(error, RunNotFoundError) and request.query_params.get("id")
            response = site.page("error", status_for(error), error=error, sought=sought)
        response.headers.update(_HEADERS)
        return response

    return Route(f"/{path}", endpoint, methods=[method])


def _has_failed(reply: asyncio.Future[Response]) -> bool:
    return reply.done() and bool(reply.exception() or reply.result().status_code >= 400)


async def _form(request: Request) -> QueryParams:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_FORM:
            raise DefinitionError(f"the form has over {MAX_FORM >> 20} MB: use `fsm resolve`")
    try:
        pairs = parse_qsl(body.decode(), errors="strict", max_num_fields=_MAX_FIELDS)
    except ValueError as error:
        raise DefinitionError(f"the form cannot be read: {error}") from None
    # A browser sends every line break as CRLF.
    return QueryParams([(name, value.replace("\r\n", "\n")) for name, value in pairs])
