"""The logs that coding agents write in shapes of their own."""

import re
from collections import defaultdict

from fsm import DefinitionError
from fsm.ports.handle import as_text

from .entries import (
    MAIN,
    Entry,
    Events,
    Located,
    Request,
    Result,
    first,
    named_request,
    object_at,
    objects_at,
    parts,
    text_of,
    unwrapped,
)
from .messages import gemini

_NOT_TOOLS = (None, "null", "system", "message", "recall", "change_agent_state", "condensation")


def claude_agents(located: Located) -> dict[str, Located]:
    """Claude Code logs its sub-agents' messages among its own."""
    agents: defaultdict[str, Located] = defaultdict(list)
    owners: dict[object, str] = {}  # of the records so far, by their uuid
    for where, entry in located:
        agent = _agent_of(entry, owners)
        if isinstance(entry.get("uuid"), str):
            owners[entry["uuid"]] = agent
        agents[agent].append((where, entry))
    return agents


def _agent_of(entry: Entry, owners: dict[object, str]) -> str:
    if entry.get("type") == "progress":
        return as_text(unwrapped(entry, "data").get("agentId") or entry.get("parentToolUseID"))
    if not entry.get("isSidechain"):
        return as_text(entry.get("parent_tool_use_id") or MAIN)  # as `stream-json` has it
    # Older logs name no agent: each is a chain of records, known here by its first.
    chain = owners.get(as_text(entry.get("parentUuid")))
    return as_text(entry.get("agentId") or chain or first(entry, "uuid", "sessionId"))


def openhands(entry: Entry) -> Events:
    if "observation" in entry:
        cause = entry.get("cause")  # which a user's message lacks
        failed = entry["observation"] == "error"
        yield Result("" if cause is None else cause, entry.get("content"), failed)
    elif entry.get("source") == "agent" and entry.get("action") not in _NOT_TOOLS:
        arguments = object_at(entry, "args")
        name = object_at(entry, "tool_call_metadata").get("function_name") or entry.get("action")
        # A thought is the model's commentary, unless thinking is all that the tool does.
        if entry.get("action") != "think":
            arguments = {key: value for key, value in arguments.items() if key != "thought"}
        yield Request(entry.get("id", "none"), name, arguments)


def is_openhands(entry: Entry) -> bool:
    return "source" in entry and ("action" in entry or "observation" in entry)


def openhands_v1(entry: Entry) -> Events:
    kind, call_id = entry.get("kind"), entry.get("tool_call_id")
    if kind == "ActionEvent":
        # `action` is the arguments less the model's commentary, or null if they were invalid.
        arguments = entry.get("action") or object_at(entry, "tool_call").get("arguments")
        yield Request(call_id, entry.get("tool_name"), arguments)
    elif kind == "ObservationEvent":
        seen = object_at(entry, "observation")
        content = first(seen, "content", "output")
        yield Result(call_id, seen if content is None else content, seen.get("is_error") is True)
    elif kind in ("AgentErrorEvent", "UserRejectObservation"):
        yield Result(call_id, first(entry, "error", "rejection_reason"), failed=True)


def is_openhands_v1(entry: Entry) -> bool:
    return entry.get("kind") in ("ActionEvent", "ObservationEvent", "MessageEvent")


def _shell_request(command: str) -> Events:
    # The whole command, since a shell's arguments are not JSON even if they start like it.
    if command.strip():
        yield Request("", command.split(maxsplit=1)[0], {"command": command.strip()})


def swe_agent(entry: Entry) -> Events:
    action = entry.get("action")
    if not isinstance(action, str):
        raise DefinitionError('"action" must be text')
    if action.strip() and "observation" in entry:
        yield from _shell_request(action)
        yield Result("", entry["observation"], failed=False)


def is_swe_agent(entry: Entry) -> bool:
    return "action" in entry and "observation" in entry


_COMMAND_MARKS = (
    ("```mswea_bash_command", "\n```"),
    ("<mswea_bash_command>", "</mswea_bash_command>"),
    ("```bash", "\n```"),
)


