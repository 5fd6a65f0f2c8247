"""Quantities that follow from the state. Each is a new array."""

import numpy as np

from .._formulas.body import Body
from .._models.state import State
from .._stepping.accelerometer import specific_forces
from .._storage.bodies import StoredColumns
from .base import WorldBase


class WorldMeasuring(WorldBase):
    """The part of `World` that measures. A body that is not finite reads so, and raises no warning."""

    __slots__ = ()

    @property
    def kinetic_energies(self) -> np.ndarray:
        """Of translation and rotation together, in joules, shape (N,)."""
        columns = StoredColumns(self._simulation.bodies)
        with np.errstate(all="ignore"):
            return Body(columns).kinetic_energy(columns.motion())

    @property
    def linear_momenta(self) -> np.ndarray:
        """In kg m/s, world axes, shape (N, 3)."""
        read = self._simulation.bodies.read
        with np.errstate(all="ignore"):
            return read("linear_velocities") * read("masses")[:, None]

    @property
    def angular_momenta(self) -> np.ndarray:
        """About each body's own centre of mass, in kg m^2/s, world axes, shape (N, 3)."""
        columns = StoredColumns(self._simulation.bodies)
        motion = columns.motion()
        with np.errstate(all="ignore"):
            return Body(columns).inertia_times(motion.quaternion, motion.spin).to_array()

    @property
    def body_rates(self) -> np.ndarray:
        """Angular velocities in body axes, as a gyro reads them, in rad/s, shape (N, 3)."""
        return State(self._simulation.bodies, self.time, {}).body_rates

    @property
    def specific_forces(self) -> np.ndarray:
        """What an accelerometer at the centre of mass reads, in m/s^2, body axes, shape (N, 3).

        It is acceleration minus gravity: zero in free fall, and g upwards at rest. It counts force models and
        damping as they are now, the last step's contact, and the applied forces that are pending or, if none
        are, those of the last step. A body that steps do not move reads as one at rest.
        """
        return specific_forces(self._simulation)
