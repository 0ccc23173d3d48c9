"""The events and replies of the two programs, which differ in little."""

from typing import Any, NamedTuple

from fsm import RefusedError
from fsm.ports.handle import as_text, read_json

from .._transcripts.entries import text_of

START, PROMPT, STOP, AGENT_STOP = "SessionStart", "UserPromptSubmit", "Stop", "SubagentStop"
BEFORE, AFTER, BATCH = "PreToolUse", "PostToolUse", "PostToolBatch"

# What we read of each event, beside its session's id.
_NEEDS: dict[str, dict[str, type]] = {
    START: {},
    PROMPT: {"prompt": str},
    STOP: {},
    AGENT_STOP: {"agent_id": str},
    BEFORE: {"tool_name": str},
    AFTER: {"tool_name": str},
    BATCH: {"tool_calls": list},
}


class Call(NamedTuple):
    tool: str
    arguments: Any
    result: str


class Event(NamedTuple):
    name: str
    session: str
    agent: str  # a sub-agent's id, or nothing
    fields: dict[str, Any]

    def text(self, field: str) -> str:
        return as_text(self.fields.get(field) or "")

    @property
    def calls(self) -> list[Call]:
        return list(map(_call, self.fields["tool_calls"] if self.name == BATCH else [self.fields]))

    @property
    def transcript(self) -> str:
        """That of its agent. Claude Code names a sub-agent's only if that ends by itself."""
        named = self.text("transcript_path")
        if self.agent and named and "turn_id" not in self.fields:  # which only Codex gives
            named = f"{named.removesuffix('.jsonl')}/subagents/agent-{self.agent}.jsonl"
        return self.text("agent_transcript_path") or named

    @property
    def is_from_a_person(self) -> bool:
        """Claude Code also gives as a prompt what a timer or a background task has to say."""
        is_notice = self.text("prompt").startswith("<task-notification>")
        return self.text("source") in ("", "user", "sdk") and not is_notice

    @property
    def awaits_sub_agents(self) -> bool:
        """Claude Code ends a turn while they work, and wakes the agent when they have finished."""
        tasks = self.fields.get("background_tasks") or ()
        return any(task.get("type") == "subagent" for task in tasks)


class Reply(NamedTuple):
    to_agent: str = ""  # what it is to do now, or why it may not
    to_person: str = ""
    halts: bool = False


def read_event(data: bytes) -> Event | None:
    """None for an event that is no concern of ours."""
    try:
        fields = read_json(data.decode())
    except ValueError as error:
        raise RefusedError(f"stdin is not a hook's event, as it is not JSON: {error}") from None
    name = fields.get("hook_event_name") if isinstance(fields, dict) else None
    if not isinstance(name, str):
        raise RefusedError("stdin is not a hook's event, as it has no hook_event_name")
    if name not in _NEEDS:
        return None
    for field, sort in ({"session_id": str} | _NEEDS[name]).items():
        if not isinstance(fields.get(field), sort):
            raise RefusedError(f"the {name} event has no {field}")
    return Event(name, fields["session_id"], as_text(fields.get("agent_id") or ""), fields)


def _call(fields: dict[str, Any]) -> Call:
    result = as_text(text_of(fields.get("tool_response") or ""))
    return Call(fields["tool_name"], fields.get("tool_input") or {}, result)


def document(event: Event, reply: Reply) -> dict[str, Any]:
    """Codex drops a whole reply that has a key which its event does not take."""
    said: dict[str, Any] = {"systemMessage": reply.to_person} if reply.to_person else {}
    text = reply.to_agent
    if not text:
        return said
    if event.name == BEFORE:
        specific = {"permissionDecision": "deny", "permissionDecisionReason": text}
    elif event.name in (START, PROMPT) or not (reply.halts or event.name == STOP):
        specific = {"additionalContext": text}
    elif reply.halts:
        return said | {"continue": False, "stopReason": text}
    else:
        return said | {"decision": "block", "reason": text}
    return said | {"hookSpecificOutput": {"hookEventName": event.name} | specific}
