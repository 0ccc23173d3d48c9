"""Regular expressions, compiled on first use so that importing stays quick.

To keep every search linear in the text, a repeat is either bounded or can begin only once in a run
of the characters that it takes.
"""

import re
from functools import cache


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)
