"""Other libraries' classes, found without importing them."""

import sys
from collections.abc import Mapping


def classes(names: Mapping[str, str]) -> tuple[type, ...]:
    """Those of these names, by module. A module that was never imported has made no object."""
    found = (getattr(sys.modules.get(home), n, None) for home in names for n in names[home].split())
    return tuple(each for each in found if isinstance(each, type))


def is_instance(value: object, names: Mapping[str, str]) -> bool:
    return isinstance(value, classes(names))
