"""Eccentric orbits about a point mass, in units where mu is 1: by Kepler, batchphys, SciPy and heyoka.

Each integrator is a function of the orbits and a tolerance. It returns a run, which gives the end positions.
"""

import numpy as np
from scipy.integrate import DOP853
from scipy.spatial.transform import Rotation

import batchphys as bp

KEPLER_ITERATIONS = 20  # Newton's, from pi, reach rounding in about ten at these eccentricities


class Orbits:
    """With `in_step` they differ only in orientation, so that one step size suits them all."""

    def __init__(self, count, periods, in_step=False):
        random, spread = np.random.default_rng(0), 0 if in_step else 1
        self.duration = 2 * np.pi * periods
        self.semimajor_axes = 1 + spread * random.uniform(-0.2, 0.2, count)
        self.eccentricities = 0.9 + spread * random.uniform(-0.01, 0.01, count)
        self.mean_anomalies = np.pi + spread * random.uniform(-np.pi, np.pi, count)
        self.orientations = Rotation.from_quat(random.normal(size=(count, 4)))
        self.start = np.hstack(self.at(0)).T.copy()  # shape (6, N)

    def at(self, time):
        """Positions and velocities, from Kepler's equation."""
        a, e = self.semimajor_axes, self.eccentricities
        mean = (self.mean_anomalies + time / a**1.5) % (2 * np.pi)
        eccentric = np.full_like(mean, np.pi)
        for _ in range(KEPLER_ITERATIONS):
            eccentric -= (eccentric - e * np.sin(eccentric) - mean) / (1 - e * np.cos(eccentric))
        cos, sin, squash = np.cos(eccentric), np.sin(eccentric), np.sqrt(1 - e * e)
        positions = a * [cos - e, squash * sin, 0 * e]
        velocities = [-sin, squash * cos, 0 * e] / (np.sqrt(a) * (1 - e * cos))
        return self.orientations.apply(positions.T), self.orientations.apply(velocities.T)

    def errors(self, positions):
        """The worst distance from the true end, and the median."""
        return np.quantile(np.linalg.norm(positions - self.at(self.duration)[0], axis=1), (1, 0.5))


def with_batchphys(orbits, tolerance):
    method = bp.Adaptive(tolerance, tolerance)
    world = bp.World(method=method, fixed_dt=orbits.duration, gravity=(0, 0, 0), backend="numba", threads=1)
    world.add(positions=orbits.start[:3].T, linear_velocities=orbits.start[3:].T)
    world.add_force_model(bp.CentralGravity(mu=1))
    start = world.copy()

    def run():
        world.set(like=(start, None))
        world.step(progress=False)
        return world.positions

    return run


def with_scipy(orbits, tolerance):
    """One system, with a contiguous row for each component. The bare solver keeps no path."""
    half = orbits.start.size // 2

    def slope(_, state):
        positions, slopes = state[:half].reshape(3, -1), np.empty_like(state)
        squares = np.einsum("in,in->n", positions, positions)
        squares *= np.sqrt(squares)
        slopes[:half] = state[half:]
        np.multiply(positions, np.divide(-1, squares, out=squares), out=slopes[half:].reshape(3, -1))
        return slopes

    def run():
        solver = DOP853(slope, 0, orbits.start.ravel(), orbits.duration, rtol=tolerance, atol=tolerance)
        while solver.status == "running":
            solver.step()
        return solver.y[:half].reshape(3, -1).T

    return run


def with_heyoka(orbits, tolerance):
    """Taylor's method in batch mode, where each lane has its own steps. It is compiled before the run."""
    import heyoka

    variables = heyoka.make_vars("x", "y", "z", "u", "v", "w")
    pull = -(heyoka.sum([x**2 for x in variables[:3]]) ** -1.5)
    system = list(zip(variables, [*variables[3:], *(pull * x for x in variables[:3])], strict=True))
    count, size = orbits.start.shape[1], heyoka.recommended_simd_size()  # wider batches gain nothing
    # Orbits of like period take like numbers of steps, so few lanes wait. The last batch is padded.
    batches = np.resize(np.argsort(orbits.semimajor_axes), (-(-count // size), size))
    starts = orbits.start[:, batches].swapaxes(0, 1).copy()
    solver = heyoka.taylor_adaptive_batch(system, starts[0], tol=tolerance, fast_math=True)

    def run():
        positions = np.empty((count, 3))
        for rows, start in zip(batches, starts, strict=True):
            solver.set_time(0.0)
            solver.state[:] = start
            solver.propagate_until(orbits.duration)
            positions[rows] = solver.state[:3].T
        return positions

    return run
