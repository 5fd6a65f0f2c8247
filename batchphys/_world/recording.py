"""Recording a run."""

import os
from collections.abc import Iterable, Mapping

from numpy.typing import ArrayLike

from .._recording.recorder import Recorder
from .._recording.recording import Recording
from .._stepping.inputs import checked_inputs
from .._storage.selection import Where
from .._support import checks
from .base import WorldBase


class WorldRecording(WorldBase):
    """The part of `World` that records."""

    __slots__ = ()

    def record(
        self,
        steps: int,
        every: int = 1,
        *,
        inputs: Mapping[str, ArrayLike] | None = None,
        fields: str | Iterable[str] | None = None,
        where: Where = None,
        file: str | os.PathLike[str] | None = None,
        progress: bool = True,
    ) -> Recording:
        """Run `steps` steps exactly as `step` does, and return copies of the start and of frames on the way.

        Parameters
        ----------
        steps : int
        every : int
            The steps from one frame to the next. There are ``steps // every + 1`` frames.
        inputs : dict of str to array_like, optional
            As in `step`.
        fields : str or sequence of str, optional
            By default "positions", "quaternions", "linear_velocities", "angular_velocities", the state from
            `add_state`, and "asleep" if sleeping is on. The others are "body_rates", "specific_forces",
            "kinetic_energies", "linear_momenta", "angular_momenta", "masses", "contact_forces",
            "contact_torques", "contact_points", "touching", "stopped" and "clamped".
        where : index or Group, optional
            The bodies to record. All bodies are stepped.
        file : str or path, optional
            An HDF5 file to stream to in constant memory, which is replaced. After Ctrl-C or a full disk,
            `Recording.load` reads the frames that were written. It needs the extra `hdf5`.
        progress : bool
            As in `step`.

        Returns
        -------
        Recording

        Raises
        ------
        MemoryError
            Before the first step, if the frames cannot fit in memory.
        """
        simulation = self._simulation
        simulation.require_idle("record")
        steps, every = checks.whole_number("steps", steps), checks.whole_number("every", every, least=1)
        progress = checks.flag("progress", progress)
        fed, stepper = checked_inputs(simulation, inputs, steps), self._stepper
        with Recorder(self, fields=fields, where=where, file=file) as recorder:
            if file is None:
                recorder._tape.reserve(steps // every + 1)
            recorder.capture()
            stepper.advance(
                steps,
                simulation.fixed_dt,
                inputs=fed,
                drive=lambda plan: stepper.run_in_batches(plan, steps, progress, every, recorder.capture),
            )
        return recorder.recording()
