"""Shell commands as handlers.

`process` runs one and ends it; `handlers` says what its exit code and output mean in each role;
`output_file` keeps the file that a command declares as its output.
"""

from .handlers import Check, Fork, Rater, Work, after_restoring

__all__ = ["Check", "Fork", "Rater", "Work", "after_restoring"]
