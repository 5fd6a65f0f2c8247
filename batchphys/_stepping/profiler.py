"""Where a world's time goes."""

import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from .._support import checks

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Profiler:
    """Counts and times a world's stages. Get it from `World.profiler`, and print it for a table.

    It is off, and free, until `enabled` is set or it is entered with ``with``.

    Attributes
    ----------
    calls : int
        Calls that stepped the world, or could have.
    substeps : int
        The steps that those calls ran.
    seconds : dict of str to float
        Wall-clock time in each stage. Functions that are fused into the step cannot be timed apart, so they
        are given their share of its operations, and are printed with a "~". The rest is "integrate".
    """

    __slots__ = ("_enabled", "_estimated", "_runs", "calls", "seconds", "substeps")

    def __init__(self) -> None:
        self._enabled = False
        self.reset()

    @property
    def enabled(self) -> bool:
        """Whether it is counting."""
        return self._enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._enabled = checks.flag("enabled", value)

    def reset(self) -> None:
        """Forget what has been counted."""
        self.calls = self.substeps = 0
        self.seconds: dict[str, float] = {}
        self._runs: dict[str, int] = {}
        self._estimated: set[str] = set()

    def _timed(self, stage: str, function: _Function) -> _Function:
        return self._shared(stage, {"": 1}, function) if self._enabled else function

    def _shared(self, stage: str, costs: Mapping[str, int], function: _Function) -> _Function:
        """Share a function's time among the stages in `costs`, in which "" stands for `stage`."""
        if not self._enabled:
            return function
        shares = {name or stage: cost / sum(costs.values()) for name, cost in sorted(costs.items())}

        def timed(*arguments: Any) -> Any:
            start = time.perf_counter()
            try:
                return function(*arguments)
            finally:
                elapsed = time.perf_counter() - start
                for name, share in shares.items():
                    self.seconds[name] = self.seconds.get(name, 0.0) + elapsed * share
                    self._runs[name] = self._runs.get(name, 0) + 1
                if len(shares) > 1:
                    self._estimated.update(shares)

        return cast(_Function, timed)

    def __enter__(self) -> "Profiler":
        self.enabled = True
        return self

    def __exit__(self, *_: object) -> None:
        self.enabled = False

    def __repr__(self) -> str:
        if not self.seconds and not self.calls and not self._enabled:
            return "The profiler is off. Turn it on with: world.profiler.enabled = True"
        total = sum(self.seconds.values()) or 1.0
        width = max(map(len, ["stage", *self.seconds]))
        lines = [
            f"{self.calls:,} calls, {self.substeps:,} substeps",
            f"{'stage':<{width}} {'runs':>9} {'total ms':>10} {'us/substep':>11} {'share':>6}",
        ]
        for stage, seconds in self.seconds.items():
            times = (
                f"{seconds * 1e3:10.3f} {seconds * 1e6 / max(self.substeps, 1):11.2f} {seconds / total:6.0%}"
            )
            lines.append(
                f"{stage:<{width}} {self._runs[stage]:9,} {times}{' ~' * (stage in self._estimated)}"
            )
        if self._estimated:
            lines.append("~ fused into one loop, whose time is shared out by the count of operations")
        return "\n".join(lines)
