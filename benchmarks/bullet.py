"""Bullet's float64 C++ library as a peer: bullet.cpp, built on demand."""

import ctypes
import functools
import shlex
import shutil
import subprocess
import tempfile
import weakref
from pathlib import Path

import numpy as np
import pytest

from .peer import Peer
from .scenes import BOX_SIZE, DT, GRAVITY, STATE_FIELDS


def build(name):
    """Compile and load a C++ file of this folder."""
    if not (shutil.which("c++") and shutil.which("pkg-config")):
        pytest.skip("Bullet's baseline needs a C++ compiler and pkg-config")
    flags = subprocess.run(
        ["pkg-config", "--cflags", "--libs", "bullet-float64"], capture_output=True, text=True
    )
    if flags.returncode:
        pytest.skip("Bullet is not installed: pkg-config finds no bullet-float64 (Debian: libbullet-dev)")
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name(name), Path(folder, "bullet.so")
        compiler = ["c++", "-std=c++17", "-O3", "-march=native", "-DNDEBUG", "-shared", "-fPIC"]
        subprocess.run([*compiler, source, "-o", built, *shlex.split(flags.stdout)], check=True)
        return ctypes.CDLL(str(built))


@functools.cache
def _library():
    library = build("bullet.cpp")
    scene, array = ctypes.c_void_p, np.ctypeslib.ndpointer(np.float64, flags="C")
    library.create.restype = scene
    library.create.argtypes = [ctypes.c_int, array, array, array]
    library.add_world.argtypes = [scene, ctypes.c_bool]
    library.read_poses.argtypes = library.read_pile.argtypes = [scene, array]
    library.destroy.argtypes = library.destroy_pile.argtypes = [scene]
    library.create_pile.restype = scene
    library.create_pile.argtypes = [ctypes.c_int, array, ctypes.c_bool, ctypes.c_double, array]
    library.add_slab.argtypes = [scene, array, ctypes.c_double]
    library.step_pile.argtypes = [scene, ctypes.c_int, ctypes.c_double]
    for function in (library.add_floor, library.step_world, library.step_bodies):
        function.argtypes = [scene, ctypes.c_double]
    return library


class BulletLoop(Peer):
    """Each btRigidBody's own functions in a bare loop."""

    name = "Bullet, bare loop"
    largest = 100_000

    def __init__(self, bodies, dt=DT):
        rows = np.column_stack([bodies[field] for field in (*STATE_FIELDS, "masses", "inertias")])
        self._count, self._dt = len(rows), dt
        self._scene = _library().create(len(rows), rows, np.array(BOX_SIZE), np.array(GRAVITY))
        weakref.finalize(self, _library().destroy, self._scene)

    def step(self):
        _library().step_bodies(self._scene, self._dt)

    def poses(self):
        rows = np.empty((self._count, 7))
        _library().read_poses(self._scene, rows)
        return rows[:, :3], rows[:, 3:]


class BulletWorld(BulletLoop):
    """The whole stepSimulation, with pairs of boxes filtered off and sleep off."""

    name = "Bullet, whole world"
    largest = 10_000
    stock_broadphase = True

    def __init__(self, bodies, dt=DT):
        super().__init__(bodies, dt)
        _library().add_world(self._scene, self.stock_broadphase)

    def add_floor(self, friction):
        _library().add_floor(self._scene, friction)

    def step(self):
        _library().step_world(self._scene, self._dt)


class BulletWorldWithoutBroadphase(BulletWorld):
    """The same, with each box paired with the floor once and no search for other pairs."""

    name = "Bullet, no broadphase"
    stock_broadphase = False


class BulletPile:
    """Balls or cubes, 1 m across, that collide with each other in a stock world."""

    def __init__(self, balls, positions, quaternions, friction):
        poses = np.ascontiguousarray(np.hstack([positions, quaternions]))
        self._count = len(poses)
        self._pile = _library().create_pile(len(poses), poses, balls, friction, np.array(GRAVITY))
        weakref.finalize(self, _library().destroy_pile, self._pile)

    def add_slab(self, centre, half_size):
        _library().add_slab(self._pile, centre, half_size)

    def step(self, steps):
        _library().step_pile(self._pile, steps, DT)

    def state(self):
        rows = np.empty((self._count, 13))
        _library().read_pile(self._pile, rows)
        return np.hsplit(rows, (3, 7, 10))
