"""What an accelerometer at each centre of mass would read."""

import numpy as np

from .._formulas import rotation
from .._formulas.algebra import ZERO, Vector
from .._formulas.body import Body
from .._formulas.forcing import model_loads
from .._joints.readings import forces_on_bodies
from .._models.calls import call_model
from .._models.masses import state_at
from .._models.state import State
from .._storage import planes
from .._storage.simulation import Simulation
from .._trace.ops import select
from .stages import load_sums

_being_read: set[Simulation] = set()


def specific_forces(simulation: Simulation) -> np.ndarray:
    """Return acceleration minus gravity, in body axes, (N, 3)."""
    bodies = simulation.bodies
    state = state_at(simulation)
    columns = state._instant()
    body, motion = Body(columns, Vector(simulation.gravity.tolist())), columns.motion()
    felt, unfelt = (
        _modelled_force(simulation, state, motion.quaternion, gravitational)
        for gravitational in (False, True)
    )
    if "forces" in simulation.pending | simulation.acted:
        felt += columns.vector("forces")
    felt += Vector(planes.contact_wrench(simulation)[:, :3].T)
    if simulation.joints:
        felt += forces_on_bodies(simulation)
    with np.errstate(all="ignore"):  # static bodies have no mass
        felt, unfelt = (select(body.mass > 0, force * (1 / body.mass), ZERO) for force in (felt, unfelt))
        damping = motion.velocity * np.nan_to_num(body.linear_decay, neginf=0)
        free, supported = felt + damping, -(body.gravity + unfelt)
        held = simulation.held()
        reading = Vector(
            select(held | lock, *pair) for lock, *pair in zip(body.linear_locks, supported, free, strict=True)
        )
        return (rotation.matrix(motion.quaternion).T @ reading).to_array().astype(bodies.dtype)


def _modelled_force(simulation: Simulation, state: State, quaternion: Vector, gravitational: bool) -> Vector:
    sums, loads = load_sums(simulation)
    if simulation in _being_read:
        raise RuntimeError(
            "a force model cannot read specific_forces, which depend on it; read them between steps"
        )
    try:
        _being_read.add(simulation)
        with simulation.occupied():
            for name, model in simulation.models.items():
                if model.gravitational == gravitational:
                    call_model(name, model.function, state, loads)
    finally:
        _being_read.discard(simulation)
    with np.errstate(all="ignore"):
        return model_loads(quaternion, tuple(sums[:, : len(state)])).force
