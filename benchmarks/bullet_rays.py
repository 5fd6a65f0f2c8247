"""Bullet's rays as a peer: bullet_rays.cpp, built on demand."""

import ctypes
import functools
import weakref

import numpy as np

import batchphys as bp

from .bullet import build

KINDS = (bp.Sphere, bp.Box, bp.Capsule, bp.Cylinder, bp.Cone, bp.Mesh)


@functools.cache
def _library():
    library = build("bullet_rays.cpp")
    land, array = ctypes.c_void_p, np.ctypeslib.ndpointer(np.float64, flags="C")
    whole, real = ctypes.c_int, ctypes.c_double
    library.create_landscape.restype = land
    library.create_landscape.argtypes = [whole, array, real, whole]
    library.add_shape.argtypes = [land, whole, array, whole, array, array]
    library.scan.argtypes = [land, whole, array, whole, array, real, array]
    library.destroy_landscape.argtypes = [land]
    return library


def poses_of(world, where):
    return np.ascontiguousarray(np.hstack([world.positions[where], world.quaternions[where]]))


class BulletLandscape:
    """A world's square terrain and some of its bodies. `chunk` is a heightfield's, or 0 for a mesh."""

    def __init__(self, world, where, chunk):
        (terrain,) = world.terrains
        self.name = f"Bullet, heightfield in chunks of {chunk}" if chunk else "Bullet, mesh"
        heights = np.ascontiguousarray(terrain.heights)
        self._land = _library().create_landscape(len(heights), heights, terrain.spacing[0], chunk)
        weakref.finalize(self, _library().destroy_landscape, self._land)
        for shape, pose in zip(world.shapes(where), poses_of(world, where), strict=True):
            sizes = [getattr(shape, name, 0.0) for name in ("radius", "radius", "length")]
            sizes = np.array(getattr(shape, "size", sizes))
            vertices = shape.vertices * shape.scale if isinstance(shape, bp.Mesh) else np.zeros((0, 3))
            _library().add_shape(self._land, KINDS.index(type(shape)), sizes, len(vertices), vertices, pose)

    def scan(self, poses, directions, max_distance):
        """The directions have unit length."""
        distances = np.empty((len(poses), len(directions)))
        _library().scan(self._land, len(poses), poses, len(directions), directions, max_distance, distances)
        return distances
