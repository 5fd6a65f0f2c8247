"""Run rays through the kernels of whatever a world holds, some thousands at a time."""

import functools
import math
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._backends import kernel_type
from .._backends.kernel import Kernel
from .._backends.rows import allocate_rows
from .._formulas.rays import bodies, planes, terrain, triangles
from .._formulas.rays.ray import HITS, NOTHING, RAYS
from .._geometry.scenery_tables import obstacle_tables, terrain_tables
from .._storage.fields import EVERY_ENVIRONMENT
from .._storage.simulation import Simulation
from .._trace.operations import WIDE
from .._trace.program import trace_formula
from .targets import Sight, Targets
from .terrain_blocks import block_tables

_FORMULAS = planes.cast, terrain.cast, triangles.cast, bodies.cast
_RAYS_AT_ONCE = 2**14  # their rows stay in the cache, and Python's share of the time is small
_FARTHEST = 1e150  # metres, in place of an infinite range; a hit at infinity is none
_MOST_SIGHTS = 4  # whose targets are kept, so that a few sensors can take turns
_VIEWER_ROWS = len(bodies.Viewer._fields)


class Fans(NamedTuple):
    """Groups of rays, each cast by one viewer. Arrays have an entry for each group, or one for all."""

    number: int
    width: int  # rays in each
    aim: Callable[[slice, np.ndarray], None]  # fills (6, groups, width) with origins and unit directions
    ranges: np.ndarray  # (number, width)
    environments: np.ndarray
    layers: np.ndarray
    own_rows: np.ndarray | None  # the bodies that they ignore. With these, only the distances count


class Caster:
    """Keeps a world's kernels and tables for rays."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self.lock = threading.Lock()  # claims let several threads read at once
        self._kernels: dict[Any, Kernel] = {}
        self._targets: dict[Sight, Targets] = {}
        self._rows: dict[str, np.ndarray] = {}
        self._room = 0

    def prepare(self) -> None:
        """Compile all the kernels."""
        for formula in _FORMULAS:
            self._kernel(formula)

    def cast(self, fans: Fans) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield some groups, and the rows of their rays and of their hits, each (rows, groups, width)."""
        if not fans.number * fans.width:
            return
        stride = min(max(_RAYS_AT_ONCE // fans.width, 1), fans.number)
        self._make_room(stride * fans.width)
        stages = self._scenery()
        viewers = self._see_bodies(fans, stages)
        kernels = [self._kernel(formula).bind_all(tables | self._rows) for formula, tables in stages.items()]
        for first in range(0, fans.number, stride):
            groups = slice(first, min(first + stride, fans.number))
            count = (groups.stop - first) * fans.width
            rows = {name: x[:, :count].reshape(len(x), -1, fans.width) for name, x in self._rows.items()}
            fans.aim(groups, rows[RAYS])
            np.minimum(fans.ranges[groups], _FARTHEST, out=rows[HITS][0])
            rows[HITS][1] = NOTHING
            rows[bodies.VIEWERS][: len(viewers)] = viewers[:, groups, None]
            for kernel in kernels:
                kernel.run(count)
            yield groups, rows[RAYS], rows[HITS]

    def _scenery(self) -> dict[Any, dict[str, np.ndarray]]:
        """Return the formulas that are needed and their tables, the cheapest first: a hit shortens a ray."""
        simulation, stages = self._simulation, {}
        if simulation.planes:
            numbers = (x for plane in simulation.planes for x in (*plane.normal, *plane.point))
            stages[planes.cast] = {planes.PLANES: np.array([len(simulation.planes), *numbers])}
        if simulation.terrains:
            stages[terrain.cast] = terrain_tables(simulation.terrains) | block_tables(simulation.terrains)
        if simulation.obstacles:
            stages[triangles.cast] = obstacle_tables(simulation.obstacles)
        return stages

    def _see_bodies(self, fans: Fans, stages: dict[Any, dict[str, np.ndarray]]) -> np.ndarray:
        """Add the stage for bodies, if any is in sight. Return the rows of viewers, (rows, groups)."""
        anywhere = fans.environments == EVERY_ENVIRONMENT
        sight = Sight(int(np.bitwise_or.reduce(fans.layers)), not anywhere.all(), bool(anywhere.any()))
        targets = self._targets.pop(sight, None)
        if targets is None or not targets.still_describes(self._simulation):
            targets = Targets(self._simulation, sight)
        self._targets = dict([*self._targets.items(), (sight, targets)][-_MOST_SIGHTS:])
        if not len(targets):
            return np.zeros((0, fans.number))
        targets.follow()
        viewers = list(
            targets.viewers(fans.environments, np.array(-1) if fans.own_rows is None else fans.own_rows)
        )
        tables = {bodies.LAYERS: np.zeros(1), bodies.SHARE_A_BIT: np.zeros(1)}
        if (fans.layers != sight.layers).any():
            seen, present = _bytes(fans.layers), _bytes(targets.node_layers)
            used = np.flatnonzero(seen.any(axis=0) & present.any(axis=0))
            viewers += list(seen.T[used])
            tables = {bodies.LAYERS: present[:, np.resize(used, bodies.NODE_SIZE)].astype(float).ravel()}
            tables[bodies.SHARE_A_BIT] = _share_a_bit()
        # Which of many bodies round its start a ray is inside matters only if its row is wanted.
        least_distance = -math.inf if fans.own_rows is None else 0.0
        settings = bodies.Settings(*targets.extent(), len(viewers) - _VIEWER_ROWS, least_distance)
        stages[bodies.cast] = targets.tables | tables | {bodies.SETTINGS: np.array(settings, float)}
        return np.broadcast_to(np.array(np.broadcast_arrays(*viewers), float), (len(viewers), fans.number))

    def _make_room(self, count: int) -> None:
        if count > self._room:
            sizes: Mapping[str, int] = {RAYS: 6, HITS: 5, bodies.VIEWERS: _VIEWER_ROWS + bodies.MASK_BYTES}
            self._rows = {name: allocate_rows(size, count, WIDE) for name, size in sizes.items()}
            self._room = count

    def _kernel(self, formula: Callable[..., None]) -> Kernel:
        simulation = self._simulation
        if formula not in self._kernels or self._kernels[formula].threads != simulation.threads:
            (program,) = trace_formula(formula, WIDE).programs
            self._kernels[formula] = kernel_type(simulation.backend)(program, simulation.threads)
        return self._kernels[formula]


def _bytes(masks: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(masks).view(np.uint8).reshape(-1, bodies.MASK_BYTES)


@functools.cache
def _share_a_bit() -> np.ndarray:
    """Formulas have no integers, so they look this up."""
    return (np.bitwise_and.outer(np.arange(256), np.arange(256)) > 0).astype(float).ravel()
