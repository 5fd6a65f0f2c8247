"""The derivatives of a run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._derivatives.results import Path
from .._derivatives.sensitivity import Sensitivity
from .._storage.claims import READING, Use, with_claim
from .._support.extras import require
from .base import WorldBase

_DIFFERENTIATE, _EXPORT = Use("differentiate a run", READING), Use("hand the world to JAX", READING)


class WorldDerivatives(WorldBase):
    """The part of `World` that says how a run depends on its start. None of it changes the world."""

    __slots__ = ()

    def _sensitivity(self, call: str, *arguments: Any) -> Sensitivity:
        simulation = self._simulation
        return with_claim(simulation.claims, _DIFFERENTIATE, Sensitivity, (call, simulation, *arguments), {})

    def vjp(
        self,
        steps: int,
        every: int = 1,
        inputs: Mapping[str, ArrayLike] | None = None,
        *,
        of: str | Sequence[str] | None = None,
        wrt: str | Sequence[str] | None = None,
    ) -> tuple[Path, Callable[..., dict[str, np.ndarray]]]:
        """Return the path that `step` would take, and a function that gives the gradient of any loss of it.

        The world is not changed, and later changes to it do not affect the function.

        Parameters
        ----------
        steps : int
        every : int
            The steps between two frames of the path. It must divide `steps`.
        inputs : dict of str to array_like, optional
            As in `step`.
        of : str or list of str, optional
            What the path keeps, by the names of `jacobian`. By default all that a step changes.
        wrt : str or list of str, optional
            What the gradients are for, likewise. By default all but "body_rates". Fewer take less time.

        Returns
        -------
        path : Path
        pull : callable
            ``pull(positions=weights, ...)``, or ``pull({"landing.times": weights})``, takes the derivative of
            the loss with respect to some of the path, in the path's own shapes. It returns a dict of
            gradients by name, each of shape (N, ...), or that of its input. It can be called many times.
        """
        sensitivity = self._sensitivity("vjp", steps, every, inputs, of, wrt)

        def pull(named: Mapping[str, ArrayLike] | None = None, /, **more: ArrayLike) -> dict[str, np.ndarray]:
            if not isinstance(named, Mapping | None):
                raise TypeError("pull takes its weights by name, as in pull(positions=weights)")
            return sensitivity.pull({**(named or {}), **more})

        return sensitivity.path(), pull

    def jacobian(
        self,
        steps: int,
        of: str | Sequence[str],
        wrt: str | Sequence[str],
        inputs: Mapping[str, ArrayLike] | None = None,
        *,
        every: int | None = None,
    ) -> dict[str, dict[str, np.ndarray]]:
        """Return how each body's state after some steps depends on its start, parameters and inputs.

        The world is not changed. A derivative is that of the change which `set` would make.

        Parameters
        ----------
        steps : int
        of : str or list of str
            Among "positions", "quaternions", "linear_velocities", "angular_velocities", "body_rates", your
            own state, and "attitudes": a small turn in body axes, in radians. An event's own are named as
            "landing.positions" is, with "landing.times" too.
        wrt : str or list of str
            The same at the start, without events; "masses", "inertias", "linear_damping", "angular_damping"
            and "gravity_scale"; or an input. With "body_rates", those are held while the attitude changes.
        inputs : dict of str to array_like, optional
            As in `step`.
        every : int, optional
            Give the start and every so many steps, on a further first axis.

        Returns
        -------
        dict of dict of ndarray
            ``blocks[of][wrt]`` has shape N, then that of one body's `of`, then that of its `wrt`, which for
            an input is (T, ...). It is NaN for an event that the body has not crossed.
        """
        for name, names in (("of", of), ("wrt", wrt)):
            if names is None:
                raise TypeError(f"{name} must be a name or a list of names; got None")
        return self._sensitivity("jacobian", steps, every, inputs, of, wrt).blocks(every is not None)

    def to_jax(self) -> tuple[dict[str, Any], Callable[[dict[str, Any]], dict[str, Any]]]:
        """Return the world's state as JAX's arrays, and its step as a pure function (extra `jax`).

        The function works under `jit`, `vmap` and `scan`, and under `grad` wherever `vjp` works.

        Returns
        -------
        state : dict
            Arrays of shape (N, ...), by the names of the fields, and the number of "steps". Change any
            between steps. "forces" and "torques" are in world axes, and act until they are changed.
        step : callable
            ``step(state)`` returns the state after one step of `fixed_dt`.
        """
        require("jax", "jax", "to_jax")
        from .._derivatives.jax_step import exported

        return with_claim(self._simulation.claims, _EXPORT, exported, (self._simulation,), {})
