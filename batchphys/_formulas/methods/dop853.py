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
from ..._trace.ops import (
    Mask,
    Real,
    converted,
    count_up,
    leaves,
    mapped,
    maximum,
    multiply_add,
    select,
    sqrt,
    when,
    where,
)
from .. import rotation
from ..algebra import ZERO, Vector
from ..transform import Motion
from .problem import Problem, Solution

TOLERANCES = "tolerances"  # a table: the relative one, and the absolute one
_STAGES, _WITH_DENSE, _DENSE_TERMS = 12, 16, 7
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

    The published estimate vanishes if a load has a corner at certain places in the step, and is then too
    small by any factor. The two are never small together.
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
        self._size = len(leaves(problem.start))
        self._slopes = Scratch("stage slopes", _WITH_DENSE * self._size)
        self._zeros = Vector((self._memory.trace.symbol(0.0),) * self._size)

    def solve(self) -> Solution:
        """Take the step."""
        self._memory.write(self._slopes, self._zeros)
        massless = self._take(0, _STAGES)
        end, error = self._end_and_error()
        end = _normalised(end)
        first, rates = self._slope(0.0), slice(len(end.position) + len(end.quaternion), None)
        slopes = Vector((*first[rates], *(first + self._slope(_STAGES - 1.0))[rates]))
        return Solution(end, slopes=slopes, massless=massless, error=error, dense=self)

    def complete(self) -> None:
        """Take the further stages that `at` needs."""
        self._take(_STAGES, _WITH_DENSE)

    def at(self, fraction: Real, h: Real) -> Motion:
        """Return the state part of the way, to seventh order."""
        x = converted(fraction, self._memory.trace.dtype)

        def weight(index: Real) -> Real:
            total = 0.0
            terms = self._memory.lookup("dense", _DENSE_TERMS, base=index * float(_DENSE_TERMS))
            for order, term in reversed(list(enumerate(terms))):
                total = (total + term) * (1.0 - x if order % 2 else x)
            return total

        return _normalised(self._moved(self._sum(_WITH_DENSE, weight)))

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
        return count_up(count, lambda i, total: total.plus_scaled(self._slope(i), weight(i)), self._zeros)

    def _slope(self, index: Real) -> Vector:
        return Vector(self._memory.read_rows(self._slopes, self._size, base=index * float(self._size)))

    def _moved(self, slope: Vector) -> Motion:
        return self._as_motion(Vector(leaves(self._problem.start)).plus_scaled(slope, self._problem.h))

    def _as_motion(self, components: Iterable[Real]) -> Motion:
        remaining = iter(components)
        return mapped(lambda _: next(remaining), self._problem.start)

    def _slope_at(self, fraction: Real, state: Motion) -> tuple[Vector, Mask]:
        body, unit = self._problem.body, _normalised(state)
        loads = self._problem.loads_at(fraction, unit)
        velocity, spin = select(body.columns.scalar("static"), (ZERO, ZERO), (state.velocity, state.spin))

        def turning() -> tuple[Vector, Vector]:
            axes = body.axes(unit.quaternion)
            rates = axes.T @ spin
            angular = body.damped_angular_acceleration(axes, loads, rates) - body.gyroscopic_term(rates)
            return rotation.rate_of_change(state.quaternion, spin), axes @ angular

        # Many bodies in orbit are points, for which this is most of the work. A NaN must get through.
        turns = sum(map(abs, (*spin, *loads.torque, *loads.body_torque))) != 0
        turn, angular = when(turns, turning, (Vector((0.0,) * 4), ZERO))
        accelerations = body.damped_acceleration(loads.force, velocity), angular
        accelerations = select(body.columns.scalar("anchored"), (ZERO, ZERO), accelerations)
        return Vector(leaves((velocity, turn, accelerations, loads.extra_rates))), loads.massless

    def _end_and_error(self) -> tuple[Motion, Real]:
        """Return the end, and the length of the error with each component as a share of its tolerance."""
        memory, tableau, h = self._memory, _tableau(), self._problem.h
        relative, absolute = memory.lookup(TOLERANCES, 2)
        rows = np.array([tableau.stages[_STAGES, :_STAGES], *tableau.errors])
        used = np.flatnonzero(rows.any(axis=0)).tolist()
        ends, squares = [], Vector((0.0,) * len(tableau.errors))
        for component, start in enumerate(
            leaves(self._problem.start)
        ):  # one by one, so that it stays in registers
            slopes = Vector(memory.read(self._slopes, stage * self._size + component) for stage in used)
            change, *errors = (slopes.dot(weights) for weights in rows[:, used].tolist())
            ends.append(multiply_add(change, h, start))
            shares = Vector(errors) * (h / (maximum(abs(start), abs(ends[-1])) * relative + absolute))
            squares = Vector(map(multiply_add, shares, shares, squares))
        fine, coarse = squares[0] + squares[1], squares[2]
        blend = fine + coarse * _THIRD_ORDER_WEIGHT
        error = where(blend == 0, 0.0, fine / sqrt(blend) + (blend - blend))  # NaN if that overflows
        return self._as_motion(ends), error


def _normalised(state: Motion) -> Motion:
    return state._replace(quaternion=rotation.normalised(state.quaternion))


def dop853_step(problem: Problem) -> Solution:
    """Take one eighth-order step, and estimate its error."""
    return _Stages(problem).solve()