def mini_swe_agent(entry: Entry) -> Events:
    """The command is a block in the model's text, and its output is the next user message."""
    text = as_text(text_of(entry.get("content")))
    if entry.get("role") == "user":
        yield Result("", text, failed=False)
    elif entry.get("role") == "assistant":
        parsed = objects_at(object_at(entry, "extra"), "actions")
        commands = [as_text(action.get("command")) for action in parsed] or _commands_in(text)
        if len(commands) == 1:  # the agent runs nothing unless there is exactly one
            yield from _shell_request(commands[0])


def _commands_in(text: str) -> list[str]:
    for opening, closing in _COMMAND_MARKS:
        if blocks := [each for each in text.split(opening)[1:] if closing in each]:
            return [block.partition(closing)[0] for block in blocks]
    return []


def is_mini_swe_agent(entry: Entry) -> bool:
    signs = {"user": r"\A\s*(?:<returncode>|Observation:)", "assistant": "[`<]mswea_bash_command"}
    sign = signs.get(str(entry.get("role")))
    return bool(sign and re.search(sign, as_text(text_of(entry.get("content")))))


def codex_exec(entry: Entry) -> Events:
    item = object_at(entry, "item") if entry.get("type") == "item.completed" else {}
    kind, call_id = item.get("type"), item.get("id")
    failed = item.get("status") in ("failed", "declined")
    if kind == "command_execution":
        yield Request(call_id, kind, {"command": item.get("command")})
        code, output = item.get("exit_code"), as_text(item.get("aggregated_output"))
        yield Result(
            call_id, output if code in (0, None) else f"Exit code {code}\n{output}", failed
        )
    elif kind == "mcp_tool_call":
        yield Request(call_id, f"{item.get('server')}.{item.get('tool')}", item.get("arguments"))
        yield Result(call_id, object_at(item, "error").get("message") or item.get("result"), failed)
    elif kind == "file_change":
        # The event names the files and leaves out the patch, so each change must count as new.
        yield Request(call_id, kind, {"id": call_id, "changes": item.get("changes")})
        yield Result(call_id, item.get("status"), failed)
    elif kind == "web_search":
        yield Request(call_id, kind, {key: item.get(key) for key in ("query", "action")})
        yield Result(call_id, None, failed)
    elif kind == "collab_tool_call":
        arguments = {key: item.get(key) for key in ("receiver_thread_ids", "prompt")}
        yield Request(call_id, item.get("tool"), arguments)
        yield Result(call_id, item.get("agents_states"), failed)


def is_codex_exec(entry: Entry) -> bool:
    return entry.get("type") in ("thread.started", "item.completed")


def gemini_cli(entry: Entry) -> Events:
    """`stream-json` has an event for a call and one for its result; a saved session has both."""
    if entry.get("type") == "tool_use":
        yield Request(entry.get("tool_id"), entry.get("tool_name"), entry.get("parameters"))
    elif entry.get("type") == "tool_result":
        content = object_at(entry, "error").get("message") or entry.get("output")
        yield Result(entry.get("tool_id"), content, entry.get("status") == "error")
    for call in objects_at(entry, "toolCalls"):
        yield named_request(call.get("id"), call)
        if call.get("result") is not None:
            answer = next(gemini(call, "result"), None)
            content = getattr(answer, "content", call["result"])
            yield Result(call.get("id"), content, call.get("status") in ("error", "cancelled"))


def latest_versions(located: Located) -> dict[str, Located]:
    """A session's log repeats a message, under the same id, each time that it changes."""
    messages = [
        (where, message)
        for where, entry in located
        for message in parts(unwrapped(entry, "$set"), "messages") or [entry]
    ]
    latest = {as_text(each[1].get("id", number)): each for number, each in enumerate(messages)}
    return {MAIN: list(latest.values())}


def is_gemini_cli(entry: Entry) -> bool:
    kind = entry.get("type")
    return kind == "gemini" or (kind == "tool_use" and "tool_id" in entry)
