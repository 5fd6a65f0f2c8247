"""A world's step as a pure function of JAX's arrays. It is imported only when JAX is wanted."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._formulas.columns import by_name
from .._formulas.watches import event_field
from .._stepping.functions import Functions
from .._storage.arguments import USER_STATE
from .._storage.simulation import LOADS, Simulation
from .._trace.dependence import doubtful, surely_used
from .._trace.nodes import Form, Scratch
from .._trace.operations import WIDE
from .jax_replay import JaxReplay, canonical
from .outset import Outset
from .quantities import PARAMETERS, Chain, derived_fields
from .refusals import not_one_program, not_smooth

STEPS = "steps"
_DERIVED = ("gyroscopic_ratios", "decay_rates", "retention")
State = dict[str, Any]


def exported(simulation: Simulation) -> tuple[State, Callable[[State], State]]:
    """Return the state of a world that is claimed, and its step."""
    functions = Functions(simulation)
    if cause := not_one_program(simulation, functions) or (
        simulation.has_triangles and "terrain or obstacles"
    ):
        raise ValueError(f"to_jax does not work with {cause}")
    if canonical(WIDE) != WIDE and (simulation.bodies.dtype == WIDE or simulation.integrator.controls_error):
        raise ValueError(
            'to_jax needs jax.config.update("jax_enable_x64", True) for a world in float64 or with '
            "Adaptive, or JAX would round it to float32"
        )
    stepper = _JaxStep(Outset(simulation, functions), _names(simulation), not_smooth(simulation))
    return stepper.state(), jax.jit(stepper)


def _names(simulation: Simulation) -> dict[str, str]:
    """Return the keys of the fields that users know by another name than their own."""
    names = {USER_STATE + name: name for name in simulation.user_state}
    for event in simulation.events:
        own = simulation.event_fields(event)
        names |= {event_field(event, name): f"{event}.{name.removeprefix(USER_STATE)}" for name in own}
    return names


class _JaxStep:
    """Its state has what a step changes, and every parameter that a gradient may be taken for."""

    def __init__(self, outset: Outset, names: Mapping[str, str], rough: str | None) -> None:
        self._outset, self._rough = outset, rough
        program = self._program = outset.program((), (*LOADS, "gravity_scale", *_DERIVED))
        own = (name for name in outset.fields if name in program.written or name.startswith(USER_STATE))
        fields = dict.fromkeys((*own, *PARAMETERS, *sorted(LOADS)))
        taken = {STEPS, *(names[name] for name in fields if name in names)}
        # The user's state keeps its name, even if a field of our own has that too.
        self._keys = {name: names.get(name, f"_{name}" if name in taken else name) for name in fields}
        self._steps = f"_{STEPS}" if STEPS in self._keys.values() else STEPS
        self._whole = {
            node.detail.name: node.dtype
            for node in program.block.walk()
            if node.op in (Form.READ, Form.WRITE) and (node.base or isinstance(node.detail.name, Scratch))
        }
        # The loads on a body that is anchored, and its acceleration, may be anything.
        used = () if outset.stored("anchored").any() else surely_used(program.block, (), all_take=True)
        self._doubtful = None if rough else doubtful(program.block, used)
        widths = (("inertias", 3), ("linear_damping", 1), ("angular_damping", 1), ("h", 1), ("anchored", 1))
        self._deriving = Chain(lambda given: derived_fields(given, given["anchored"][0] > 0), widths)
        self.__name__ = "step"

    def state(self) -> State:
        outset = self._outset
        state = {key: self._shaped(name, jnp.asarray(self._stored(name))) for name, key in self._keys.items()}
        return state | {self._steps: jnp.asarray(outset.clock.steps, canonical(np.dtype(np.int64)))}

    def _stored(self, name: str) -> np.ndarray:
        return self._outset.stored(name).astype(canonical(self._outset.slot(name).dtype))

    def _shaped(self, name: str, components: Any) -> Any:
        return components.T.reshape(self._outset.count, *self._outset.fields[name].shape)

    def _components(self, state: State, name: str) -> Any:
        key, (_, width, dtype), count = self._keys[name], self._outset.slot(name), self._outset.count
        shape = (count, *self._outset.fields[name].shape)
        if key not in state or jnp.shape(state[key]) != shape:
            got = jnp.shape(state[key]) if key in state else "none"
            raise ValueError(
                f"state must have {key!r} of shape {shape}; got {got}. For many worlds, use jax.vmap"
            )
        return jnp.asarray(state[key], canonical(dtype)).reshape(count, width).T

    def __call__(self, state: State) -> State:
        """Return the state after one step."""
        if unknown := sorted(state.keys() - {self._steps, *self._keys.values()}):
            raise ValueError(
                f"state must have only the keys that to_jax gave, or the step would ignore {unknown}"
            )
        if not self._rough:
            return self._step(state)
        step = jax.custom_jvp(self._step)

        @step.defjvp
        def refuse(*_: Any) -> Any:
            raise ValueError(f"the derivatives of a step from to_jax do not work with {self._rough}")

        return step(state)

    def _step(self, state: State) -> State:
        outset, program = self._outset, self._program
        fields = {name: self._components(state, name) for name in self._keys}
        fields |= self._derived(fields, state[self._steps])
        fields |= {x: self._stored(x) for x in program.arrays.keys() & outset.fields.keys() - fields.keys()}
        rows: dict[Hashable, Any] = {}
        for name, dtype in self._whole.items():
            zeros = (name.rows, outset.count) if isinstance(name, Scratch) else None
            rows[name] = jnp.zeros(zeros, canonical(dtype)) if zeros else jnp.asarray(fields[name])
        rows |= {(name, i): x for name in fields.keys() - rows.keys() for i, x in enumerate(fields[name])}
        replay = self._replay(rows, state[self._steps], self._doubtful)
        replay.run_apart(program)

        def after(name: str) -> Any:
            if name in self._whole:
                return replay.rows[name]
            return jnp.stack(
                [jnp.broadcast_to(replay.rows[name, i], outset.count) for i in range(len(fields[name]))]
            )

        changed = {
            key: self._shaped(name, after(name))
            for name, key in self._keys.items()
            if name in program.written
        }
        return state | changed | {self._steps: state[self._steps] + 1}

    def _replay(self, rows: dict[Hashable, Any], steps: Any, unsure: Any) -> JaxReplay:
        outset = self._outset
        return JaxReplay(outset.tables, rows, outset.count, jnp.asarray(steps), unsure, outset.most_passes)

    def _derived(self, fields: Mapping[str, Any], steps: Any) -> dict[str, Any]:
        """Work out here what storage would, so that gradients reach the inertias and the damping."""
        chain, outset = self._deriving, self._outset
        given = {**fields, "h": [outset.clock.h], "anchored": outset.stored("anchored")}
        arguments = [jnp.asarray(x, canonical(WIDE)) for name, _ in chain.takes for x in given[name]]
        results = self._replay({}, steps, ()).run(chain.function.block, arguments)
        return by_name(chain.gives, (x.astype(canonical(outset.dtype)) for x in results))
