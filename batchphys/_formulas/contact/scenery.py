"""Take a body's parts to the terrain and the obstacles, in a world without collisions.

The table "compounds" starts with the first and the stop of each mesh's parts, which are equal if it has none.
A part is its kind and its hull, and within a compound of scale 1 its position, quaternion and sizes.
"""

from collections.abc import Callable

from ..._trace.ops import Mask, Real, Tree, equal, mapped, only_when, repeat, select, when
from .. import rotation, solids
from ..algebra import ZERO, Vector
from ..columns import TracedColumns
from ..methods.problem import Problem
from ..narrow.pair import Part, lesser
from ..scenery import touch
from ..scenery.facets import Facets
from ..scenery.probe import Probe
from ..scenery.touch import Allowed
from ..transform import Motion
from .manifold import ContactOptions

COMPOUNDS, PART_SIZE = "compounds", 12


class Scenery:
    """What one body may meet in a step that would, with no contact, end at `free`."""

    def __init__(
        self, columns: TracedColumns, options: ContactOptions, problem: Problem, free: Motion
    ) -> None:
        self._columns, self._options, self._start = columns, options, problem.start
        start, h = problem.start, problem.h
        # One that is held up will not fall. If it were thought to, it would strike every seam of a floor.
        self._travel = select(columns.scalar("touching"), start.velocity * h, free.position - start.position)
        self._turn = free.spin * h
        self._leeway = (free.velocity - start.velocity).length() * h

    def is_near(self) -> Mask:
        """Say whether it may meet anything."""
        return self._over_parts(self._travel, lambda probe, near: near | touch.is_near(probe), False)

    def facets(self, is_near: Mask) -> Facets:
        """Return where."""
        found = Facets(self._columns.memory, own_normals=True)

        def visit(probe: Probe, _: tuple[()]) -> tuple[()]:
            touch.add_part(probe, found)
            return ()

        only_when(is_near, lambda: self._over_parts(self._travel, visit, ()))
        return found

    def guarded(self, end: Motion) -> Motion:
        """Return the end of the step, short of any surface that the way there goes through."""
        start, shift = self._start, end.position - self._start.position
        turn = rotation.matrix(end.quaternion).times(rotation.matrix(start.quaternion).T)

        def visit(probe: Probe, least: Allowed) -> Allowed:
            return mapped(lesser, touch.allowed(probe, turn @ probe.lever - probe.lever), least)

        allowed = self._over_parts(shift, visit, Allowed())
        return end._replace(
            position=select(
                allowed.shift < 1, start.position.plus_scaled(shift, allowed.shift), end.position
            ),
            quaternion=select(allowed.turn < 1, start.quaternion, end.quaternion),
            velocity=end.velocity * allowed.velocity,
        )

    def _over_parts(self, travel: Vector, visit: Callable[[Probe, Tree], Tree], initial: Tree) -> Tree:
        columns, memory, kinds = self._columns, self._columns.memory, self._options.kinds
        mesh = columns.scalar("shape_meshes") if solids.MESH in kinds else 0.0
        axes = rotation.matrix(self._start.quaternion)
        whole = Part(columns.scalar("shape_kinds"), columns.vector("shape_sizes"), mesh, axes)

        def probe(part: Part, lever: Vector) -> Probe:
            position = self._start.position + lever
            return Probe.of(memory, part, kinds, position, lever, travel, self._turn, self._leeway)

        if not self._options.compounds:
            return visit(probe(whole, ZERO), initial)
        first, stop = memory.lookup(COMPOUNDS, 2, base=memory.trace.symbol(mesh * 2.0))
        is_compound = equal(memory.trace.symbol(whole.kind), float(solids.MESH)) & (first < stop)

        def one_part(state: tuple[Real, Tree]) -> tuple[tuple[Real, Tree], Mask]:
            def placed() -> tuple[Part, Vector]:
                own, scale = memory.lookup(COMPOUNDS, PART_SIZE, base=state[0]), whole.sizes[0]
                turned = axes.times(rotation.matrix(Vector(own[5:9])))
                return Part(own[0], Vector(own[9:]) * scale, own[1], turned), axes @ (
                    Vector(own[2:5]) * scale
                )

            later = state[0] + float(PART_SIZE)
            result = visit(probe(*when(is_compound, placed, (whole, ZERO))), state[1])
            return (later, result), is_compound & (later < stop)

        return repeat(first >= 0, one_part, (first, initial))[1]
