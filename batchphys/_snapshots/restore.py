"""Build a world from a snapshot, which may come from a damaged or forged file."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._formulas import solids
from .._formulas.stopping import Failure
from .._formulas.transform import MOTION_FIELDS
from .._models import adding
from .._models.builtin import AttachedModel
from .._models.catalogue import BUILTIN_MODELS
from .._models.marking import require_all_marked
from .._models.traced import TracedFunction
from .._storage import arguments, changes, contacts, filters, planes, scenery
from .._storage.events import checked_event
from .._storage.fields import FIELDS, field
from .._storage.lineage import NOT_IN_WHOLE, WHOLE_ROWS, Split, whole_rows
from .._storage.options import METHODS, Collisions, Sleep
from .._storage.selection import Group
from .._storage.simulation import LOADS, ControllerEntry, ModelEntry, Simulation
from .._support import checks
from .._support.archives import expect_array
from .joints import restore_joints
from .meshes import take_meshes
from .snapshot import CONTACT_ENDS, CONTACT_VALUES, Functions, Snapshot, array_names, handle_key

# For each argument of `load`: the header's list, and the key in each entry that says whether it had one.
_FUNCTION_LISTS = {
    "force_models": ("force_models", "function"),
    "derivatives": ("state", "function"),
    "events": ("events", "function"),
    "controllers": ("controllers", "function"),
    "actions": ("events", "action"),
    "mass_models": ("mass_models", "function"),
}
_CHECKED = [name for name in FIELDS if name in arguments.ARGUMENTS and name not in MOTION_FIELDS]


def world_options(header: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `World`. The saved back end is kept if it can run here."""
    options = header["options"]
    method = dict(options["method"])
    backend = checks.one_of("backend", header["backend"], ("numpy", "numba"))
    return {
        **{name: options[name] for name in ("fixed_dt", "gravity", "interpolation", "dtype")},
        "method": METHODS[checks.one_of("method", method.pop("name"), METHODS)](**method),
        "sleeping": False if options["sleeping"] is None else Sleep(**options["sleeping"]),
        "collisions": "collisions" in options and Collisions(**options["collisions"]),
        "joint_substeps": options.get("joint_substeps"),
        "backend": "auto" if backend == "numba" else backend,
        "threads": header["threads"],
    }


def check_functions(header: Mapping[str, Any], functions: Functions) -> None:
    """Raise unless exactly the functions that the world had are given again, or dropped on purpose."""
    faults = []
    for argument, (key, had_one) in _FUNCTION_LISTS.items():
        needed, given = (
            [entry["name"] for entry in header.get(key, ()) if entry.get(had_one)],
            functions[argument],
        )
        if missing := [name for name in needed if name not in given]:
            faults.append(f"pass {argument}={{{', '.join(f'{name!r}: ...' for name in missing)}}}")
        if unknown := [name for name in given if name not in needed]:
            faults.append(f"{argument} has {unknown}, but the saved ones are {needed}")
    if faults:
        raise ValueError(
            f"a file cannot hold your own functions, so they must be given again: {'; '.join(faults)}. "
            "None in place of a function leaves it out"
        )


def fill(simulation: Simulation, snapshot: Snapshot) -> None:
    """Put a snapshot's contents into a new, empty world."""
    header, functions, arrays = snapshot.header, snapshot.functions, dict(snapshot.arrays)
    count = checks.whole_number("count", header["count"])
    _declare(simulation, header, functions)
    if snapshot.scenery:
        scenery.add(simulation, *snapshot.scenery)
    simulation.meshes = take_meshes(arrays, checks.whole_number("meshes", header["meshes"]))
    if simulation.has_scenery:
        planes.require_can_land(simulation, simulation.meshes)
    _add_bodies(simulation, arrays, count)
    simulation.pending = frozenset(
        checks.one_of("pending", name, sorted(LOADS)) for name in header["pending"]
    )
    simulation.acted = LOADS.intersection(simulation.bodies.arrays) - simulation.pending
    if not simulation.pending.issubset(simulation.bodies.arrays):
        raise ValueError(f"it lacks the pending {header['pending']}")
    _set_clock(simulation, header["clock"])
    restore_joints(simulation, header, arrays)
    if simulation.couples_bodies and CONTACT_ENDS in arrays:
        ends = expect_array(arrays, CONTACT_ENDS, np.int64, (None, 4))
        values = expect_array(arrays, CONTACT_VALUES, simulation.bodies.dtype, (len(ends), None))
        contacts.restore(simulation, ends, values)
        del arrays[CONTACT_ENDS], arrays[CONTACT_VALUES]
    for name, ranges in header["groups"].items():
        simulation.groups[name] = Group(simulation.bodies, _checked_ranges(name, ranges, count), name)
    for index, description in enumerate(header["force_models"]):
        _add_model(simulation, description, _take_under(arrays, f"force_models/{index}/"), functions)
    _ready_functions(simulation, header, functions)
    if arrays:
        raise ValueError(f"it holds arrays that its header does not account for: {sorted(arrays)[:5]}")


