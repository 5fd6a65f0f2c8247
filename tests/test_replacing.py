"""Saves that survive a power cut, and what a killed one leaves behind."""

import contextlib
import errno
import os
import stat
import subprocess
import sys
import time

import pytest

import batchphys as bp
from batchphys._support import replacing as module
from batchphys._support.replacing import replacing

fcntl = pytest.importorskip("fcntl")

HALF_A_SAVE = """
import sys
from batchphys._support.replacing import replacing

with replacing(sys.argv[1]) as stream:
    stream.write(b"first half, ")
    print(flush=True)
    stream.write(input().encode())
"""


def save(path):
    bp.World(backend="numpy").save(path)


def names(folder):
    return sorted(os.listdir(folder))


def failure(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def is_folder(descriptor):
    return stat.S_ISDIR(os.fstat(descriptor).st_mode)


@contextlib.contextmanager
def another_process_saving(path):
    command = [sys.executable, "-c", HALF_A_SAVE, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield process


@pytest.fixture
def like_linux(monkeypatch):
    monkeypatch.delattr(fcntl, "F_FULLFSYNC", raising=False)


@pytest.mark.parametrize("system", ["linux", "macos", "a share on macos"])
def test_the_file_is_synced_before_it_is_renamed_and_the_folder_after(
    tmp_path, monkeypatch, like_linux, system
):
    path, syncs = tmp_path / "world.npz", []

    def noted(call):
        return lambda descriptor, *rest: syncs.append((call, *rest, is_folder(descriptor), path.exists()))

    monkeypatch.setattr(os, "fsync", noted("fsync"))
    if system != "linux":
        monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        monkeypatch.setattr(fcntl, "fcntl", noted("fcntl") if system == "macos" else failure(errno.ENOTSUP))
    save(path)
    call = ("fcntl", 51) if system == "macos" else ("fsync",)
    assert syncs == [(*call, False, False), (*call, True, True)]


def test_a_folder_that_cannot_sync_is_allowed_and_one_that_fails_is_not(tmp_path, monkeypatch, like_linux):
    monkeypatch.setattr(os, "fsync", lambda descriptor: is_folder(descriptor) and failure(errno.EINVAL)())
    save(tmp_path / "world.npz")
    monkeypatch.setattr(os, "fsync", lambda descriptor: is_folder(descriptor) and failure(errno.EIO)())
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        save(tmp_path / "world.npz")


def test_a_killed_save_is_cleared_up_and_nothing_else(tmp_path):
    others = [f".{'0' * 32}.tmp", ".batchphys-notes.tmp"]
    for name in others:
        (tmp_path / name).touch()
    with another_process_saving(tmp_path / "killed.npz") as process:
        process.kill()
    assert len(names(tmp_path)) == 3
    save(tmp_path / "world.npz")
    assert names(tmp_path) == [*others, "world.npz"]


def test_saves_under_way_here_and_in_another_process_are_unharmed(tmp_path):
    path = tmp_path / "world.npz"
    with another_process_saving(path) as process:
        with replacing(path) as stream:
            save(path)
            stream.write(b"ours")
        assert path.read_bytes() == b"ours"
        process.communicate(b"second half\n")
    assert path.read_bytes() == b"first half, second half"
    assert names(tmp_path) == ["world.npz"]


@pytest.mark.parametrize(("owner", "call"), [(fcntl, "flock"), (os, "replace")])
def test_another_save_may_come_at_the_worst_moment(tmp_path, monkeypatch, owner, call):
    def late(*arguments):
        monkeypatch.undo()
        save(tmp_path / "other.npz")
        getattr(owner, call)(*arguments)

    monkeypatch.setattr(owner, call, late)
    save(tmp_path / "world.npz")
    assert names(tmp_path) == ["other.npz", "world.npz"]


def test_another_machine_is_given_a_day(tmp_path):
    draft = tmp_path / f".batchphys-{'0' * 8}-{'0' * 32}.tmp"
    draft.touch()
    for hours, kept in ((23, True), (25, False)):
        os.utime(draft, (0, time.time() - 3600 * hours))
        save(tmp_path / "world.npz")
        assert draft.exists() == kept


def test_a_disk_without_locks_saves_and_removes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", failure(errno.ENOLCK))
    with replacing(tmp_path / "other"):
        save(tmp_path / "world.npz")
    assert names(tmp_path) == ["other", "world.npz"]


def test_a_large_folder_is_searched_now_and_then(tmp_path, monkeypatch):
    searches = []
    monkeypatch.setattr(os, "listdir", lambda _: searches.append(1) or ["a"] * 3 * module._NAMES_PER_SAVE)
    for _ in range(8):
        save(tmp_path / "world.npz")
    assert len(searches) == 2
