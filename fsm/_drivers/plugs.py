"""Where `fsm.adapters` plugs in the workspace, since an answer comes without its workflow.

It imports nothing of ours, so that opening a store stays quick.
"""

from collections.abc import Callable
from typing import Any

# Each loads a module with `has_edits(run)` and `settle(run)`.
workspace_adapters: list[Callable[[], Any]] = []
