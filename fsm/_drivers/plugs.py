"""Dead: only fsm/host.py names these."""

workspace_adapters = None
