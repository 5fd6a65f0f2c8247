"""The few points at which each kind of shape can touch a plane.

Everything here is in the plane's axes, with Z along its normal, and is measured from the centre of mass.
"""

from typing import NamedTuple

from ..._trace.memory import Memory
from ..._trace.ops import (
    Mask,
    Real,
    any_of,
    equal,
    maximum,
    minimum,
    not_,
    select,
    sqrt,
    when,
    where,
)
from .. import rotation, solids
from ..algebra import ZERO, Matrix, Vector
from ..columns import TracedColumns
from ..frames import frame_about
from .hull import Hull

MOST_POINTS = 5
_POINTS_OF = {solids.POINT: 1, solids.SPHERE: 1, solids.CAPSULE: 2, solids.MESH: 5}  # the others have four
LEVEL = Vector((0.0, 0.0))
_DOWN = Vector((0.0, 0.0, -1.0))
_FACE_BIAS = (1, 1.001, 1.002)  # keeps the choice of face steady for a box that rests at exactly 45 degrees
_LEVEL_TILT = 1e-8  # the squared sine below which rounding decides which point of a rim is lowest
_SIDEWAYS_LOAD = 1e-4  # the squared share of a load across the axis that shows where a body would tip
_STANDING = 0.7  # a cosine: within about 45 degrees of upright, an end is nearer the plane than the side


class Patch(NamedTuple):
    """Candidate points. While `feature` stays the same, each keeps its meaning from one step to the next."""

    arms: tuple[Vector, ...]  # the first four go round a face
    enabled: tuple[Mask, ...]
    feature: Real  # positive
    lowest: Real  # the exact Z of the shape's lowest point
    later_arms: tuple[Vector, ...] = ()  # where the same points are after a turn
    # On rough ground each has a surface of its own, which `lowest` allows for.
    lifts: tuple[Real, ...] = ()  # what that adds to its gap
    tilts: tuple[Vector, ...] = ()  # the X and Y of its normal

    @property
    def frames(self) -> list[Matrix]:
        """For each point, two tangents and the normal."""
        return [frame_about(normal_of(tilt)) for tilt in self.tilts]


def normal_of(tilt: Vector) -> Vector:
    """Return the upward unit vector with that X and Y."""
    return Vector((*tilt, sqrt(1.0 - tilt.dot(tilt))))


class Solid:
    """A body's shape, which is one of `kinds`."""

    def __init__(self, memory: Memory, kind: Real, sizes: Vector, mesh: Real, kinds: tuple[int, ...]) -> None:
        self._kinds, self._kind, self._sizes = kinds, kind, sizes
        self._hull = Hull(memory, mesh) if solids.MESH in kinds else None
        self.is_hull = solids.MESH in kinds and (len(kinds) == 1 or equal(self._kind, float(solids.MESH)))
        self.has_corners = solids.is_kind(kind, kinds, *solids.WITH_CORNERS)
        self.point_count = max(_POINTS_OF.get(kind, 4) for kind in kinds)
        self.reach = solids.by_kind(kind, kinds, self._reach, 0.0)  # no point is further from the centre

    @classmethod
    def of_body(cls, columns: TracedColumns, kinds: tuple[int, ...]) -> "Solid":
        """Read a body's shape."""
        kind, sizes = columns.scalar("shape_kinds"), columns.vector("shape_sizes")
        mesh = columns.scalar("shape_meshes") if solids.MESH in kinds else None
        return cls(columns.memory, kind, sizes, mesh, kinds)

    def patch(self, axes: Matrix, load: Vector, turn: Matrix | None = None) -> Patch:
        """Return the points. `axes` turns body axes into the plane's; `load` is how the body is pushed."""

        def padded(kind: int) -> Patch:
            arms, enabled, feature, lowest, later, *_ = self._patch(kind, axes, load, turn)
            if turn and not later:  # corners turn with the body, whereas a round shape rolls under its points
                later = tuple(turn @ arm for arm in arms)
            spare = self.point_count - len(arms)
            return Patch(
                arms + (ZERO,) * spare,
                enabled + (False,) * spare,
                feature,
                lowest,
                later + (ZERO,) * spare if turn else (),
                *self.no_patch(False)[-2:],
            )

        return solids.by_kind(self._kind, self._kinds, padded, self.no_patch(bool(turn)))

    def no_patch(self, turns: bool) -> Patch:
        """Return one with no points."""
        nowhere, count = (ZERO,) * self.point_count, self.point_count
        return Patch(
            nowhere, (False,) * count, 1.0, 0.0, nowhere if turns else (), (0.0,) * count, (LEVEL,) * count
        )

    def carried(self, arms: tuple[Vector, ...], before: Matrix, after: Matrix) -> tuple[Vector, ...]:
        """Return where points of contact are in another attitude.

        Corners turn with the body. A round shape rolls under its points: they follow only its axis, and stay
        straight under the centres of its balls.
        """
        has_balls = solids.is_kind(self._kind, self._kinds, solids.POINT, solids.SPHERE, solids.CAPSULE)
        up = _DOWN * where(has_balls, -self._sizes[0], 0.0)

        def rolled() -> tuple[Vector, ...]:
            old, new = before.T[2], after.T[2]
            between = old + new
            scale = -2.0 / maximum(between.dot(between), _LEVEL_TILT)
            # Two mirrors make the least turn that takes the old axis to the new.
            return tuple(
                arm.plus_scaled(between, between.dot(arm + up) * scale).plus_scaled(
                    new, old.dot(arm + up) * 2.0
                )
                for arm in arms
            )

        turn = after.times(before.T)
        return when(not_(self.has_corners), rolled, tuple(turn @ arm for arm in arms))

    def _reach(self, kind: int) -> Real:
        if kind == solids.MESH:
            assert self._hull
            return self._hull.reach() * solids.reach(kind, self._sizes)
        return solids.reach(kind, self._sizes)

    def _patch(self, kind: int, axes: Matrix, load: Vector, turn: Matrix | None) -> Patch:
        radius, _, length = self._sizes
        if kind in (solids.POINT, solids.SPHERE):
            return Patch((_DOWN * radius,), (True,), 1.0, -radius, (_DOWN * radius,))
        if kind == solids.BOX:
            return _box(axes, self._sizes * 0.5)
        if kind == solids.CAPSULE:
            half = axes.T[2] * (length * 0.5)
            now, later = (
                (_DOWN * radius - x, _DOWN * radius + x) for x in (half, turn @ half if turn else half)
            )
            return Patch(now, (True, True), 1.0, -radius - abs(half[2]), later)
        if kind in (solids.CYLINDER, solids.CONE):
            return _frustum(axes, load, turn, *solids.ends(kind, self._sizes))
        assert self._hull
        return _hull(self._hull, axes, radius)


