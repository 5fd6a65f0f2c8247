"""Dormand and Prince's eighth-order pair, with its dense output (Hairer, Norsett and Wanner 1993).

The quaternion is integrated as four numbers and then normalised, which keeps the order. The stages run in a
loop, so that the user's functions are compiled once and not twelve times.
"""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..._trace.memory import Memory
from ..._trace.nodes import Scratch
from ..._trace.operations import WIDE
from ..._trace.ops import Mask, Real, converted, count_up, leaves, mapped, maximum, select, sqrt, where
from .. import rotation
from ..algebra import ZERO, Vector
from ..transform import Motion
from .problem import Problem, Solution

TOLERANCES = "tolerances"  # a table: the relative one, and the absolute one
_STAGES, _WITH_DENSE, _DENSE_TERMS = 12, 16, 7
_SUMS_AT_ONCE = 7  # components; with two vectors each, they stay in the sixteen registers of AVX2
_THIRD_ORDER_WEIGHT = 0.01  # in the authors' blend of two estimates of the error


class _Tableau(NamedTuple):
    """Weights are of the first slope, and of the other slopes less the first. That rounds far less."""

    nodes: np.ndarray  # (16,)
    stages: np.ndarray  # (16, 16); the row after the twelve stages gives the step's end
    errors: np.ndarray  # (3, 12): two of fifth order, and one of third
    dense: np.ndarray  # (16, 7): each slope's weight, as the terms of a nested polynomial


@functools.cache
def _tableau() -> _Tableau:
    from scipy.integrate import DOP853 as published

    nodes, stages = np.concatenate([published.C, [1.0], published.C_EXTRA]), np.zeros((_WITH_DENSE,) * 2)
    stages[: _STAGES + 1, :_STAGES] = *published.A, published.B
    stages[_STAGES + 1 :] = published.A_EXTRA
    change, first, last = stages[_STAGES], *np.eye(_WITH_DENSE)[[0, _STAGES]]
    dense = np.array([change, first - change, 2 * change - first - last, *published.D]).T
    fifth, third = published.E5[:_STAGES], published.E3[:_STAGES]
    errors = np.array([fifth, _second_estimate(published.C, fifth), third])
    stages[:, 0], errors[:, 0], dense[0] = nodes, 0, np.eye(_DENSE_TERMS)[0]  # the sums of the weights
    return _Tableau(nodes, stages, errors, dense)


def _second_estimate(nodes: np.ndarray, fifth: np.ndarray) -> np.ndarray:
    """Return weights of the same size on the same stages, which give zero for slopes of degree five or less.

    The published estimate vanishes if a load has a corner at certain places in the step, and is then too small
    by any factor. The two are never small together.
    """
    weights, used = np.zeros_like(fifth), fifth != 0
    weights[used] = np.linalg.qr(np.vander(nodes[used], 7, increasing=True))[0][:, -1]
    return weights * np.linalg.norm(fifth)


def tables(dtype: np.dtype) -> dict[str, np.ndarray]:
    """Return the tables of coefficients that the step reads."""
    nodes, stages, _, dense = _tableau()
    return {"nodes": nodes, "stages": stages.astype(dtype).ravel(), "dense": dense.astype(dtype).ravel()}


