"""Run a user's function of the state, outside a step."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._backends import kernel_type
from .._backends.kernel import Kernel
from .._formulas import kernels
from .._formulas.columns import trace_fields
from .._formulas.instant import Fused, Setter
from .._models.captures import Fingerprint
from .._models.traced import TracedFunction
from .._models.tracing import as_observation, trace_function
from .._storage.simulation import Simulation

_MOST_KEPT = 16  # functions; tracing one again takes a few milliseconds


@dataclasses.dataclass
class _Entry:
    fingerprint: Any
    function: TracedFunction
    kernel: Kernel | None = None


class Evaluator:
    """Keeps the traces of recent functions for as long as their code and what they capture stay the same."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._fingerprint = Fingerprint()
        self._entries: list[_Entry] = []
        self._valid_for: Any = None
        self._time = np.zeros(1)

    def evaluate(self, function: Callable[..., Any]) -> Any:
        """Return an array, or a tuple or a dict of them."""
        simulation = self._simulation
        bodies, entry = simulation.bodies, self._entry(function)
        if self._valid_for != (bodies.version, simulation.threads):
            self._valid_for = (bodies.version, simulation.threads)
            for stale in self._entries:
                stale.kernel = None
        kernel = entry.kernel = entry.kernel or self._kernel(entry.function)
        bodies.reads += 1
        self._time[0] = simulation.clock.time()
        results, names = {}, []
        for index, (key, item, kind) in enumerate(entry.function.outputs):
            array = results[key] = np.empty((bodies.count, *item), bool if kind == "b" else bodies.dtype)
            names.append(kernels.output_name(index))
            kernel.bind(names[-1], array.reshape(bodies.count, math.prod(item)))
        kernel.run(bodies.count)
        kernel.unbind(*names)
        for key, _, kind in entry.function.outputs:
            if kind == "i":
                results[key] = _whole(results[key])
        if None in results:
            return results[None]
        by_key = {key: array for (_, key), array in results.items()}
        return by_key if next(iter(results))[0] is dict else tuple(by_key.values())

    def _entry(self, function: Callable[..., Any]) -> _Entry:
        fingerprint = self._fingerprint.of(function)
        for entry in self._entries:
            if entry.fingerprint == fingerprint:
                return entry
        culprit = f"the function {getattr(function, '__name__', type(function).__name__)!r}"
        reads = {bodies: bodies.reads for bodies in self._fingerprint.worlds}
        with self._simulation.occupied():
            entry = _Entry(
                fingerprint, trace_function(culprit, function, as_observation, self._simulation.bodies)
            )
        if all(
            bodies.reads == before for bodies, before in reads.items()
        ):  # or it holds a world's old values
            self._entries = [entry, *self._entries[: _MOST_KEPT - 1]]
        return entry

    def _kernel(self, function: TracedFunction) -> Kernel:
        simulation = self._simulation
        bodies, widths = simulation.bodies, tuple(width for _, width in function.widths)
        arrays, mass_models = {**bodies.arrays, **function.arrays("own ", bodies), "time": self._time}, []
        for index, model in enumerate(simulation.mass_models.values()):
            mass_models.append(Setter(Fused(model.formula, f"mass {index} ", ""), model.widths))
            arrays.update(model.arrays(f"mass {index} ", bodies))
        (program,) = trace_fields(
            kernels.evaluate, bodies.layout(), Fused(function.formula, "own ", ""), widths, tuple(mass_models)
        ).programs
        return kernel_type(simulation.backend)(program, simulation.threads).bind_all(arrays)


def _whole(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        row = np.argwhere(~np.isfinite(values))[0, 0]
        raise ValueError(f"the result must be whole numbers; row {row} is {values[row].tolist()}")
    return values.astype(np.int64)
