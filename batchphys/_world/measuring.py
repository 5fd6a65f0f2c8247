"""Quantities that follow from the state. Each is a new array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._formulas import instant
from .._formulas.body import Body
from .._formulas.columns import Columns
from .._models.mark import checked
from .._models.masses import present_columns, state_at
from .._models.state import State
from .._stepping.accelerometer import specific_forces
from .base import WorldBase


class WorldMeasuring(WorldBase):
    """The part of `World` that measures. A body that is not finite reads so, and raises no warning."""

    __slots__ = ()

    @property
    def kinetic_energies(self) -> np.ndarray:
        """Of translation and rotation together, in joules, shape (N,)."""
        columns = present_columns(self._simulation)
        with np.errstate(all="ignore"):
            return Body(columns).kinetic_energy(columns.motion())

    @property
    def linear_momenta(self) -> np.ndarray:
        """In kg m/s, world axes, shape (N, 3)."""
        state = state_at(self._simulation)
        with np.errstate(all="ignore"):
            return state.linear_velocities * state.masses[:, None]

    @property
    def angular_momenta(self) -> np.ndarray:
        """About each body's own centre of mass, in kg m^2/s, world axes, shape (N, 3)."""
        columns = present_columns(self._simulation)
        motion = columns.motion()
        with np.errstate(all="ignore"):
            return Body(columns).inertia_times(motion.quaternion, motion.spin).to_array()

    @property
    def body_rates(self) -> np.ndarray:
        """Angular velocities in body axes, as a gyro reads them, in rad/s, shape (N, 3)."""
        return self._work_out(instant.body_rates)

    @property
    def body_velocities(self) -> np.ndarray:
        """Linear velocities in body axes, in m/s, shape (N, 3)."""
        return self._work_out(instant.body_velocity)

    @property
    def matrices(self) -> np.ndarray:
        """Attitudes as matrices from body to world, whose columns are the body's axes, shape (N, 3, 3)."""
        return self._work_out(instant.attitude_matrix)

    @property
    def specific_forces(self) -> np.ndarray:
        """What an accelerometer at the centre of mass reads, in m/s^2, body axes, shape (N, 3).

        It is acceleration minus gravity: zero in free fall, and g upwards at rest. It counts force models and
        damping as they are now, the last step's contact, and the applied forces that are pending or, if none
        are, those of the last step. A body that steps do not move reads as one at rest.
        """
        return specific_forces(self._simulation)

    def evaluate(self, function: Callable[[State], Any]) -> Any:
        """Work out a function of the state, such as an observation or a reward, in one compiled pass.

        It is traced as if marked with `jit`, and again only when a number or an array that it captures has
        changed. That compiles nothing.

        Parameters
        ----------
        function : callable
            ``function(state)`` returns an array of shape (N, ...), or a tuple or a dict of them.

        Returns
        -------
        ndarray, or tuple or dict of ndarray
            New and C-contiguous. Floats have the world's dtype.
        """
        self._simulation.require_idle("evaluate")
        return self._evaluator.evaluate(checked("function", function))

    def _work_out(self, formula: Callable[[Columns], Any]) -> np.ndarray:
        return State(self._simulation.bodies, self.time, {})._work_out(formula)
