"""The names that derivatives go by, and how those quantities are tied to the fields that a step has."""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._formulas import rotation
from .._formulas.algebra import Vector
from .._formulas.body import decay_rate, gyroscopic_ratios, retention
from .._formulas.columns import Widths, by_name
from .._formulas.transform import MOTION_FIELDS
from .._formulas.watches import event_field
from .._storage.arguments import USER_STATE
from .._storage.simulation import Simulation
from .._trace.function import Function, constants
from .._trace.operations import WIDE
from .._trace.ops import leaves, select
from .._trace.symbols import Trace

ATTITUDES, BODY_RATES = "attitudes", "body_rates"
PARAMETERS = ("masses", "inertias", "linear_damping", "angular_damping", "gravity_scale")
Fields = dict[str, Vector]


class Quantity(NamedTuple):
    """Something that each body has."""

    shape: tuple[int, ...]
    fields: tuple[str, ...]  # that it is made from; the first is its own, unless it is a `form` of them
    form: str | None = None
    event: str | None = None

    @property
    def width(self) -> int:
        """Its number of components."""
        return math.prod(self.shape)


def _of_state(
    simulation: Simulation, field_of: Callable[[str], str], event: str | None
) -> dict[str, Quantity]:
    quaternions, spins = field_of("quaternions"), field_of("angular_velocities")
    found = {
        ATTITUDES: Quantity((3,), (quaternions,), ATTITUDES, event),
        BODY_RATES: Quantity((3,), (quaternions, spins), BODY_RATES, event),
    }
    for name in simulation.state_fields():  # the user's state hides a form of the same name
        shape = simulation.bodies.fields[name].shape
        found[name.removeprefix(USER_STATE)] = Quantity(shape, (field_of(name),), None, event)
    return found


def causes(simulation: Simulation) -> dict[str, Quantity]:
    """Return all that a derivative can be taken with respect to."""
    fields = simulation.bodies.fields
    return _of_state(simulation, str, None) | {x: Quantity(fields[x].shape, (x,)) for x in PARAMETERS}


def effects(simulation: Simulation) -> dict[str, Quantity]:
    """Return all that a derivative can be taken of."""
    found = _of_state(simulation, str, None)
    for event in (name for name, entry in simulation.events.items() if entry.function):
        own = _of_state(simulation, functools.partial(event_field, event), event)
        own["times"] = Quantity((), (event_field(event, "times"),), None, event)
        found |= {f"{event}.{name}": quantity for name, quantity in own.items()}
    return found


def chosen(argument: str, names: Any, known: Mapping[str, Quantity], remedy: str) -> dict[str, Quantity]:
    """Return those of one name or several, or say what is wrong."""
    if not isinstance(names, Collection):
        raise TypeError(f"{argument} must be a name or a list of names; got {names!r}")
    names = [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in names if not isinstance(name, str) or name not in known] or not names:
        got = unknown[0] if names else names  # type: ignore[index]
        raise ValueError(f"{argument} must be among {list(known)}; got {got!r}. {remedy}")
    return {name: known[name] for name in names}


class Chain:
    """A small function between named rows, whose derivatives are worked out in NumPy."""

    def __init__(self, formula: Callable[[Fields], Fields], widths: Widths) -> None:
        trace = Trace(WIDE)
        results = formula({name: Vector(trace.argument(WIDE) for _ in range(size)) for name, size in widths})
        self.takes, self.gives = widths, tuple((name, len(x)) for name, x in results.items())
        self.function = Function(trace, leaves(tuple(results.values())))

    def __call__(self, values: Mapping[str, Any]) -> Fields:
        """Return its results."""
        with np.errstate(all="ignore"):
            return by_name(self.gives, self.function(constants, _flat(self.takes, values, 0.0)))

    def push_forward(self, values: Mapping[str, Any], tangents: Mapping[str, Any]) -> Fields:
        """Return how its results change. What has no tangent is held."""
        with np.errstate(all="ignore"):
            arguments = (_flat(self.takes, x, 0.0) for x in (values, tangents))
            return by_name(self.gives, self.function.push_forward(constants, *arguments)[1])

    def pull_back(
        self, values: Mapping[str, Any], cotangents: Mapping[str, Any], wanted: Collection[str]
    ) -> Fields:
        """Return the gradients of some of its arguments."""
        totals = _flat(self.takes, {name: (0.0,) * size for name, size in self.takes if name in wanted}, None)
        with np.errstate(all="ignore"):
            arguments = _flat(self.takes, values, 0.0), _flat(self.gives, cotangents, 0.0)
            found = by_name(self.takes, self.function.pull_back(constants, *arguments, totals))
        return {name: found[name] for name in wanted}


