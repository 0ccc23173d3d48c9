"""Writes calls, each a tool, its arguments and its result, in each format that is audited."""

import json


def openai(calls):
    yield {"role": "user", "content": "Go."}
    for tool, arguments, result, *_ in calls:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        request = {"id": "reused", "function": {"name": tool, "arguments": text}}
        yield {"role": "assistant", "content": None, "tool_calls": [request]}
        yield {"role": "tool", "tool_call_id": "reused", "content": result}


def old_openai(calls):
    for tool, arguments, result in calls:
        yield {"role": "assistant", "function_call": {"name": tool, "arguments": arguments}}
        yield {"role": "function", "name": tool, "content": result}


def responses(calls):
    yield {"role": "user", "content": "Go."}
    for number, (tool, arguments, result) in enumerate(calls):
        call = {"call_id": f"c{number}", "name": tool, "arguments": json.dumps(arguments)}
        answer = {"type": "function_call_output", "call_id": f"c{number}", "output": result}
        yield {"type": "function_call", **call}
        yield {"type": "response_item", "payload": answer}


def anthropic(calls):
    for number, (tool, arguments, result, *failed) in enumerate(calls):
        use = {"type": "tool_use", "id": f"t{number}", "name": tool, "input": arguments}
        answer = {"type": "tool_result", "tool_use_id": f"t{number}", "is_error": bool(failed)}
        answer["content"] = [{"type": "text", "text": result}]
        yield {"role": "assistant", "content": [{"type": "text", "text": "Next."}, use]}
        yield {"type": "user", "message": {"role": "user", "content": [answer]}}


def openhands(calls):
    yield {"id": -2, "source": "user", "action": "recall", "args": {}}
    yield {"id": -1, "source": "environment", "observation": "recall", "cause": -2}
    for number, (tool, arguments, result) in enumerate(calls):
        args = arguments | {"thought": f"Idea {number}"}
        yield {"id": number, "source": "agent", "action": tool, "args": args}
        yield {"source": "agent", "observation": tool, "cause": number, "content": result}


def swe_agent(calls):
    for tool, arguments, result in calls:
        yield {"action": f"{tool} {arguments}\n", "observation": result}
    yield {"action": "", "observation": "Out of budget"}


def mini_swe_agent(calls, fence="bash"):
    yield {"role": "system", "content": "Answer like this:\n```bash\nls\n```"}
    yield {"role": "assistant", "content": f"```{fence}\na\n```\nor\n```{fence}\nb\n```"}
    yield {"role": "user", "content": "Give exactly one action."}
    for number, (tool, arguments, result) in enumerate(calls):
        yield {
            "role": "assistant",
            "content": f"Idea {number}\n```{fence}\n{tool} {arguments}\n```",
        }
        yield {"role": "user", "content": f"<returncode>0</returncode>\n<output>{result}</output>"}


def mini_swe_agent_2(calls):
    return mini_swe_agent(calls, "mswea_bash_command")


