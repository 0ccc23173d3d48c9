import pytest

from support.console import serving


@pytest.fixture
def address(memory):
    with serving(memory) as address:
        yield address
