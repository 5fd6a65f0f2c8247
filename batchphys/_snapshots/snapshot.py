"""Take a snapshot of a world. docs/saving.md describes it; a change here is a new format version."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._formulas.watches import event_field
from .._models.builtin import AttachedModel
from .._models.traced import TracedFunction
from .._storage import contacts
from .._storage.arguments import USER_STATE
from .._storage.claims import READING, Use, with_claim
from .._storage.clock import Clock
from .._storage.events import EventEntry
from .._storage.fields import FIELDS, FILTERS
from .._storage.scenery import Scenery, scenery_of
from .._storage.simulation import LOADS, ModelEntry, Simulation
from .joints import JOINTS, put_batches, saved_batches
from .meshes import has_compounds, mesh_arrays

KIND, VERSION = "world", 5
CONTACT_ENDS, CONTACT_VALUES = "contacts/ends", "contacts/values"
_SINCE_VERSION_2 = {
    f"bodies/{name}"
    for name in ("contact_accelerations", "impact_speeds", "target_velocities", "failures", "stop_times")
}
_SINCE_VERSION_3 = {f"bodies/{name}" for name in FILTERS}
_LIVE = ("bodies/", f"{JOINTS}/")  # the arrays that steps and edits write to
_COPY = Use("save, copy or split the world", READING)
_Result = TypeVar("_Result")

# By the arguments of `World.load`, then by name: a function, None, or a built-in model's dict of functions.
Functions = dict[str, dict[str, Any]]


class Snapshot(NamedTuple):
    """Bodies appear as rows, not ids. The arrays may be views of a live world."""

    header: dict[str, Any]  # what JSON can hold
    arrays: dict[str, np.ndarray]
    functions: Functions
    scenery: Scenery = ()  # the very objects, so that copies and parts share them and their tables

    @property
    def has_collisions(self) -> bool:
        """Whether its bodies collide with each other."""
        return "collisions" in self.header["options"]

    def body_field(self, name: str) -> np.ndarray:
        """Return an array under "bodies/", or else that field's default for every body."""
        if f"bodies/{name}" in self.arrays:
            return self.arrays[f"bodies/{name}"]
        field = FIELDS[name]
        default = np.array(field.default, field.dtype(np.dtype(self.header["options"]["dtype"])))
        return np.broadcast_to(default.reshape(field.shape), (self.header["count"], *field.shape))


def version_of(snapshot: Snapshot) -> int:
    """Return the oldest format that holds a world, so that as many releases as possible can open it."""
    header, arrays = snapshot.header, snapshot.arrays
    # Without collisions, only joints make a part list its rows. They may have been removed since.
    if (
        JOINTS in header
        or "joint_substeps" in header["options"]
        or ("splits" in header and not snapshot.has_collisions)
    ):
        return 5
    if snapshot.scenery:
        return 4
    if "collisions" in header["options"] or not _SINCE_VERSION_3.isdisjoint(arrays) or has_compounds(arrays):
        return 3
    newer = (
        header.get("controllers"),
        header.get("mass_models"),
        header["options"]["method"]["name"] == "adaptive",
        any("repeat" in event or "action" in event for event in header["events"]),
        any("settings" in model or "functions" in model for model in header["force_models"]),
        not _SINCE_VERSION_2.isdisjoint(arrays),
    )
    return 2 if any(newer) else 1


def handle_key(role: str, name: str, index: int) -> str:
    """Return the key in the header's "handles" of one that a traced function captured."""
    return f"{role}/{index}/{name}"


def array_names(simulation: Simulation) -> dict[str, str]:
    """Return the key of each saved field. Events go by number, since a name may not suit a file."""
    names = {name: f"bodies/{name}" for name, field in simulation.bodies.fields.items() if field.saved}
    names.update({USER_STATE + name: f"bodies/state/{name}" for name in simulation.user_state})
    for index, event in enumerate(simulation.events):
        for kept in simulation.event_fields(event):
            names[event_field(event, kept)] = f"bodies/events/{index}/{kept.replace(USER_STATE, 'state/')}"
    return names


def take(simulation: Simulation) -> Snapshot:
    """Return everything about a world, in arrays that later steps and edits leave alone."""

    def copied(snapshot: Snapshot) -> Snapshot:
        own = {key: x.copy("K") if key.startswith(_LIVE) else x for key, x in snapshot.arrays.items()}
        return snapshot._replace(arrays=own)

    return lend(simulation, copied)


def lend(simulation: Simulation, use: Callable[[Snapshot], _Result]) -> _Result:
    """Call `use` with a snapshot that copies no array. Meanwhile nothing can step or edit the world."""
    return with_claim(simulation.claims, _COPY, lambda: use(_view(simulation)), (), {})


