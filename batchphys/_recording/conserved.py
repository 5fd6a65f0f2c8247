"""The energy and the momenta that a recording's bodies keep if only uniform gravity acts on them."""

import numpy as np

from .._formulas.algebra import Vector
from .._formulas.body import Body
from .._formulas.columns import Columns
from .._formulas.transform import MOTION_FIELDS
from .._storage.fields import FIELDS
from .layout import BODY, MASSES_VARY
from .recording import Recording

NEEDS = MOTION_FIELDS


class _RecordedColumns(Columns):
    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def vector(self, name: str) -> Vector:
        if name in MOTION_FIELDS:
            return Vector.of_columns(self._recording[name].astype(np.float64, copy=False))
        table = self._recording._tables.get(BODY + name)
        return (
            Vector(FIELDS[name].default)
            if table is None
            else Vector.of_columns(table.reshape(len(table), -1))
        )


def measure(recording: Recording, quantity: str, about_origin: bool) -> np.ndarray:
    """Return "energy" (T, N, 1), or "linear_momentum" or "angular_momentum" (T, N, 3)."""
    if recording._header.get(MASSES_VARY):
        raise ValueError(
            "recording is of a world with a mass model, where energy and momentum are not kept. Record "
            '"kinetic_energies", "linear_momenta" or "angular_momenta", and plot those'
        )
    columns = _RecordedColumns(recording)
    body, motion, weights = Body(columns), columns.motion(), recording._tables[BODY + "weights"]
    positions, momenta = recording.positions, (motion.velocity * body.mass).to_array()
    if quantity == "energy":
        return (body.kinetic_energy(motion) - (weights * positions).sum(axis=-1))[..., None]
    if quantity == "linear_momentum":
        elapsed = recording.times[:, None] - recording.times[recording.present.argmax(axis=0)]
        return momenta - weights * elapsed[..., None]
    own = body.inertia_times(motion.quaternion, motion.spin).to_array()
    if not about_origin:
        return own
    # The trapezium rule on gravity's moment. It is exact in free fall, where x cross g is linear in time.
    moments = np.cross(positions, weights)
    gained = np.nan_to_num((moments[1:] + moments[:-1]) / 2) * np.diff(recording.times)[:, None, None]
    return own + np.cross(positions, momenta) - np.insert(gained.cumsum(axis=0), 0, 0, axis=0)
