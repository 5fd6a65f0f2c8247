"""Any two solids."""

from typing import NamedTuple

from ..._trace.memory import Memory
from ..._trace.ops import Mask, Real, not_, sqrt, when, where
from ..algebra import Matrix, Vector
from .advance import advance
from .clipping import WHOLE, Edge, Span, edges_of, spot_at, within_disc, within_side, within_square
from .cores import Core
from .faces import DISC, LINE, NOTHING, POLYGON, Face, face_of
from .pair import Manifold, Pair, View, greater, lesser
from .patches import manifold_of
from .reduction import Spot, slack
from .search import separate

_PARALLEL = 0.05  # a tangent: an edge at a larger angle to a line meets it in one point
_BROAD = 0.01  # of a round side's radius: a part this small would rock on a line, and finds the side flat


class _Side(NamedTuple):
    core: Core
    view: View
    face: Face
    radius: Real  # of the round side that a line lies in, near the other part; otherwise zero


def any_solids(
    memory: Memory, pair: Pair, first_kinds: tuple[int, ...], second_kinds: tuple[int, ...], hint: Vector
) -> Manifold:
    """Search for the normal, and cut the edges of each part's face to the other's."""
    return any_cores(
        pair, (Core(memory, pair.first, first_kinds), Core(memory, pair.second, second_kinds)), hint
    )


def any_cores(pair: Pair, cores: tuple[Core, Core], hint: Vector, tries_axes: Mask = True) -> Manifold:
    """The same, given the cores. Unless it `tries_axes`, the search starts from the hint."""
    found, shift = advance(pair, lambda offset, hint: separate(pair, cores, offset, hint, tries_axes), hint)

    def spots_of(*views: View) -> list[Spot]:
        first, second = (
            _side(core, view, other) for core, view, other in zip(cores, views, views[::-1], strict=True)
        )
        return _spots(pair, first, second, on_first=True) + _spots(pair, second, first, on_first=False)

    def witness_of(frame: Matrix, *_: View) -> Vector:
        return frame @ found.witness

    return manifold_of(pair, found, shift, spots_of, witness_of, slack(pair), not_(cores[0].is_ball))


def _side(core: Core, view: View, other: View) -> _Side:
    face = face_of(core, view, other)
    (_, bottom), (_, top) = core.ends
    share = lesser(greater(face.flat.under(other.centre)[0] * 0.5 + 0.5, 0.0), 1.0)
    return _Side(
        core, view, face, where(face.form == LINE, core.radius + bottom + (top - bottom) * share, 0.0)
    )


def _spots(pair: Pair, own: _Side, other: _Side, *, on_first: bool) -> list[Spot]:
    """Return where the edges of one part's face enter and leave the other's."""
    flat, form, allowed = other.face.flat, other.face.form, slack(pair)
    is_line, meets_line = own.face.form == LINE, form == LINE
    # Of two lines, the thinner one's ends and cuts are enough.
    thinner = own.radius <= other.radius if on_first else own.radius < other.radius
    edges, real = edges_of(own.face.corners), [thinner | not_(is_line & meets_line), *(not_(is_line),) * 3]
    if own.core.hull:
        edges, real = [*edges, own.face.lowest_edge], [*real, own.core.is_hull]

    # A line is a strip, as wide as the round sides keep within the slack, or as a far smaller part needs.
    reach = pair.reaches[0 if on_first else 1]
    broad = reach < other.radius * _BROAD
    narrow = meets_line & not_(broad)
    width = sqrt((own.radius + other.radius) * allowed) + where(broad, reach * 2.0, 0.0)
    limits = flat.limits(allowed)
    limits = limits[0], where(meets_line, width, limits[1])

    seen = [(flat.under(start), flat.under(end)) for start, end in edges]
    spans = tuple(within_square(edge, limits) for edge in seen)
    spans = when(form == DISC, lambda: tuple(within_disc(edge, lesser(*limits)) for edge in seen), spans)
    if other.core.hull:
        spans = when(form == POLYGON, lambda: _within_polygon(edges, other, allowed, on_first), spans)

    half_length = Vector(flat.along[:2]).length()
    usable = (form != NOTHING) & (not_(meets_line) | (half_length > allowed))
    spots = []
    for edge, (start, end), span, is_real in zip(edges, seen, spans, real, strict=True):
        alongside = abs(end[1] - start[1]) < abs(end[0] - start[0]) * half_length * _PARALLEL
        exists = is_real & usable & (span[0] <= span[1]) & (alongside | not_(narrow))
        # Points beside a line are moved onto it, or they would give a round side a base to stand on.
        first, last = (
            point.plus_scaled(flat.across, where(narrow & not_(is_line), -place[1], 0.0))
            for point, place in zip(edge, (start, end), strict=True)
        )
        heights = start[2], end[2]
        spots += [spot_at(share, (first, last), heights, exists, on_first=on_first) for share in span]
    return spots


def _within_polygon(edges: list[Edge], side: _Side, slack: Real, clockwise: bool) -> tuple[Span, ...]:
    """Cut edges by each side of a hull's face in turn."""
    core, view, face, _ = side
    assert core.hull
    plan = [row * core.part.sizes[0] for row in view.axes[:2]]
    edges = [(start - view.centre, end - view.centre) for start, end in edges]

    def cut(start: Vector, end: Vector, spans: tuple[Span, ...]) -> tuple[Span, ...]:
        rim = (end, start) if clockwise else (start, end)
        return tuple(within_side(edge, rim, slack, span) for edge, span in zip(edges, spans, strict=True))

    return core.hull.round_outline(
        face.outline, lambda vertex: Vector(row.dot(vertex) for row in plan), cut, (WHOLE,) * len(edges)
    )
