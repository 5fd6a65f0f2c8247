"""The result of recording a world."""

import math
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from .. import quaternion
from .._geometry.obstacle import Obstacle
from .._geometry.terrain import Terrain
from .._snapshots.scenery import scenery_as_data, take_scenery
from .._storage.bodies import listed
from .._storage.scenery import Scenery
from .._storage.selection import Group, Where, select_rows
from .._storage.touches import Contacts
from .._support import checks
from .._support.archives import File, read_archive, write_archive
from . import hdf5
from .fields import BUILT_IN, CONTACT_POINTS, CONTACTS, NAMES, chosen_fields, is_ragged
from .joints import selected_joints
from .labelled import to_dataset
from .layout import (
    ALL_STOPPED,
    BODY,
    COLLIDES,
    FIELD,
    JOINTS,
    KIND,
    MASSES_VARY,
    PLANET,
    SCENE_TABLES,
    VERSION,
    check_layout,
    is_framed,
    version_of,
)
from .memory import allocating, size_text
from .poses import METHODS, bracket, interpolate, is_attitude, require_velocities
from .ragged import RAGGED, Entries

_REMEDIES = "Take a part with select(frames=, where=, fields=)."

_Member = TypeVar("_Member")


def _unless_state(member: _Member) -> _Member:
    """Let recorded state hide a method or a property of its name, as programs with such state expect."""

    class Hideable:
        def __set_name__(self, owner: type, name: str) -> None:
            self.name = name

        def __get__(self, recording: Any, owner: type) -> Any:
            name = self.name
            if recording is not None and name in recording.fields and not is_ragged(recording._header, name):
                return recording[name]
            return cast(Any, member).__get__(recording, owner)

    return cast(_Member, Hideable())


