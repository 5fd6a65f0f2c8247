"""Step the parts of a world, or of a study, on an executor or a Dask cluster."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, as_completed
from typing import Any, TypeVar

import numpy as np

from .._backends.cores import usable_cores
from .._backends.kernel import thread_cap
from .._models.calls import blamed_on
from .._snapshots import joining
from .._snapshots import parts as cutting
from .._snapshots.snapshot import Snapshot, take
from .._stepping.failures import FailureWarning, describe_failures
from .._storage.bodies import Rows
from .._support import checks
from .._support.progress import Progress
from .world import World

_Result = TypeVar("_Result")


def run_parts(
    world: World,
    steps: int,
    executor: Any = None,
    *,
    parts: int | Sequence[int] | None = None,
    threads: int = 1,
    progress: bool = True,
) -> World:
    """Split a world, step the parts on workers, and merge them, with the bits of `world.step(steps)`.

    Parameters
    ----------
    world : World
        It is not changed. Your own functions in it must treat rows independently.
    steps : int
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        By default the parts run here, one after another.
    parts : int or sequence of int, optional
        As in `World.split`. By default, one for each usable core here, or each thread of a Dask cluster.
    threads : int
        The most threads that each part may use.
    progress : bool
        Show a bar once the call has taken two seconds, as `World.step` does.

    Returns
    -------
    World
        A new world. Use its `groups` and `events` in place of the old handles.
    """
    if not isinstance(world, World):
        raise TypeError(f"world must be a World; got {world!r}")
    steps = checks.whole_number("steps", steps)
    if parts is None:
        parts = (sum(executor.nthreads().values()) if _is_dask(executor) else usable_cores()) or 1
    whole = take(world._simulation)
    tasks = {
        _label(index, rows): functools.partial(_step_part, part, steps)
        for index, (rows, part) in enumerate(cutting.split(whole, parts))
    }
    joined = joining.join(_run_all(tasks, executor, threads, progress))
    joined = joined._replace(functions=whole.functions, scenery=whole.scenery)
    result = type(world)._from_snapshot(joined, backend=world.backend)
    if warning := describe_failures(result._simulation.bodies):
        warnings.warn(warning, FailureWarning, stacklevel=2)
    return result


def run_study(
    build: Callable[[np.random.Generator, int], World],
    reduce: Callable[[World], _Result],
    executor: Any = None,
    *,
    parts: int,
    seed: int,
    steps: int | None = None,
    time_limit: float | None = None,
    threads: int = 1,
    progress: bool = True,
) -> list[_Result]:
    """Have workers build, run and reduce their own worlds, so that no machine holds all the bodies.

    The result depends on `seed` and `parts`, and not on the executor or the number of its workers.

    Parameters
    ----------
    build : callable
        ``build(rng, index)`` returns the world of one part, taking all its randomness from `rng`.
    reduce : callable
        ``reduce(world)`` returns what to keep of that world after it has run.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        By default the parts run here, one after another.
    parts : int
    seed : int
        Part i gets ``np.random.default_rng(np.random.SeedSequence(seed).spawn(parts)[i])``.
    steps : int, optional
        Run each part with ``step(steps)``.
    time_limit : float, optional
        Or run it with ``run_until_stopped(time_limit)``, in seconds.
    threads : int
        The most threads that any world in a part may use.
    progress : bool
        Show a bar once the call has taken two seconds, as `World.step` does.

    Returns
    -------
    list
        What `reduce` returned, in the order of the parts.
    """
    for name, function in (("build", build), ("reduce", reduce)):
        if not callable(function):
            raise TypeError(f"{name} must be a function; got {function!r}")
    if (steps is None) == (time_limit is None):
        raise ValueError("give steps or time_limit, and not both")
    run: Callable[..., Any]
    if steps is None:
        run = functools.partial(
            World.run_until_stopped, time_limit=checks.number("time_limit", time_limit, least=0)
        )
    else:
        run = functools.partial(World.step, steps=checks.whole_number("steps", steps))
    seed = checks.whole_number("seed", seed)
    tasks = {
        f"part {index}": functools.partial(_study_part, build, run, reduce, seed, index)
        for index in range(checks.whole_number("parts", parts, least=1))
    }
    return _run_all(tasks, executor, threads, progress)


def _label(index: int, rows: Rows) -> str:
    return f"part {index}, rows {rows.start}:{rows.stop}" if isinstance(rows, slice) else f"part {index}"


def _step_part(part: Snapshot, steps: int) -> Snapshot:
    # The snapshot is never changed, so a part whose worker died can simply run again.
    world = World._from_snapshot(part, backend=part.header["backend"])
    world._stepper.warned_of_failures = True  # the caller does that, where it will be seen
    world.step(steps, progress=False)
    return take(world._simulation)._replace(functions={}, scenery=())  # the caller has those


def _study_part(
    build: Callable[..., Any], run: Callable[..., Any], reduce: Callable[..., Any], seed: int, index: int
) -> Any:
    world = build(np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index,))), index)
    if not isinstance(world, World):
        raise TypeError(f"build must return a World; got {world!r}")
    run(world, progress=False)
    return reduce(world)


def _capped(task: Callable[[], _Result], threads: int) -> _Result:
    token = thread_cap.set(threads)
    try:
        return task()
    finally:
        thread_cap.reset(token)


def _is_dask(executor: Any) -> bool:
    return hasattr(executor, "get_executor")


def _run_all(
    tasks: Mapping[str, Callable[[], Any]], executor: Any, threads: int, progress: bool
) -> list[Any]:
    threads = checks.whole_number("threads", threads, least=1)
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise TypeError(f"executor must be a concurrent.futures executor or a Dask client; got {executor!r}")
    results = dict.fromkeys(tasks)
    futures: dict[Future[Any], str] = {}
    try:
        with Progress(len(tasks), "part", progress) as bar:
            if executor is None:
                finished: Any = (
                    (name, functools.partial(_capped, task, threads)) for name, task in tasks.items()
                )
            else:
                pool = executor.get_executor(pure=False) if _is_dask(executor) else executor
                with warnings.catch_warnings():
                    # Dask suggests scattering large inputs, but scattered data dies with its worker.
                    warnings.filterwarnings("ignore", "Sending large graph")
                    for name, task in tasks.items():
                        with blamed_on(name):
                            futures[pool.submit(_capped, task, threads)] = name
                finished = ((futures[future], future.result) for future in as_completed(futures))
            for name, result in finished:
                with blamed_on(name):
                    results[name] = result()
                bar.add(1)
    finally:
        for future in futures:
            future.cancel()
    return list(results.values())
