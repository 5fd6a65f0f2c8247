"""How many threads a world takes, and how they start."""

import ctypes
import os
import threading

import pytest
from helpers import run_python

from batchphys._backends import cores


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (None, {}, 16),
        ("0::/", {"cpu.max": "max 100000\n"}, 16),
        ("0::/", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", {"cpu.max": "125000 50000\n"}, 3),
        ("0::/", {"cpu.max": "1000 100000\n"}, 1),
        ("0::/", {"cpu.max": "6400000 100000\n"}, 16),
        ("0::/pod/a:b", {"pod/cpu.max": "300000 100000", "pod/a:b/cpu.max": "500000 100000"}, 3),
        ("0::/pod/a:b", {"pod/cpu.max": "max 100000", "pod/a:b/cpu.max": "500000 100000"}, 5),
        ("0::/ours", {"theirs/cpu.max": "100000 100000"}, 16),
        ("3:cpu,cpuacct:/docker/abc\n0::/", version_1("cpu,cpuacct", 400000), 4),
        ("3:cpuacct,cpu:/job", version_1("cpu", -1) | version_1("cpu/job", 200000), 2),
        ("3:cpuset:/job\n1:cpu:/", version_1("cpu", -1) | version_1("cpu/job", 200000), 16),
        ("nonsense", {"cpu.max": "1 0"}, 16),
    ],
)
def test_usable_cores_keep_to_a_quota(tmp_path, monkeypatch, membership, files, expected):
    for name, text in (files | ({"membership": membership} if membership else {})).items():
        if ":" in name and os.name == "nt":
            pytest.skip("Windows allows no such name")
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    assert cores.usable_cores() == expected


def test_the_default_keeps_to_every_limit_and_a_named_number_to_none(monkeypatch):
    pytest.importorskip("numba")
    monkeypatch.setenv("NUMBA_NUM_THREADS", "6")
    code = """
        import os, threading
        import numba, pytest
        import batchphys as bp
        from batchphys._backends import cores

        def threads_after(affinity=16, quota=16, **options):  # helpers never end, so the limits must rise
            os.sched_getaffinity, cores._quota = lambda _: range(affinity), lambda *_: quota
            world = bp.World(backend="numba", **options)
            world.add(count=100_000)
            world.step()
            print(threading.active_count())
            return world

        threads_after(affinity=1)
        threads_after(quota=1)
        threads_after(quota=1.5)
        with pytest.raises(ValueError, match="not initialized"):
            numba.threading_layer()
        numba.set_num_threads(3)
        world = threads_after()
        numba.set_num_threads(4)
        world.step()
        print(threading.active_count())
        numba.set_num_threads(1)
        threads_after(affinity=1, quota=1, threads=5)
        numba.set_num_threads(6)
        threads_after()
    """
    assert run_python(code).split() == ["1", "1", "2", "3", "4", "5", "6"]


def test_a_bell_is_held_before_its_helper_starts(monkeypatch):
    pytest.importorskip("numba")
    from batchphys._backends import threads

    monkeypatch.setattr(threading.Thread, "start", lambda _: None)
    helpers = threads.Helpers()
    helpers._hire(2)
    bell = helpers._words[(threads._SEATS + threads._SEAT_BYTES + threads._BELL) // 8]
    assert not ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(int(bell)), 0)
