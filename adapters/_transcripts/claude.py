"""Anthropic's messages, and Claude Code's logs of them with its sub-agents' among them."""

from collections import defaultdict

from fsm.ports.handle import as_text

from .entries import (
    MAIN,
    Entry,
    Events,
    Format,
    Located,
    first,
    named_request,
    parts,
    result,
    unwrapped,
)


def _anthropic(entry: Entry) -> Events:
    for block in _blocks(entry):
        kind = str(block.get("type"))
        # The suffixes take in `server_tool_use`, `mcp_tool_result` and their like.
        if kind.endswith("tool_use"):
            yield named_request(block.get("id"), block)
        elif kind.endswith("tool_result"):
            failed = block.get("is_error") is True
            yield result(block.get("tool_use_id"), block.get("content"), failed)


def _blocks(entry: Entry) -> list[Entry]:
    if entry.get("type") == "progress":  # holds a whole record of a sub-agent's log
        entry = unwrapped(unwrapped(entry, "data"))
    return parts(unwrapped(entry), "content")


def _is_anthropic(entry: Entry) -> bool:
    kinds = (str(block.get("type")) for block in _blocks(entry))
    return any(kind.endswith(("tool_use", "tool_result")) for kind in kinds)


def _by_agent(located: Located) -> dict[str, Located]:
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


ANTHROPIC = Format("anthropic", _is_anthropic, _anthropic, _by_agent)