def _checked_ranges(name: str, ranges: Any, count: int) -> list[tuple[int, int]]:
    bounds = [
        (checks.whole_number("groups", start), checks.whole_number("groups", stop)) for start, stop in ranges
    ]
    if (np.diff([0, *np.ravel(bounds), count]) < 0).any():
        raise ValueError(f"the group {name!r} must be rising rows of {count} bodies; it is {ranges}")
    return bounds


def _ready_functions(simulation: Simulation, header: Mapping[str, Any], functions: Functions) -> None:
    """Trace the functions that were given again, and give all that are traced their handles here."""
    bodies, saved = simulation.bodies, header.get("handles", {})

    def rehomed(role: str, name: str, function: Any) -> Any:
        if not isinstance(function, TracedFunction):
            return function
        keys = itertools.takewhile(saved.__contains__, (handle_key(role, name, i) for i in itertools.count()))
        rows = [saved[key] for key in keys]
        if len(function.handles) not in (0, len(rows)):  # it was not this function that was saved
            rows = [handle._row_ranges() for handle in function.handles]
        return function.with_handles(
            tuple(Group(bodies, _checked_ranges(name, x, bodies.count), None) for x in rows)
        )

    for name, model in simulation.models.items():
        function = adding.force_model(name, model.function, bodies, any_handles=True)
        simulation.models[name] = model._replace(function=rehomed("force_models", name, function))
    for name, event in simulation.events.items():
        function = adding.event(name, event.function, bodies, any_handles=True)
        action = event.action and rehomed(
            "actions", name, adding.action(name, event.action, simulation, True)
        )
        simulation.events[name] = event._replace(function=rehomed("events", name, function), action=action)
    traced = adding.traced_derivatives(simulation.user_state, bodies, can_wait=True, any_handles=True)
    for name, function in {**simulation.user_state, **traced}.items():
        simulation.user_state[name] = rehomed("derivatives", name, function)
    for entry in header.get("controllers", ()):
        name = checks.label("controller", entry["name"], simulation.controllers)
        if function := functions["controllers"].get(name):
            simulation.controllers[name] = ControllerEntry(
                rehomed("controllers", name, adding.controller(name, function, simulation, any_handles=True)),
                checks.whole_number("every", entry["every"], least=1),
                checks.whole_number("first_step", entry["first_step"]),
            )
    for entry in header.get("mass_models", ()):
        name = checks.label("mass model", entry["name"], simulation.mass_models)
        if function := functions["mass_models"].get(name):
            function = adding.mass_model(name, function, simulation, any_handles=True)
            simulation.mass_models[name] = rehomed("mass_models", name, function)
    require_all_marked(simulation)


def _declare(simulation: Simulation, header: Mapping[str, Any], functions: Functions) -> None:
    """Make the fields while there are no bodies, so that no size is trusted before its array is seen."""
    bodies = simulation.bodies
    for entry in header["state"]:
        name = checks.label("state", entry["name"], simulation.user_state)
        simulation.user_state[name] = functions["derivatives"].get(name)
        default = checks.stacked("default", entry["default"], (), bodies.dtype)
        bodies.declare(arguments.USER_STATE + name, field(default, always=True))
    if simulation.collisions:
        filters.require_not_hidden(simulation.user_state)
    for entry in header["events"]:
        name = checks.label("event", entry["name"], simulation.events)
        direction = int(checks.number("direction", entry["direction"], least=-1, most=1))
        options = entry["terminal"], direction, entry.get("repeat", False), entry.get("delay", 0.0)
        simulation.events[name] = checked_event(bodies, *options, acts="action" in entry)._replace(
            function=functions["events"].get(name), action=functions.get("actions", {}).get(name)
        )
        if entry["terminal"]:
            bodies.allocate("stopped")
    simulation.declare_event_fields()
    for level, entry in enumerate(header.get("splits", ())):
        simulation.splits.append(_checked_split(entry))
        bodies.declare(whole_rows(level), WHOLE_ROWS)
    if header["planes"]:
        planes.add(simulation, *(planes.checked_plane(**plane) for plane in header["planes"]))


def _checked_split(entry: Mapping[str, Any]) -> Split:
    parts = checks.whole_number("splits", entry["parts"], least=1)
    has = [checks.whole_number("splits", index) for index in entry["has"]]
    if not (has and has == sorted(set(has)) and has[-1] < parts):
        raise ValueError(f"splits must name some parts of a world; got {entry}")
    return Split(checks.label("splits", entry["whole"], ()), parts, has)


def _check_whole_rows(name: str, rows: np.ndarray) -> None:
    """Merging keeps the order of a part's bodies, which its contacts depend on, only if these rise."""
    known = rows[: np.count_nonzero(rows != NOT_IN_WHOLE)]
    checks.require_all(name, np.diff(known, prepend=NOT_IN_WHOLE) > 0, known, "rising rows, and then -1")


