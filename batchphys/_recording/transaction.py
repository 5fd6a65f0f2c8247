"""Change a file all at once, or not at all.

HDF5 does not survive a failed write: its index may then point past the end of the file. So it writes to
memory, and never sees a failure. What extends the file goes to the disk first, and is cut off again if it
does not fit. Only then are old bytes overwritten, which takes no new space.
"""

import io
from typing import Any


class Transaction(io.RawIOBase):
    """A file as it will be after `commit`."""

    def __init__(self, file: io.FileIO) -> None:
        self._file = file
        self._old_size = file.seek(0, io.SEEK_END)
        self._position = 0
        self._tail = bytearray()
        self._patches: list[tuple[int, bytes]] = []

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move the position."""
        self._position = offset + (0, self._position, self._old_size + len(self._tail))[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Read the file with the changes so far. Past its end are zeros."""
        target, start = memoryview(buffer).cast("B"), self._position
        self._file.seek(start)
        target[:] = self._file.read(len(target)).ljust(len(target), b"\0")
        changes: list[tuple[int, Any]] = [*self._patches, (self._old_size, self._tail)]
        for offset, data in changes:
            low, high = max(start, offset), min(start + len(target), offset + len(data))
            if low < high:
                target[low - start : high - start] = data[low - offset : high - offset]
        self._position += len(target)
        return len(target)

    def write(self, buffer: Any) -> int:
        """Note a change."""
        data = memoryview(buffer).cast("B")
        inside = min(max(self._old_size - self._position, 0), len(data))
        if inside:
            self._patches.append((self._position, bytes(data[:inside])))
        if inside < len(data):
            start = self._position + inside - self._old_size
            self._tail.extend(bytes(max(start - len(self._tail), 0)))
            self._tail[start : start + len(data) - inside] = data[inside:]
        self._position += len(data)
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        """Set the size, to no less than it was."""
        size = self._position if size is None else size
        length = max(size - self._old_size, 0)
        self._tail.extend(bytes(max(length - len(self._tail), 0)))
        del self._tail[length:]
        return size

    def commit(self) -> None:
        """Make the changes."""
        try:
            self._store(self._old_size, self._tail)
        except OSError:
            self._file.truncate(self._old_size)
            raise
        for offset, data in self._patches:
            self._store(offset, data)

    def _store(self, offset: int, data: bytes | bytearray) -> None:
        self._file.seek(offset)
        left = memoryview(data)
        while left:
            left = left[self._file.write(left) :]
