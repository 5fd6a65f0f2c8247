"""What stays the same about a contact through the substeps, and how it is kept in rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ..._trace.memory import Memory
from ..._trace.ops import Real, leaves, mapped, when, where
from ..algebra import ZERO, Matrix, Vector
from ..frames import frame_about
from ..narrow.pair import greater, lesser
from .coupling import Coupling, Side, diagonal, symmetric, upper_triangle
from .impulses import Masses, Point, friction_masses, mass_along
from .records import MOST_POINTS, FurtherPoints, Meeting, Mover

ROUND, GENERAL = range(2)  # the kinds of contact: between two parts with `Role.ROUND`, and any other
SAME_SIDE = 0.7  # a cosine; if the normal has turned further, the last step says nothing about this one
_WIDEST_SWING = 1.3  # radians in a step, short of where the tangent has its pole
_SAME_HEIGHT = 0.01  # of the thickness: points whose gaps differ by much less share the friction equally


class Constraint(NamedTuple):
    """Two bodies, and the points between them."""

    coupling: Coupling
    mobility: Matrix
    points: tuple[Point, ...]
    masses: Masses

    @classmethod
    def round(cls, numbers: Vector) -> "Constraint":
        """Return one between balls. Working it out at each visit is faster than fetching it."""
        normal, sides = Vector(numbers[:3]), (numbers[3:6], numbers[6:])
        coupling = Coupling(
            frame_about(normal),
            *(
                Side(Vector((0.0, 0.0, arm)), Vector((linear,) * 3), diagonal(turning))
                for arm, linear, turning in sides
            ),
        )
        mobility = coupling.mobility(isotropic=True)
        point = Point(0.0, 0.0, 0.0, 1.0 / mobility[2][2])
        return cls(coupling, mobility, (point,), friction_masses(mobility, isotropic=True))

    @classmethod
    def general(cls, numbers: Iterator[Real]) -> "Constraint":
        """Return one from the numbers that `general_numbers` gives."""

        def vector() -> Vector:
            return mapped(lambda _: next(numbers), ZERO)

        frame = Matrix(vector() for _ in range(3))
        sides = [Side(vector(), vector(), symmetric(numbers, 3)) for _ in range(2)]
        mobility = symmetric(numbers, 6)
        blank = (Point(0.0, 0.0, 0.0, 0.0),) * MOST_POINTS, Masses(ZERO, 0.0, 0.0, 0.0)
        return cls(Coupling(frame, *sides), mobility, *mapped(lambda _: next(numbers), blank))

    @classmethod
    def of(cls, kind: int, numbers: tuple[Real, ...]) -> "Constraint":
        """Return one of either kind."""
        return cls.round(Vector(numbers)) if kind == ROUND else cls.general(iter(numbers))

    @classmethod
    def read(cls, memory: Memory, kind: int) -> "Constraint":
        """Return the one that is kept in the rows."""
        return cls.of(kind, memory.read_rows(CONSTRAINTS, NUMBERS[kind]))


CONSTRAINTS = "constraints"
NUMBERS = {ROUND: 9, GENERAL: 9 + 2 * 12 + 21 + 4 * MOST_POINTS + 6}


def round_numbers(meeting: Meeting, movers: list[Mover]) -> tuple[Real, ...]:
    """Return the normal; and for each ball its arm, inverse mass and inverse moment."""
    sides = (
        (x, y.inverse_mass * y.copies, y.inverse_moment * y.copies)
        for x, y in zip(meeting.reaches, movers, strict=True)
    )
    return tuple(leaves((meeting.normal, *sides)))


def general_numbers(
    meeting: Meeting, found: FurtherPoints, movers: list[Mover], last_normal: Vector, h: Real
) -> tuple[Real, ...]:
    """Return all of a constraint. Its centre is among the points that are nearest to touching."""
    arms, between, gaps = found
    frame, used = frame_about(meeting.normal), [gap < math.inf for gap in gaps]
    scale = meeting.thickness * _SAME_HEIGHT
    nearness = Vector(scale / (greater(gap - greater(gaps[0], 0.0), 0.0) + scale) for gap in gaps)
    weights = nearness.times(nearness) * (1.0 / nearness.dot(nearness))
    centre = Matrix(arms).T @ weights
    gap = weights.dot(tuple(where(on, gap, 0.0) for on, gap in zip(used, gaps, strict=True)))
    centres = centre, centre.plus_scaled(meeting.normal, gap) - between

    def side(arm: Vector, mover: Mover) -> Side:
        whirls = (mover.inverse_mass == 0) & mover.spin.is_nonzero()
        arm = when(whirls, lambda: _swept(arm, mover.spin * h, meeting.normal, last_normal), arm, rare=True)
        return _side(frame, arm, mover)

    coupling = Coupling(frame, *map(side, centres, movers))
    mobility = coupling.mobility(isotropic=False)
    points = []
    for arm, on in zip(arms, used, strict=True):
        place = Vector(where(on, tangent.dot(arm - centre), 0.0) for tangent in frame[:2])
        point = Point(place[0], place[1], place.length(), 0.0)
        points.append(point._replace(mass=mass_along(mobility, point.direction, on)))
    sides = ((x.arm, x.inverse_masses, upper_triangle(x.inverse_inertia)) for x in coupling.sides)
    masses = friction_masses(mobility, isotropic=False)
    return tuple(leaves((frame, *sides, upper_triangle(mobility), *points, masses)))


def _swept(arm: Vector, turn: Vector, normal: Vector, last_normal: Vector) -> Vector:
    """Return an arm of a kinematic body whose straight motion matches the true arm's arc over the step.

    Or else what it carries would drift outwards, and what it strikes would end up behind it. A drum's wall
    tilts as it turns and a roller's top does not, which the change of the normal tells apart.
    """
    tilting, about = turn.cross(normal), normal * turn.dot(normal)
    squared = tilting.dot(tilting)
    known = (squared > 0) & (last_normal.dot(normal) > SAME_SIDE)
    follows = where(known, lesser(greater((normal - last_normal).dot(tilting) / squared, 0.0), 1.0), 0.0)
    chord = arm.plus_scaled(about.plus_scaled(turn - about, follows).cross(arm), 0.5)
    # A face that turns by t crosses a fixed line at tan(t). This is Pade's form of (tan(t) / t - 1) / t^2.
    return chord.plus_scaled(tilting, arm.dot(tilting) / (3.0 - 1.2 * lesser(squared, _WIDEST_SWING**2)))


def _side(frame: Matrix, arm: Vector, mover: Mover) -> Side:
    inverse_inertia = frame.times(symmetric(mover.inverse_inertia * mover.copies, 3)).times(frame.T)
    return Side(
        frame @ arm,
        mover.free_axes * (mover.inverse_mass * mover.copies),
        symmetric(upper_triangle(inverse_inertia), 3),
    )
