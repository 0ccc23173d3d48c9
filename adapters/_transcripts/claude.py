"""Only until `_coding` calls `messages.anthropic`."""

from .formats import FORMATS

ANTHROPIC = FORMATS["anthropic"]
