"""Normals, gaps and points of pairs of parts, against support functions, Qhull and closed forms."""

import itertools

import numpy as np
import pytest
from narrow_pairs import (
    DOT,
    MESHES,
    PLANE,
    PRISM,
    SOLIDS,
    WEDGE,
    Case,
    Shape,
    ball,
    box,
    capsule,
    cone,
    cylinder,
    hull,
    measure,
    run,
    touch,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from batchphys._formulas.solids import BOX, CAPSULE, CONE, CYLINDER, MESH, SPHERE
from batchphys._geometry import hull_tables

ALONG_X, ALONG_Y, Z = (0, np.pi / 2, 0), (np.pi / 2, 0, 0), np.array((0, 0, 1.0))
# The two parts' scales, the largest ratio of a part's sizes, and whether their axes nearly agree.
FAMILIES = {
    "plain": ((1, 1), 2, False),
    "aligned": ((0.01, 0.01), 3, True),
    "slender": ((1, 1), 200, False),
    "tiny and huge": ((0.004, 25), 2, False),
}


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


DIRECTIONS = unit(np.random.default_rng(1).normal(size=(2000, 3)))


def random_shape(rng, kind, scale=1, ratio=2, aligned=False):
    x, y, z = scale * ratio ** -rng.random(3)
    turn = Rotation.from_quat(rng.normal(size=4))
    if aligned:
        quarters = Rotation.from_euler("xyz", rng.integers(4, size=3) * np.pi / 2)
        turn = Rotation.from_rotvec(rng.normal(size=3) * 10 ** rng.uniform(-8, -1)) * quarters
    sizes = (x, y if kind == BOX else x, x if kind in (SPHERE, MESH) else z)
    return Shape(kind, sizes, turn, int(rng.integers(len(MESHES))))


def thickness(case):
    return min(-shape.outside(np.zeros(3)) for shape in case[:2])


def rounding(case, dtype):
    return 16 * np.finfo(dtype).eps * sum(shape.widths(DIRECTIONS[:30]).max() for shape in case[:2])


def second_points(case, found):
    normal, points, gaps, shift = found
    return points + np.outer(gaps + normal @ shift, normal) - case.offset - shift


def touching_pairs(rng, count, scales=(1, 1), *shape_options):
    """Return pairs of all kinds that just touch, with normals that two points and a plane prove."""
    cases = []
    for kinds in list(itertools.combinations_with_replacement(SOLIDS, 2)) * count:
        shapes = [
            random_shape(rng, k, s, *shape_options)
            for k, s in zip(kinds, rng.permutation(scales), strict=True)
        ]
        cases.append(Case(*shapes, unit(rng.normal(size=3)) * sum(scales) * 3))
    for _ in range(4):  # along the line of centres, so that faces and edges meet as well as corners
        found = touch("numpy", "float64", cases, (SOLIDS, SOLIDS))
        rooms = [
            (f.gaps[0] - thickness(c) / 10) / (f.normal @ c.offset) for c, f in zip(cases, found, strict=True)
        ]
        earlier, cases = (
            cases,
            [c._replace(offset=c.offset * (1 - room)) for c, room in zip(cases, rooms, strict=True)],
        )
    pairs = []
    for case, each in zip(earlier, found, strict=True):
        gap, allowed = case.gap_along(each.normal), thickness(case) * 1e-3
        assert 0 < gap == pytest.approx(each.gaps[0], abs=allowed)
        assert (
            case.first.outside(each.points[0])
            < 30 * allowed
            > case.second.outside(second_points(case, each)[0])
        )
        pairs.append((case._replace(offset=case.offset - each.normal * gap), each.normal))
    return pairs


@pytest.fixture(scope="module")
def families():
    rng = np.random.default_rng(12)
    return {name: touching_pairs(rng, 4, *options) for name, options in FAMILIES.items()}


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_gaps_normals_and_points_near_contact(backend, dtype, families, family):
    trials = [
        (case, normal, thickness(case) * x) for case, normal in families[family] for x in (1, 1e-4, -0.01)
    ]
    cases = [case._replace(offset=case.offset + normal * gap) for case, normal, gap in trials]
    for case, (_, normal, gap), found in zip(cases, trials, touch(backend, dtype, cases), strict=True):
        size, noise = thickness(case), rounding(case, dtype)
        assert np.linalg.norm(found.normal) == pytest.approx(1, abs=1e-6)
        along = case.gap_along(unit(found.normal))
        assert found.gaps[0] == pytest.approx(along, abs=2e-3 * size + noise)
        if case.second.kind == BOX == case.first.kind:
            if gap > 0:  # the axes of two boxes give only a bound
                assert -2e-3 * size - noise < along <= gap + 1e-3 * size + noise
                continue
            assert along > gap - 2e-3 * size - noise
        else:
            assert along > gap - 1e-5 * size - noise
        if gap == size and noise < 1e-4 * size:
            assert_allclose(found.normal, normal, atol=0.02)
        # A gap that is known to `noise` leaves the lowest place on a round side uncertain by a root of it.
        radius = max(shape.sizes[0] * (shape.kind in (CYLINDER, CONE)) for shape in case[:2])
        allowed = 0.03 * size + noise + np.sqrt(noise * min(radius, 100 * size))
        near = found.gaps < found.gaps[0] + 0.01 * size
        assert np.abs(case.first.outside(found.points[near])).max() < allowed
        assert np.abs(case.second.outside(second_points(case, found)[near])).max() < allowed


def test_deep_overlaps_find_a_way_out_that_no_nearby_one_betters(backend, dtype, families):
    cases = [case._replace(offset=case.offset * x) for case, _ in families["plain"] for x in (0.8, 0.3, 0)]
    shortest = []
    for case, found in zip(cases, touch(backend, dtype, cases), strict=True):
        allowed, gap = 2e-3 * thickness(case) + rounding(case, dtype), case.gap_along(unit(found.normal))
        assert found.gaps[0] == pytest.approx(gap, abs=allowed)
        assert gap > case.gap_along(unit(found.normal + 0.01 * DIRECTIONS[:50])).max() - allowed
        shortest.append(gap > case.gap_along(DIRECTIONS).max() - allowed)
    assert np.mean(shortest[::3]) > 0.9 and np.mean(shortest) > 0.8


def test_the_depth_of_boxes_is_that_of_their_minkowski_difference(backend, dtype, rng):
    cases = [
        Case(random_shape(rng, BOX, 1, 9), random_shape(rng, BOX, 1, 9), rng.normal(size=3) / 9)
        for _ in range(100)
    ]
    signs, checked = np.array(list(itertools.product((-0.5, 0.5), repeat=3))), 0
    for case, found in zip(cases, touch(backend, dtype, cases), strict=True):
        first, second = (shape.turn.apply(signs * shape.sizes) for shape in case[:2])
        gap = ConvexHull((first[:, None] - second - case.offset).reshape(-1, 3)).equations[:, 3].max()
        if gap < 0:
            assert found.gaps[0] == pytest.approx(gap, abs=2e-3 * thickness(case) + rounding(case, dtype))
            checked += 1
    assert checked > 60


def rectangle(xs, ys):
    return list(itertools.product(xs, ys))


CUBE, SLAB, LOG, ROD = box(1), box(4, 4, 1), cylinder(0.1, 1, turn=ALONG_X), capsule(0.1, 1, turn=ALONG_X)
CROSS = [(1, 0), (0, 1), (-1, 0), (0, -1)]
# It lies along X with its rim 0.26 behind its centre, and its tip 0.24 ahead.
LYING_CONE = cone(0.3, 0.4, turn=(0, np.pi / 2 + np.arctan(0.75), 0))
# It stands on an edge of its end that is not between two of that face's four stored corners.
TILTED_PRISM = hull(1, mesh=PRISM, turn=(0, 0, np.pi / 24)).turned(Rotation.from_rotvec((0.1, 0, 0)))
# The lower part, the upper, the upper's X and Y, and those of the points that carry it.
RESTING = {
    "equal cubes": (CUBE, CUBE, (0, 0), rectangle((-0.5, 0.5), (-0.5, 0.5))),
    "overhang": (CUBE, CUBE, (0.6, 0.1), rectangle((0.1, 0.5), (-0.4, 0.5))),
    "crossed planks": (box(4, 0.2, 0.02), box(0.3, 4, 0.02), (1, 1), rectangle((0.85, 1.15), (-0.1, 0.1))),
    "box on an edge": (SLAB, box(1, turn=(np.pi / 4, 0, 0)), (1.8, 0), [(1.3, 0), (2, 0)]),
    "crossed edges": (box(1, turn=(np.pi / 4, 0, 0)), box(1, turn=(0, np.pi / 4, 0)), (0.2, 0.1), [(0.2, 0)]),
    "near a cap's rim": (box(0.1), cylinder(1, 1), (0.65, 0.6), rectangle((-0.05, 0.05), (-0.05, 0.05))),
    "near a prism's rim": (
        box(0.1),
        hull(1, mesh=PRISM),
        (-0.2, 0.9),
        rectangle((-0.05, 0.05), (-0.05, 0.05)),
    ),
    "over a cap's rim": (box(1, 0.56, 1), cylinder(1, 1), (1.2, 0), rectangle((0.24, 0.5), (-0.28, 0.28))),
    "equal cylinders": (cylinder(1, 1), cylinder(1, 1), (0, 0), CROSS),
    "parallel capsules": (ROD, ROD, (0.3, 0), [(-0.2, 0), (0.5, 0)]),
    "crossed capsules": (ROD, capsule(0.1, 1, turn=ALONG_Y), (0.3, 0.2), [(0.3, 0)]),
    "parallel logs": (LOG, cylinder(0.3, 1, turn=ALONG_X), (0.3, 0), [(-0.2, 0), (0.5, 0)]),
    "crossed logs": (LOG, cylinder(0.1, 1, turn=ALONG_Y), (0.3, 0.2), [(0.3, 0)]),
    "log on a box": (SLAB, LOG, (1.8, 1), [(1.3, 1), (2, 1)]),
    "log by a box's edge": (SLAB, LOG, (1, 1.9995), [(0.5, 1.9995), (1.5, 1.9995)]),
    "log along an edge": (box(1, turn=(0.6, 0, 0)), LOG, (0.2, 0.1303), [(-0.3, 0.1303), (0.5, 0.1303)]),
    "log across a cap": (
        cylinder(0.5, 1),
        cylinder(0.1, 3, turn=ALONG_X),
        (0, 0.3),
        [(-0.4, 0.3), (0.4, 0.3)],
    ),
    "capsule on end": (SLAB, capsule(0.1, 1), (1, 1), [(1, 1)]),
    "cone on its base": (SLAB, cone(0.5, 2), (1, 0), [(1.5, 0), (1, 0.5), (0.5, 0), (1, -0.5)]),
    "cone on its tip": (SLAB, cone(0.5, 2, turn=(np.pi, 0, 0)), (1, 0.5), [(1, 0.5)]),
    "cone on its side": (SLAB, LYING_CONE, (1, 0), [(0.74, 0), (1.24, 0)]),
    "hull on an edge": (SLAB, hull(1, mesh=WEDGE), (1, 0.5), [(0.5, 0.5), (1.5, 0.5)]),
    "prism on its rim": (SLAB, TILTED_PRISM, (0, 0), [(-0.1305, -0.9615), (0.1305, -0.9615)]),
    "ball on a rod": (ball(0.2), ROD, (0.3, 0), [(0, 0)]),
    "chip on a huge log": (
        box(0.02),
        cylinder(25, 9, turn=ALONG_X),
        (1, 0),
        rectangle((-0.01, 0.01), (-0.01, 0.01)),
    ),
}


def resting(lower, upper, place, turn):
    offset = (*place, lower.widths(Z) + upper.widths(-Z) - 1e-5)
    return Case(lower.turned(turn), upper.turned(turn), turn.apply(offset))


def bases(backend, dtype, setups):
    """Yield, for each setup in each of some attitudes, its index and the X and Y of the points that touch."""
    turns = [Rotation.identity(), *Rotation.from_rotvec(DIRECTIONS[:5] * 2)]
    trials = list(itertools.product(range(len(setups)), turns))
    cases = [resting(*setups[index][:3], turn) for index, turn in trials]
    for (index, turn), case, found in zip(trials, cases, touch(backend, dtype, cases), strict=True):
        assert_allclose(found.normal, turn.apply(Z), atol=3e-3, err_msg=str(index))
        assert found.gaps[0] == pytest.approx(-1e-5, abs=rounding(case, dtype) + 1e-4 * thickness(case)), (
            index
        )
        yield index, turn.inv().apply(found.points[found.gaps < 1e-3])[:, :2]


def test_parts_at_rest_stand_on_the_corners_of_what_they_share(backend, dtype):
    names, setups = zip(*RESTING.items(), strict=True)
    for index, points in bases(backend, dtype, setups):
        expected = np.array(setups[index][3])
        misses = np.linalg.norm(points[:, None] - expected, axis=-1).min(axis=0)
        assert len(points) == len(expected) and misses.max() < 2e-3, (names[index], points)


def test_a_base_with_more_than_four_corners_keeps_most_of_its_area(backend, dtype):
    prism, octagon = hull(1, mesh=PRISM), 2 * np.sqrt(2) - 2
    setups = [
        (CUBE, box(1, turn=(0, 0, np.pi / 4)), (0, 0), octagon * np.sqrt(0.5)),  # the largest square in it
        (CUBE, box(1, turn=(0, 0, 1e-3)), (0, 0), 0.75),
        (prism, prism, (0, 0), 1.8),
        (cylinder(1, 1), prism, (0, 0), 2),
        (cylinder(1, 1), cylinder(1, 1), (1.8, 0), 0.06),  # half of the lens
    ]
    for index, points in bases(backend, dtype, setups):
        assert ConvexHull(points).volume > 0.98 * setups[index][3], index


def test_points_that_can_touch_win_over_far_ones(backend):
    """An octagon of which only one side's half is within the margin."""
    upper = box(1, turn=(0, 0, np.pi / 4)).turned(Rotation.from_rotvec((0, 0.02, 0)))
    (found,) = touch(backend, "float64", [Case(CUBE, upper, (0, 0, 1.01), margin=0.01)])
    assert len(found.gaps) == 4 and found.gaps.max() < 0.01


def test_a_fast_hit_has_the_normal_and_the_time_of_the_touch(backend, dtype, families, rng):
    cases, normals = [], []
    for case, normal in families["plain"]:
        travel = (unit(np.cross(normal, rng.normal(size=3))) - normal) * 10
        cases.append(case._replace(offset=case.offset - travel * 0.6, travel=travel, margin=0))
        normals.append(normal)
    agree = []
    for case, normal, found in zip(cases, normals, touch(backend, dtype, cases), strict=True):
        assert found.gaps[0] / -(found.normal @ case.travel) == pytest.approx(0.6, abs=2e-4)
        assert_allclose(found.shift, case.travel * 0.6, atol=0.01)
        assert abs(case.second.outside(second_points(case, found)[0])) < 0.03 * thickness(case)
        agree.append(found.normal @ normal > 0.999)
    assert np.mean(agree) > 0.9  # beside a corner, the normal turns quickly


def test_a_near_miss_is_clear_from_start_to_end(backend, dtype, families, rng):
    cases = []
    for (case, normal), length in itertools.product(families["plain"], (1, 30)):
        travel = unit(np.cross(normal, rng.normal(size=3))) * length
        offset = case.offset + normal * 0.05 * thickness(case) - travel * rng.uniform(0.2, 0.8)
        cases.append(case._replace(offset=offset, travel=travel, margin=0.01))
    for case, found in zip(cases, touch(backend, dtype, cases), strict=True):
        for gap in (found.gaps[0], case.gap_along(unit(found.normal))):
            assert gap + min(found.normal @ case.travel, 0) > 0


def test_pairs_beyond_the_margin_get_a_true_bound(backend, dtype, families):
    cases = [c._replace(offset=c.offset + normal * 0.2, margin=0.1) for c, normal in families["plain"]]
    for case, found in zip(cases, touch(backend, dtype, cases), strict=True):
        assert 0.1 < found.gaps[0] < case.gap_along(unit(found.normal)) + 1e-5


def test_any_part_on_a_plane(backend, dtype, rng):
    shapes = [
        DOT,
        *(random_shape(rng, kind) for kind in SOLIDS * 8),
        hull(1, mesh=WEDGE),
        hull(1, mesh=PRISM),
    ]
    turns = Rotation.from_quat(rng.normal(size=(len(shapes), 4)))
    cases = [
        Case(s.turned(turn), PLANE.turned(turn), rng.normal(size=3))
        for s, turn in zip(shapes, turns, strict=True)
    ]
    found = touch(backend, dtype, cases)
    for case, (normal, points, gaps, _) in zip(cases, found, strict=True):
        assert_allclose(normal, -case.second.turn.apply(Z), atol=1e-6)
        assert gaps[0] == pytest.approx(normal @ case.offset - case.first.widths(normal), abs=1e-5)
        assert_allclose(gaps, (case.offset - points) @ normal, atol=1e-5)
        assert case.first.outside(points).max() < 1e-5
    assert [(each.gaps < each.gaps[0] + 1e-5).sum() for each in found[-2:]] == [2, 4]


@pytest.mark.parametrize(
    "kinds", [((CAPSULE,), (CYLINDER,)), ((SPHERE,), (CAPSULE,)), ((CAPSULE,), (PLANE.kind,))]
)
def test_bits_do_not_depend_on_other_kinds_or_other_pairs(backend, families, kinds):
    cases = [case for family in families.values() for case, _ in family]
    if kinds[1] == (PLANE.kind,):
        cases = [case._replace(second=PLANE) for case in cases]
    among = zip(cases, touch(backend, "float32", cases), strict=True)
    cases, expected = zip(
        *((c, f) for c, f in among if ((c.first.kind,), (c.second.kind,)) == kinds), strict=True
    )
    for alone, mixed in zip(touch(backend, "float32", cases, kinds), expected, strict=True):
        for a, b in zip(alone, mixed, strict=True):
            assert_array_equal(a, b)


def test_a_nan_gives_no_contact(backend, families):
    cases = [case._replace(offset=(np.nan, 0, 0)) for case, _ in families["plain"][:21]]
    assert not any(found.gaps[0] <= 1e3 for found in touch(backend, "float32", cases, finite=False))


def test_extents_reach_and_inner_radius(backend, rng):
    shapes = [DOT, *(random_shape(rng, kind, 1, 9) for kind in SOLIDS * 6)]
    rows = run(backend, "float64", [shape.row() for shape in shapes], measure)
    for shape, row in zip(shapes, rows, strict=True):
        bounds, exact = np.r_[-row[:3], row[3:6]], shape.widths(np.r_[-np.eye(3), np.eye(3)])
        assert (bounds > exact - 1e-12).all() and (
            bounds < (2 * row[6] if shape.kind == MESH else exact) + 1e-12
        ).all()
        assert 0.99 * row[6] <= shape.widths(DIRECTIONS).max() <= row[6] + 1e-12
        assert row[7] == pytest.approx(-shape.outside(np.zeros(3)))


def test_an_outline_leaves_out_a_vertex_inside_its_face():
    points = np.array([(0, 0, 0), (2, 2, 0), (1.2, 0.9, 0), (2, 0, 0), (0, 2, 0)])
    outline = hull_tables._outlines(points, np.zeros(5, int), np.arange(5), Z[None])[:, 1]
    assert np.roll(outline, -outline.argmin()).tolist() == [0, 3, 1, 4]
