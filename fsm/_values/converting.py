"""Gives back a function's result whose parts are not quite of their declared types.

Nothing holds a dataclass to its annotations, so `Order(**json.loads(reply))` may have "1" in an
`int` field. Release 0.1 converted such parts with cattrs. So does this, except where that would
lose something: 2.9 in an `int` field, or `None` in any scalar field, stays as it is.
"""

from datetime import time
from functools import cache
from typing import TYPE_CHECKING, Any

from .rebuilding import rebuild
from .records import SCALARS, converted

if TYPE_CHECKING:
    from cattrs import Converter


def convert(data: Any, hint: Any) -> Any:
    """`rebuild`, or else the conversion. If neither works, raises the error of `rebuild`."""
    try:
        return rebuild(data, hint)
    except Exception as misfit:
        try:
            return _converter().structure(data, hint)
        except Exception:
            raise misfit from None


@cache
def _converter() -> "Converter":
    from decimal import Decimal
    from uuid import UUID

    from cattrs.preconf.json import make_converter

    converter = make_converter()
    converter.register_structure_hook_func(
        lambda hint: hasattr(hint, "model_validate_json") or hint in (UUID, Decimal, time), rebuild
    )
    for kind in str, int, float, bytes:
        converter.register_structure_hook(kind, _scalar)
    return converter


def _scalar(data: Any, kind: type) -> Any:
    if data is None or kind is bytes:
        return data
    return converted(data, kind) if kind in SCALARS else kind(data)
