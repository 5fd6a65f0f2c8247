"""The reach, the volume and the inertia of uniform solids, about their centres of mass."""

import functools
import math
from collections.abc import Callable

import numpy as np

from .._trace.ops import Mask, Real, Tree, any_of, equal, when
from .algebra import Vector

POINT, SPHERE, BOX, CAPSULE, CYLINDER, CONE, MESH = range(7)  # files hold these numbers
WITH_CORNERS = BOX, MESH


def is_kind(kind: Real, kinds: tuple[int, ...], *wanted: int) -> Mask:
    """Say whether each body's kind, which is one of `kinds`, is among those `wanted`."""
    possible = [each for each in kinds if each in wanted]
    if len(possible) in (0, len(kinds)):
        return np.bool_(bool(possible))
    return any_of(equal(kind, float(each)) for each in possible)


def by_kind(kind: Real, kinds: tuple[int, ...], compute: Callable[[int], Tree], result: Tree) -> Tree:
    """Return `compute(kind)` for each body's kind, which is one of `kinds`. `result` shows its form."""
    if len(kinds) == 1:
        return compute(kinds[0])
    for each in kinds:
        result = when(equal(kind, float(each)), functools.partial(compute, each), result)
    return result


def ends(kind: int, sizes: Vector) -> tuple[tuple[Real, Real], tuple[Real, Real]]:
    """Return the (height, radius) of the bottom and of the top of a cylinder or a cone."""
    radius, _, length = sizes
    if kind == CONE:
        return (length * -0.25, radius), (length * 0.75, 0.0)
    return (length * -0.5, radius), (length * 0.5, radius)


def reach(kind: int, sizes: Vector) -> Real:
    """Return a distance that no point of a solid exceeds. For a mesh, that of its vertices counts as 1."""
    radius, _, length = sizes
    if kind == BOX:
        return sizes.length() * 0.5
    return radius if kind in (POINT, SPHERE, MESH) else radius + length * 0.75


def volume_and_moments(kind: int, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return volumes (n,) and the principal moments of unit mass (n, 3), for sizes (n, 3).

    A box's sizes are its sides. A round shape's are (radius, radius, length).
    """
    if kind == BOX:
        x, y, z = sizes.T
        return x * y * z, np.stack((y * y + z * z, z * z + x * x, x * x + y * y), axis=-1) / 12
    radius, _, length = sizes.T
    r2, l2 = radius * radius, length * length
    ball, ball_moment = 4 / 3 * math.pi * r2 * radius, 2 / 5 * r2
    rod, rod_across, rod_along = math.pi * r2 * length, r2 / 4 + l2 / 12, r2 / 2
    if kind == SPHERE:
        volume, across, along = ball, ball_moment, ball_moment
    elif kind == CYLINDER:
        volume, across, along = rod, rod_across, rod_along
    elif kind == CONE:
        volume, across, along = rod / 3, 3 / 20 * r2 + 3 / 80 * l2, 3 / 10 * r2
    else:
        # Each half ball has its own centre 3 r / 8 beyond its flat face, which is l / 2 from the middle.
        volume = ball + rod
        across = (rod * rod_across + ball * (ball_moment + l2 / 4 + 3 / 8 * length * radius)) / volume
        along = (rod * rod_along + ball * ball_moment) / volume
    return volume, np.stack((across, across, along), axis=-1)
