"""Poses between the frames of a recording. Only the frames around each time are read."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import quaternion
from .._formulas import rotation
from .._formulas.algebra import Vector
from .._formulas.transform import MOTION_FIELDS, Motion
from .._geometry.terrain import Terrain
from .._support import checks
from .._trace.ops import leaves
from .clearance import clear_of_planes, clear_of_terrain, reaches_of
from .cubic import cubic_poses, stands_still
from .layout import FIELD

if TYPE_CHECKING:
    from .recording import Recording

METHODS = ("linear", "cubic")
_CUBIC_BATCH = 2**15  # poses; each needs about 1 kB while it is worked out


class Brackets(NamedTuple):
    """The frames around some times, and how far each time is between. On a frame, both are that one."""

    before: np.ndarray
    after: np.ndarray
    share: np.ndarray


def bracket(times: np.ndarray, wanted: np.ndarray) -> Brackets:
    """Place the `wanted` times, flattened, among those of the frames."""
    if not len(times):
        raise ValueError("the recording has no frames")
    slack = 4 * np.spacing(np.abs(times[[0, -1]]).max())
    inside = (wanted >= times[0] - slack) & (wanted <= times[-1] + slack)
    checks.require_all("times", inside, wanted, f"in [{times[0]:.9g}, {times[-1]:.9g}]")
    flat = wanted.ravel()
    before = np.maximum(times.searchsorted(flat + slack, "right") - 1, 0)
    between = (flat > times[before] + slack) & (before < len(times) - 1)
    after = before + between
    span = np.where(between, times[after] - times[before], np.inf)
    return Brackets(before, after, (flat - times[before]) / span)


def is_attitude(quaternions: np.ndarray) -> np.ndarray:
    """Say which quaternions are finite and not zero."""
    return np.isfinite(quaternions).all(axis=-1) & quaternions.any(axis=-1)


def require_velocities(fields: tuple[str, ...]) -> None:
    """Raise unless these fields are enough for cubic poses."""
    given = {*fields, "angular_velocities"} if "body_rates" in fields else fields
    if missing := [name for name in MOTION_FIELDS if name not in given]:
        raise ValueError(
            f'method="cubic" needs velocities, and the recording has only {", ".join(fields)}. '
            f"Add {' and '.join(map(repr, missing))} to fields= when recording"
        )


def interpolate(recording: "Recording", brackets: Brackets, method: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions (n, N, 3) and the quaternions (n, N, 4) at n times."""
    positions, attitudes = _linear(recording, brackets)
    if method == "cubic":
        between, reaches = np.flatnonzero(brackets.share), reaches_of(recording._tables)
        batch = max(_CUBIC_BATCH // max(len(reaches), 1), 1)
        for first in range(0, len(between), batch):
            entries = between[first : first + batch]
            part = Brackets(*(values[entries] for values in brackets))
            with np.errstate(all="ignore"):
                curved, *poses = _cubic(recording, part, reaches)
            for result, values in zip((positions, attitudes), poses, strict=True):
                result[entries] = np.where(curved[..., None], values.to_array(), result[entries])
    return positions, attitudes


def _linear(recording: "Recording", brackets: Brackets) -> tuple[np.ndarray, np.ndarray]:
    before, after, share = brackets
    start, end, first, last = (
        _read(recording, name, frames) for name in ("positions", "quaternions") for frames in (before, after)
    )
    with np.errstate(invalid="ignore", over="ignore"):
        positions = start + (end - start) * share[:, None, None].astype(start.dtype)
    attitudes, known = np.full_like(first, np.nan), is_attitude(first) & is_attitude(last)
    shares = np.broadcast_to(share[:, None], known.shape)
    attitudes[known] = quaternion.slerp(first[known], last[known], shares[known])
    attitudes[share == 0] = first[share == 0]
    return positions, attitudes


def _cubic(
    recording: "Recording", brackets: Brackets, reaches: np.ndarray
) -> tuple[np.ndarray, Vector, Vector]:
    """Return which bodies have a cubic path, and the poses on it."""
    (before, after, share), times, tables = brackets, recording.times, recording._tables
    start, end = _motion(recording, before), _motion(recording, after)
    eps = float(np.finfo(tables[FIELD + "positions"].dtype).eps)
    was_stopped = stands_still(start, end, eps)
    if "stopped" in recording.fields:
        was_stopped &= start.velocity.is_nonzero()  # or else it may have spun by whole turns
        was_stopped |= _read(recording, "stopped", before)
        stops = _read(recording, "stopped", after)
    else:  # the next frame shows who has stopped, if there is one
        later = np.minimum(times.searchsorted(times[after], "right"), len(times) - 1)
        stops = stands_still(end, _motion(recording, later), eps) & (times[later] > times[after])[:, None]
    seconds = (times[after] - times[before])[:, None]
    position, attitude = cubic_poses(start, end, seconds, share[:, None], stops, eps)
    position = clear_of_planes(position, start.position, end.position, reaches, tables["planes"])
    for piece in recording._scenery:
        if isinstance(piece, Terrain):
            position = clear_of_terrain(position, start.position, end.position, reaches, piece)
    # The velocities of a stopped body are those that it arrived with, and say nothing of how it leaves.
    return ~was_stopped & np.isfinite(sum(leaves((position, attitude)))), position, attitude


def _motion(recording: "Recording", frames: np.ndarray) -> Motion:
    def read(name: str) -> Vector:
        return Vector(np.moveaxis(_read(recording, name, frames), -1, 0).astype(np.float64, order="C"))

    attitude = rotation.normalised(read("quaternions"))
    if "angular_velocities" in recording.fields:
        spin = read("angular_velocities")
    else:
        spin = rotation.matrix(attitude) @ read("body_rates")
    return Motion(read("positions"), attitude, read("linear_velocities"), spin)


def _read(recording: "Recording", field: str, frames: np.ndarray) -> np.ndarray:
    return recording._part(FIELD + field, frames, np.arange(len(recording.ids)))
