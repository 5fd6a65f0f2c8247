"""Only the compiled float32 step with contact flushes subnormal results, and only while it runs."""

import platform

import numpy as np
import pytest
from numpy.testing import assert_allclose

import batchphys as bp

LEAST = np.finfo(np.float32).tiny
COUNT = 100_000  # enough for two threads


def creep(world):
    """Return how far bodies get in one step at a speed that is barely a normal number."""
    world.add(count=COUNT, shape=bp.Sphere(1), positions=(0, 0, 5), linear_velocities=(6 * LEAST, 0, 0))
    world.step()
    return world.positions[:, 0]


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 has the need")
def test_every_thread_flushes_in_contact_and_then_has_its_own_mode_back(make_world):
    grounded = make_world(dtype="float32", threads=2)
    grounded.add_plane()
    assert_allclose(creep(grounded), 0 if grounded.backend == "numba" else float(LEAST) / 10, rtol=1e-5)
    assert LEAST * np.float32(0.5) > 0
    assert_allclose(creep(make_world(dtype="float32", threads=2)), float(LEAST) / 10, rtol=1e-5)
