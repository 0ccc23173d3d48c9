from .failure import Failure as Setback

__all__ = ["Setback"]
