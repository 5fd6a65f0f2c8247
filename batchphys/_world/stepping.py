"""Stepping a world, and acting on its bodies."""

import math
import warnings
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from .._backends import compiled_edits, prepare_threads
from .._stepping import kinematics
from .._stepping.inputs import checked_inputs
from .._stepping.loads import Load
from .._storage.clock import NEARLY_A_STEP, countable_steps
from .._storage.selection import Where, select_rows
from .._support import checks
from .base import WorldBase, edit
from .stopping import needs_a_step, warn_of_nonfinite


class DroppedTimeWarning(RuntimeWarning):
    """`World.step_simulation` was given more time than `max_substeps` steps can cover."""


class WorldStepping(WorldBase):
    """The part of `World` that moves bodies."""

    __slots__ = ()

    def step(
        self, steps: int = 1, *, inputs: Mapping[str, ArrayLike] | None = None, progress: bool = True
    ) -> None:
        """Run whole steps of `fixed_dt`.

        Applied forces and torques act in all of them, and are then cleared. Kinematic bodies move to their
        targets. After Ctrl-C, all bodies are at the same completed step.

        Parameters
        ----------
        steps : int
        inputs : dict of str to array_like, optional
            Values over time for state from `add_state` that has no derivative: shape (T, N, ...), or (T, ...)
            for all bodies alike. Each row holds for ``steps / T`` steps, and the last one stays.
        progress : bool
            Show a bar once the call has taken two seconds, in a terminal or a notebook, if tqdm is installed.
        """
        if type(steps) is not int or steps < 0:
            steps = checks.whole_number("steps", steps)
        simulation = self._simulation
        fed = None if inputs is None else checked_inputs(simulation, inputs, steps)
        self._stepper.advance(steps, simulation.fixed_dt, progress, fed)

    @edit("prepare")
    def prepare(self, *, later_features: bool = True) -> None:
        """Compile now, so that a later call does not stall.

        Call it after adding force models, mass models, state with a derivative, events and controllers: each
        new mix of those is a new step. On the NumPy back end there is nothing to compile.

        Parameters
        ----------
        later_features : bool
            Also compile a general step, which serves any forces, shapes, damping, locks, sleep and planes
            that come later, and rays. It gives the same bits, more slowly; call this again to regain the
            speed. It takes about ten seconds once, and then comes from the cache on disk. It serves
            terrain and obstacles only if the world has one of either already.
        """
        simulation = self._simulation
        compiled = simulation.backend == "numba"
        later_features = checks.flag("later_features", later_features) and compiled
        self._stepper.prepare(later_features)
        if compiled:
            prepare_threads()
        if later_features:
            self._side_kernels.prepare()
            self._caster.prepare()
            compiled_edits(self.dtype)

    def step_simulation(self, dt: float, max_substeps: int | None = 1, fixed_dt: float | None = None) -> int:
        """Advance by a frame's time, as Bullet's `stepSimulation` does.

        Parameters
        ----------
        dt : float
            The time that has passed, in seconds. What does not make a whole step is kept in `remainder`.
        max_substeps : int or None
            The most steps to run; the time of any others is dropped, with one warning per world. None is no
            cap. 0 runs a single step of length `dt`.
        fixed_dt : float, optional
            The length of a step for this call, in seconds. By default the world's.

        Returns
        -------
        int
            The number of steps that were due, dropped ones included.
        """
        simulation = self._simulation
        clock = simulation.clock
        frame = clock.plan(
            checks.number("dt", dt, least=0),
            None if max_substeps is None else checks.whole_number("max_substeps", max_substeps),
            simulation.fixed_dt if fixed_dt is None else checks.positive_number("fixed_dt", fixed_dt),
            latency=simulation.interpolation == "latency",
        )
        self._stepper.advance(frame.steps, frame.h, frame=frame)
        if frame.due > frame.steps and not clock.warned:
            clock.warned = True
            warnings.warn(
                f"step_simulation dropped {(frame.due - frame.steps) * frame.h:.6g} s: {frame.due} steps "
                f"were due and max_substeps is {max_substeps}. Raise max_substeps, or pass None for no cap. "
                "world.dropped_time keeps the total; this world will not warn again.",
                DroppedTimeWarning,
                stacklevel=2,
            )
        return frame.due

    def run_until_stopped(self, time_limit: float, *, progress: bool = True) -> bool:
        """Step until every dynamic body is stopped by an event or asleep. It counts as one call of `step`.

        A body that is no longer finite counts as done, and the call then gives one `RuntimeWarning`. So
        does one that has `failed`.

        Parameters
        ----------
        time_limit : float
            The most time to run from now, in seconds, rounded up to whole steps.
        progress : bool
            As in `step`.

        Returns
        -------
        bool
            Whether all have stopped.
        """
        simulation = self._simulation
        simulation.require_idle("step")
        time_limit = checks.number("time_limit", time_limit, least=0)
        steps = math.ceil(countable_steps("time_limit", time_limit, simulation.fixed_dt) - NEARLY_A_STEP)
        steps = steps if needs_a_step(simulation) else 0
        stepper = self._stepper
        stepper.warned_of_failures = False
        stepper.advance(
            steps, simulation.fixed_dt, drive=lambda plan: stepper.run_until_held(plan, steps, progress)
        )
        warn_of_nonfinite(simulation)
        return simulation.all_done()

    def motion_states(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the poses to draw, which move smoothly although frames and steps do not line up.

        With "extrapolate" they are carried on over the `remainder`. With "latency" they lie between the last
        two steps.

        Returns
        -------
        positions : ndarray, shape (N, 3)
            In metres.
        quaternions : ndarray, shape (N, 4)
            Body to world, (x, y, z, w). Both are new arrays.
        """
        return self._stepper.profiler._timed("motion states", self._side_kernels.motion_states)()

    @edit("apply forces")
    def apply_force(
        self, forces: ArrayLike, where: Where = None, offsets: ArrayLike | None = None, frame: str = "world"
    ) -> None:
        """Add forces for the next call of `step` or `step_simulation`, and wake the bodies that they push.

        Parameters
        ----------
        forces : array_like, shape (3,) or (n, 3)
            In newtons.
        where : index or Group, optional
            A mask, a slice, rows or a handle. Repeated rows add up. By default, all bodies.
        offsets : array_like, shape (3,) or (n, 3), optional
            Where they act, from the centre of mass, in metres.
        frame : {"world", "body"}
            The axes of `forces` and `offsets`. Body axes are those of now: the force does not turn with the
            body during the call. For that, use `add_force_model`.
        """
        Load(self._simulation, "forces", forces, where, offsets, frame).hold("forces", self._side_kernels)

    @edit("apply torques")
    def apply_torque(self, torques: ArrayLike, where: Where = None, frame: str = "world") -> None:
        """Add torques for the next call of `step` or `step_simulation`.

        Parameters
        ----------
        torques : array_like, shape (3,) or (n, 3)
            In N m.
        where, frame
            As in `apply_force`.
        """
        Load(self._simulation, "torques", torques, where, None, frame).hold("torques", self._side_kernels)

    @edit("apply impulses")
    def apply_impulse(
        self, impulses: ArrayLike, where: Where = None, offsets: ArrayLike | None = None, frame: str = "world"
    ) -> None:
        """Change the momentum of dynamic bodies at once.

        Parameters
        ----------
        impulses : array_like, shape (3,) or (n, 3)
            In N s.
        where, offsets, frame
            As in `apply_force`.
        """
        Load(self._simulation, "impulses", impulses, where, offsets, frame).kick(is_torque=False)

    @edit("apply impulses")
    def apply_torque_impulse(self, impulses: ArrayLike, where: Where = None, frame: str = "world") -> None:
        """Change the angular momentum of dynamic bodies at once.

        Parameters
        ----------
        impulses : array_like, shape (3,) or (n, 3)
            In N m s.
        where, frame
            As in `apply_force`.
        """
        Load(self._simulation, "impulses", impulses, where, None, frame).kick(is_torque=True)

    @edit("move bodies")
    def move_kinematic(
        self, positions: ArrayLike | None = None, quaternions: ArrayLike | None = None, where: Where = None
    ) -> None:
        """Give kinematic bodies the poses to reach by the end of the next call that runs a step.

        They move there at constant velocity and spin, by the shortest arc, and then stay.

        Parameters
        ----------
        positions : array_like, shape (3,) or (n, 3), optional
            In metres.
        quaternions : array_like of shape (4,) or (n, 4), or Rotation, optional
            Body to world, (x, y, z, w).
        where : index or Group, optional
            Kinematic bodies only. By default, all bodies.
        """
        simulation = self._simulation
        kinematics.aim(simulation.bodies, select_rows(simulation.bodies, where), positions, quaternions)
