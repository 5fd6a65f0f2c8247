"""Where ten million pieces of debris land, on a local Dask cluster.

Run with: python -m benchmarks.debris_study [--parts 500] [--workers 2]
"""

import argparse
import resource
import time

import numpy as np
from distributed import Client, LocalCluster

import batchphys as bp

PIECES_PER_PART = 20_000


def build(rng, index):
    """A vehicle breaks up 2 km high at 100 m/s, in a crosswind."""
    count = PIECES_PER_PART
    world = bp.World(method="rk4", fixed_dt=0.5)
    world.add(positions=(0, 0, 2000), linear_velocities=rng.normal((100, 0, 0), 15, (count, 3)))
    areas = 1 / rng.uniform(100, 1000, count)  # of 1 kg pieces, from their ballistic coefficients
    world.add_force_model(bp.Drag(areas, scale_height=8500, wind=(0, 10, 0)))
    world.add_event(bp.jit(lambda state: state.positions[:, 2]), terminal=True, name="ground")
    return world


def moments(world):
    """The sums of 1, x, y and their products over the landing points: nine numbers for the part."""
    ground = world.events["ground"]
    points = np.column_stack((np.ones(len(world)), ground.positions[:, :2]))[ground.occurred]
    return np.einsum("ni,nj->ij", points, points)


def peak_megabytes():
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)  # Linux counts kilobytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", type=int, default=500)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    local = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=options.workers, **local) as cluster, Client(cluster) as client:
        start = time.perf_counter()
        sums = sum(bp.run_study(build, moments, client, parts=options.parts, seed=1, time_limit=120))
        seconds = time.perf_counter() - start
        workers = list(client.run(peak_megabytes).values())

    landed, mean = sums[0, 0], sums[0, 1:] / sums[0, 0]
    spread = np.sqrt(np.diag(sums)[1:] / landed - mean**2)
    print(f"{landed:,.0f} of {options.parts * PIECES_PER_PART:,} pieces landed, in {seconds:.0f} s")
    print(f"mean {mean.round(1)} m, standard deviation {spread.round(1)} m")
    print(f"peak memory: workers {workers} MB, client and scheduler {peak_megabytes()} MB")


if __name__ == "__main__":
    main()
