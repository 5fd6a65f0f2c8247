"""Find the direction in which two cores are farthest apart, or overlap least.

Take every point of the first less every point of the second. How far that set reaches along a normal is
the cores' overlap along it, and the best normal is the one at its surface nearest the origin.

The search looks for the set's nearest point to a target, which is the origin if that is clear of the set.
Otherwise the target is kept just outside the best plane so far, and so slides to the nearest face. One loop
then serves parts that are apart and parts that overlap. Of a deep overlap's ways out, it finds one that no
nearby direction betters, and that is at least as short as along any axis of either part.
"""

import math
from typing import NamedTuple

from ..._trace.ops import Mask, Real, copysign, count_up, repeat, select, when, where
from ..algebra import ZERO, Vector
from .cores import Core
from .pair import UP, Pair, Separation, direction, greater, lesser
from .simplex import Corner, Triangle, nearest

_TOLERANCE = 1e-7  # of the thickness, for the gap; on a curved surface the normal's is about its root
_CLEARANCE = 2e-3  # of the thickness: how far outside the target stays
_CLEAR_ROUNDINGS = 50  # and this many roundings, so that the way to it has a direction
_SHALLOW = 0.02  # of the thickness: an overlap too small for any other way out to matter
_MOST_PASSES = 64  # flat faces take a handful, and curved ones about twenty


class _Plane(NamedTuple):
    normal: Vector
    overlap: Real
    rank: Real  # the overlap, less any favour


class _State(NamedTuple):
    triangle: Triangle
    point: Vector  # of the triangle, nearest the target
    normal: Vector  # from there to the target
    witness: Corner  # the nearest that any triangle has had
    best: _Plane
    distance: Real  # of the target along the line of centres, until it is sliding
    sliding: Mask
    passes: Real


def separate(
    pair: Pair, cores: tuple[Core, Core], offset: Vector, hint: Vector, tries_axes: Mask
) -> Separation:
    """Return the parts' separation when their centres are `offset` apart."""
    first, second = cores
    radii = first.radius + second.radius
    tolerance = pair.thickness * _TOLERANCE + pair.rounding
    clearance = greater(pair.thickness * _CLEARANCE, pair.rounding * _CLEAR_ROUNDINGS)
    shallow = greater(pair.thickness * _SHALLOW - radii, 0.0)
    # Along this line the origin is either inside the set or past it, whereas others may cross it later.
    centres = direction(offset, UP)

    def support(normal: Vector) -> Corner:
        on_first = first.support(normal)
        return Corner(on_first - offset - second.support(-normal), on_first)

    def matters(plane: _Plane) -> Mask:
        return pair.may_touch(plane.normal, plane.normal.dot(pair.offset - offset) - plane.overlap - radii)

    def one_pass(state: _State) -> tuple[_State, Mask]:
        normal, new = state.normal, support(state.normal)
        overlap = normal.dot(new.point)
        error, gain = overlap - normal.dot(state.point), state.best.rank - overlap
        best = select(gain > 0, _Plane(normal, overlap, overlap), state.best)

        cosine = normal.dot(centres)
        distance = lesser(where(cosine > 0, (overlap + clearance) / cosine, math.inf), state.distance)
        at_surface = greater(error, state.distance - distance) < clearance * 0.25
        sliding = state.sliding | at_surface | (best.overlap <= shallow)
        target = select(sliding, best.normal * greater(best.overlap + clearance, 0.0), centres * distance)

        triangle, found, normal = nearest(state.triangle, new, target, normal)
        now, before = target - found.point, target - state.witness.point
        witness = select(now.dot(now) <= before.dot(before), found, state.witness)
        moved = ~state.sliding | ((gain > tolerance) & (state.best.overlap > -clearance))
        passes = state.passes + 1.0
        goes_on = (moved | (error > tolerance)) & (passes < _MOST_PASSES) & matters(best)
        return _State(triangle, found.point, normal, witness, best, distance, sliding, passes), goes_on

    guesses = _guesses(pair, offset, hint)

    def try_guess(index: Real, best: _Plane) -> _Plane:
        return when(tries_axes | (index == 0), lambda: better(index, best), best)

    def better(index: Real, best: _Plane) -> _Plane:
        normal = guesses[0]
        for number, guess in enumerate(guesses[1:], 1):
            normal = select(index == float(number), guess, normal)
        overlap = normal.dot(support(normal).point)
        # An axis gives a flat face's normal exactly, so it wins a tie. The hint is stale, so it loses one.
        plane = _Plane(normal, overlap, overlap + where(index > 0, -tolerance, tolerance))
        return select(plane.rank >= best.rank, best, plane)

    best = count_up(pair.thickness.trace.symbol(len(guesses)), try_guess, _Plane(UP, math.inf, math.inf))
    middle = Corner(-offset, ZERO)
    normal = select(best.overlap <= shallow, best.normal, centres)
    start = _State((middle,) * 3, middle.point, normal, middle, best, math.inf, False, 0.0)
    end = repeat(matters(best), one_pass, start)
    normal, overlap, _ = end.best
    # A radius magnifies the normal's error, so the point is reached from the core that has the smaller one.
    between, on_first = end.witness
    from_second = (on_first - between).plus_scaled(normal, overlap)
    witness = select(first.radius > second.radius, from_second, on_first).plus_scaled(normal, first.radius)
    return Separation(normal, -overlap - radii, witness)


def _guesses(pair: Pair, offset: Vector, hint: Vector) -> list[Vector]:
    """Return the hint, the normal of crossed rods, and the axes of both parts, each towards the second."""
    own, other = pair.first.axes.T, pair.second.axes.T
    axes = (direction(own[2].cross(other[2]), own[0]), *own, *other)
    return [
        direction(hint, direction(offset, UP)),
        *(axis * copysign(1.0, axis.dot(offset)) for axis in axes),
    ]
