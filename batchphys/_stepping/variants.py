"""Work out which variant of the step a world needs."""

from .._formulas.columns import Layout
from .._formulas.step import Variant
from .._storage.fields import FIELDS
from .._storage.options import Euler, method_name, turning_of
from .._storage.simulation import Simulation
from . import contact_inputs

_ALWAYS = frozenset(name for name, field in FIELDS.items() if field.always)
_PARAMETERS = ("principal_axes", "gravity_scale", "linear_locks", "angular_locks", "anchored", "decay_rates")
_DEFAULTS = tuple((name, field.default) for name, field in FIELDS.items())


def step_variant(simulation: Simulation) -> Variant:
    """Return the step with just the features that some body uses, and make the arrays that it needs."""
    bodies, method = simulation.bodies, simulation.method
    extra_fields = simulation.integrated_fields()
    in_use = {*_ALWAYS, *simulation.pending, *extra_fields, *filter(bodies.varies, _PARAMETERS)}
    if "decay_rates" in in_use and (isinstance(method, Euler) or simulation.planes):
        in_use.add("retention")
    if simulation.sleep:
        in_use.update(("asleep", "sleep_timers"))
    if "stopped" in bodies.arrays:
        in_use.add("stopped")
    if simulation.planes:
        in_use.update(contact_inputs.RESULTS, filter(bodies.varies, contact_inputs.BODY_PARAMETERS))
    for name in in_use:
        bodies.allocate(name)
    defaults = _DEFAULTS + tuple((name, (0.0,) * len(bodies.fields[name].default)) for name in extra_fields)
    return Variant(
        layout=Layout(defaults, frozenset(in_use)),
        method=method_name(method),
        gyroscopic=method.gyroscopic if isinstance(method, Euler) else "",
        turning_rule=turning_of(method).rule,
        sleeping=simulation.sleep is not None,
        calls_python=bool(simulation.models or extra_fields),
        extra_fields=extra_fields,
        keeps_slopes=bool(simulation.events),
        contact=contact_inputs.contact_options(simulation),
    )


def pose_layout(simulation: Simulation) -> Layout:
    """Return the fields that motion states depend on."""
    bodies = simulation.bodies
    in_use = _ALWAYS.union(filter(bodies.varies, ("static", "linear_locks", "angular_locks")))
    return Layout(_DEFAULTS, in_use | {"stopped"} if "stopped" in bodies.arrays else in_use)


def shape_layout(simulation: Simulation) -> Layout:
    """Return the fields that contact points depend on."""
    return Layout(_DEFAULTS, _ALWAYS.union(filter(simulation.bodies.varies, contact_inputs.BODY_PARAMETERS)))
