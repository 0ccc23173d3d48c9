import json

import pydantic
import pytest

import fsm


def meaning(error):
    """The kind of the advice after three different calls that fail so, if there is any."""
    dog = fsm.Watchdog()
    return [dog.after(dog.before("tool", n), error=error) for n in range(3)][-1].kind


@pytest.mark.parametrize("as_raised", [str, RuntimeError])
@pytest.mark.parametrize(
    "words",
    [
        "Permission denied",
        "Error: No such tool available: Surf",
        "Tool 'surf' not found. Available: ['terminal', 'file_editor']",
        "Permission to use WebFetch has been denied.",
        "Claude requested permissions to use WebSearch, but you haven't granted it yet.",
        "Tool execution denied by policy.",
        "Access to tool 'file_write' denied",
        "permission denied for tool fs.read",
        "You are not allowed to use deploy",
    ],
)
def test_the_tool_is_missing_or_denied(as_raised, words):
    assert meaning(as_raised(words)) == "tool_not_found"


def test_a_tool_may_say_so_itself():
    assert meaning(fsm.StageError("tool_not_found", "no browser here")) == "tool_not_found"


@pytest.mark.parametrize(
    "error",
    [
        PermissionError(13, "Permission denied", "/etc/shadow"),
        PermissionError(13, "Permission denied", "tool"),
        PermissionError("secrets.txt is outside the workspace"),
        PermissionError("policy forbids writing to /etc"),
        ModuleNotFoundError("No module named 'tool'"),
        fsm.StageError("tool_not_found", "No module named 'yaml'"),
        "bash: rg: command not found",
        "function total(integer) does not exist",
        "403 Forbidden",
        "Error executing tool read: Permission denied",
        "Permission to use Bash with command rm -rf build has been denied.",
        "Claude requested permissions to write to notes.md, but you haven't granted it yet.",
        "This command requires approval",
        "The user doesn't want to proceed with this tool use. The tool use was rejected.",
        "Tool execution was not approved.",
        "The tool call was denied.",
        "User rejected the tool call for `edit` with id 7",
        "[Operation Cancelled] Reason: User denied execution.",
    ],
)
def test_one_argument_or_one_no_is_left_to_the_model(error):
    assert meaning(error) is None


class Search(pydantic.BaseModel):
    query: str


@pytest.mark.parametrize("parse", [Search.model_validate_json, json.loads])
def test_arguments_that_a_tool_cannot_parse_are_a_malformed_call(parse):
    with pytest.raises(ValueError) as raised:
        parse("{}}")
    assert meaning(raised.value) == "model_confusion"
    assert meaning(f"{raised.typename}: {raised.value}") == "model_confusion"


def test_an_edit_that_does_not_apply_is_not_a_malformed_call():
    assert meaning("String to replace not found in package.json") is None
