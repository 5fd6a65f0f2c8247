"""List the contacts of a world whose bodies touch only scenery. A facet counts as a plane of its body's own.

A step keeps each body's whole force and torque, but of single points only the impulses of its last solve.
Those say how hard each plane pushed, and the rest is worked out here.
"""

from typing import NamedTuple

import numpy as np

from .._formulas.algebra import Vector
from .._formulas.contact.facets import FACETS, KEPT_SIZE, kept_of
from .._formulas.contact.plane import APART, MEMORY, MEMORY_SIZE, PLANE_SIZE
from .._formulas.contact.points import normal_of
from .._formulas.frames import frame_about
from .._formulas.kernels import TOUCHING_GAP
from .._storage import planes
from .._storage.simulation import Simulation
from .._storage.touches import SCENERY, Contacts, no_contacts
from .contact_inputs import plane_table
from .load_sharing import share_out

_GAP_ULPS = 16  # of the position: a gap that small is rounding
_LEVEL_TILT = 1e-3  # radians: points whose normals differ by less share their load as on one plane


class LowestPoints(NamedTuple):
    """The points of touching bodies that are lowest towards each plane, by body and then by plane."""

    rows: np.ndarray
    planes: np.ndarray
    points: np.ndarray
    axes: np.ndarray  # of the plane
    depths: np.ndarray
    friction: np.ndarray
    numbers: np.ndarray  # from 1 within a facet whose points have normals of their own, and otherwise 0

    @classmethod
    def on_planes(
        cls, simulation: Simulation, rows: np.ndarray, sides: np.ndarray, points: np.ndarray
    ) -> "LowestPoints":
        """Return points on the world's own planes."""
        table = plane_table(simulation)[1:].reshape(-1, PLANE_SIZE)[sides]
        axes = table[:, :9].reshape(-1, 3, 3)
        depths = table[:, 9] - np.einsum("ij,ij->i", axes[:, 2], points)
        return cls(rows, sides, points, axes, depths, table[:, 10], np.zeros_like(rows))

    @classmethod
    def on_facet(cls, simulation: Simulation, rows: np.ndarray, slot: int) -> "LowestPoints":
        """Return those on one facet of each of some bodies."""
        bodies = simulation.bodies
        stored = bodies.arrays[FACETS][slot * KEPT_SIZE :][:KEPT_SIZE, rows].astype(np.float64)
        used = stored[:3].any(axis=0)
        rows, kept = rows[used], kept_of(stored[:, used])
        axes, positions = frame_about(kept.normal).to_array(), bodies.read("positions", rows)
        local = np.stack([arm.to_array() for arm in kept.arms], axis=1)
        with np.errstate(invalid="ignore"):
            heights = kept.normal.dot(Vector.of_columns(positions)) - kept.offset
            gaps = heights[:, None] + local[..., 2] + kept.lifts.to_array()
            close = gaps.min(axis=1) + np.linalg.norm(local, axis=2).max(axis=1) * TOUCHING_GAP
            at, point = np.nonzero(gaps <= close[:, None])
        points = (positions[at] + np.einsum("ij,ijk->ik", local[at, point], axes[at])).astype(bodies.dtype)
        tilted = np.stack([frame_about(normal_of(tilt)).to_array() for tilt in kept.tilts], axis=1)[at, point]
        sides = np.full(len(at), len(simulation.planes) + slot)
        numbers = (point + 1) * (np.abs(kept.tilts).max(axis=(0, 1))[at] > _LEVEL_TILT)
        friction = kept.coating.friction[at]
        return cls(rows[at], sides, points, tilted @ axes[at], -gaps[at, point], friction, numbers)

    def where(self, chosen: np.ndarray) -> "LowestPoints":
        """Return some of them."""
        return LowestPoints(*(column[chosen] for column in self))


def were_pushed(simulation: Simulation, lowest: LowestPoints) -> np.ndarray:
    """Say for each point whether its plane pushed in the body's last solve."""
    return simulation.bodies.arrays[MEMORY][lowest.planes * MEMORY_SIZE, lowest.rows] != APART


