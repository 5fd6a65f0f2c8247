"""Compiled code on disk, as new processes find it."""

import compileall
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import batchphys as bp

pytestmark = pytest.mark.slow

pytest.importorskip("numba")

# It prints a result of a kernel and one of a compiled edit, and then what had to be compiled.
PROGRAM = """
    import numpy as np
    import batchphys as bp
    {after_import}
    from batchphys._backends import compiled_edits, kernel_type
    from batchphys._backends.disk_cache import DiskCache
    from batchphys._backends.rows import allocate_rows
    from batchphys._trace.program import trace_formula

    compiled, save = [], DiskCache.save_overload
    DiskCache.save_overload = lambda *given: compiled.append(given[2].fndesc.qualname) or save(*given)

    traced = trace_formula(lambda memory: memory.write("x", (abs(memory.read("x")),)), np.dtype(float))
    x = allocate_rows(1, 1, float) - 4
    kernel_type("numba")(traced.programs[0]).bind_all(dict(x=x)).run(1)
    ratios = np.zeros((3, 1))
    compiled_edits(np.dtype(float)).renew_ratios(ratios, np.zeros(1, np.intp), np.array([[2.0], [3], [4]]))
    print(x[0, 0], ratios[0, 0], *(name.partition("kernel_")[0] or "kernel" for name in compiled))
"""
RIGHT = ["4.0", "0.5"]


def run(install, after_import="", **variables):
    """Return the results, and the names of what was compiled."""
    code = textwrap.dedent(PROGRAM).format(after_import=after_import)
    # What is kept does not depend on how well it was optimised, which would take half of the time.
    settings = {"NUMBA_CACHE_DIR": "", "NUMBA_OPT": "0", "PYTHONDONTWRITEBYTECODE": "1"}
    environment = os.environ | settings | variables
    command = [sys.executable, "-W", "error", "-c", code]
    result = subprocess.run(command, capture_output=True, text=True, cwd=install, env=environment)
    assert result.returncode == 0, result.stderr
    words = result.stdout.split()
    return words[:2], set(words[2:])


def edit(install, file, old, new):
    path = install / "batchphys" / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(bp.__file__).parent, folder / "batchphys", ignore=ignore)
    results, compiled = run(folder)
    assert results == RIGHT
    assert compiled >= {"kernel", "_run_alone", "_renew_ratios"}
    return folder, compiled


@pytest.fixture
def install(first_run, tmp_path):
    """A copy of the package, with a full cache."""
    return shutil.copytree(first_run[0], tmp_path / "install")


def test_damaged_files_are_rebuilt(install, first_run):
    def flipped(content, place):
        return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]

    files = sorted(install.rglob("*.nbc"))
    whole = [file.read_bytes() for file in files]
    damages = [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: flipped(content, 0),
        lambda content: flipped(content, len(content) // 8),
        lambda content: flipped(content, len(content) - 1),
        lambda content: whole[whole.index(content) - 1],  # sound, but another function
    ]
    for file, content, damage in zip(files, whole, damages, strict=True):
        file.write_bytes(damage(content))
    assert run(install) == (RIGHT, first_run[1])
    assert run(install) == (RIGHT, set())


def test_a_change_to_a_formula_reaches_the_edit_that_calls_it(install):
    edit(install, "_formulas/body.py", "(third - second) / own", "(third + second) / own")
    results, compiled = run(install)
    assert results == ["4.0", "3.5"]
    assert "kernel" not in compiled


def test_a_change_to_a_vector_form_reaches_the_kernels(install):
    edit(install, "_backends/lanes.py", 'self.call("fabs")', 'self.call("fabs") + 1')
    assert run(install)[0] == ["5.0", "0.5"]


def test_a_change_to_a_machine_operation_reaches_the_threads(install):
    edit(install, "_backends/native.py", "builder.call(builder.inttoptr", "(builder.inttoptr")
    assert run(install)[0] == ["-4.0", "0.5"]  # the kernel is no longer called


def test_an_upgrade_under_a_running_program_poisons_nothing(install):
    for file in install.rglob("*.nbc"):
        file.unlink()
    upgrade = (
        "import pathlib; file = pathlib.Path('batchphys/_backends/lanes.py'); file.write_text("
        """file.read_text().replace('self.call("fabs")', 'self.call("fabs") + 1'))"""
    )
    assert run(install, upgrade)[0] == ["5.0", "0.5"]
    edit(install, "_backends/lanes.py", 'self.call("fabs") + 1', 'self.call("fabs")')
    assert run(install)[0] == RIGHT


def test_an_install_without_source_runs_and_caches(install, tmp_path):
    assert compileall.compile_dir(install, quiet=1, legacy=True)
    for source in install.rglob("*.py"):
        source.unlink()
    cache = tmp_path / "cache"
    assert run(install, NUMBA_CACHE_DIR=str(cache))[0] == RIGHT
    assert list(cache.rglob("*.nbc"))
    assert run(install, NUMBA_CACHE_DIR=str(cache)) == (RIGHT, set())


def test_it_runs_with_nowhere_to_keep_a_cache(install, first_run):
    below_a_file = install / "batchphys" / "py.typed" / "cache"
    assert run(install, NUMBA_CACHE_DIR=str(below_a_file)) == (RIGHT, first_run[1])
