"""What force models and the derivatives of the user's state give at one stage of a step."""

from typing import NamedTuple

from . import rotation
from .algebra import ZERO, Vector
from .body import Loads
from .columns import TracedColumns
from .transform import MOTION_FIELDS, Motion

STAGE = "stage_"  # the prefix of the arrays that force models read
MODEL_LOADS = ("model_forces", "model_torques", "model_body_forces", "model_body_torques")
EXTRA_RATES = "extra_rates"


class Forcing(NamedTuple):
    """What a world's steps have to ask for."""

    pauses: bool
    extra_fields: tuple[str, ...]  # the user's state that has a derivative

    def loads(self, columns: TracedColumns, fraction: float, motion: Motion) -> Loads:
        """Return what acts on a body in this state, `fraction` of the way through a step."""
        if not self.pauses:
            return Loads(ZERO, ZERO)
        memory = columns.memory
        for name, values in zip((*MOTION_FIELDS, "extra"), motion, strict=True):
            memory.write(STAGE + name, values)
        memory.pause(fraction, (*MODEL_LOADS, EXTRA_RATES))
        loads = model_loads(motion.quaternion, *(Vector(memory.read_rows(name, 3)) for name in MODEL_LOADS))
        return loads._replace(extra_rates=Vector(memory.read_rows(EXTRA_RATES, len(motion.extra))))


def model_loads(
    quaternion: Vector, force: Vector, torque: Vector, body_force: Vector, body_torque: Vector
) -> Loads:
    """Sum what force models gave in world axes and in body axes."""
    axes = rotation.matrix(quaternion)
    return Loads(axes.add_product(force, body_force), axes.add_product(torque, body_torque))