def lowest_face(axes: Matrix, half_sizes: Vector) -> tuple[Vector, Vector, Vector, Real]:
    """Return the centre, two half sides and the number of the face of a box that looks most nearly down."""
    x, y, z = (column * half for column, half in zip(axes.T, half_sizes, strict=True))
    along_x, along_y, along_z = (abs(part) * weight for part, weight in zip(axes[2], _FACE_BIAS, strict=True))
    choice = select(along_x > along_y, (x, y, z, 1.0), (y, z, x, 2.0))
    outward, first, second, axis = select(maximum(along_x, along_y) > along_z, choice, (z, x, y, 3.0))
    centre, feature = select(outward[2] > 0, (-outward, axis + 3.0), (outward, axis))
    return centre, first, second, feature


def _box(axes: Matrix, half_sizes: Vector) -> Patch:
    """The corners of the lowest face, which include the lowest of all."""
    centre, first, second, feature = lowest_face(axes, half_sizes)
    x, y, z = axes[2].times(half_sizes)
    diagonal, other = first + second, first - second
    arms = (centre + diagonal, centre + other, centre - diagonal, centre - other)
    return Patch(arms, (True,) * 4, feature, -(abs(x) + abs(y) + abs(z)))


def _frustum(
    axes: Matrix, load: Vector, turn: Matrix | None, bottom: tuple[Real, Real], top: tuple[Real, Real]
) -> Patch:
    """Four points round the rim that it stands on, or the lowest of each rim. An end is (height, radius)."""
    axis = axes.T[2]
    ax, ay, az = axis
    tilt_squared = ax * ax + ay * ay
    # On a level rim no point is lowest, so the first goes where the body would tip, or else anywhere fixed.
    sideways = load.plus_scaled(axis, -load.dot(axis))
    level = select(
        sideways.dot(sideways) > load.dot(load) * _SIDEWAYS_LOAD, (sideways, 3.0), (axes.T[0], 6.0)
    )
    tilted = tilt_squared > _LEVEL_TILT
    outward, rule = select(tilted, (downhill(axis), 0.0), level)
    outward = rotation.normalised(outward)
    on_bottom, on_top = az > _STANDING, (az < -_STANDING) & (top[1] > 0)
    standing = on_bottom | on_top
    end = select(on_top, top, bottom)

    def arms(axis: Vector, outward: Vector) -> tuple[Vector, ...]:
        def rim(end: tuple[Real, Real], direction: Vector) -> Vector:
            return (axis * end[0]).plus_scaled(direction, end[1])

        across = axis.cross(outward)
        second = select(standing, rim(end, across), rim(top, outward))
        return rim(end, outward), second, rim(end, -outward), rim(end, -across)

    lowest = minimum(*(az * height - sqrt(tilt_squared) * radius for height, radius in (bottom, top)))
    feature = where(on_bottom, 2.0, where(on_top, 3.0, 1.0)) + rule
    later = (
        arms(turn @ axis, select(tilted, rotation.normalised(downhill(turn @ axis)), outward)) if turn else ()
    )
    return Patch(arms(axis, outward), (True, True, standing, standing), feature, lowest, later)


def downhill(axis: Vector) -> Vector:
    """Return the direction from the centre of a rim about this axis to its lowest point, not normalised."""
    x, y, z = axis
    return Vector((x * z, y * z, -(x * x + y * y)))


def _hull(hull: Hull, axes: Matrix, scale: Real) -> Patch:
    """The corners of the face that looks most nearly down, and of the three lowest vertices those that fit.

    A hull that stands on an edge, or is about to fall flat, may do so on vertices of another face.
    """
    lowest_three, corners, feature = hull.underside(axes[2])

    def same(first: Vector, second: Vector) -> Mask:
        return not_((first - second).is_nonzero())

    fourth, fifth, has_fifth = corners[3], corners[0], False
    is_triangle = same(corners[0], corners[3])  # which repeats its first corner
    for vertex in reversed(lowest_three):
        other = not_(any_of(same(vertex, corner) for corner in corners))
        fourth = select(other & has_fifth & is_triangle, fifth, fourth)
        fifth, has_fifth = select(other, vertex, fifth), has_fifth | other
    *arms, tip = ((axes @ point) * scale for point in (*corners[:3], fourth, fifth, lowest_three[0]))
    return Patch(tuple(arms), (True, True, True, True, has_fifth), feature, tip[2])
