"""Replay, diagrams and reports, all from the log alone."""
