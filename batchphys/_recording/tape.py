"""Take frames from a world, and keep them in memory or pass them on to a file."""

import contextlib
import time
from typing import Any

import numpy as np

from .._models.planets import planet_of
from .._storage.bodies import Rows, listed
from .._storage.scenery import Scenery, scenery_of
from .._support.interrupts import uninterrupted
from .blocks import Block, frame_bytes, join
from .fields import IMPACT_SPEEDS, describe_fields, is_ragged, item_of, quantity_of, read_field
from .hdf5 import Writer
from .impacts import Impacts
from .joint_log import JointLog
from .layout import ALL_STOPPED, BODY, COLLIDES, JOINTS, MASSES_VARY, PLANET
from .memory import allocating, require_memory
from .ragged import RAGGED, Entries
from .scenery import describe_bodies, describe_planes

_BATCH_BYTES, _BATCH_BLOCKS, _BATCH_SECONDS = 2**22, 32, 1.0  # any of them sends the frames to the file
_STORED_BYTES = 8  # of each number of a ragged field
_REMEDIES = (
    "Record fewer frames (every=), fields (fields=) or bodies (where=), "
    'or stream to a file in constant memory (file="run.h5").'
)


class Tape:
    """Gives each body a column for good. With `rows` it follows those bodies, and with None all that come."""

    def __init__(self, world: Any, fields: tuple[str, ...], rows: Rows | None, writer: Writer | None) -> None:
        self._world, self._simulation, self._writer = world, world._simulation, writer
        self._fields = describe_fields(world, fields)
        self._ragged = [name for name in fields if is_ragged(self._fields, name)]
        self._ragged_bytes = 0  # of those in memory
        self._impacts = Impacts(world) if quantity_of(self._fields, IMPACT_SPEEDS) else None
        self._items = {name: item_of(world, name) for name in fields if name not in self._ragged}
        self._joints = JointLog(self._simulation)
        self._known_meshes: dict[bytes, int] = {}
        self._open_ended = rows is None
        self._scenery = [
            describe_bodies(self._simulation, slice(0, 0) if rows is None else rows, self._known_meshes)
        ]
        self._ids = self._scenery[0][BODY + "ids"]  # of the bodies that are still there
        self._count = len(self._ids)
        self._columns = np.arange(self._count)
        self._rows: Rows = slice(0, 0)
        self._membership = -1
        self._blocks: list[Block] = []
        self._unwritten_bytes, self._written_at = 0, time.monotonic()
        self._reserved = self._watches_memory = False
        self._notes: dict[str, Any] = {COLLIDES: True} if self._simulation.collisions else {}
        if planet := planet_of(self._simulation):
            self._notes[PLANET] = [planet.radius, planet.flattening, planet.spin]
        self.frames = 0

    def reserve(self, frames: int) -> None:
        """Make room for all the frames of a run in which no body comes or goes."""
        self._follow_bodies()
        self._add_block(frames)
        self._reserved = True

    def watch_memory(self) -> None:
        """Have a run of unknown length raise MemoryError, before the system kills it."""
        self._watches_memory = True

    def inside_one_call(self) -> contextlib.AbstractContextManager[None]:
        """Return a context in which frames may be taken during one call that steps the world."""
        return self._impacts.inside_one_call() if self._impacts else contextlib.nullcontext()

    def capture(self) -> None:
        """Add a frame. It counts only once it is whole."""
        if self._simulation.mass_models:
            self._notes[MASSES_VARY] = True
        if self._membership != self._simulation.bodies.membership:
            self._follow_bodies()
        block = self._blocks[-1] if self._blocks else None
        if block is None or block.columns is not self._columns:
            block = self._add_block(1)
        elif block.count == block.capacity:
            most = _BATCH_BYTES // frame_bytes(self._items, len(self._columns))
            block = self._add_block(max(min(4 * block.capacity, most), 1))
        frame = block.count
        block.times[frame] = self._simulation.clock.time()
        for name, values in block.values.items():
            impacts = self._impacts if name == IMPACT_SPEEDS else None
            values[frame] = (impacts.read() if impacts else read_field(self._world, name))[self._rows]
        if self._ragged:
            block.ragged[frame:] = [{name: self._read_ragged(name) for name in self._ragged}]
            require_memory(
                self._ragged_bytes, f"joining the contacts of {self.frames + 1:,} frames", _REMEDIES
            )
        self._joints.capture(self.frames, self._ids)
        block.count, self.frames = frame + 1, self.frames + 1
        if self._impacts:
            self._impacts.clear()
        if self._writer:
            self._unwritten_bytes += frame_bytes(self._items, len(self._columns))
            if (
                self._unwritten_bytes + self._ragged_bytes >= _BATCH_BYTES
                or len(self._blocks) >= _BATCH_BLOCKS
                or time.monotonic() - self._written_at >= _BATCH_SECONDS
            ):
                self.flush()

    def note_outcome(self, all_stopped: bool) -> None:
        """Put in the header how a run until all have stopped has ended."""
        self._notes[ALL_STOPPED] = all_stopped
        self._write()

    def contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray], Scenery]:
        """Return the header, the tables and the scenery of a tape that has no file."""
        frames = sum(block.count for block in self._blocks)
        size = 0 if self._reserved else frames * frame_bytes(self._items, self._count)
        with allocating(size, f"{frames:,} frames of all the {self._count:,} bodies seen", _REMEDIES):
            tables = self._tables(np.arange(self._count), share=self._reserved)
        return self._header(), tables, scenery_of(self._simulation)

    def start_file(self) -> None:
        """Replace the file by a recording with no frames."""
        self._follow_bodies()
        self.flush()

    def flush(self) -> None:
        """Write what waits. If that fails, it still waits."""
        if self._blocks or len(self._scenery) > 1 or not self.frames:
            self._write()

    def _write(self) -> None:
        if self._writer is None:
            return
        with uninterrupted():
            sets = {id(block.columns): block.columns for block in self._blocks}.values()
            columns = np.unique(np.concatenate([self._columns, *sets])) if sets else self._columns
            tables = self._tables(columns, share=True)
            self._writer.append(self._header(), tables, columns, scenery_of(self._simulation))
            self._scenery = [{name: table[:0].copy() for name, table in self._scenery[0].items()}]
            self._blocks, self._unwritten_bytes, self._written_at = [], 0, time.monotonic()
            self._ragged_bytes = 0
            self._joints.clear()

    def _header(self) -> dict[str, Any]:
        groups = self._simulation.groups.items()
        ranges = {name: [[int(low), int(high)] for low, high in group._id_ranges] for name, group in groups}
        joints = {JOINTS: True} if self._joints.count else {}
        return {**self._fields, "groups": ranges, **self._notes, **joints}

    def _tables(self, columns: np.ndarray, share: bool) -> dict[str, np.ndarray]:
        tables = {name: np.concatenate([part[name] for part in self._scenery]) for name in self._scenery[0]}
        tables |= {
            "planes": describe_planes(self._simulation),
            **join(self._blocks, self._items, columns, share),
            **self._joints.tables(),
        }
        for name in self._ragged:
            tables |= RAGGED[name].joined(
                [frame[name] for block in self._blocks for frame in block.ragged[: block.count]]
            )
        return tables

    def _add_block(self, frames: int) -> Block:
        count = len(self._columns)
        if self._watches_memory:
            total = self.frames + frames
            what = f"{total:,} frames of {count:,} bodies, with the copy that joins them at the end,"
            require_memory(2 * total * frame_bytes(self._items, count), what, _REMEDIES)
        what = f"a recording of {frames:,} frames of {count:,} bodies"
        with allocating(frames * frame_bytes(self._items, count), what, _REMEDIES):
            self._blocks.append(Block(self._items, self._columns, frames))
        return self._blocks[-1]

    def _follow_bodies(self) -> None:
        bodies = self._simulation.bodies
        with uninterrupted():
            alive = np.isin(self._ids, bodies.ids)
            self._ids, self._columns = self._ids[alive], self._columns[alive]
            if self._open_ended:  # ids rise with the rows, so newcomers are last
                self._rows, new = bodies.everyone, slice(len(self._ids), bodies.count)
                if new.start < new.stop:
                    self._scenery.append(describe_bodies(self._simulation, new, self._known_meshes))
                first, self._count = self._count, self._count + new.stop - new.start
                self._ids, self._columns = (
                    bodies.ids.copy(),
                    np.append(self._columns, np.arange(first, self._count)),
                )
            else:
                self._rows = bodies.ids.searchsorted(self._ids)
            self._membership = bodies.membership

    def _read_ragged(self, name: str) -> Entries:
        field = RAGGED[name]
        entries = field.renumbered(field.read(self._world), listed(self._rows), self._columns)
        self._ragged_bytes += sum(_STORED_BYTES * values.size for values in entries)
        return entries
