import pytest


@pytest.fixture(params=["sqlite", "yaml"])
def location(request, tmp_path):
    """Of each store on disk, not yet made, inside `tmp_path`."""
    return f"{request.param}:{tmp_path}/new/runs"
