"""Shell commands as handlers.

`handlers` says what a command's exit code and output mean in each role.
`failing_tests` knows the reports of make and pytest.
`process` runs one and ends it, and `guard` ends it if the driver dies.
`notifier` is a command that is told of an escalation.
`printing` keeps what it prints.
`context` and `context_file` tell it of its attempt.
`output_file` keeps the file that it declares as its output; `sharing` and `turns` keep other runs
away from that file.
"""

from .handlers import Check, Each, Fork, Rater, Scorer, Tests, When, Work, after_restoring, items_in
from .notifier import Notifier
from .sharing import taking_turns

__all__ = [
    "Check",
    "Each",
    "Fork",
    "Notifier",
    "Rater",
    "Scorer",
    "Tests",
    "When",
    "Work",
    "after_restoring",
    "items_in",
    "taking_turns",
]
