"""What force models and the derivatives of the user's state give at one stage of a step."""

import itertools
from typing import NamedTuple

from .._trace.ops import Real
from . import rotation
from .algebra import Vector
from .body import Loads
from .columns import TracedColumns
from .instant import Fused, Instant
from .mass import MassModels, instant_in_step
from .transform import MOTION_FIELDS, Motion

STAGE = "stage_"  # the prefix of the arrays that Python reads in a pause
MODEL_LOADS, EXTRA_RATES = "model_loads", "extra_rates"
NO_SUMS = (0.0,) * 12  # the force and the torque in world axes, then in body axes


class Request(NamedTuple):
    """What Python is to do in a pause."""

    fraction: float
    models: tuple[str, ...]
    from_zero: bool  # or else from the sums that the kernel has written
    derivatives: bool


class Forcing(NamedTuple):
    """A world's force models, derivatives and mass models. Those that are not fused run in Python."""

    models: tuple[Fused | str, ...]  # or its name
    extra_fields: tuple[str, ...]  # the user's state that has a derivative
    derivatives: tuple[Fused | None, ...]
    mass_models: MassModels

    @property
    def pauses(self) -> bool:
        """Whether anything runs in Python."""
        return self._has_python_models or None in self.derivatives

    @property
    def _has_python_models(self) -> bool:
        return any(isinstance(model, str) for model in self.models)

    def instant(self, columns: TracedColumns, motion: Motion, fraction: Real) -> Instant:
        """Return the body in this state, `fraction` of the way through the step."""
        return instant_in_step(
            columns, columns.by_field(motion, self.extra_fields), fraction, self.mass_models
        )

    def loads(self, columns: TracedColumns, instant: Instant, fraction: Real, own_attitude: bool) -> Loads:
        """Return what acts on a body at an instant, `fraction` of the way through the step.

        `own_attitude` says that the method has the same attitude, so a torque can stay in body axes.
        """
        memory, motion = columns.memory, instant.motion(self.extra_fields)
        if self.pauses:
            for name, values in zip((*MOTION_FIELDS, "extra"), motion, strict=True):
                memory.write(STAGE + name, values)

        sums: tuple[Real, ...] = NO_SUMS
        owed = None in self.derivatives
        for in_python, run in itertools.groupby(self.models, lambda model: isinstance(model, str)):
            if in_python:
                if sums is not NO_SUMS:
                    memory.write(MODEL_LOADS, sums)
                memory.pause(Request(fraction, tuple(map(str, run)), sums is NO_SUMS, owed), _FILLED)
                sums, owed = memory.read_rows(MODEL_LOADS, len(sums)), False
            else:
                for model in run:
                    sums = model(memory, instant, sums)  # type: ignore[operator]
        if owed:
            memory.pause(Request(fraction, (), False, True), _FILLED)

        rates: list[Real] = []
        for name, derivative in zip(self.extra_fields, self.derivatives, strict=True):
            rows = range(len(rates), len(rates) + columns.width(name))
            rates += (
                derivative(memory, instant) if derivative else [memory.read(EXTRA_RATES, i) for i in rows]
            )
        loads = model_loads(motion.quaternion, sums, own_attitude and not self._has_python_models)
        return loads._replace(extra_rates=Vector(rates), massless=instant.massless)


_FILLED = (MODEL_LOADS, EXTRA_RATES)


def model_loads(quaternion: Vector, sums: tuple[Real, ...], keep_body_torque: bool = False) -> Loads:
    """Add up what force models gave in world axes and in body axes."""
    force, torque, body_force, body_torque = (Vector(sums[i : i + 3]) for i in range(0, len(sums), 3))
    axes = rotation.matrix(quaternion)
    if keep_body_torque:
        return Loads(axes.add_product(force, body_force), torque, body_torque=body_torque)
    return Loads(axes.add_product(force, body_force), axes.add_product(torque, body_torque))