def plane_contacts(simulation: Simulation, lowest: LowestPoints) -> Contacts:
    """Return those of the points that pushed, with their forces."""
    bodies, dtype = simulation.bodies, simulation.bodies.dtype
    wrenches = planes.contact_wrench(simulation).astype(np.float64)
    finite = np.asarray(np.isfinite(np.hstack((wrenches[lowest.rows], lowest.points))).all(axis=1))
    if not finite.any():
        return no_contacts(dtype)
    lowest = lowest.where(finite)
    arms = lowest.points - bodies.read("positions", lowest.rows).astype(np.float64)
    possible = _may_have_pushed(simulation, lowest, arms)
    (rows, sides, points, axes, depths, friction, numbers), arms = lowest.where(possible), arms[possible]

    touching, owners = np.unique(rows, return_inverse=True)
    pairs = rows * (sides.max() + 1) + sides
    _, firsts, patches = np.unique(
        pairs * (numbers.max() + 1) + numbers, return_index=True, return_inverse=True
    )
    forces, resistance = (
        np.einsum("ij,ijk->ik", part, axes[firsts])
        for part in _last_solve(simulation, rows[firsts], sides[firsts], numbers[firsts])
    )
    resistance[np.diff(pairs[firsts], prepend=-1) == 0] = 0  # a facet has it once
    np.subtract.at(wrenches[:, 3:], rows[firsts], resistance)  # rolling friction acts at no point
    normals, friction = axes[:, 2], friction * bodies.read("friction", rows)
    guess = (forces / np.bincount(patches)[:, None])[patches]
    forces, pushing = share_out(owners, patches, arms, normals, friction, guess, wrenches[touching])
    return Contacts(
        rows[pushing],
        np.full(np.count_nonzero(pushing), SCENERY, np.intp),
        *(values[pushing].astype(dtype) for values in (points, normals, depths, forces)),
    )


def _may_have_pushed(simulation: Simulation, lowest: LowestPoints, arms: np.ndarray) -> np.ndarray:
    """A symmetric step solves twice, so a plane that the body is on may have pushed only in the first."""
    read, rows, possible = simulation.bodies.read, lowest.rows, were_pushed(simulation, lowest)
    depths = lowest.depths
    if simulation.integrator.symmetric_contact:
        turn = np.linalg.norm(read("angular_velocities", rows), axis=1) * read("contact_step", rows)
        rounding = np.abs(lowest.points).sum(axis=1) * (_GAP_ULPS * np.finfo(lowest.points.dtype).eps)
        possible |= -depths <= np.linalg.norm(arms, axis=1) * (TOUCHING_GAP + turn**2) + rounding
    # Whatever has happened to it since, a body that was pushed has a point: its nearest.
    nearest = np.full(simulation.bodies.count, -np.inf)
    np.maximum.at(nearest, rows, np.where(possible, np.inf, depths))
    return possible | (depths == nearest[rows])


def _last_solve(
    simulation: Simulation, rows: np.ndarray, sides: np.ndarray, numbers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the force and the resisting torque of each plane, or of one of its points, in its own axes."""
    bodies = simulation.bodies
    memory = bodies.arrays[MEMORY][sides[:, None] * MEMORY_SIZE + np.arange(MEMORY_SIZE), rows[:, None]]
    features, impulses = memory[:, 0], memory[:, 1:].astype(np.float64).reshape(len(rows), -1, 3)
    per_impulse = (features != APART) * bodies.read("masses", rows) / bodies.read("contact_step", rows)
    if simulation.integrator.symmetric_contact:  # whose last solve covers half a step, unless it is a bounce
        per_impulse = np.where(features > 0, 2 * per_impulse, per_impulse)
    pushes = np.where(
        numbers[:, None] > 0, impulses[np.arange(len(rows)), numbers], impulses[:, 1:].sum(axis=1)
    )
    return pushes * per_impulse[:, None], impulses[:, 0] * per_impulse[:, None]
