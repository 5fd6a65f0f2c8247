"""A run's derivatives by the names that users know."""

import warnings
from collections.abc import Iterable, Mapping
from inspect import currentframe
from traceback import walk_stack
from typing import Any

import numpy as np

from .._stepping.functions import Functions
from .._stepping.inputs import checked_inputs
from .._storage.arguments import USER_STATE
from .._storage.simulation import Simulation
from .._support import checks
from . import quantities
from .outset import Outset
from .quantities import ATTITUDES, BODY_RATES, Quantity, key_of, showing, shown_from
from .refusals import not_one_program, not_smooth
from .results import DerivativeWarning, Path
from .run import Rows, Run

_NOT_A_CAUSE = "To reach a parameter of a built-in model, give it the name of state from add_state"
_NOT_AN_EFFECT = "Parameters and inputs go in wrt"
_NOT_KEPT = "To weigh more of a body's state, name it in vjp's `of`"


class Sensitivity:
    """A run that has been made, what is asked of it, and with respect to what."""

    def __init__(
        self, call: str, simulation: Simulation, steps: Any, every: Any, inputs: Any, of: Any, wrt: Any
    ) -> None:
        steps, functions = checks.whole_number("steps", steps), Functions(simulation)
        every = max(steps, 1) if every is None else checks.whole_number("every", every, least=1)
        if steps % every:
            raise ValueError(f"every must divide the {steps} steps; got {every}")
        if cause := not_one_program(simulation, functions) or not_smooth(simulation):
            raise ValueError(f"{call} does not work with {cause}")
        fed = checked_inputs(simulation, inputs, steps)
        if fed and not steps:
            raise ValueError("steps must be at least 1 with inputs; got 0")
        self._given = {USER_STATE + name: np.shape(value) for name, value in (inputs or {}).items()}
        self._per_body = {source.field: source.per_body for source in fed.sources} if fed else {}
        causes, effects = quantities.causes(simulation), quantities.effects(simulation)
        self._effects = {name: x for name, x in effects.items() if x.fields[0] not in self._given}
        if wrt is None:
            wrt = [name for name, x in causes.items() if x.form != BODY_RATES]
        self.wrt = quantities.chosen("wrt", wrt, causes, _NOT_A_CAUSE)
        quantities.require_independent(list(self.wrt.values()))

        outset = self._outset = Outset(simulation, functions)
        if of is None:
            written = outset.program().written
            of = [name for name, x in self._effects.items() if not x.form and x.fields[0] in written]
        self.of = quantities.chosen("of", of, self._effects, _NOT_AN_EFFECT)
        self._starts = {name: x for name, x in self.wrt.items() if key_of(x) not in self._given}
        self._setting = quantities.setting(tuple((key_of(x), x.width) for x in self._starts.values()))
        framed = dict.fromkeys(field for x in self.of.values() if not x.event for field in x.fields)
        self._run = Run(outset, steps, every, fed, framed, [name for name, _ in self._setting.gives])
        self._times = outset.clock.time(np.arange(0.0, steps + 1, every))
        self._warn(
            self._run.end.get("failures", outset.stored("failures"))[0] > 0, "have failed, and stay frozen"
        )

    def path(self) -> Path:
        """Return the values of all that is asked for."""
        path = Path(times=self._times)
        for name, quantity in self.of.items():
            if quantity.form == ATTITUDES:  # a turn from the path's own attitude, which is what it gives
                name, quantity = (
                    name.removesuffix(ATTITUDES) + "quaternions",
                    Quantity((4,), *quantity[1:2], None, quantity.event),
                )
            fields: Mapping[str, Any] = self._fields_of(quantity)
            if quantity.form:
                fields = showing(quantity.form)(shown_from(quantity, fields, True))
            (components,) = fields.values()
            path[name] = self._shaped(components, quantity, self._leading(quantity))
        return path

    def _fields_of(self, quantity: Quantity) -> Rows:
        """Return the components first."""
        run = self._run
        return {x: run.end[x] if quantity.event else run.frames[x].swapaxes(0, 1) for x in quantity.fields}

    def _leading(self, quantity: Quantity) -> tuple[int, ...]:
        return (self._outset.count,) if quantity.event else (len(self._times), self._outset.count)

    def _shaped(self, components: Iterable[Any], quantity: Quantity, leading: tuple[int, ...]) -> np.ndarray:
        """Return a new array of shape (*leading, *item), in which each component is contiguous."""
        array = np.empty((quantity.width, *leading), self._outset.slot(quantity.fields[0]).dtype)
        for row, component in zip(array, components, strict=True):
            row[...] = component
        return np.moveaxis(array, 0, -1).reshape(*leading, *quantity.shape)

    def _start(self) -> dict[str, Any]:
        """Return the arguments of the chain from the causes to the fields."""
        outset = self._outset
        found: dict[str, Any] = {}
        for name, _ in self._setting.takes:
            if name == BODY_RATES:
                given = {"own": outset.stored("quaternions"), "spin": outset.stored("angular_velocities")}
                found |= showing(BODY_RATES)(given)
            elif name in (ATTITUDES, "h"):
                found[name] = np.zeros(3) if name == ATTITUDES else np.array([outset.clock.h])
            else:
                found[name] = outset.stored(name.removeprefix("stored ")).astype(np.float64)
        return found

    def pull(self, cotangents: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Return the gradient of a weighted sum of the path, for each cause."""
        gradients = self._pull(cotangents, False)
        for name, quantity in self.wrt.items():
            if not self._per_body.get(key_of(quantity), True):
                gradients[name] = gradients[name].sum(axis=1).reshape(self._given[key_of(quantity)])
        return gradients

    def _pull(self, cotangents: Mapping[str, Any], quietly: bool) -> dict[str, np.ndarray]:
        """An input has a gradient for each body here, even if they share it."""
        outset, run = self._outset, self._run
        kept = {name: x for name, x in self._effects.items() if x.event or run.frames.keys() >= set(x.fields)}
        of_frames: Rows = {}
        of_end: Rows = {}
        for name, quantity in quantities.chosen("the arguments of pull", cotangents, kept, _NOT_KEPT).items():
            for field, weights in self._of_fields(name, quantity, cotangents[name]).items():
                totals, weights = (of_end, weights.T) if quantity.event else (of_frames, weights)
                totals[field] = totals[field] + weights if field in totals else weights
        inputs = [key_of(x) for x in self.wrt.values() if key_of(x) in self._given]
        fields, turns = run.pull_back(of_frames, of_end, inputs)
        found = self._setting.pull_back(self._start(), fields, [key_of(x) for x in self._starts.values()])
        gradients, finite = {}, np.ones(outset.count, bool)
        for name, quantity in self.wrt.items():
            if (key := key_of(quantity)) in turns:
                gradients[name] = (
                    turns[key].swapaxes(1, 2).reshape(len(turns[key]), outset.count, *quantity.shape)
                )
                finite &= np.isfinite(turns[key].sum(axis=(0, 1)))
            else:
                gradients[name] = self._shaped(found[key], quantity, (outset.count,))
                finite &= np.isfinite(gradients[name].reshape(outset.count, quantity.width)).all(axis=1)
        if not quietly:
            self._warn_of_infinite(~finite)
        return gradients

    def _of_fields(self, name: str, quantity: Quantity, given: Any) -> Rows:
        """Return a quantity's cotangent as those of its fields: C-contiguous, with the components last."""
        leading, dtype = self._leading(quantity), self._outset.slot(quantity.fields[0]).dtype
        weights = checks.real_array(name, given, dtype)
        if weights.shape != (*leading, *quantity.shape):  # one that broadcast would weigh every frame
            raise ValueError(
                f"{name} must have the path's shape, {(*leading, *quantity.shape)}; got {weights.shape}"
            )
        weights = weights.reshape(*leading, quantity.width)
        if not quantity.form:
            return {quantity.fields[0]: np.ascontiguousarray(weights)}
        values, keys = (
            shown_from(quantity, self._fields_of(quantity), True),
            ("own", "spin")[: len(quantity.fields)],
        )
        found = showing(quantity.form).pull_back(values, {quantity.form: np.moveaxis(weights, -1, 0)}, keys)
        return {
            x: np.ascontiguousarray(found[key].to_array(), dtype)
            for x, key in zip(quantity.fields, keys, strict=True)
        }

    def blocks(self, with_frames: bool) -> dict[str, dict[str, np.ndarray]]:
        """Return the Jacobian of each effect for each cause: of the last frame, or `with_frames` of all."""
        columns = {name: self._columns(name) for name in self._starts}
        finite = np.ones(self._outset.count, bool)
        blocks: dict[str, dict[str, np.ndarray]] = {}
        for name, effect in self.of.items():
            fed = self._rows(name, with_frames) if len(self._starts) < len(self.wrt) else {}
            own = blocks[name] = {x: columns[x][name] if x in columns else fed[x] for x in self.wrt}
            missed = (
                np.isnan(self._run.end[self._effects[f"{effect.event}.times"].fields[0]][0])
                if effect.event
                else False
            )
            for cause, block in own.items():
                bodies = np.moveaxis(block, 0 if effect.event else 1, 0)
                finite &= np.isfinite(bodies).all(axis=tuple(range(1, bodies.ndim))) | missed
                bodies[missed] = np.nan
                own[cause] = block if effect.event or with_frames else block[-1]
        self._warn_of_infinite(~finite)
        return blocks

    def _columns(self, cause: str) -> dict[str, np.ndarray]:
        """Return the blocks of one cause, with one run for each of its components."""
        quantity, start, count = self.wrt[cause], self._start(), self._outset.count
        last = {field for x in self.of.values() if x.event for field in x.fields}
        found: dict[str, list[np.ndarray]] = {name: [] for name in self.of}
        for index in range(quantity.width):
            unit = [np.ones(count) if i == index else 0.0 for i in range(quantity.width)]
            tangents = self._setting.push_forward(start, {key_of(quantity): unit})
            frames, end = self._run.push_forward(
                {x: np.array([np.broadcast_to(z, count) for z in y]) for x, y in tangents.items()}, last
            )
            changes = end | {name: x.swapaxes(0, 1) for name, x in frames.items()}
            for name, effect in self.of.items():
                components: Any = changes[effect.fields[0]]
                if effect.form:
                    values = shown_from(effect, self._fields_of(effect), True)
                    (components,) = (
                        showing(effect.form).push_forward(values, shown_from(effect, changes, False)).values()
                    )
                found[name].append(self._shaped(components, effect, self._leading(effect)))
        return {name: np.stack(x, axis=-1).reshape(*x[0].shape, *quantity.shape) for name, x in found.items()}

    def _rows(self, name: str, with_frames: bool) -> dict[str, np.ndarray]:
        """Return an effect's blocks for the inputs, with one run backwards for each of its components."""
        effect, count = self.of[name], self._outset.count
        leading = self._leading(effect)
        frames = [()] if effect.event else [(i,) for i in range(leading[0])][0 if with_frames else -1 :]
        rows: dict[str, list[np.ndarray]] = {x: [] for x in self.wrt if x not in self._starts}
        for frame in frames:
            for index in np.ndindex(effect.shape):
                weights = np.zeros((*leading, *effect.shape))
                weights[(*frame, slice(None), *index)] = 1
                gradients = self._pull({name: weights}, True)
                for cause, found in rows.items():
                    found.append(gradients[cause].swapaxes(0, 1))
        blocks = {}
        for cause, found in rows.items():
            item = found[0].shape[1:]
            block = np.reshape(found, (len(frames), effect.width, count, *item)).swapaxes(1, 2)
            block = block.reshape(len(frames), count, *effect.shape, *item)
            blocks[cause] = block[0] if effect.event else block
        return blocks

    def _warn_of_infinite(self, bodies: np.ndarray) -> None:
        self._warn(
            bodies,
            "have derivatives that are not finite. Their motion or their weights may not be, or a function "
            "is steep there, as a square root is at zero",
        )

    def _warn(self, bodies: np.ndarray, what: str) -> None:
        if bodies.any():
            message = (
                f"{np.count_nonzero(bodies):,} of the bodies, the first in row {bodies.argmax()}, {what}"
            )
            inside = (
                x.f_globals.get("__name__", "").startswith("batchphys.")
                for x, _ in walk_stack(currentframe())
            )
            warnings.warn(message, DerivativeWarning, stacklevel=[*inside, False].index(False) + 1)