def shell_calls(calls):
    for number, (tool, arguments, result) in enumerate(calls):
        ids = {"id": f"item{number}", "call_id": f"c{number}"}
        output = {"stdout": result, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
        yield {"type": "shell_call", "action": {"commands": [f"{tool} {arguments}"]}, **ids}
        yield {"type": "shell_call_output", "output": [output], **ids}


def mcp_calls(calls):
    for number, (tool, arguments, result) in enumerate(calls):
        call = {"id": f"m{number}", "name": tool, "arguments": json.dumps(arguments)}
        item = {"type": "mcp_call", "output": result, "error": None, **call}
        yield {"object": "response", "output": [{"type": "reasoning"}, item]}


def codex_session(calls):
    for number, (tool, arguments, result) in enumerate(calls):
        call = {"type": "function_call", "name": tool, "arguments": json.dumps(arguments)}
        head = f"Chunk ID: {number}f3a\nWall time: 0.{number} seconds\nProcess exited with code 0"
        answer = {"type": "function_call_output", "output": f"{head}\nOutput:\n{result}"}
        yield {"type": "response_item", "payload": call | {"call_id": f"c{number}"}}
        yield {"type": "event_msg", "payload": {"type": "view_image_tool_call"}}
        yield {"type": "response_item", "payload": answer | {"call_id": f"c{number}"}}


def codex_exec(calls):
    yield {"type": "thread.started", "thread_id": "t"}
    for number, (tool, arguments, result) in enumerate(calls):
        item = {"id": f"i{number}", "type": "command_execution", "command": f"{tool} {arguments}"}
        end = {"aggregated_output": result, "exit_code": 0, "status": "completed"}
        yield {"type": "item.started", "item": item | {"status": "in_progress"}}
        yield {"type": "item.completed", "item": item | end}


def codex_mcp(calls):
    for number, (tool, arguments, result) in enumerate(calls):
        item = {"id": f"i{number}", "type": "mcp_tool_call", "server": "files", "tool": tool}
        end = {"arguments": arguments, "result": {"content": [{"type": "text", "text": result}]}}
        yield {"type": "item.started", "item": item}
        yield {"type": "item.completed", "item": item | end}


def openhands_v1(calls):
    for number, (tool, arguments, result) in enumerate(calls):
        about = {"tool_name": tool, "tool_call_id": f"c{number}"}
        call = {"arguments": json.dumps(arguments | {"summary": f"Idea {number}"})}
        action = {"action": arguments | {"kind": "Action"}, "tool_call": call}
        seen = {"content": [{"type": "text", "text": result}], "is_error": False}
        yield {"kind": "ActionEvent", "source": "agent", **about, **action}
        yield {"kind": "ObservationEvent", "source": "environment", "observation": seen, **about}


def gemini_stream(calls):
    yield {"type": "message", "role": "user", "content": "Go."}
    for number, (tool, arguments, result) in enumerate(calls):
        yield {"type": "tool_use", "tool_id": number, "tool_name": tool, "parameters": arguments}
        yield {"type": "tool_result", "tool_id": number, "status": "success", "output": result}
    yield {"type": "result", "stats": {"tool_calls": len(calls)}}


def gemini_session(calls):
    for number, (tool, arguments, result) in enumerate(calls):
        about = {"id": f"c{number}", "name": tool}
        answer = {"functionResponse": about | {"response": {"output": result}}}
        call = about | {"args": arguments, "result": [answer], "status": "success"}
        message = {"id": f"m{number}", "type": "gemini", "content": "", "toolCalls": [call]}
        yield message
        yield message | {"tokens": {"total": 9}}


def gemini(calls):
    for tool, arguments, result in calls:
        answer = {"name": tool, "response": {"output": result}}
        yield {"role": "model", "parts": [{"functionCall": {"name": tool, "args": arguments}}]}
        yield {"role": "user", "parts": [{"functionResponse": answer}]}


def pydantic_ai(calls):
    for number, (tool, arguments, result) in enumerate(calls):
        about = {"tool_name": tool, "tool_call_id": f"c{number}"}
        yield {"kind": "response", "parts": [about | {"part_kind": "tool-call", "args": arguments}]}
        yield {
            "kind": "request",
            "parts": [about | {"part_kind": "tool-return", "content": result}],
        }


def opentelemetry(calls):
    for number, (tool, arguments, result) in enumerate(calls):
        call = {"type": "tool_call", "id": f"c{number}", "name": tool, "arguments": arguments}
        answer = {"type": "tool_call_response", "id": f"c{number}", "response": result}
        yield {"role": "assistant", "parts": [call]}
        yield {"role": "tool", "parts": [answer]}


def langchain(calls):
    for number, (tool, arguments, result) in enumerate(calls):
        call = {"type": "tool_call", "id": f"c{number}", "name": tool, "args": arguments}
        yield {"type": "ai", "content": "", "tool_calls": [call]}
        yield {"type": "tool", "content": result, "tool_call_id": f"c{number}"}


def langchain_dicts(calls):
    return ({"type": message["type"], "data": message} for message in langchain(calls))


def langchain_dumps(calls):
    return ({"lc": 1, "type": "constructor", "kwargs": message} for message in langchain(calls))


FORMATS = [
    *(openai, old_openai, responses, shell_calls, mcp_calls, anthropic, gemini, opentelemetry),
    *(pydantic_ai, langchain, langchain_dicts, langchain_dumps),
    *(openhands, openhands_v1, swe_agent, mini_swe_agent, mini_swe_agent_2),
    *(codex_session, codex_exec, codex_mcp, gemini_stream, gemini_session),
]