class _Stages:
    """The slopes of one step, and the states that they give."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._memory = problem, Memory(problem.h.trace)
        self.start = self.end = problem.start
        self._size = len(leaves(problem.start))
        self._slopes = Scratch("stage slopes", _WITH_DENSE * self._size)
        self._zeros = Vector((self._memory.trace.symbol(0.0),) * self._size)

    def solve(self) -> Solution:
        """Take the step."""
        self._memory.write(self._slopes, self._zeros)
        massless, tableau = self._take(0, _STAGES), _tableau()
        end = self._moved(self._combined(tableau.stages[_STAGES]))
        self.end = _normalised(end)
        first, rates = self._slope(0.0), slice(len(end.position) + len(end.quaternion), None)
        slopes = Vector((*first[rates], *(first + self._slope(_STAGES - 1.0))[rates]))
        error = self._error(end, *map(self._combined, tableau.errors))
        return Solution(self.end, slopes=slopes, massless=massless, error=error, dense=self)

    def complete(self) -> None:
        """Take the further stages that `at` needs."""
        self._take(_STAGES, _WITH_DENSE)

    def at(self, fraction: Real, h: Real) -> Motion:
        """Return the state part of the way, to seventh order."""
        x = converted(fraction, self._memory.trace.dtype)

        def add(index: Real, total: Vector) -> Vector:
            weight = 0.0
            terms = self._memory.lookup("dense", _DENSE_TERMS, base=index * float(_DENSE_TERMS))
            for order, term in reversed(list(enumerate(terms))):
                weight = (weight + term) * (1.0 - x if order % 2 else x)
            return total.plus_scaled(self._slope(index), weight)

        return _normalised(self._moved(count_up(_WITH_DENSE, add, self._zeros)))

    def _take(self, first: int, stop: int) -> Mask:
        """Work out some of the slopes. Return whether the body was massless at any."""
        memory = self._memory

        def stage(count: Real, massless: Mask) -> Mask:
            index = count + float(first)

            def weight(earlier: Real) -> Real:
                return memory.lookup("stages", 1, base=index * float(_WITH_DENSE) + earlier)[0]

            (node,) = memory.lookup("nodes", 1, base=index, dtype=WIDE)
            slope, is_massless = self._slope_at(node, self._moved(self._sum(index, weight)))
            memory.write(self._slopes, slope - self._slope(0.0), base=index * float(self._size))
            return massless | is_massless

        return count_up(stop - first, stage, memory.trace.symbol(False))

    def _sum(self, count: Real, weight: Callable[[Real], Real]) -> Vector:
        """Return a weighted sum of the first slopes."""

        def add(part: slice, index: Real, total: Vector) -> Vector:
            return total.plus_scaled(Vector(self._slope(index)[part]), weight(index))

        parts = (slice(first, first + _SUMS_AT_ONCE) for first in range(0, self._size, _SUMS_AT_ONCE))
        sums = (count_up(count, functools.partial(add, part), Vector(self._zeros[part])) for part in parts)
        return Vector(leaves(tuple(sums)))

    def _slope(self, index: Real) -> Vector:
        return Vector(self._memory.read_rows(self._slopes, self._size, base=index * float(self._size)))

    def _combined(self, weights: Iterable[float]) -> Vector:
        total = Vector((0.0,) * self._size)
        for index, weight in enumerate(weights):
            total = total.plus_scaled(self._slope(float(index)), float(weight)) if weight else total
        return total

    def _moved(self, slope: Vector) -> Motion:
        moved = iter(Vector(leaves(self.start)).plus_scaled(slope, self._problem.h))
        return mapped(lambda _: next(moved), self.start)

    def _slope_at(self, fraction: Real, state: Motion) -> tuple[Vector, Mask]:
        body, unit = self._problem.body, _normalised(state)
        loads, axes = self._problem.loads_at(fraction, unit), body.axes(unit.quaternion)
        rates = axes.T @ state.spin
        angular = body.damped_angular_acceleration(axes, loads, rates) - body.gyroscopic_term(rates)
        accelerations = body.damped_acceleration(loads.force, state.velocity), axes @ angular
        velocity, spin = select(body.columns.scalar("static"), (ZERO, ZERO), (state.velocity, state.spin))
        slope = Motion(
            velocity,
            rotation.rate_of_change(state.quaternion, spin),
            *select(body.columns.scalar("anchored"), (ZERO, ZERO), accelerations),
            loads.extra_rates,
        )
        return Vector(leaves(slope)), loads.massless

    def _error(self, end: Motion, *estimates: Vector) -> Real:
        """Return the length of the error, with each component as a share of its tolerance."""
        relative, absolute = self._memory.lookup(TOLERANCES, 2)
        pairs = zip(leaves(self.start), leaves(end), strict=True)
        weights = Vector(self._problem.h / (maximum(abs(a), abs(b)) * relative + absolute) for a, b in pairs)
        first, second, coarse = (x.dot(x) for x in (estimate.times(weights) for estimate in estimates))
        fine = first + second
        blend = fine + coarse * _THIRD_ORDER_WEIGHT
        return where(blend == 0, 0.0, fine / sqrt(blend) + (blend - blend))  # NaN if that overflows


def _normalised(state: Motion) -> Motion:
    return state._replace(quaternion=rotation.normalised(state.quaternion))


def dop853_step(problem: Problem) -> Solution:
    """Take one eighth-order step, and estimate its error."""
    return _Stages(problem).solve()
