"""Say, by name, what a run has that cannot be differentiated, or cannot leave for JAX."""

from .._models.builtin import AttachedModel
from .._models.traced import TracedFunction
from .._stepping.functions import Functions
from .._storage.simulation import Simulation


def not_one_program(simulation: Simulation, functions: Functions) -> str | None:
    """Return what keeps a step from being one traced program of each body alone."""
    bodies = simulation.bodies
    if simulation.collisions:
        return "collisions"
    if simulation.joints:
        return "joints"
    for model in functions.forcing.models:
        if isinstance(model, str):
            attached = simulation.models[model].function
            if isinstance(attached, AttachedModel) and len(attached.kind._ends) > 1:
                return f"springs between bodies, such as the force model {model!r}"
            return _unmarked(f"the force model {model!r}")
    for name, derivative in simulation.user_state.items():
        if derivative and not isinstance(derivative, TracedFunction):
            return _unmarked(f"the derivative of {name!r}")
    for name, event in simulation.events.items():
        if event.function and not isinstance(event.function, TracedFunction):
            return _unmarked(f"the event {name!r}")
    if (
        bodies.read("kinematic") & (bodies.read("has_target") | bodies.read("target_velocities").any(axis=1))
    ).any():
        return (
            "the targets of kinematic bodies, or with velocities that such bodies are about to lose; give "
            "them linear and angular velocities with world.set instead"
        )
    return None


def not_smooth(simulation: Simulation) -> str | None:
    """Return what such a program has that no derivative follows."""
    acting = [name for name, event in simulation.events.items() if event.function and event.action]
    causes = {
        "contact with planes; a terminal event can end a flight instead": simulation.planes,
        "contact with terrain or obstacles": simulation.has_triangles,
        "sleep; set world.sleeping = False": simulation.sleep,
        'the method Adaptive; use "rk4"': simulation.integrator.controls_error,
        f"actions, such as that of the event {''.join(acting[:1])!r}": acting,
    }
    return next((cause for cause, present in causes.items() if present), None)


def _unmarked(culprit: str) -> str:
    return f"unmarked functions, such as {culprit}; mark it with bp.jit"
