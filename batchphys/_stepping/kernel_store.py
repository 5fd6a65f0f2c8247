"""The kernels that a world has ready."""

from collections.abc import Callable, Hashable

from .._backends import kernel_type
from .._backends.kernel import Kernel
from .._formulas.columns import Layout, already_traced, trace_fields
from .._storage.simulation import Simulation
from .._trace.program import Traced


class KernelStore:
    """Traces and compiles formulas when it must. Where a general form is ready, it gives that instead."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._ready: set[Traced] = set()
        self._kernels: dict[tuple[Traced, Hashable], list[Kernel]] = {}

    def compile(self, formula: Callable[..., None], layout: Layout, *options: Hashable) -> Traced:
        """Make a formula ready."""
        traced = trace_fields(formula, layout, *options)
        if traced not in self._ready and self._simulation.backend == "numba":
            self.kernels(traced, None)
        self._ready.add(traced)
        return traced

    def choose(
        self,
        formula: Callable[..., None],
        layout: Layout,
        options: tuple[Hashable, ...],
        general: tuple[Hashable, ...],
    ) -> Traced:
        """Return a formula for just these fields and options, unless only its `general` form is ready."""
        exact = already_traced(formula, layout, *options)
        if (
            exact not in self._ready
            and (spare := already_traced(formula, layout.general(), *general)) in self._ready
        ):
            return spare  # type: ignore[return-value]
        return self.compile(formula, layout, *options)

    def kernels(self, traced: Traced, user: Hashable) -> list[Kernel]:
        """Return a kernel for each program. Each `user` has its own, since they hold its arrays."""
        if (traced, user) not in self._kernels:
            kind = kernel_type(self._simulation.backend)
            self._kernels[traced, user] = [
                kind(program, self._simulation.threads) for program in traced.programs
            ]
        return self._kernels[traced, user]

    def unbind(self) -> None:
        """Let go of all arrays."""
        for kernels in self._kernels.values():
            for kernel in kernels:
                kernel.unbind()

    def drop_kernels(self) -> None:
        """Make new kernels from now on. That compiles nothing."""
        self._kernels.clear()
