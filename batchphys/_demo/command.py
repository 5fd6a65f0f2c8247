"""The demo's command line."""

import argparse
import math
import os
import sys
import threading
import time
import warnings
import webbrowser
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__, quaternion
from .._recording.memory import require_memory
from .._viewer.live import LiveView
from .._viewer.page import show
from .._viewer.server import require_viser
from .._world.world import World
from . import scenes

_BODIES, _DRAWN_BODIES, _SECONDS = 10_000, 1_000, 4.0
_MOST_FRAMES, _MOST_POSES = 600, 2_000_000  # to record for a page
_THROW_SECONDS = 5.0
_BYTES_PER_BODY = 700  # at the peak, with the closed form


def main(argv: Sequence[str] | None = None) -> int:
    """Run the demo, and return the exit status."""
    parser = _parser()
    options = parser.parse_args(argv)
    if options.html is not None and (options.html.is_dir() or not options.html.parent.is_dir()):
        parser.error(f"argument --html: must be a file in a folder that exists; got {str(options.html)!r}")
    run, count = (
        _watch if options.view else _measure if options.html is None else _export,
        options.bodies or 0,
    )
    try:
        require_memory(count * _BYTES_PER_BODY, f"{count:,} bodies", "Lower --bodies.")
        run(options)
    except (ImportError, MemoryError, OSError, ValueError) as error:
        print(f"{parser.prog}: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m batchphys",
        description="Step tumbling boxes, and print the speed and the error against the closed form. "
        "Or watch bodies of five shapes land on a floor.",
    )
    add = parser.add_argument
    add("--version", action="version", version=f"batchphys {__version__}")
    add(
        "--bodies",
        type=_positive(int, "whole number"),
        metavar="N",
        help=f"how many (default {_BODIES}, or {_DRAWN_BODIES} with --view or --html)",
    )
    add(
        "--seconds",
        type=_positive(float, "number"),
        metavar="S",
        help=f"simulated time, at {1 / scenes.STEP:g} Hz (default {_SECONDS:g}; with --view, until Ctrl-C)",
    )
    add(
        "--backend",
        choices=("auto", "numpy", "numba"),
        default="auto",
        help="auto takes numba if it is installed",
    )
    add("--method", choices=("euler", "verlet", "rk4"), default="euler", help="of order 1 (default), 2 and 4")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--view", action="store_true", help="watch live in a browser (needs the extra 'view')")
    add("--html", type=Path, metavar="FILE", help="write a page that plays offline (needs the extra 'view')")
    return parser


def _positive(kind: type, noun: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not 0 < value <= 1e12:
            raise argparse.ArgumentTypeError(f"must be a positive {noun}, at most 1e12; got {text!r}")
        return value

    return parse


def _steps(options: argparse.Namespace) -> int:
    return max(round((options.seconds or _SECONDS) / scenes.STEP), 1)


def _measure(options: argparse.Namespace) -> None:
    count, steps = options.bodies or _BODIES, _steps(options)
    world = scenes.tumbling_boxes(count, backend=options.backend, method=options.method)
    seconds = steps * world.fixed_dt
    hint = (
        " (the extra 'fast' adds the compiled one)"
        if (options.backend, world.backend) == ("auto", "numpy")
        else ""
    )
    print(
        f"{count:,} tumbling boxes for {seconds:.6g} s: {steps:,} steps of {options.method}, in {world.dtype}"
    )
    print(f"back end: {world.backend}{hint}", flush=True)

    warm_up = _timed(lambda: world.prepare(later_features=False)) + _timed(world.step)
    positions, attitudes = scenes.exact_poses(world, seconds)
    elapsed = _timed(lambda: world.step(steps))
    distances = np.linalg.norm(world.positions - positions, axis=1)
    turns = quaternion.log(quaternion.multiply(world.quaternions, quaternion.conjugate(attitudes)))
    angles = np.degrees(np.linalg.norm(turns, axis=1))
    print(f"speed:    {count * steps / elapsed:,.0f} body-steps per second")
    print(f"time:     {elapsed:.3g} s, after {warm_up:.2f} s to compile and warm up")
    print("error against the closed form (a parabola and a free symmetric top), at the end:")
    print(f"  position: median {np.median(distances):.3g} m, worst {distances.max():.3g} m")
    print(f"  attitude: median {np.median(angles):.3g} degrees, worst {angles.max():.3g} degrees")
    if options.method == "euler":
        print("euler is Bullet's first-order step. For accuracy, try --method rk4.")


def _timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _fountain(options: argparse.Namespace) -> World:
    require_viser()
    world = scenes.fountain(options.bodies or _DRAWN_BODIES, backend=options.backend, method=options.method)
    print(f"back end: {world.backend}", flush=True)
    return world


def _export(options: argparse.Namespace) -> None:
    world, steps = _fountain(options), _steps(options)
    frames = max(min(_MOST_FRAMES, _MOST_POSES // len(world)), 1)
    every = min(max(4, math.ceil(steps / frames)), steps)
    path = world.record(steps, every, fields=("positions", "quaternions"))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "show kept")  # the next line says so
        view = show(path, options.html)
    print(f"wrote {options.html}: {view._summary}")


def _watch(options: argparse.Namespace) -> None:
    world, rng, throws = _fountain(options), np.random.default_rng(1), 1
    world.step()  # compiles

    def throw_again(world: World) -> None:
        nonlocal throws
        if world.time >= throws * _THROW_SECONDS:
            throws += 1
            scenes.throw(world, rng)

    with LiveView(world) as view:
        print(f"{len(world):,} bodies at {view.url}. Ctrl-C stops.", flush=True)
        # A text browser would take over the terminal, and some others block until they are closed.
        if sys.platform in ("darwin", "win32") or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
            threading.Thread(target=webbrowser.open, args=(view.url,), daemon=True).start()
        view.run(options.seconds, callback=throw_again)
