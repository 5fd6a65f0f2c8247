"""Verlet on bodies whose moments are far apart, and in any order."""

import itertools

import numpy as np
from helpers import NO_GRAVITY, assert_close, solve
from numpy.testing import assert_allclose

import batchphys as bp


def test_rods_and_plates_keep_their_energy_along_any_axis(make_world, dtype):
    world = make_world(method="verlet", gravity=NO_GRAVITY, dtype=dtype)
    for sizes in ((0.01, 1, 0.02), (1, 0.7, 0.01), (0.01, 1, 0.01)):
        world.add(shape=bp.Box(list(itertools.permutations(sizes))), angular_velocities=(2, 1, 2))
    energies, momenta = world.kinetic_energies, world.angular_momenta
    world.step(600)
    assert_allclose(world.kinetic_energies, energies, rtol=5e-4)
    assert_close(world.angular_momenta, momenta, 200 * np.finfo(dtype).eps)


def test_every_order_of_the_moments_follows_eulers_equations(make_world):
    world, moments = (
        make_world(method="verlet", fixed_dt=1 / 240),
        np.array([*itertools.permutations((2, 3, 4))]),
    )
    world.add(inertias=moments, angular_velocities=(3, 4, 5))
    world.step(120)
    expected = [solve(lambda _, b, i=i: np.cross(i * b, b) / i, (3, 4, 5), 0.5) for i in moments]
    assert_close(world.body_rates, expected, 2e-3)
