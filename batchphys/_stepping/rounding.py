"""Notice when a float32 world rounds slow motion away. docs/methods.md gives the rule in words."""

import numpy as np

from .._storage.simulation import Simulation

_LOST_SHARE = 0.02  # of a body's motion; a low orbit at 100 Hz loses a quarter of that
_LOST_SPEED = 1e-3  # m/s; above the jitter of a body at rest or held by a controller
_LOST_COASTING_SPEED = 1e-5  # m/s, for a distant body that nothing pushes, and so has no jitter
_FAR = 100.0  # m; any nearer, a body that is being pushed is taken to be settling
_LASTING_STEPS = 64  # a body that is slow for fewer, as at the top of a throw, loses next to nothing
_BLOCK = 8192  # bodies; the temporary arrays then stay in the cache
_STEPS_BETWEEN_LOOKS = 512  # a look costs a few steps of many bodies, or a few calls of `step` for a few


class RoundingWarning(RuntimeWarning):
    """In a float32 world, a body is too slow for its distance from the origin, and loses motion."""


class RoundingWatch:
    """Looks at both ends of a call now and then. Edits bring the next look forward."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self.due = self.due_after_edit = 0  # counts of the clock's steps
        self._gap = 1

    def before(self, h: float) -> tuple[int, np.ndarray, np.ndarray | None]:
        """Return what `after` needs from the start of a call."""
        simulation = self._simulation
        bodies = simulation.bodies
        velocities = bodies.arrays["linear_velocities"][:, : bodies.count].copy()
        return simulation.clock.steps, velocities, self._suspects(h)

    def after(self, h: float, start: tuple[int, np.ndarray, np.ndarray | None]) -> str | None:
        """Return the warning, if one is due."""
        simulation = self._simulation
        bodies, now = simulation.bodies, simulation.clock.steps
        # A control loop edits before every step, and must not pay for a look each time.
        self._gap = min(2 * self._gap, _STEPS_BETWEEN_LOOKS) if simulation.edited else 1
        self.due, self.due_after_edit = now + _STEPS_BETWEEN_LOOKS, now + self._gap // 2
        simulation.edited = False
        then, first, early = start
        last = bodies.arrays["linear_velocities"]
        for suspects, own, other in ((early, first, last), (self._suspects(h), last, first)):
            if suspects is not None and now > then:
                rows = suspects[0].astype(np.intp)
                if message := self._judge(rows, suspects[1:], own[:, rows], other[:, rows], h, now - then):
                    return message
        return None

    def _suspects(self, h: float) -> np.ndarray | None:
        """Return the rows and then the positions, (4, n), of the bodies that may be losing motion."""
        bodies = self._simulation.bodies
        if not bodies.count:
            return None
        positions = bodies.arrays["positions"][:, : bodies.count]
        worst = float(np.finfo(np.float32).eps) / 2 / h  # the most speed lost for each metre of distance
        near = min(_FAR, _LOST_SPEED / worst)
        if -near < float(positions.min()) and float(positions.max()) < near:  # a NaN goes on
            return None
        velocities, found = bodies.arrays["linear_velocities"][:, : bodies.count], []
        for start in range(0, bodies.count, _BLOCK):
            part = np.s_[:, start : start + _BLOCK]
            speeds = np.abs(velocities[part])
            with np.errstate(all="ignore"):
                slow = speeds < np.abs(positions[part]) * (worst / _LOST_SHARE)
            found.append(start + (slow & (speeds > _LOST_COASTING_SPEED)).any(axis=0).nonzero()[0])
        rows = np.concatenate(found)
        rows = rows[~(bodies.read("anchored", rows) | bodies.read("stopped", rows))]
        return np.vstack((rows, positions[:, rows]), dtype=np.float64) if len(rows) else None

    def _judge(
        self,
        rows: np.ndarray,
        positions: np.ndarray,
        own: np.ndarray,
        other: np.ndarray,
        h: float,
        steps: int,
    ) -> str | None:
        """Judge bodies by their `own` velocities at one end of a call, and those at the `other`."""
        simulation = self._simulation
        with np.errstate(all="ignore"):
            aim = positions + np.multiply(own, h, dtype=np.float64)
            lost, far = np.abs(aim.astype(np.float32) - aim) / h, np.abs(positions) >= _FAR
            # Along an axis with no force, the loss builds up however fast the body falls along another.
            held = simulation.bodies.read("touching", rows) | simulation.bodies.read("restrained", rows)
            coasting = (own == other) & ~held & (not simulation.models)
            speeds = np.where(coasting, np.abs(own), np.linalg.norm(own, axis=0))
            lasting = np.abs(other - own) * _LASTING_STEPS <= np.abs(own) * steps
            least = np.where(far & coasting, _LOST_COASTING_SPEED, _LOST_SPEED)
            losing = (far | coasting) & lasting & (lost > least) & (lost > _LOST_SHARE * speeds)
        if not losing.any():
            return None
        index, axis = np.argwhere(losing.T)[0]
        position, speed = positions[axis, index], abs(own[axis, index])
        spacing = np.spacing(np.float32(abs(position)))
        return (
            f"float32 is rounding motion away: row {rows[index]} moves {speed * h:.3g} m a step along "
            f"{'XYZ'[axis]}, but positions near {position:.6g} m are {spacing:.3g} m apart, so that motion "
            f'is off by {lost[axis, index] / speed:.0%}. Use dtype="float64", move the origin nearer to the '
            "bodies, or take longer steps. This world will not warn again."
        )
