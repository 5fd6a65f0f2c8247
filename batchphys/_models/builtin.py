"""How a built-in force model keeps its parameters with its bodies."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from .._formulas.algebra import Vector
from .._formulas.columns import Columns
from .._storage.arguments import USER_STATE
from .._storage.bodies import Bodies, Rows, count_of
from .._storage.selection import Where, select_rows
from .._support import checks
from .mark import Marked
from .state import Loads, State
from .traced import TracedFunction
from .tracing import Role, as_curve, trace_function

Parameter = Any  # an array, the name of a user's state, or (where a model says so) a function
Wrench = tuple[Vector | None, Vector | None]  # a force and a torque in world axes


class BuiltinModel:
    """A description of a force. A world attaches its own copy, so one description can serve many."""

    _name: ClassVar[str]  # files hold it
    _ends: ClassVar[tuple[str, ...]] = ("where",)  # the arguments that choose bodies
    _vectors: ClassVar[tuple[str, ...]] = ()  # the other parameters are scalars
    _signed: ClassVar[tuple[str, ...]] = ()  # the other scalars cannot be negative
    _may_be_function: ClassVar[str | None] = None  # and then runs in Python, unless it is marked
    _always_traced: ClassVar[tuple[str, ...]] = ()  # the other parameters that may be functions
    _gravitational: ClassVar[bool] = False
    _settings: Mapping[str, Any] = MappingProxyType({})  # what a file holds in place of functions of our own

    def __init__(self, *ends: Where, **parameters: Parameter) -> None:
        self._where = ends
        self._parameters = {name: self._checked(name, value) for name, value in parameters.items()}

    @classmethod
    def _item(cls, name: str) -> tuple[int, ...]:
        return (3,) if name in cls._vectors else ()

    def _checked(self, name: str, value: Parameter) -> Parameter:
        if isinstance(value, str) or (
            callable(value) and name in (self._may_be_function, *self._always_traced)
        ):
            return value
        if name in self._vectors or name in self._signed:
            return checks.per_body(name, value, self._item(name), None).copy()
        return checks.per_body_in_range(name, value, None).copy()

    def _role(self, name: str) -> Role:
        """Return how to trace a parameter that is a function."""
        return as_curve

    @staticmethod
    def _arguments_of(settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments that `_settings` stands for."""
        return dict(settings)

    @staticmethod
    def _wrenches(*ends: Columns, **parameters: Any) -> list[Wrench]:
        """Return the loads on the body at each end. It is a formula; vector parameters arrive as `Vector`.

        A function takes components, and returns a tuple of them.
        """
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {', '.join(self._parameters)}>"


class AttachedModel:
    """A built-in model in one world. It follows its bodies by their ids; with none, it acts on all."""

    def __init__(self, model: BuiltinModel, bodies: Bodies) -> None:
        self.source, self.kind, self._bodies = model, type(model), bodies
        self.parameters = dict(model._parameters)
        for name, value in self.parameters.items():
            state = bodies.fields.get(USER_STATE + value) if isinstance(value, str) else None
            if isinstance(value, str) and (state is None or state.shape != model._item(name)):
                raise ValueError(
                    f"{name} must name state of shape {model._item(name)} from add_state; got {value!r}"
                )
            untraced = callable(value) and not isinstance(value, TracedFunction)
            if isinstance(value, Marked) or (untraced and name in model._always_traced):
                self.parameters[name] = trace_function(
                    f"the {name} of {model._name}", value, model._role(name), bodies
                )
                if self.parameters[name].handles:
                    raise ValueError(f"{name} must not use a handle; choose the bodies with `where`")
        self._ids: np.ndarray | None = None
        self._membership = -1
        self._rows: list[Rows] = []
        if self.per_body() or len(model._where) > 1 or model._where[0] is not None:
            ends = [
                bodies.ids[select_rows(bodies, *end)] for end in zip(model._where, model._ends, strict=True)
            ]
            shape = checks.common_shape(
                **{name: ids.shape for name, ids in zip(model._ends, ends, strict=True)}
            )
            self._ids = np.array([np.broadcast_to(ids, shape) for ids in ends])
            if len(ends) == 2:
                pairs = self._ids.T
                checks.require_all(
                    "first and second", pairs[:, 0] != pairs[:, 1], pairs, "different bodies", 1
                )
            for name in self.per_body():
                value = checks.require_one_or_many(name, self.parameters[name], model._item(name), shape[0])
                self.parameters[name] = np.broadcast_to(value, shape + model._item(name))

    @property
    def fusible(self) -> bool:
        """Whether it can run in the kernel: it acts on each body alone, and calls no unmarked function."""
        functions = filter(callable, self.parameters.values())
        return len(self.kind._ends) == 1 and all(isinstance(value, TracedFunction) for value in functions)

    def came_from(self, model: Any) -> bool:
        """Say whether this is a world's copy of `model`."""
        return model is self.source

    def per_body(self) -> list[str]:
        """Return the parameters that have a value for each member."""
        arrays = {name: value for name, value in self.parameters.items() if isinstance(value, np.ndarray)}
        return [name for name, value in arrays.items() if value.ndim > len(self.kind._item(name))]

    def member_rows(self) -> np.ndarray | None:
        """Return the rows of the members, (ends, n), after forgetting those that have been removed."""
        if self._ids is None:
            return None
        ids = np.append(self._bodies.ids, -1)
        rows = self._bodies.ids.searchsorted(self._ids)
        alive = (ids[rows] == self._ids).all(axis=0)
        if not alive.all():
            self._ids = self._ids[:, alive]
            self.parameters.update({name: self.parameters[name][alive] for name in self.per_body()})
        return rows[:, alive]

    def __call__(self, state: State, loads: Loads) -> None:
        """Add the model's loads, by plain NumPy calls."""
        if self._membership != self._bodies.membership:
            members = self.member_rows()
            self._rows = [self._bodies.everyone] if members is None else [_compact(rows) for rows in members]
            self._membership = self._bodies.membership
        if count_of(self._rows[0]):
            ends = [state._instant(rows) for rows in self._rows]
            values = {name: self._value(name, state, ends[0]) for name in self.parameters}
            with np.errstate(all="ignore"):  # one body at a singularity must not trouble the rest
                for rows, wrench in zip(self._rows, self.kind._wrenches(*ends, **values), strict=True):
                    loads._add(rows, *wrench)

    def _value(self, name: str, state: State, first: Columns) -> Vector | np.ndarray | Callable[..., Any]:
        value, dtype = self.parameters[name], self._bodies.dtype
        if isinstance(value, TracedFunction):
            return lambda *arguments: value.on_rows(state, arguments)
        if callable(value):
            return lambda x: (_called(name, value, x),)
        if isinstance(value, str):
            return (
                first.vector(USER_STATE + value)
                if self.kind._item(name)
                else first.scalar(USER_STATE + value)
            )
        array = value.astype(dtype, copy=False)
        return Vector.of_columns(array) if self.kind._item(name) else array


def _called(name: str, function: Callable[..., Any], argument: np.ndarray) -> np.ndarray:
    values = checks.real_array(
        name, function(argument.copy()), argument.dtype
    )  # it may be the bodies' own row
    return checks.require_one_or_many(name, values, (), len(argument))


def _compact(rows: np.ndarray) -> Rows:
    consecutive = len(rows) and (np.diff(rows) == 1).all()
    return slice(int(rows[0]), int(rows[-1]) + 1) if consecutive else rows
