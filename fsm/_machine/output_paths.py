"""Dead: only fsm/host.py names these."""

output_path = None
