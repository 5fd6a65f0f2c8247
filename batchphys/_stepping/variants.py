"""Work out which variant of the step a world needs."""

from .._formulas.columns import Layout
from .._formulas.forcing import Forcing
from .._formulas.step import Variant
from .._storage.simulation import LOADS, Simulation
from . import contact_inputs


def step_variant(simulation: Simulation) -> Variant:
    """Return the step that the world's settings call for, and make the arrays that it writes."""
    bodies, integrator = simulation.bodies, simulation.integrator
    written = [*(("asleep", "sleep_timers") if simulation.sleep else ())]
    if simulation.planes:
        written += contact_inputs.RESULTS
    if bodies.varies("decay_rates") and (simulation.planes or not integrator.continuous_damping):
        written.append("retention")
    elif "retention" in bodies.arrays:
        bodies.discard("retention")
    for name in written:
        bodies.allocate(name)
    extra_fields = simulation.integrated_fields()
    return Variant(
        integrator=integrator,
        sleeping=simulation.sleep is not None,
        contact=contact_inputs.contact_options(simulation),
        forcing=Forcing(bool(simulation.models or extra_fields), extra_fields),
        keeps_slopes=bool(simulation.events),
    )


def step_layout(simulation: Simulation) -> Layout:
    """Return the fields of a step. Loads that have already acted are kept only for the accelerometer."""
    layout = simulation.bodies.layout()
    return layout._replace(in_use=layout.in_use - (LOADS - simulation.pending))
