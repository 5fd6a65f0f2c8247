"""What "auto" does when Numba is installed but cannot run."""

import textwrap

import pytest
from helpers import run_python

import batchphys as bp

pytest.importorskip("numba")

USES = """
    import os, sys, warnings
    import numpy as np
    {obstacle}
    import batchphys as bp

    def stepped(world):
        world.add(linear_velocities=(1, 0, 0))
        world.set([0], masses=2)
        world.step(60)
        assert np.isclose(world.positions[0, 0], 1) and world.backend == world.copy().backend == "numpy"

    def moved(count):
        positions, _ = bp.integrate_transform(np.zeros((count, 3)), (0, 0, 0, 1), (1, 0, 0), (0, 0, 1), 2)
        assert (positions[:, 0] == 2).all()

    for use, expected in [
        (lambda: stepped(bp.World()), 1),
        (lambda: stepped(bp.World.load({file!r})), 1),
        (lambda: stepped(bp.World.load({file!r}, backend="auto")), 1),
        (lambda: moved(2000), 1),
        (lambda: moved(2), 0),
        (lambda: stepped(bp.World(backend="numpy")), 0),
        (lambda: stepped(bp.World.load({file!r}, backend="numpy")), 0),
    ]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            use()
        seen = [(each.category, each.filename) for each in caught]
        assert seen == [(RuntimeWarning, "<string>")] * expected
        assert all({reason!r} in str(each.message) for each in caught), caught[0].message
    try:
        bp.World(backend="numba")
    except Exception as error:
        print(error)
"""


@pytest.fixture
def falls_back(tmp_path):
    def check(obstacle, reason):
        file = str(tmp_path / "world.npz")
        bp.World(backend="numba").save(file)
        assert reason in run_python(textwrap.dedent(USES).format(obstacle=obstacle, reason=reason, file=file))

    return check


@pytest.mark.parametrize("error", ["ImportError", "OSError", "AttributeError"])
def test_a_numba_that_cannot_be_imported(falls_back, tmp_path, error):
    (tmp_path / "numba.py").write_text(f"raise {error}('this build is broken')")
    falls_back(f"sys.path.insert(0, {str(tmp_path)!r})", "this build is broken")


@pytest.mark.parametrize(
    "obstacle", ["os.environ['NUMBA_DISABLE_JIT'] = '1'", "import numba; numba.config.DISABLE_JIT = True"]
)
def test_a_numba_whose_compiler_is_off(falls_back, obstacle):
    falls_back(obstacle, "NUMBA_DISABLE_JIT")


def test_a_zero_leaves_the_compiler_on(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "0")
    assert run_python("import batchphys as bp; print(bp.World().backend)").strip() == "numba"
