"""How many bodies a NumPy kernel takes at a time."""

from collections.abc import Iterator

import numpy as np

_BLOCK_BYTES = 40_000  # of one row; a step's few dozen temporaries then stay near the core
_MOST_WIDENING = 16  # those temporaries then still fit in the last cache


class Blocks:
    """Cuts a range into blocks. They widen if few bodies take a gathered branch, to share out its calls."""

    def __init__(self, dtype: np.dtype) -> None:
        self._usual = self._size = _BLOCK_BYTES // dtype.itemsize
        self._most_gathered = 0

    def between(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Yield the start and the stop of each. Its size follows from what the one before it has gathered."""
        while start < end:
            count, self._most_gathered = (end - start) // -((start - end) // self._size), 0
            yield start, start + count
            widening = min(count / self._most_gathered, _MOST_WIDENING) if self._most_gathered else 1
            start, self._size = start + count, int(self._usual * widening)

    def gathered(self, chosen: np.ndarray) -> list[np.ndarray]:
        """Note the bodies that take a gathered branch. Return them in pieces, if they are far too many."""
        self._most_gathered = max(self._most_gathered, len(chosen))
        pieces = len(chosen) // self._usual
        return np.array_split(chosen, pieces) if pieces > 1 else [chosen]