class Recording:
    """T frames of N bodies, from `World.record`, `Recorder.recording` or `Recording.load`.

    Each recorded field is an attribute of shape (T, N, ...), such as ``positions``, and is also
    ``recording["positions"]``. A body keeps one column, which holds NaN (False, in a mask) in frames that it
    was not there for. ``len`` counts the frames. A field of an HDF5 file is read when it is first used.
    State that is named like an attribute below, such as "times", is only ``recording["times"]``.
    """

    _scenery: Scenery = ()  # an older pickle has none

    def __init__(self, header: Mapping[str, Any], tables: Mapping[str, Any], scenery: Scenery = ()) -> None:
        self._header: dict[str, Any] = {"fields": list(header["fields"]), "groups": dict(header["groups"])}
        self._header.update(
            {
                key: header[key]
                for key in (ALL_STOPPED, MASSES_VARY, COLLIDES, JOINTS, PLANET)
                if key in header
            }
        )
        if built_in := [name for name in header.get(BUILT_IN, ()) if name in header["fields"]]:
            self._header[BUILT_IN] = built_in
        self._tables, self._scenery = dict(tables), scenery

    @property
    def times(self) -> np.ndarray:
        """The world's time at each frame, in seconds, shape (T,)."""
        return self._tables["times"]

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of what was recorded."""
        return tuple(self._header["fields"])

    @property
    def ids(self) -> np.ndarray:
        """For each column, how many bodies the world was given before that one, shape (N,)."""
        return self._tables[BODY + "ids"]

    @property
    def present(self) -> np.ndarray:
        """Which bodies were in the world at each frame: a mask, shape (T, N)."""
        return self._whole("present")

    @property
    def all_stopped(self) -> bool | None:
        """Whether a run with `until_stopped` ended with all bodies done. False means that it hit its limit.

        It is None for any other recording, and for the file of a run that was cut short.
        """
        return self._header.get(ALL_STOPPED)

    @_unless_state  # type: ignore[prop-decorator]
    @property
    def terrains(self) -> tuple[Terrain, ...]:
        """The terrains that the world had at the end, in the order that they were added."""
        return tuple(piece for piece in self._scenery if isinstance(piece, Terrain))

    @_unless_state  # type: ignore[prop-decorator]
    @property
    def obstacles(self) -> tuple[Obstacle, ...]:
        """The same for obstacles."""
        return tuple(piece for piece in self._scenery if isinstance(piece, Obstacle))

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, field: str) -> np.ndarray:
        if not isinstance(field, str):
            raise TypeError(f"a recording is indexed by a field's name; got {field!r}. {_REMEDIES}")
        if field in self.fields and is_ragged(self._header, field):
            raise KeyError(f"{field.replace('_', ' ')} are read one frame at a time, with {field}(frame)")
        if field not in self.fields:
            raise KeyError(self._lacks(field))
        return self._whole(FIELD + field)

    def __getattr__(self, name: str) -> np.ndarray:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self.fields:
            raise AttributeError(self._lacks(name))
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        elif value is not getattr(self, name):  # as after `+=`
            raise AttributeError(f"{name} cannot be replaced; write into the array, or a copy of it")

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.fields})

    def __repr__(self) -> str:
        frames, count = len(self), len(self.ids)
        summary = f"{frames:,} frame{'s' * (frames != 1)} of {count:,} {'body' if count == 1 else 'bodies'}"
        if frames:
            summary += f", {self.times[0]:.6g} to {self.times[-1]:.6g} s"
        tables = self._tables | scenery_as_data(self._scenery)[1]
        size = size_text(sum(math.prod(table.shape) * table.dtype.itemsize for table in tables.values()))
        for table in self._tables.values():
            if isinstance(table, hdf5.StoredTable):
                size += f" in {os.path.basename(table.source.path)}"
                break
        return f"<Recording: {summary}; {', '.join(self.fields)}; {size}>"

    def columns(self, where: Where) -> np.ndarray:
        """Return the columns of some bodies.

        A handle stands for rows of the world, and those differ from columns after removals, or if only some
        bodies were recorded. So write ``path.positions[:, path.columns(swarm)]``.

        Parameters
        ----------
        where : Group, str or index
            A handle of the recorded world, the name of a group, or a NumPy index of columns. None is all.

        Returns
        -------
        ndarray of int, shape (n,)
        """
        if isinstance(where, list | tuple) and any(isinstance(part, Group | str) for part in where):
            return np.concatenate([self.columns(part) for part in where])
        if not isinstance(where, Group | str):
            return _indices("where", where, len(self.ids), "bodies")
        groups = self._header["groups"]
        if isinstance(where, str) and where not in groups:
            raise ValueError(f"where must be one of the groups {list(groups)}; got {where!r}")
        chosen = np.zeros(len(self.ids), bool)
        for low, high in groups[where] if isinstance(where, str) else where._id_ranges:
            chosen |= (self.ids >= low) & (self.ids < high)
        return np.flatnonzero(chosen)

    def select(
        self, frames: Any = None, where: Where = None, fields: str | Iterable[str] | None = None
    ) -> "Recording":
        """Return a copy of a part, in memory. Of an HDF5 file, only that part is read.

        Parameters
        ----------
        frames : index, optional
            A slice, a mask or rising frame numbers.
        where : Group, str or index, optional
            Bodies, as in `columns`.
        fields : str or sequence of str, optional

        Returns
        -------
        Recording
        """
        entries, columns = _indices("frames", frames, len(self), "frames"), self.columns(where)
        if (np.diff(entries) < 0).any():
            raise ValueError(f"frames must be in the order of time; got {frames!r}")
        names = self.fields if fields is None else chosen_fields(fields, self.fields)
        ragged = [name for name in names if is_ragged(self._header, name)]
        framed = ["present", *(FIELD + name for name in names if name not in ragged)]
        tables = {name: self._tables[name].copy() for name in SCENE_TABLES}
        tables |= {name: table[columns] for name, table in self._tables.items() if name.startswith(BODY)}
        tables["times"] = self.times[entries]
        size = sum(self._bytes(name, len(entries), len(columns)) for name in framed)
        with allocating(size, f"{len(entries):,} frames of {len(columns):,} bodies", "Select less."):
            tables |= {name: self._part(name, entries, columns) for name in framed}
        for name in ragged:
            field, renamed = RAGGED[name], (columns, np.arange(len(columns)))
            tables |= field.joined([field.renumbered(self._entries(name, f), *renamed) for f in entries])
        header = {**self._header, "fields": names}
        if header.pop(JOINTS, False) and (
            joints := selected_joints(self._tables, entries, self.ids[columns])
        ):
            header[JOINTS], tables = True, tables | joints
        return Recording(header, tables, self._scenery)

    @_unless_state
    def contacts(self, frame: int) -> Contacts:
        """Return the points that pushed in the step before a frame. It needs the field "contacts".

        Parameters
        ----------
        frame : int

        Returns
        -------
        Contacts
            With columns in place of rows, and in float64. If only some bodies were recorded or selected,
            `first` is always one of them, and `second` is -2 for any other body.
        """
        return Contacts(*self._entries(CONTACTS, frame))

    def contact_points(self, frame: int) -> tuple[np.ndarray, np.ndarray]:
        """Return where bodies were pushed in the step before a frame. It needs the field "contact_points".

        Parameters
        ----------
        frame : int

        Returns
        -------
        columns : ndarray of int, shape (M,)
            Each point's body.
        points : ndarray, shape (M, 3)
            In metres, world axes.
        """
        columns, points = self._entries(CONTACT_POINTS, frame)
        return columns, points

    def poses_at(self, times: ArrayLike, *, method: str = "linear") -> tuple[np.ndarray, np.ndarray]:
        """Return poses at any times from the first frame to the last.

        A body's pose between two frames is NaN if it is missing from either.

        Parameters
        ----------
        times : float or array_like, shape (...)
            In seconds.
        method : {"linear", "cubic"}
            With "linear" a body moves in a straight line, and turns evenly along the shortest arc. "cubic"
            follows the recorded velocities too, and is of fourth order where the motion is smooth. It needs
            "linear_velocities", and "angular_velocities" or "body_rates". Record "stopped" as well if events
            stop bodies. Across a bounce or an edit it is only of first order, as "linear" is.

        Returns
        -------
        positions : ndarray, shape (..., N, 3)
            In metres.
        quaternions : ndarray, shape (..., N, 4)
            Body to world, (x, y, z, w).
        """
        self._require("poses_at", "positions", "quaternions")
        if checks.one_of("method", method, METHODS) == "cubic":
            require_velocities(self.fields)
        wanted = checks.stacked("times", times, (), np.float64)
        brackets = bracket(self.times, wanted)
        count = len(self.ids)
        size = 8 * self._bytes(FIELD + "quaternions", wanted.size, count)  # with what is held meanwhile
        with allocating(size, f"poses of {count:,} bodies at {wanted.size:,} times", _REMEDIES):
            positions, attitudes = interpolate(self, brackets, method)
        return positions.reshape(*wanted.shape, count, 3), attitudes.reshape(*wanted.shape, count, 4)

    def matrices(self, times: ArrayLike | None = None, *, method: str = "linear") -> np.ndarray:
        """Return homogeneous transforms from body to world, which act on column vectors.

        Parameters
        ----------
        times : float or array_like, optional
            As in `poses_at`. By default, those of the frames.
        method : {"linear", "cubic"}
            As in `poses_at`.

        Returns
        -------
        ndarray, shape (T, N, 4, 4)
            With `times`, their shape takes the place of T. A missing body's matrix is NaN.
        """
        self._require("matrices", "positions", "quaternions")
        checks.one_of("method", method, METHODS)
        positions, attitudes = (
            (self.positions, self.quaternions) if times is None else self.poses_at(times, method=method)
        )
        with allocating(12 * attitudes.nbytes, "making the matrices", _REMEDIES):
            result, known = np.zeros((*positions.shape[:-1], 4, 4), positions.dtype), is_attitude(attitudes)
            result[known, :3, :3] = quaternion.to_matrix(attitudes[known])
        result[..., :3, 3], result[..., 3, 3] = positions, 1
        result[~known] = np.nan
        return result

    def to_xarray(self) -> Any:
        """Return the fields, contacts apart, with named axes and units. It needs the extra `xarray`.

        Returns
        -------
        xarray.Dataset
            Its axes are "time", "body" (labelled by `ids`), "axis" (x, y, z) and, for quaternions,
            "component" (x, y, z, w). It shares memory with the recording. State of your own that has the name
            of an axis, or "present", gains an underscore at its end.
        """
        return to_dataset(self)

    def save(self, file: File) -> None:
        """Write an `.npz` archive. If that fails, an old file of that name is left whole.

        Parameters
        ----------
        file : str, path or open binary file
            No suffix is added.
        """
        if isinstance(file, str | os.PathLike) and os.fspath(file).lower().endswith((".h5", ".hdf5")):
            raise ValueError(
                f"file must name an .npz archive; got {os.fspath(file)!r}. For HDF5, record with file="
            )
        described, arrays = scenery_as_data(self._scenery)
        header, tables = self._header | described, {name: self._whole(name) for name in self._tables}
        write_archive(file, KIND, version_of(header), header, tables | arrays)

    @classmethod
    def load(cls, file: File) -> "Recording":
        """Read an `.npz` archive from `save`, or an HDF5 file that was streamed to.

        Parameters
        ----------
        file : str, path or open binary file
            HDF5 needs a path, and the extra `hdf5`.

        Returns
        -------
        Recording

        Raises
        ------
        ValueError
            If the file is truncated, foreign, inconsistent, or of a newer format.
        """
        if isinstance(file, str | os.PathLike):
            with open(file, "rb") as stream:
                if stream.read(len(hdf5.SIGNATURE)) == hdf5.SIGNATURE:
                    return cls(*hdf5.Source(file).read())
        with read_archive(file, KIND, VERSION) as (header, tables):
            check_layout(header, tables)
            scenery = take_scenery(header, tables)
            return cls(header, tables, scenery)

    @cached_property
    def _starts(self) -> dict[str, np.ndarray]:
        """For each ragged field, where each frame's entries start."""
        names = (name for name in self.fields if is_ragged(self._header, name))
        return {name: np.append(0, self._tables[RAGGED[name].counts].cumsum()) for name in names}

    def _entries(self, name: str, frame: int) -> Entries:
        self._require(name, name)
        (index,) = _indices("frame", checks.whole_number("frame", frame, -(2**63)), len(self), "frames")
        entries = np.arange(*self._starts[name][index : index + 2])
        return tuple(self._part(table, entries) for table in RAGGED[name].tables)

    def _lacks(self, name: str) -> str:
        remedy = "; name it in fields= when recording" if name in NAMES else ""
        return f"the recording has no {name!r}, only {', '.join(self.fields)}{remedy}"

    def _require(self, purpose: str, *names: str) -> None:
        for name in names:
            if name not in self.fields:
                raise ValueError(f"{purpose} needs the field {name!r}: {self._lacks(name)}")

    def _bytes(self, name: str, frames: int, count: int) -> int:
        table = self._tables[name]
        return frames * count * math.prod(table.shape[2:]) * table.dtype.itemsize

    def _part(self, name: str, entries: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        table = self._tables[name]
        if isinstance(table, hdf5.StoredTable):
            return table.take(entries, columns)
        return table[entries] if columns is None else table[entries[:, None], columns]

    def _whole(self, name: str) -> np.ndarray:
        table = self._tables[name]
        if isinstance(table, hdf5.StoredTable):
            size = math.prod(table.shape) * table.dtype.itemsize
            with allocating(size, f"all of {name.removeprefix(FIELD)}", _REMEDIES):
                columns = np.arange(table.shape[1]) if is_framed(name) else None
                self._tables[name] = table.take(np.arange(table.shape[0]), columns)
        return self._tables[name]


def _indices(name: str, index: Any, count: int, things: str) -> np.ndarray:
    """Return the entries that a NumPy index picks out of `count`, by the rules of a world's `where`."""
    try:
        return listed(select_rows(SimpleNamespace(count=count), index, name))  # type: ignore[arg-type]
    except IndexError as error:
        message = str(error).replace(f"rows of a world of {count} bodies", f"among the {count} {things}")
        raise IndexError(message) from None
