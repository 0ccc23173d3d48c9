"""The routes. A handler is a plain function of the site and the request's fields."""

from collections.abc import Callable
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from fsm import DefinitionError, Error

from . import answering, listings, overview, run_pages
from .guard import guarded
from .site import Site, status_for

Handler = Callable[[Site, QueryParams], Response]

MAX_FORM = 8 << 20  # bytes
_MAX_FIELDS = listings.MAX_GROUP + 20

_READING: dict[str, Handler] = {
    "": listings.inbox,
    "group": listings.group,
    "runs": overview.runs,
    "overview": overview.overview,
    "run": run_pages.run,
    "report": run_pages.report,
    "output": run_pages.output,
    "answer": run_pages.answer,
    "changes": run_pages.changes,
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
    async def endpoint(request: Request) -> Response:
        try:
            fields = await _form(request) if method == "POST" else request.query_params
            response = await run_in_threadpool(handler, site, fields)
        except Error as error:
            response = site.page("error", status_for(error), error=error)
        response.headers.update(_HEADERS)
        return response

    return Route(f"/{path}", endpoint, methods=[method])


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
