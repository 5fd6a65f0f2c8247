"""Bodies that scan 64 rays each, among 100 shapes on terrain, per ray."""

import functools
import time
import timeit

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

import batchphys as bp

from .bullet_rays import BulletLandscape, poses_of
from .scenes import describe

SHAPES, SCANNERS = 1, 2  # layers
CHUNKS = (0, 2, 3, 4, 8, 16)  # Bullet gets whichever of these is fastest


def lidar():
    """Four rings of 16 unit directions, from 30 degrees down to level."""
    up, about = np.meshgrid(np.radians([-30, -15, -5, 0]), np.arange(16) * np.pi / 8, indexing="ij")
    return np.column_stack(
        [x.ravel() for x in (np.cos(up) * np.cos(about), np.cos(up) * np.sin(about), np.sin(up))]
    )


def landscape(count, side, backend="numba", threads=1):
    """Hills with rough ground on a grid of 0.5 m, shapes of 3 to 16 m, and tilted drones 1 to 10 m up."""
    trimesh, _ = pytest.importorskip("trimesh"), pytest.importorskip(backend)
    random, spacing = np.random.default_rng(0), 0.5
    waves = {width: gaussian_filter(random.normal(size=(side, side)), width) for width in (40, 8, 1)}
    heights = sum(wave * (0.12 * width / wave.std()) for width, wave in waves.items())
    world = bp.World(backend=backend, threads=threads, gravity=(0, 0, 0))
    world.add_terrain(heights, spacing)

    def places(count, lowest, highest):
        i, j = random.integers(side, size=(2, count))
        level = np.column_stack([i, j]) + random.uniform(-0.5, 0.5, (count, 2))
        return np.column_stack([level * spacing, heights[i, j] + random.uniform(lowest, highest, count)])

    rock = trimesh.Trimesh(Rotation.random(20, random).apply((1, 0, 0)))
    makers = (
        lambda a, b, c: bp.Sphere(a),
        lambda a, b, c: bp.Box((2 * a, 2 * b, 2 * c)),
        lambda a, b, c: bp.Capsule(a, 2 * b),
        lambda a, b, c: bp.Cylinder(a, 2 * b),
        lambda a, b, c: bp.Cone(a, 3 * b),
        lambda a, b, c: bp.Mesh(rock, a, convex_hull=True),
    )
    for index, place in enumerate(places(100, 0, 3)):
        shape = makers[index % len(makers)](*random.uniform(1.5, 4, 3) * side / 500)
        world.add(shape=shape, positions=place, quaternions=random.normal(size=4), masses=0, layers=SHAPES)
    attitudes = np.column_stack([random.uniform(-np.pi, np.pi, count), random.normal(0, 0.2, (count, 2))])
    drones = world.add(
        shape=bp.Box((0.3, 0.3, 0.1)),
        positions=places(count, 1, 10),
        quaternions=Rotation.from_euler("ZYX", attitudes),
        layers=SCANNERS,
        collides_with=SHAPES,
    )
    return world, drones


def check_distances(ours, theirs):
    """Assert that they agree, and say how closely. Bullet's iteration now and then stops in mid air."""
    outside = ours > 0  # Bullet does not see a shape from inside
    ours, theirs = ours[outside], theirs[outside]
    errors = np.abs(np.nan_to_num(ours, posinf=-1) - np.nan_to_num(theirs, posinf=-1))
    differing = np.mean(errors > 0.01)
    assert differing < 3e-3 and np.median(errors[np.isfinite(ours)]) < 1e-9
    assert np.mean(theirs > ours + 0.01) < 1e-4
    return f"{np.isfinite(ours).mean():.0%} of the rays hit, and {differing:.3%} are over 1 cm from Bullet's"


@pytest.mark.parametrize(
    ("max_distance", "backend", "threads", "target"),
    [
        (50, "numba", 1, 5),
        (15, "numba", 1, None),
        (400, "numba", 1, None),
        (50, "numba", 2, None),
        (50, "numpy", 1, None),
    ],
)
def test_scan_against_bullet(race, report, sized, quick, max_distance, backend, threads, target):
    count, directions = sized(4096 if backend == "numba" else 256), lidar()
    world, drones = landscape(count, 100 if quick else 500, backend, threads)
    poses = poses_of(world, drones)

    def trial(peer):
        sample = functools.partial(peer.scan, poses[:256], directions, max_distance)
        return min(timeit.repeat(sample, timer=time.thread_time, number=1, repeat=5))

    peer = min((BulletLandscape(world, slice(100), chunk) for chunk in CHUNKS), key=trial)
    bullet = functools.partial(peer.scan, poses, directions, max_distance)
    agreement = check_distances(world.scan(directions, drones, max_distance), bullet())
    report.note(f"Within {max_distance} m, {agreement}.")

    def scan():
        world.positions[:, 0] += 1e-4  # the shapes too, though Bullet's stay where they are
        world.scan(directions, drones, max_distance)

    ours, theirs = (seconds / count / len(directions) for seconds in race.medians(scan, bullet, rounds=7))
    report.speed(f"{describe(count, backend, threads)}, {max_distance} m", ours, peer.name, theirs, target)
