"""One step while another process keeps a core busy, per body."""

import subprocess
import sys

import pytest

from .scenes import describe, make_world, tumbling_boxes

# It ends with its parent, even if that is killed.
SPIN = "import os\nparent = os.getppid()\nprint(flush=True)\nwhile os.getppid() == parent: pass"


@pytest.fixture
def busy_core():
    with subprocess.Popen([sys.executable, "-c", SPIN], stdout=subprocess.PIPE) as spinner:
        spinner.stdout.readline()
        yield
        spinner.kill()


@pytest.mark.parametrize("count", [10_000, 100_000])
def test_default_threads_on_a_busy_machine(race, report, sized, busy_core, count):
    count = sized(count)
    bodies = tumbling_boxes(count)
    default, single = race.medians(make_world(bodies).step, make_world(bodies, threads=1).step)
    report.cost(describe(count), default / count, "1 thread", single / count, 1.3)
