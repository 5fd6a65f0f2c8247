"""What importing costs, and what happens without the extras."""

import gc
import importlib.resources
import sys
import weakref

import pytest
from helpers import run_python
from rich_world import rich_world

import batchphys as bp


def test_import_and_a_numpy_step_load_no_heavy_library():
    loaded = run_python("""
        import sys
        import batchphys as bp
        bp.World()
        world = bp.World(backend="numpy")
        world.add(shape=bp.Box(1))
        world.step()
        print(*{name.partition(".")[0] for name in sys.modules})
    """).split()
    assert "batchphys" in loaded
    assert not {"numba", "llvmlite", "scipy", "trimesh", "matplotlib", "h5py", "xarray", "viser"} & {*loaded}


def test_auto_takes_numba_when_it_is_installed():
    pytest.importorskip("numba")
    assert bp.World().backend == "numba"


def test_without_numba_auto_falls_back_and_asking_for_it_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    world = bp.World()
    world.add()
    world.step()
    assert (world.backend, world.steps) == ("numpy", 1)
    with pytest.raises(ImportError, match=r"batchphys\[fast\]"):
        bp.World(backend="numba")


def test_without_trimesh_a_mesh_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "trimesh", None)
    with pytest.raises(ImportError, match=r"batchphys\[mesh\]"):
        bp.Mesh("part.stl")


def test_public_names_are_documented_and_typed():
    assert not [name for name in bp.__all__ if not getattr(bp, name).__doc__]
    assert importlib.resources.files(bp).joinpath("py.typed").is_file()


def test_a_world_frees_its_memory_without_the_cycle_collector(backend):
    world = rich_world(backend=backend)
    world.step()
    world.motion_states()
    memory = weakref.ref(world.positions.base)
    gc.disable()
    try:
        del world
        assert memory() is None
    finally:
        gc.enable()
