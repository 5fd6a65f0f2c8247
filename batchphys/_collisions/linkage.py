"""Lay a world's joints out by colour, and give the solver their passes."""

from collections.abc import Callable, Hashable

import numpy as np

from .._backends.rows import allocate_rows
from .._backends.schedule import RANGE_ALIGNMENT, Pass
from .._formulas.collision.kept import count_rows
from .._formulas.joints import links
from .._formulas.joints.records import LAST_STATES, LINKS, NUDGES, PARAMETERS, STANCES, STATES
from .._formulas.joints.rows import (
    END_MASKS,
    GIVING_WAY,
    JOINT_END_ROWS,
    JOINT_ENDS,
    JOINT_MASKS,
    Ends,
    Flags,
    blanks,
)
from .._storage.parts import NO_ROW
from .._storage.simulation import Simulation
from .._support.progress import Notice
from .._trace.operations import INDEX
from .colours import JOINTS, LINKED
from .kernels import Kernels


class Linkage:
    """The joints' rows, and those of their bodies. It lasts as long as the bodies' version."""

    def __init__(self, simulation: Simulation, shared: Kernels, notice: Notice) -> None:
        bodies, table, dtype = simulation.bodies, simulation.joints.table, simulation.bodies.dtype
        self._joints, self._shared = simulation.joints, shared
        self.jointed = table.jointed(bodies.count)
        self.gave_way: int | None = None  # the place of the first joint that did
        self.rows = np.flatnonzero(self.jointed)
        count = len(self.rows)
        self._linked = allocate_rows(2, count, INDEX)
        self._linked[0, :count] = self.rows
        shared.bind(
            {
                **{
                    name: allocate_rows(size, count, dtype) for name, size in count_rows(links.BLANKS).items()
                },
                **{record.name: record.zeros(bodies.count, dtype) for record in (LINKS, STANCES, NUDGES)},
                links.LINKED: self._linked,
                links.LINK_MASKS: allocate_rows(len(links.LinkFlags._fields), count, bool),
                links.LINK_STRAYED: allocate_rows(1, count, dtype),
                PARAMETERS.name: table.parameters,
            }
        )
        self._spare_states = [STATES.zeros(table.size, dtype) for _ in range(2)]
        colours, forms = colours_of(table.rows, bodies.read("anchored")), table.forms
        self._of_form: dict[int, Kernels] = {}
        self._used_lanes: list[np.ndarray] = []
        ranges, has_several = [], np.bincount(table.rows[table.rows != NO_ROW], minlength=bodies.count) > 1
        for form in np.unique(forms).tolist():
            places = np.flatnonzero(forms == form)
            places = places[np.argsort(colours[places], kind="stable")]
            used, sizes = np.unique(colours[places], return_counts=True)
            padded = sizes + -sizes % RANGE_ALIGNMENT
            starts = padded.cumsum() - padded
            ranges.append(np.column_stack((used, np.full(len(used), form), starts, starts + sizes)))
            lanes = np.arange(len(places)) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)
            self._used_lanes.append(np.bincount(lanes) > 0)
            self._of_form[form] = Kernels(simulation, notice)
            self._of_form[form].bind(_rows_of(form, table.rows[:, places], has_several, places, lanes, dtype))
        listed = np.concatenate(ranges)
        listed = listed[np.argsort(listed[:, 0], kind="stable")]
        listed[:, 0] = JOINTS
        self.ranges = np.vstack((listed, (LINKED, 0, 0, count)), dtype=np.int64)

    def over_joints(self, formula: Callable[..., None]) -> Pass:
        """Return a pass over each colour in turn."""
        return Pass(JOINTS, {form: kernels.get(formula, form) for form, kernels in self._of_form.items()})

    def over_links(self, formula: Callable[..., None], *options: Hashable) -> Pass:
        """Return one over the jointed bodies."""
        return Pass(LINKED, {0: self._shared.get(formula, *options)})

    def watch_for_strays(self, thinnest_parts: np.ndarray) -> None:
        """Say which part of each body could pass through a wall first."""
        self._linked[1, : len(self.rows)] = thinnest_parts[self.rows]

    def serve(self) -> None:
        """Bind the arrays of this step. The new states take whichever memory the world's do not have."""
        last = self._joints.states
        self._shared.bind(
            {LAST_STATES.name: last, STATES.name: self._spare_states[self._spare_states[0] is last]}
        )
        for kernels in self._of_form.values():
            kernels.bind(self._shared.arrays)

    def strays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return who strayed from their courses in the last run, and how far."""
        distances = self._shared.arrays[links.LINK_STRAYED][0, : len(self.rows)]
        strays = (distances > 0).nonzero()[0]
        return self.rows[strays], distances[strays]

    def propose(self) -> None:
        """Have the last run's states be the world's after this step."""
        self._joints.propose(self._shared.arrays[STATES.name])
        for kernels, used in zip(self._of_form.values(), self._used_lanes, strict=True):
            if self.gave_way is None and (marks := kernels.arrays[GIVING_WAY][0, : len(used)] & used).any():
                self.gave_way = int(kernels.arrays[JOINT_ENDS][-1, marks.argmax()])


def _rows_of(
    form: int, ends: np.ndarray, shared: np.ndarray, places: np.ndarray, lanes: np.ndarray, dtype: np.dtype
) -> dict[str, np.ndarray]:
    columns, to_world = int(lanes[-1]) + 1, ends[1] == NO_ROW
    arrays = {name: allocate_rows(size, columns, dtype) for name, size in count_rows(blanks(form)).items()}
    arrays[JOINT_ENDS] = allocate_rows(JOINT_END_ROWS, columns, INDEX)
    arrays[JOINT_ENDS][:, lanes] = ends[0], np.where(to_world, ends[0], ends[1]), places
    arrays[END_MASKS] = allocate_rows(len(Ends._fields), columns, bool)
    arrays[END_MASKS][:, lanes] = Ends(to_world, *shared[ends])
    arrays[GIVING_WAY] = allocate_rows(1, columns, bool)
    return arrays | {JOINT_MASKS: allocate_rows(len(Flags._fields), columns, bool)}


def colours_of(rows: np.ndarray, anchored: np.ndarray) -> np.ndarray:
    """Give each joint in turn the lowest colour that neither of its dynamic bodies has."""
    first, second = np.where(np.append(anchored, True)[rows], NO_ROW, rows).tolist()
    taken, colours = [0] * (len(anchored) + 1), []  # sets of colours, as bits
    for a, b in zip(first, second, strict=True):
        both = taken[a] | taken[b]
        lowest = ~both & (both + 1)
        taken[a] |= lowest
        taken[b] |= lowest
        taken[NO_ROW] = 0
        colours.append(lowest.bit_length() - 1)
    return np.array(colours)