def _view(simulation: Simulation) -> Snapshot:
    bodies, clock, method = simulation.bodies, simulation.clock, simulation.method
    if bodies.varies("kinematic"):
        bodies.allocate("target_velocities")  # without it, a file says that their velocities end
    stale = LOADS - simulation.pending - simulation.acted
    stale |= {name for name in FILTERS if not bodies.varies(name)}  # so that an older format may do
    names = array_names(simulation).items()
    arrays = {key: bodies.read(name) for name, key in names if name in bodies.arrays and name not in stale}
    arrays.update(mesh_arrays(simulation.meshes))
    functions: Functions = {
        "force_models": {},
        "derivatives": {name: function for name, function in simulation.user_state.items() if function},
        "events": {name: event.function for name, event in simulation.events.items() if event.function},
        "controllers": {name: entry.function for name, entry in simulation.controllers.items()},
        "actions": {name: event.action for name, event in simulation.events.items() if event.action},
        "mass_models": dict(simulation.mass_models),
    }
    header: dict[str, Any] = {
        "count": bodies.count,
        "options": {
            "fixed_dt": simulation.fixed_dt,
            "gravity": simulation.gravity.tolist(),
            "method": {"name": simulation.integrator.name, **dataclasses.asdict(method)},
            "interpolation": simulation.interpolation,
            "sleeping": simulation.sleep and dataclasses.asdict(simulation.sleep),
            "dtype": bodies.dtype.name,
        },
        "backend": simulation.backend,
        "threads": simulation.threads,
        "clock": {"steps": clock.steps, **{name: getattr(clock, name) for name in Clock.SAVED}},
        "pending": sorted(simulation.pending),
        "groups": {name: group._row_ranges() for name, group in simulation.groups.items()},
        "meshes": len(simulation.meshes),
        "planes": [dataclasses.asdict(plane) for plane in simulation.planes],
        "state": [
            {"name": name, "default": _default_of(simulation, name), "function": bool(function)}
            for name, function in simulation.user_state.items()
        ],
        "events": [_describe_event(*named) for named in simulation.events.items()],
        "force_models": [
            _describe_model(f"force_models/{index}", name, entry, arrays, functions)
            for index, (name, entry) in enumerate(simulation.models.items())
        ],
    }
    if simulation.collisions:
        header["options"]["collisions"] = dataclasses.asdict(simulation.collisions)
    if simulation.joint_substeps:
        header["options"]["joint_substeps"] = simulation.joint_substeps
    put_batches(header, arrays, saved_batches(simulation.joints))
    if simulation.couples_bodies:
        ends, values = contacts.exported(simulation)
        if len(ends):
            arrays.update({CONTACT_ENDS: ends, CONTACT_VALUES: values})
    if simulation.splits:
        header["splits"] = [split._asdict() for split in simulation.splits]
    if simulation.controllers:
        header["controllers"] = [
            {"name": name, "every": every, "first_step": first_step, "function": True}
            for name, (_, every, first_step) in simulation.controllers.items()
        ]
    if simulation.mass_models:
        header["mass_models"] = [{"name": name, "function": True} for name in simulation.mass_models]
    if handles := _take_handles(functions):
        header["handles"] = handles
    return Snapshot(header, arrays, functions, scenery_of(simulation))


def _take_handles(functions: Functions) -> dict[str, list[list[int]]]:
    """Take the handles out of traced functions, which then belong to no world, and return their rows."""
    rows = {}
    for role, named in functions.items():
        for name, function in named.items():
            if isinstance(function, TracedFunction) and function.handles:
                rows.update(
                    {handle_key(role, name, i): x._row_ranges() for i, x in enumerate(function.handles)}
                )
                named[name] = function.with_handles(())
    return rows


def _default_of(simulation: Simulation, name: str) -> Any:
    field = simulation.bodies.fields[USER_STATE + name]
    return np.reshape(field.default, field.shape).tolist()


def _describe_event(name: str, event: EventEntry) -> dict[str, Any]:
    function, terminal, direction, repeat, action, delay = event
    description = {"name": name, "terminal": terminal, "direction": direction, "function": bool(function)}
    if repeat:
        description["repeat"] = True
    if action or delay:
        description.update(action=bool(action), delay=delay)
    return description


def _describe_model(
    prefix: str, name: str, entry: ModelEntry, arrays: dict[str, np.ndarray], functions: Functions
) -> dict[str, Any]:
    model = entry.function
    own: Any = model
    description: dict[str, Any] = {"name": name, "gravitational": entry.gravitational, "builtin": None}
    if isinstance(model, AttachedModel):
        if (rows := model.member_rows()) is not None:
            arrays[f"{prefix}/rows"] = rows.astype(np.int64)
        description.update(builtin=model.kind._name, from_state={})
        own = {}
        if model.source._settings:
            description["settings"] = dict(model.source._settings)
        for parameter, value in model.parameters.items():
            if isinstance(value, str):
                description["from_state"][parameter] = value
            elif not callable(value):
                arrays[f"{prefix}/parameters/{parameter}"] = np.asarray(value)
            elif parameter not in model.source._settings:
                own[parameter] = value
        if own.keys() - {model.kind._may_be_function}:
            description["functions"] = sorted(own)
        own = own if len(own) > 1 else next(iter(own.values()), None)
    if own is not None:
        functions["force_models"][name] = own
    return {**description, "function": own is not None}
