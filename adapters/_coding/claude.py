"""Claude Code, as `claude --print --output-format stream-json`."""

from collections.abc import Sequence
from uuid import uuid4

from fsm import Kind, StageError
from fsm.ports.drive import now
from fsm.ports.handle import as_text

from .._transcripts.entries import Entry, Result, object_at, objects_at, parts
from .._transcripts.messages import anthropic
from .._transcripts.use import of_claude
from .program import AgentError, Happenings, Program, Spent

_COUNTS = "inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"
_FULL = "prompt_too_long", "blocking_limit", "rapid_refill_breaker"  # of the context window


class Claude(Program):
    reserved = (
        "--output-format",
        "--input-format",
        "--session-id",
        "--resume",
        "-r",
        "--continue",
        "-c",
        "--fork-session",
    )
    no_session = "No conversation found"
    editing_tools = "Edit", "MultiEdit", "Write", "NotebookEdit"
    how_to_allow = "--permission-mode acceptEdits, or --allowedTools"

    def __init__(self, args: Sequence[str], session: str | None, spent: Spent) -> None:
        super().__init__(args, session or str(uuid4()), spent)
        self._option = "--resume" if session else "--session-id"
        self._settled = spent  # without our estimates since its last report
        self._message: object = None
        self._resets: float | None = None

    def arguments(self) -> list[str]:
        ours = ["--print", "--output-format", "stream-json", "--verbose"]
        return [*ours, self._option, str(self.session), *self.args]

    def agent_of(self, event: Entry) -> str:
        return str(event.get("parent_tool_use_id") or "")

    def read(self, event: Entry) -> Happenings:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                self.started, self.session = True, session
                self.answer, self.is_over = None, False  # a background task may begin another turn
            case {"type": "system", "subtype": "permission_denied", "tool_use_id": str(call)}:
                self.denied[call] = f"{event.get('tool_name')}: {event.get('message')}"
            case {"type": "system", "subtype": "api_retry"}:
                yield f"(retrying after {event.get('error_status') or event.get('error')})"
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                self._resets = limit.get("resetsAt") if limit.get("status") == "rejected" else None
            case {"type": "assistant", "message": dict(message)}:
                self._estimate(message)
                yield from (str(b["text"]) for b in parts(message, "content") if "text" in b)
                yield from anthropic(event)
            case {"type": "user"}:
                for got in anthropic(event):
                    if isinstance(got, Result) and got.failed:
                        self._note_if_disabled(got.id, as_text(got.content))
                    yield got
            case {"type": "result", "is_error": bool()}:
                self._settle(event)
                self._end(event)

    def _note_if_disabled(self, call: str, error: str) -> None:
        if error.startswith("<tool_use_error>Error: No such tool available"):
            self.denied[call] = error.removeprefix("<tool_use_error>Error: ").partition("</")[0]

    def _estimate(self, message: Entry) -> None:
        """A message comes in parts, each with its usage as it was when the answer began."""
        if message.get("id") != self._message:
            self._message, self.spent = message.get("id"), self.spent.plus(of_claude(message))

    def _settle(self, result: Entry) -> None:
        """Its totals are for the whole session, less what a start that was killed had used."""
        recent = object_at(result, "model_usage_since_last_result").values()
        cost = self._settled.cost + sum(use.get("costUSD", 0) for use in recent)
        tokens = self._settled.tokens + sum(use.get(n, 0) for use in recent for n in _COUNTS)
        whole = [use.get(n, 0) for use in object_at(result, "modelUsage").values() for n in _COUNTS]
        self.spent = self._settled = Spent(
            max(cost, result.get("total_cost_usd") or 0), max(tokens, sum(whole))
        )

    def _end(self, result: Entry) -> None:
        for call in objects_at(result, "permission_denials"):
            self.denied.setdefault(str(call.get("tool_use_id")), str(call.get("tool_name")))
        self.answer, self.error, subtype = None, None, result.get("subtype")
        self.is_over, self.is_full = True, result.get("terminal_reason") in _FULL
        if result["is_error"] or subtype != "success":
            said = result.get("result") or "\n".join(result.get("errors") or [str(subtype)])
            wait = self._resets and self._resets - now()
            self.error = AgentError(said, result.get("api_error_status"), wait)
        elif result.get("stop_reason") == "max_tokens":
            self.error = StageError(Kind.LOGIC, "the answer was cut at the token limit")
        elif (data := result.get("structured_output")) is not None:  # under --json-schema
            self.answer = as_text(data)
        else:
            self.answer = as_text(result.get("result") or "")
