"""Memory laid out for kernels."""

import itertools

import numpy as np
from numpy.typing import DTypeLike

PADDING = 64  # a kernel may read and write up to this many columns past the last body
CACHE_LINE = 64
_PAGE = 4096
_stagger = itertools.count()


def allocate_rows(rows: int, columns: int, dtype: DTypeLike, *, zeroed: bool = True) -> np.ndarray:
    """Return an array of shape (rows, at least `columns` + PADDING), laid out for vector instructions.

    Rows start on cache lines, and at different offsets within a page. Otherwise the rows of a world of
    4,096 bodies would all compete for one set of the cache.
    """
    size = np.dtype(dtype).itemsize
    row_bytes = (columns + PADDING) * size
    row_bytes += -row_bytes % CACHE_LINE if row_bytes < _PAGE else (5 * CACHE_LINE - row_bytes) % _PAGE
    raw = (np.zeros if zeroed else np.empty)(rows * row_bytes + _PAGE, np.uint8)
    start = (next(_stagger) * 19 * CACHE_LINE - raw.ctypes.data) % _PAGE
    return raw[start : start + rows * row_bytes].view(dtype).reshape(rows, row_bytes // size)
