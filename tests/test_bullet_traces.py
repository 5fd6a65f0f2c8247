"""Replay runs of Bullet 3.24."""

import json

import numpy as np
import pytest
from helpers import DATA, assert_same_attitude
from numpy.testing import assert_allclose, assert_array_equal

import batchphys as bp

TRACES = DATA / "bullet-traces"
WORLDS = sorted(TRACES.glob("world-*.json"))


def test_every_run_is_found():
    assert len(WORLDS) == 11


def test_integrate_transform(backend):
    trace = json.loads((TRACES / "integrate-transform.json").read_text())
    positions, quaternions = bp.integrate_transform(**trace["inputs"], backend=backend)
    assert_allclose(positions, trace["expected"]["positions"], rtol=0, atol=1e-9)
    assert_same_attitude(quaternions, trace["expected"]["quaternions"], atol=1e-9)


@pytest.mark.filterwarnings("ignore::batchphys.DroppedTimeWarning")
@pytest.mark.parametrize("path", WORLDS, ids=lambda path: path.stem)
def test_world(make_world, path):
    trace = json.loads(path.read_text())
    options = trace["world"]
    world = make_world(method=bp.Euler(gyroscopic=options.pop("gyroscopic")), **options)
    world.add(**trace["bodies"])
    for call in trace["calls"]:
        for action in call["actions"]:
            values = [action.pop("values")] if "values" in action else []
            getattr(world, action.pop("verb"))(*values, where=action.pop("rows"), **action)
        expected = call["expected"]
        assert world.step_simulation(**call["call"]) == expected["returned"]
        for name in ("positions", "linear_velocities", "angular_velocities"):
            assert_allclose(getattr(world, name), expected[name], rtol=0, atol=1e-9)
        assert_same_attitude(world.quaternions, expected["quaternions"], atol=1e-9)
        assert_array_equal(world.asleep, expected["asleep"])

        drawn = expected["motion_states"]
        positions, quaternions = (poses[drawn["rows"]] for poses in world.motion_states())
        assert_allclose(positions, np.reshape(drawn["positions"], (-1, 3)), rtol=0, atol=1e-9)
        assert_same_attitude(quaternions, np.reshape(drawn["quaternions"], (-1, 4)), atol=1e-9)
