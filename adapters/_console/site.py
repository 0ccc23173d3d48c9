"""What every page shares: the store, the templates, and the words that they use."""

import json
from base64 import b64encode
from datetime import datetime
from hashlib import sha256
from importlib.resources import files
from secrets import token_hex
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import escape
from starlette.responses import HTMLResponse

from fsm import (
    DefinitionError,
    Error,
    Repository,
    RunNotFoundError,
    StoreError,
)
from fsm.ports.drive import now
from fsm.ports.handle import check
from fsm.ports.read import as_json, page_templates

from .._advice import DEFAULT_STORE, command_line, login, store_words

MAX_SHOWN = 200_000  # characters of one value
PERIODS = {"hour": 3_600, "day": 86_400, "week": 604_800, "month": 2_592_000}
_STATUSES = {DefinitionError: 400, RunNotFoundError: 404, StoreError: 500}
_UNITS = {"d": 86_400, "h": 3_600, "min": 60, "s": 1}

_SCRIPT = files(__package__).joinpath("console.js").read_text("utf-8")
_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; connect-src 'self'; "
    "frame-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'; "
    f"script-src 'sha256-{b64encode(sha256(_SCRIPT.encode()).digest()).decode()}'"
)


class Site:
    def __init__(self, store: Repository, location: str) -> None:
        if location != DEFAULT_STORE and "://" not in location:  # for a shell in any folder
            location = store.public_location or location
        self.store, self.location, self._templates = store, location, _templates(location)

    def page(self, name: str, status: int = 200, /, **values: Any) -> HTMLResponse:
        text = self._templates.get_template(f"{name}.jinja").render(values)
        return HTMLResponse(text, status, {"Content-Security-Policy": _POLICY})


def status_for(error: Error) -> int:
    return next((status for sort, status in _STATUSES.items() if isinstance(error, sort)), 409)


def link(page: str, **fields: object) -> str:
    """Relative, as every link is, so that it keeps the token."""
    given = {name: value for name, value in fields.items() if value not in (None, "")}
    return f"{page}?{urlencode(given)}"


def start_of(period: str) -> float | None:
    if period == "all":
        return None
    return now() - PERIODS[check.one_of(period, tuple(PERIODS), "the period")]


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, indent=2, ensure_ascii=False, default=as_json)


def _shown(value: Any) -> str:
    more = len(text := _as_text(value)) - MAX_SHOWN
    return f"{text[:MAX_SHOWN]}\n… and {more:,} more characters" if more > 0 else text


def _ago(at: float) -> str:
    seconds = now() - at
    for unit, length in _UNITS.items():
        if amount := int(abs(seconds) // length):
            if seconds < 0:
                return f"in {amount} {unit}"
            return "just now" if unit == "s" else f"{amount} {unit} ago"
    return "just now"


def _templates(location: str) -> jinja2.Environment:
    """The report's, which escape all text and spell out control characters."""
    templates = page_templates().overlay(loader=jinja2.PackageLoader(__package__, "."))
    masked: Any = templates.filters["masked"]
    templates.filters = templates.filters | {
        "ago": _ago,
        "anchor": lambda name: f"f{sha256(name.encode()).hexdigest()[:12]}",
        "date": lambda at: f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M:%S %Z}",
        "shown_masked": lambda value: masked(_as_text(value), MAX_SHOWN),
        "number": "{:,}".format,
        "shown": _shown,
        "verbatim": escape,  # what is sent back must not have its control characters spelt out
    }
    templates.globals = {
        **templates.globals,
        "command": lambda name, *arguments: command_line(name, arguments, store_words(location)),
        "link": link,
        "nonce": token_hex,
        "now": now,
        "own_script": _SCRIPT,
        "periods": PERIODS,
        "user": login() or "",
    }
    return templates
