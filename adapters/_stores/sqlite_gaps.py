"""Clears the unused space in a SQLite file's pages.

`secure_delete` overwrites a row where it lies. But SQLite moves rows between pages, and may leave
the old copy in the gap between a page's cell pointers and its cells. `VACUUM` would remove those by
rewriting the whole file, which needs as much room again. See https://sqlite.org/fileformat.html.
"""

import os
import struct

from .disk import sync

# By a page's first byte: the size of its header. The inner pages of tables hold only numbers.
_HEADERS = {2: 12, 10: 8, 13: 8}
_MAX_PAGES = 1 << 25  # beyond this, the number that begins an overflow page could look like those
_AT_ONCE = 256  # pages


def clear_gaps(descriptor: int, page_size: int) -> None:
    """SQLite never reads these bytes. The caller keeps writers out, and has emptied the WAL."""
    pages, zeros = os.fstat(descriptor).st_size // page_size, memoryview(bytes(page_size))
    between_maps = page_size // 5 + 1  # a pointer map may begin with a 2 as well
    for first in range(1, pages if pages < _MAX_PAGES else 0, _AT_ONCE):  # page 0 is the schema's
        chunk = os.pread(descriptor, _AT_ONCE * page_size, offset := first * page_size)
        for number, at in enumerate(range(0, len(chunk), page_size), first):
            is_map = chunk[at] == 2 and number % between_maps == 1
            if chunk[at] in _HEADERS and not is_map:
                cells, content = struct.unpack_from(">HH", chunk, at + 3)
                start = _HEADERS[chunk[at]] + 2 * cells
                if start < content <= page_size:
                    gap = zeros[start:content]
                    if not chunk.startswith(gap, at + start):
                        os.pwrite(descriptor, gap, offset + at + start)
    sync(descriptor)
