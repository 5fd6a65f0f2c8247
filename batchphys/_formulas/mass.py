"""Mass and inertia that change: what mass models give, and how a method follows them."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence

from .._trace.memory import Memory
from .._trace.ops import Real, any_of, minimum, not_, select
from . import rotation
from .algebra import ZERO, Vector
from .body import Body, Loads, gyroscopic_ratios
from .columns import Columns, TracedColumns
from .instant import Instant, Setter, time_in_step
from .transform import Motion

MASS_FIELDS = ("masses", "inertias", "gyroscopic_ratios")
MassModels = tuple[Setter, ...]


def weighed(body: Instant, models: Sequence[Callable[[Instant], Mapping[str, Vector]]]) -> Instant:
    """Return a body with the mass that the models give, each starting from the one before.

    One whose mass or moments are not positive is `massless`, and shows the stored ones, so no NaN spreads.
    """
    if not models:
        return body
    mass, moments = stored = body.scalar("masses"), body.vector("inertias")
    for model in models:
        given = model(Instant(body, {"masses": Vector((mass,)), "inertias": moments}, body.time))
        before, (mass,) = mass, given.get("masses", (mass,))
        following = select(body.scalar("inertia_from_shape"), moments * (mass / before), moments)
        moments = given.get("inertias", following)
    anchored = body.scalar("anchored")
    massless = any_of(not_((x > 0) & (x < math.inf)) for x in (mass, *moments))
    mass, moments = select(massless | anchored, stored, (mass, moments))
    values = Vector((mass,)), moments, gyroscopic_ratios(moments)
    return Instant(body, dict(zip(MASS_FIELDS, values, strict=True)), body.time, massless & not_(anchored))


def weighed_in_kernel(memory: Memory, body: Instant, models: MassModels) -> Instant:
    """The same, for fused models."""
    return weighed(body, [functools.partial(model.fields, memory) for model in models])


def instant_in_step(
    columns: TracedColumns, changed: Mapping[str, Vector], fraction: Real, models: MassModels
) -> Instant:
    """Return the body as functions see it, `fraction` of the way through the step."""
    memory = columns.memory
    return weighed_in_kernel(memory, Instant(columns, changed, time_in_step(memory, fraction)), models)


def time_of_mass(body: Columns, time: Real) -> Real:
    """Return the time to give the models outside a step. A stopped body keeps the mass that it had."""
    return minimum(body.scalar("stop_times"), time)


def equivalent_loads(start: Body, now: Body, motion: Motion, loads: Loads) -> Loads:
    """Return the loads that accelerate the body of the step's `start` as `loads` do the body of `now`."""
    axes = start.axes(motion.quaternion)
    rates = axes.T @ motion.spin
    gyroscopic = start.gyroscopic_term(rates) - now.gyroscopic_term(rates)
    angular = now.angular_acceleration(axes, loads.torque, loads.body_torque) + gyroscopic
    return loads._replace(
        force=loads.force * (start.mass / now.mass),
        torque=ZERO,
        body_torque=rotation.matrix(start.principal) @ angular.times(start.moments),
    )
