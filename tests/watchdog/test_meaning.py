import pytest

from fsm._watchdog.errors import meaning


@pytest.mark.parametrize("as_raised", [str, RuntimeError])
def test_a_refusal_means_the_same_as_text_and_as_an_exception(as_raised):
    assert meaning(as_raised("tool execution was not approved"))[0] == "tool_not_found"