def _add_bodies(simulation: Simulation, arrays: dict[str, np.ndarray], count: int) -> None:
    bodies, values = simulation.bodies, {}
    for name, key in array_names(simulation).items():
        saved = bodies.fields[name]
        if saved.always or key in arrays:
            values[name] = expect_array(arrays, key, saved.dtype(bodies.dtype), (count, *saved.shape))
            del arrays[key]
            bodies.allocate(name)
    bodies.append(count, values)

    # The state may hold NaN, as it could in the saved world. Parameters never can.
    read = bodies.read
    for name in filter(values.__contains__, _CHECKED):
        arguments.ARGUMENTS[name][0](name, values[name], count, bodies.dtype)
    arguments.check_inertia("inertias", read("inertias"), read("masses"), read("kinematic"))
    changes.check_method_allows(simulation.integrator, values)
    checks.require_all(
        "failures", np.isin(read("failures"), [0, *Failure]), read("failures"), "known failures"
    )
    for name in map(whole_rows, range(len(simulation.splits))):
        _check_whole_rows(name, read(name))
    kinds, sizes, axes = read("shape_kinds"), read("shape_sizes"), read("principal_axes")
    if "principal_axes" in values:
        checks.require_all(
            "principal_axes", np.abs(np.square(axes).sum(axis=1) - 1) < 1e-5, axes, "of unit length", 1
        )
    if "shape_kinds" in values:
        checks.require_all("shape_kinds", np.isin(kinds, range(solids.MESH + 1)), kinds, "known kinds")
        positive = (np.isfinite(sizes) & (sizes > 0)).all(axis=1)
        checks.require_all("shape_sizes", positive | (kinds == solids.POINT), sizes, "positive", 1)
        listed = np.isin(read("shape_meshes"), range(len(simulation.meshes)))
        checks.require_all(
            "shape_meshes", listed | (kinds != solids.MESH), read("shape_meshes"), "saved meshes"
        )
    for name, value in arguments.derived(values, read, bodies.dtype).items():
        bodies.write(name, bodies.everyone, value)
    if "target_velocities" not in values and bodies.varies(
        "kinematic"
    ):  # version 1 never used their velocities
        changes.end_velocities(bodies, bodies.everyone)


def _set_clock(simulation: Simulation, saved: Mapping[str, Any]) -> None:
    clock = simulation.clock
    clock.tally[0] = checks.whole_number("steps", saved["steps"])
    clock.base_steps = checks.whole_number("base_steps", saved["base_steps"])
    clock.base_error = checks.number("base_error", saved["base_error"])
    clock.h = checks.positive_number("h", saved["h"])
    clock.warned = checks.flag("warned", saved["warned"])
    for name in ("base", "remainder", "lag", "dropped_time"):
        setattr(clock, name, checks.number(name, saved[name], least=0))
    if clock.base_steps > clock.steps:
        raise ValueError(f"base_steps must be at most steps; got {clock.base_steps} and {clock.steps}")


def _add_model(
    simulation: Simulation,
    description: Mapping[str, Any],
    arrays: dict[str, np.ndarray],
    functions: Functions,
) -> None:
    name = checks.label("force model", description["name"], simulation.models)
    function = functions["force_models"].get(name)
    if description["builtin"] is not None and (function or not description["function"]):
        kind = BUILTIN_MODELS[checks.one_of("builtin", description["builtin"], BUILTIN_MODELS)]
        arguments: dict[str, Any] = {**_take_under(arrays, "parameters/"), **description["from_state"]}
        arguments.update(kind._arguments_of(description.get("settings", {})))
        if function:
            arguments.update(
                _by_parameter(name, function, description.get("functions", [kind._may_be_function]))
            )
        if "rows" in arrays:
            arguments.update(
                zip(kind._ends, expect_array(arrays, "rows", np.int64, (len(kind._ends), None)), strict=True)
            )
        function = AttachedModel(kind(**arguments), simulation.bodies)
    if isinstance(function, Mapping):
        raise TypeError(f"force_models[{name!r}] must be a function; got {function!r}")
    if function:
        simulation.models[name] = ModelEntry(
            function, checks.flag("gravitational", description["gravitational"])
        )


def _by_parameter(name: str, given: Any, parameters: list[Any]) -> Mapping[str, Any]:
    """Return a built-in model's functions. If it had only one, that needs no name."""
    named = given if isinstance(given, Mapping) else {parameters[0]: given}
    if named.keys() != set(parameters):
        wanted = ", ".join(f"{parameter!r}: ..." for parameter in parameters)
        raise ValueError(f"force_models[{name!r}] must be the functions {{{wanted}}}; got {given!r}")
    return named


def _take_under(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {key.removeprefix(prefix): arrays.pop(key) for key in list(arrays) if key.startswith(prefix)}
