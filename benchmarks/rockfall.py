"""Rocks that tumble down a rough slope and do not meet each other, in ours and in Rapier."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator
from scipy.ndimage import gaussian_filter

import batchphys as bp

from .pile_engines import rapier_state
from .scenes import DT, GRAVITY, STATE_FIELDS

FRICTION, DENSITY = 0.6, 2700.0
NODES, SPACING, SLOPE = 500, 1.0, np.radians(35)
# The standard deviation of each kind of bump, by the width of its smoothing, all in metres.
BUMPS = {"rough": {1.0: 0.08, 8.0: 0.8}, "smooth": {8.0: 0.8}}
KINDS_OF_ROCK, VERTICES = 32, 20


class Rockfall(NamedTuple):
    heights: np.ndarray
    hulls: list  # the vertices of each kind of rock, from its centre of mass
    kinds: np.ndarray
    positions: np.ndarray
    quaternions: np.ndarray

    def ground(self, points):
        axis = np.arange(len(self.heights)) * SPACING
        return RegularGridInterpolator((axis, axis), self.heights, bounds_error=False)(points[..., :2])


def solid(vertices):
    return pytest.importorskip("trimesh").convex.convex_hull(vertices)


def rockfall(count, ground="rough"):
    """The rocks are about a metre long, and start at rest a metre above the upper half of the slope."""
    random = np.random.default_rng(0)
    heights = np.tan(SLOPE) * SPACING * np.arange(NODES)[::-1, None] + np.zeros(NODES)
    for width, height in BUMPS[ground].items():
        noise = gaussian_filter(random.normal(size=heights.shape), width / SPACING)
        heights += noise * height / noise.std()
    hulls = []
    for _ in range(KINDS_OF_ROCK):
        points = random.normal(size=(VERTICES, 3))
        points *= random.uniform(0.35, 0.65, 3) / np.linalg.norm(points, axis=1, keepdims=True)
        hulls.append(points - solid(points).center_mass)
    side = NODES * SPACING
    positions = random.uniform((0.02 * side, 0.1 * side, 1), (0.5 * side, 0.9 * side, 1), (count, 3))
    quaternions = random.normal(size=(count, 4))
    quaternions /= np.linalg.norm(quaternions, axis=1, keepdims=True)
    scene = Rockfall(heights, hulls, np.arange(count) * KINDS_OF_ROCK // count, positions, quaternions)
    positions[:, 2] += scene.ground(positions)
    return scene


class Ours:
    name = "batchphys"

    def __init__(self, scene, **options):
        self.world = bp.World(fixed_dt=DT, gravity=GRAVITY, **{"backend": "numba", "threads": 1} | options)
        self.world.add_terrain(scene.heights, SPACING, friction=FRICTION)
        for kind, hull in enumerate(scene.hulls):
            if (chosen := scene.kinds == kind).any():
                poses = {"positions": scene.positions[chosen], "quaternions": scene.quaternions[chosen]}
                self.world.add(shape=bp.Mesh(solid(hull)), densities=DENSITY, collides_with=0, **poses)

    def step(self, steps):
        self.world.step(steps)

    def state(self):
        return [np.array(getattr(self.world, field), np.float64) for field in STATE_FIELDS]


class Rapier:
    """Its default solver, with no sleep. The ground is a height field, or a mesh of the same triangles."""

    def __init__(self, scene, as_mesh):
        rapier = pytest.importorskip("rapier3d", minversion="0.36")
        self.name = "Rapier, mesh" if as_mesh else "Rapier, height field"
        self._world = rapier.PhysicsWorld(gravity=GRAVITY)
        self._world.set_num_threads(1)
        self._world.integration_parameters.dt = DT
        ground = self._mesh(rapier, scene) if as_mesh else self._field(rapier, scene)
        land, rocks = rapier.Group.GROUP_1, rapier.Group.GROUP_2
        self._world.add_collider(
            ground.friction(FRICTION).collision_groups(rapier.InteractionGroups(land, rocks))
        )
        solids = [
            rapier.Collider.convex_hull(hull)
            .density(DENSITY)
            .friction(FRICTION)
            .collision_groups(rapier.InteractionGroups(rocks, land))
            for hull in scene.hulls
        ]
        body = rapier.RigidBody.dynamic().can_sleep(False)
        self._handles = [
            self._world.add_body(
                body.position(rapier.Isometry3(position, rapier.Rotation3.from_quaternion(w, x, y, z))),
                colliders=[solids[kind]],
            )
            for kind, position, (x, y, z, w) in zip(
                scene.kinds, scene.positions, scene.quaternions, strict=True
            )
        ]

    @staticmethod
    def _field(rapier, scene):
        """Its heights are along Y, and it is centred."""
        side = (NODES - 1) * SPACING
        upright = rapier.Rotation3.from_quaternion(0.5**0.5, 0.5**0.5, 0, 0)
        field = rapier.Collider.heightfield(np.ascontiguousarray(scene.heights.T[::-1]), (side, 1, side))
        return field.position(rapier.Isometry3((side / 2, side / 2, 0), upright))

    @staticmethod
    def _mesh(rapier, scene):
        vertices = np.column_stack(
            (*np.indices(scene.heights.shape).reshape(2, -1) * SPACING, scene.heights.ravel())
        )
        corners = np.arange(NODES**2).reshape(NODES, NODES)[:-1, :-1].reshape(-1, 1, 1)
        return rapier.Collider.trimesh(
            vertices, (corners + np.array([[0, NODES, NODES + 1], [0, NODES + 1, 1]])).reshape(-1, 3)
        )

    def step(self, steps):
        for _ in range(steps):
            self._world.step()

    def state(self):
        return rapier_state(self._world, self._handles)


def depths(scene, positions, quaternions):
    """How far each rock's lowest vertex is under the ground, which is taken as bilinear."""
    corners = positions[:, None] + bp.quaternion.rotate(
        quaternions[:, None], np.array(scene.hulls)[scene.kinds]
    )
    return np.maximum((scene.ground(corners) - corners[..., 2]).max(axis=1), 0)
