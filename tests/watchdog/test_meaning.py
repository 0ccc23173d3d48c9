import json

import pydantic
import pytest

from fsm._watchdog.errors import meaning


@pytest.mark.parametrize("as_raised", [str, RuntimeError])
def test_a_refusal_means_the_same_as_text_and_as_an_exception(as_raised):
    assert meaning(as_raised("tool execution was not approved"))[0] == "tool_not_found"


class Search(pydantic.BaseModel):
    query: str


@pytest.mark.parametrize("parse", [Search.model_validate_json, json.loads])
def test_arguments_that_a_tool_cannot_parse_are_a_malformed_call(parse):
    with pytest.raises(ValueError) as raised:
        parse("{}}")
    assert meaning(raised.value)[0] == "invalid_input"
    assert meaning(f"{raised.typename}: {raised.value}")[0] == "invalid_input"


def test_an_edit_that_does_not_apply_is_not_a_malformed_call():
    assert meaning("String to replace not found in package.json")[0] is None
