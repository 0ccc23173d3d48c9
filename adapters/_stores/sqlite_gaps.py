"""Clears the unused space in a SQLite file.

`secure_delete` overwrites a row where it lies. But SQLite moves rows between pages, and may leave
the old copy behind. That setting is also off on a full disk, and was off for older stores. `VACUUM`
would rewrite the whole file, which needs as much room again. The layout is that of
https://sqlite.org/fileformat.html.
"""

import os
from collections.abc import Iterator
from struct import unpack_from

from .disk import sync

# By the first byte of a page of rows or of an index: the size of its header.
_HEADERS = {2: 12, 5: 12, 10: 8, 13: 8}
_MAX_PAGES = 1 << 25  # beyond this, the number that begins an overflow page could look like those
_FIRST_TRUNK = 32  # where the file's header names the first page of the list of free ones


def clear_gaps(descriptor: int, size: int) -> None:
    """SQLite never reads these bytes. The caller keeps writers out, and has emptied the WAL.

    `size` is that of a page.
    """
    count, zeros = os.fstat(descriptor).st_size // size, memoryview(bytes(size))
    free = dict(_free_pages(descriptor, size))
    for number in range(2, count + 1) if count < _MAX_PAGES else ():  # the first has the schema
        page = os.pread(descriptor, size, offset := (number - 1) * size)
        is_pointer_map = page[0] <= 5 and _may_be_a_map(number, size)
        if number in free:
            gaps = [(free[number], size)]
        else:
            gaps = [*_gaps_in(page)] if page[0] in _HEADERS and not is_pointer_map else []
        for start, end in gaps:
            if start < end <= size and not page.startswith(zeros[start:end], start):
                os.pwrite(descriptor, zeros[start:end], offset + start)
    sync(descriptor)


def _may_be_a_map(number: int, size: int) -> bool:
    """They come at fixed steps. One that would fall on the page of SQLite's locks follows it."""
    return number % (size // 5 + 1) == 2 or number == (1 << 30) // size + 2


def _free_pages(descriptor: int, size: int) -> Iterator[tuple[int, int]]:
    """Each one's number, and how many of its bytes list others."""
    (trunk,), seen = unpack_from(">I", os.pread(descriptor, 4, _FIRST_TRUNK)), {0}
    while trunk not in seen:
        seen.add(trunk)
        page = os.pread(descriptor, size, (trunk - 1) * size)
        following, count = unpack_from(">II", page)
        yield trunk, 8 + 4 * count
        yield from ((leaf, 0) for leaf in unpack_from(f">{count}I", page, 8))
        trunk = following


def _gaps_in(page: bytes) -> Iterator[tuple[int, int]]:
    """The one between the cell pointers and the cells, and then the free blocks among the cells."""
    block, cells, end = unpack_from(">HHH", page, 1)
    yield _HEADERS[page[0]] + 2 * cells, end
    while block and end <= block:
        following, length = unpack_from(">HH", page, block)
        yield block + 4, (end := block + max(length, 4))
        block = following
