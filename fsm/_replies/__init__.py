"""The one reader of models' replies: what each used and cost, and whether it is whole."""

from .prices import Prices
from .reply import Reply, is_reply

__all__ = ["Prices", "Reply", "is_reply"]
