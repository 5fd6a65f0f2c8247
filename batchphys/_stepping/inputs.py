"""Check the `inputs` of a call."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._formulas.steering import TURNS, VALUES, Input
from .._storage.arguments import USER_STATE
from .._storage.simulation import Simulation
from .._support import checks


class Inputs(NamedTuple):
    """What one call feeds to the user's state."""

    sources: tuple[Input, ...]
    arrays: dict[str, np.ndarray]


def checked_inputs(simulation: Simulation, inputs: Any, steps: int) -> Inputs | None:
    """Return the inputs of a call of `steps` steps that starts now, or None if there are none."""
    if inputs is None:
        return None
    if not isinstance(inputs, Mapping):
        raise TypeError(f"inputs must be a dict from names of state to arrays; got {type(inputs).__name__}")
    settable, bodies = simulation.settable_state(), simulation.bodies
    sources, arrays = [], {}
    for name, value in inputs.items():
        if name not in settable:
            raise ValueError(
                f"inputs must name state from add_state that has no derivative, here {list(settable)}; "
                f"got {name!r}"
            )
        for controller, (function, *_) in simulation.controllers.items():
            if any(output.key == USER_STATE + name for output in function.outputs):
                raise ValueError(f"inputs must not name {name!r}, which the controller {controller!r} sets")
        label, item = f"inputs[{name!r}]", settable[name]
        plan = checks.real_array(label, value, bodies.dtype)
        per_body = plan.shape[1:] == (bodies.count, *item)
        if not plan.ndim or not (per_body or plan.shape[1:] in (item, (1, *item))):
            shapes = (str(("T", *shape)).replace("'", "") for shape in ((bodies.count, *item), item))
            raise ValueError(
                f"{label} must have shape {', or '.join(shapes)} for all bodies alike; got {plan.shape}"
            )
        if not len(plan) or steps % len(plan):
            raise ValueError(
                f"{label} must have a number of rows that divides the {steps} steps; got {len(plan)}"
            )
        plan = np.ascontiguousarray(checks.require_finite(label, plan, len(item)))
        if len(plan) == 1 and not plan.flags.owndata:  # it may be a view of state that another input sets
            plan = plan.copy()
        source = Input(USER_STATE + name, per_body)
        width = len(bodies.fields[source.field].default)
        arrays[source.prefix + VALUES] = (
            plan.reshape(len(plan), bodies.count, width) if per_body else plan.ravel()
        )
        arrays[source.prefix + TURNS] = np.array([simulation.clock.steps, steps // len(plan)], float)
        sources.append(source)
    return Inputs(tuple(sources), arrays) if sources else None
