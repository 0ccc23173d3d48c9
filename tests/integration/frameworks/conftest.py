import os

import pytest

# Set at import, since the frameworks read some of these once; child processes inherit them.
os.environ |= {"LANGCHAIN_TRACING_V2": "false", "PYDANTIC_AI_NO_BANNER": "1"}


@pytest.fixture(autouse=True)
def no_waits(clock):
    pass