def _flat(widths: Widths, values: Mapping[str, Any], missing: Any) -> list[Any]:
    return [x for name, size in widths for x in (values[name] if name in values else (missing,) * size)]


def derived_fields(given: Fields, held: Any) -> Fields:
    """Return the fields that follow from the parameters among those `given`, as storage works them out."""
    found = {}
    if "inertias" in given:  # a body that is `held` may have none
        found["gyroscopic_ratios"] = gyroscopic_ratios(select(held, Vector((1.0,) * 3), given["inertias"]))
    if "linear_damping" in given:
        rates = found["decay_rates"] = Vector(
            map(decay_rate, (*given["linear_damping"], *given["angular_damping"]))
        )
        found["retention"] = Vector(retention(rate, given["h"][0]) for rate in rates)
    return found


@functools.lru_cache(maxsize=64)
def setting(names: Widths) -> Chain:
    """Return the chain from some causes to the fields that `World.set` would write for them.

    It also takes what else it needs of a body as it is, with "stored " before the names of those.
    """
    causes = dict(names)
    needed: dict[str, int] = {}
    if causes.keys() & {"quaternions", ATTITUDES, BODY_RATES}:
        needed |= {"quaternions": 4, "stored quaternions": 4}
    if causes.keys() & {"masses", "inertias"}:
        needed |= {"masses": 1, "inertias": 3, "anchored": 1, "inertia_from_shape": 1, "stored masses": 1}
    if causes.keys() & {"linear_damping", "angular_damping"}:
        needed |= {"linear_damping": 1, "angular_damping": 1, "h": 1}

    def formula(given: Fields) -> Fields:
        found = {name: given[name] for name in causes if name not in (ATTITUDES, BODY_RATES)}
        if "quaternions" in needed:
            turn = rotation.exp(given[ATTITUDES]) if ATTITUDES in causes else rotation.IDENTITY
            # The run starts from the stored one, which a write to the live array may have scaled.
            start = rotation.normalised(given["quaternions"]) * given["stored quaternions"].length()
            found["quaternions"] = rotation.multiply(start, turn)
        if BODY_RATES in causes:
            found["angular_velocities"] = rotation.matrix(found["quaternions"]) @ given[BODY_RATES]
        held = "anchored" in needed and given["anchored"][0] > 0
        if "masses" in needed:
            follows = (given["inertia_from_shape"][0] > 0) & ~held
            scale = given["masses"][0] / given["stored masses"][0]
            found["inertias"] = select(follows, given["inertias"] * scale, given["inertias"])
        found |= derived_fields(given | found, held)
        return {
            name: x
            for name, x in found.items()
            if not name.endswith("_damping") or name.startswith(USER_STATE)
        }

    return Chain(formula, tuple((causes | needed).items()))


@functools.cache
def showing(form: str) -> Chain:
    """Return the chain from a quaternion and a spin to a form of them. A turn is from "nominal"."""

    def formula(given: Fields) -> Fields:
        if form == ATTITUDES:
            return {form: rotation.log(rotation.multiply(rotation.conjugate(given["nominal"]), given["own"]))}
        return {form: rotation.matrix(given["own"]).T @ given["spin"]}

    return Chain(formula, (("own", 4), ("spin", 3), ("nominal", 4)))


def shown_from(quantity: Quantity, fields: Mapping[str, Any], nominal: bool) -> dict[str, Any]:
    """Return the arguments of `showing` for some values of a form's fields, or for their changes."""
    found = dict(zip(("own", "spin"), (fields[name] for name in quantity.fields), strict=False))
    return found | ({"nominal": found["own"]} if nominal else {})


def key_of(quantity: Quantity) -> str:
    """Return what a cause is called in `setting`."""
    return quantity.form or quantity.fields[0]


def require_independent(wrt: Sequence[Quantity]) -> None:
    """Raise if two causes are the same thing, so that neither could be held while the other changes."""
    if {BODY_RATES, MOTION_FIELDS[3]} <= set(map(key_of, wrt)):
        raise ValueError(
            "wrt must not have both body_rates and angular_velocities, since one of them is held"
        )
