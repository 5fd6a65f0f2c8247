"""Correct a free step for the planes, the terrain and the obstacles."""

from ..._trace.operations import NARROW
from ..._trace.ops import Mask, Real, when, where
from ..algebra import Vector
from ..columns import TracedColumns
from ..landing import Landing
from ..methods.integrator import Integrator
from ..methods.problem import Problem, Solution
from ..transform import Motion
from . import facets
from .effort import TUMBLING_TURN, effort_for
from .first_order import FirstOrderStep
from .impact import Impact
from .manifold import ContactOptions, Surroundings
from .plane import Planes, PlaneView
from .points import Solid
from .scenery import Scenery
from .symmetric import SymmetricStep

# The fields that say what the planes did. The last is only for a symmetric step.
RESULTS = (
    "touching",
    "has_touched",
    "contact_wrench",
    "contact_step",
    "impact_speeds",
    "contact_accelerations",
)
_Result = tuple[Motion, Mask, Real, Real, Real]


def resolve_contact(
    columns: TracedColumns, problem: Problem, free: Solution, options: ContactOptions
) -> tuple[Solution, Landing]:
    """Return the end of the step, given how it would end with no planes; and how it came to that."""
    memory, start = columns.memory, problem.start
    # A resting body keeps a spin of rounding's size, whose powers are subnormal in float32.
    memory.trace.may_flush = memory.trace.dtype == NARROW
    kind, free = _kind_of_step(options.integrator), steadied(columns, problem, free, options.integrator)
    end = free.end
    solid = Solid.of_body(columns, options.kinds)
    speeds = start.velocity.length() + end.velocity.length() + end.spin.length() * solid.reach
    within = solid.reach + speeds * problem.h

    def is_near(plane: PlaneView) -> Mask:
        return plane.is_within(start.position, within + plane.rounding(start.position, solid.reach))

    def count_near(planes: Planes) -> Real:
        return planes.over(lambda plane, count: count + where(is_near(plane), 1.0, 0.0), 0.0)

    of_planes = count_near(Planes(memory))
    scenery = Scenery(columns, options, problem, end) if options.scenery else None
    near_scenery = scenery.is_near() if scenery else False

    def solve(planes: Planes, nearby: Real, has_facets: Mask) -> _Result:
        impact = Impact(problem, end, options.integrator.velocity_lag)
        extent = solid.reach + end.velocity.length() * problem.h
        tumbles = solid.has_corners & (end.spin.length() * problem.h > TUMBLING_TURN)
        effort = effort_for(nearby > 1, has_facets, tumbles)
        shared = problem.body, solid, impact, problem.h, extent, is_near
        return kind(Surroundings(columns, options, planes, *shared, nearby > 1, effort), problem, free).run()

    def touch() -> _Result:
        if not scenery:
            return solve(Planes(memory), of_planes, False)
        facets.keep(memory, scenery.facets(near_scenery), start.position, solid.point_count)
        planes = facets.PlanesAndFacets(memory, facets.Pose.of(start))
        nearby = count_near(planes)
        solved, *others = solve(planes, nearby, nearby > of_planes)
        planes.carry(solid, facets.Pose.of(solved))
        return scenery.guarded(solved), *others  # type: ignore[return-value]

    nearby = of_planes + where(near_scenery, 1.0, 0.0) if scenery else of_planes
    untouched = (end, free.clamped, 0.0, 0.0, 0.0)
    end, clamped, arrival, noise, speed = when(
        (nearby > 0) | columns.scalar("touching"), touch, untouched, gathered=True
    )
    spin_noise = where(solid.reach > 0, noise / solid.reach, 0.0)
    landing = Landing(free.end._replace(extra=Vector()), arrival, noise, spin_noise, speed)
    return free._replace(end=end, clamped=clamped), landing


def _kind_of_step(integrator: Integrator) -> type[FirstOrderStep]:
    return SymmetricStep if integrator.symmetric_contact else FirstOrderStep


def steadied(columns: TracedColumns, problem: Problem, free: Solution, integrator: Integrator) -> Solution:
    """Return the free step, taken in a safer way if contact has spun the body too fast for the method."""
    too_fast = columns.scalar("has_touched") & (
        problem.start.spin.length() * problem.h > integrator.stable_turn
    )
    end, slopes = when(
        too_fast,
        lambda: _with_slopes(problem, free, _kind_of_step(integrator).fast_flight(problem, free)),
        (free.end, free.slopes),
        rare=True,
    )
    return free._replace(end=end, slopes=slopes)


def _with_slopes(problem: Problem, free: Solution, end: Motion) -> tuple[Motion, Vector]:
    """Return another end, with the spin's slopes made those of a line to it."""
    slopes, half = list(free.slopes), len(free.slopes) // 2
    for first in (3, half + 3) if slopes else ():
        slopes[first : first + 3] = (end.spin - problem.start.spin) * (1.0 / problem.h)
    return end, Vector(slopes)
