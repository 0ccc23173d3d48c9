"""Who is let in.

The token is the first part of every path. A cookie would also be sent to every other server on
this machine, since cookies ignore ports.
"""

import re
from secrets import compare_digest

from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# Any port, so that a tunnel works. Another name may be a page that has pointed its DNS at us.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")


def guarded(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        refusal = _refusal(Request(scope), token)
        await (PlainTextResponse(refusal, 403) if refusal else app)(scope, receive, send)

    return guard


def _refusal(request: Request, token: str) -> str | None:
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    given = request.scope["path"].removeprefix("/").partition("/")[0]
    if not _LOOPBACK.fullmatch(host):
        return "The console answers only at 127.0.0.1 or localhost."
    if not compare_digest(given.encode(errors="replace"), token.encode()):
        return "Open the whole address that `fsm serve` printed. It is new at each start."
    if origin != f"http://{host}" and (origin or request.method not in ("GET", "HEAD")):
        return "This request does not come from a page of the console."
    return None
