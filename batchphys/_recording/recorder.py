"""Recording from the user's own loop."""

import os
import weakref
from collections.abc import Iterable
from typing import Any

from .._storage.selection import Where, select_rows
from .._world.base import WorldBase
from .fields import fields_of_world
from .hdf5 import Writer
from .recording import Recording
from .tape import Tape


def require_world(world: Any) -> Any:
    """Return `world` if it is one."""
    if not isinstance(world, WorldBase):
        raise TypeError(f"world must be a World; got {type(world).__name__}")
    return world


class Recorder:
    """Takes a frame of a world whenever you call `capture`. Bodies may come and go between frames.

    Parameters
    ----------
    world : World
    fields : str or sequence of str, optional
        As in `World.record`.
    where : index or Group, optional
        The bodies to follow, by their rows now. By default all bodies, those added later included.
    file : str or path, optional
        An HDF5 file to stream to in constant memory, which is replaced at once. It needs the extra `hdf5`.
        Call `close`, or use the recorder in a ``with`` block.

    Examples
    --------
    >>> import batchphys as bp
    >>> world = bp.World()
    >>> recorder = bp.Recorder(world)
    >>> for _ in range(3):
    ...     _ = world.add()
    ...     world.step()
    ...     recorder.capture()
    >>> recorder.recording().present.sum(axis=1)
    array([1, 2, 3])
    """

    __slots__ = ("__weakref__", "_closed", "_finalizer", "_path", "_tape")

    def __init__(
        self,
        world: Any,
        *,
        fields: str | Iterable[str] | None = None,
        where: Where = None,
        file: str | os.PathLike[str] | None = None,
    ) -> None:
        bodies = require_world(world)._simulation.bodies
        names = fields_of_world(world, fields)
        rows = None if where is None else select_rows(bodies, where)
        if file is not None and not isinstance(file, str | os.PathLike):
            raise TypeError(f"file must be a path; got {file!r}")
        if file is not None and os.fspath(file).lower().endswith(".npz"):
            raise ValueError(
                f"file must name an HDF5 file, such as 'run.h5'; got {os.fspath(file)!r}. "
                "For .npz, record in memory and call save"
            )
        writer = None if file is None else Writer(file)
        self._tape = Tape(world, names, rows, writer)
        self._path = writer and writer.path
        self._closed = False
        self._finalizer = None
        if writer:
            self._tape.start_file()
            self._finalizer = weakref.finalize(self, self._tape.flush)

    def capture(self) -> None:
        """Add a frame: a copy of the world as it is now, at `World.time`."""
        if self._closed:
            raise ValueError("cannot capture a frame: the recorder is closed")
        self._tape.capture()

    def recording(self) -> Recording:
        """Return the frames so far. More may be captured afterwards, and it will not show them."""
        if not self._path:
            return Recording(*self._tape.contents())
        if not self._closed:
            self._tape.flush()
        return Recording.load(self._path)

    def close(self) -> None:
        """Write the last frames to the file, if there is one, and take no more."""
        self._closed = True
        if self._finalizer:
            self._finalizer()

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self.close()
        except OSError:
            if not isinstance(error, OSError):  # or else the disk is still full, and that has been said
                raise

    def __len__(self) -> int:
        return self._tape.frames

    def __repr__(self) -> str:
        place = f"to {self._path!r}" if self._path else "in memory"
        return f"<Recorder: {len(self):,} frames {place}{'; closed' if self._closed else ''}>"
