"""Every cell of the table in docs/features.md. What is refused does not depend on the back end."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, state_of

import batchphys as bp


def swirl(state, loads):
    loads.torques += 0.1 * state.linear_velocities


def height(state):
    return state.positions[:, 2] - 1


# For each: the options of its world, and what is then added to it.
FEATURES = {
    "Built-in and marked force models": ({}, lambda world: world.add_force_model(bp.jit(swirl))),
    "Unmarked functions": ({}, lambda world: world.add_force_model(swirl)),
    "Springs between bodies": ({}, lambda world: world.add_force_model(bp.Spring(0, 1, stiffness=1))),
    "Controllers": ({}, lambda world: world.add_controller(lambda state: {"mark": state.masses})),
    "Mass models": (
        {},
        lambda world: world.add_mass_model(lambda state: {"masses": state.masses + state.time}),
    ),
    "Events": ({}, lambda world: world.add_event(bp.jit(height))),
    "Actions": ({}, lambda world: world.add_event(bp.jit(height), action=lambda state: {"mark": 1})),
    "Sleep": ({"sleeping": True}, len),
    "Planes": ({}, lambda world: world.add_plane()),
    "Terrain and obstacles": ({}, lambda world: world.add_terrain(np.zeros((2, 2)), 9, (-3, -3, 0))),
    "Collisions": ({"collisions": True}, len),
    "Joints": ({}, lambda world: world.add_joint(bp.Rod(0, 1))),
    "Adaptive": ({"method": "adaptive"}, len),
    **{name: ({"method": name.lower()}, len) for name in ("Euler", "Verlet", "RK4")},
}


def step(world):
    """The last body touches nothing, and so falls freely."""
    world.step(2)
    assert np.isfinite(state_of(world)).all()
    assert_close(world.linear_velocities[-1], world.gravity * world.time)


def differentiate(world):
    assert_close(
        world.jacobian(1, "linear_velocities", "gravity_scale")["linear_velocities"]["gravity_scale"][-1],
        world.gravity / 60,
    )


def export(world):
    jax = pytest.importorskip("jax")
    with jax.enable_x64():
        state, advance = world.to_jax()
        assert jax.eval_shape(advance, state)["positions"].shape == (3, 3)


def split(world):
    parts = world.split([2])
    for each in (world, *parts):
        each.step()
    assert_close(state_of(bp.World.merge(parts)), state_of(world), 0)


USES = {"Derivatives": differentiate, "to_jax": export, "Splitting": split}


def cells():
    text = (Path(__file__).parent.parent / "docs" / "features.md").read_text(encoding="utf-8")
    lines = [re.sub(r"\]\(.*?\)|[\[`]", "", line) for line in text.splitlines() if line.startswith("|")]
    (_, *columns), _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    for feature, *answers in rows:
        for names, answer in zip(columns, answers, strict=True):
            yield from ((feature, name, answer) for name in names.split(", ") if answer)


def attempt(*names):
    features = [FEATURES[name] for name in dict.fromkeys(names) if name not in USES]
    world = bp.World(backend="numpy", **{key: x for options, _ in features for key, x in options.items()})
    world.add_state("mark")
    world.add(positions=[(0, 0, 0), (1, 0, 0), (0, 0, 1.001)], environments=[0, 0, 1])
    for _, add in features:
        add(world)
    USES.get(names[-1], step)(world)


@pytest.mark.parametrize(("feature", "other", "answer"), list(cells()))
def test_a_cell(feature, other, answer):
    if answer == "Yes":
        attempt(feature, other)
    else:
        assert answer == "No"
        with pytest.raises((ValueError, TypeError), match=r"does not work with|marked|Spring"):
            attempt(feature, other)
