"""`integrate_transform`, for poses that live outside a world."""

import functools
import math
import threading

import numpy as np
from numpy.typing import ArrayLike

from .._backends import kernel_type
from .._backends.choice import resolve_backend
from .._backends.kernel import Kernel
from .._backends.rows import allocate_rows
from .._formulas import kernels
from .._storage.options import Euler
from .._support import checks
from .._trace.program import trace_formula

_WORTH_LOADING_NUMBA = 1000  # bodies


def integrate_transform(
    positions: ArrayLike,
    quaternions: ArrayLike,
    linear_velocities: ArrayLike,
    angular_velocities: ArrayLike,
    dt: ArrayLike,
    *,
    max_angular_step: float | None = math.pi / 4,
    rotation: str = "exp",
    scalar_first: bool = False,
    backend: str = "auto",
) -> tuple[np.ndarray, np.ndarray]:
    """Carry poses on at constant velocity, as Bullet's `integrateTransform` does.

    All arguments broadcast over their leading axes.

    Parameters
    ----------
    positions : array_like, shape (..., 3)
        In metres.
    quaternions : array_like, shape (..., 4), or Rotation
        Body to world. They need not be normalised.
    linear_velocities : array_like, shape (..., 3)
        In m/s, world axes.
    angular_velocities : array_like, shape (..., 3)
        In rad/s, world axes.
    dt : float or array_like, shape (...)
        In seconds. A negative one undoes a positive one.
    max_angular_step : float or None
        Bullet's clamp, in radians. With the default, an asked turn t > pi/4 comes out as
        ``2 atan(4 t / pi tan(pi / 8))``: 90 degrees gives 79.28. None gives the exact map.
    rotation : {"exp", "derivative"}
        Turn by the exponential map, or add the quaternion's derivative and normalise, with no clamp.
    scalar_first : bool
        Take and return quaternions as (w, x, y, z), not (x, y, z, w).
    backend : {"auto", "numpy", "numba"}
        "auto" takes Numba, if it is installed, from 1,000 poses up. If it cannot run, that warns.

    Returns
    -------
    positions : ndarray, shape (..., 3)
    quaternions : ndarray, shape (..., 4)
        New arrays: float32 if the four state arguments all are, or else float64.
    """
    turning = Euler(max_angular_step=max_angular_step, rotation=rotation)._integrator.turning
    inputs = {
        "positions": checks.shaped("positions", positions, (3,)),
        "quaternions": checks.scalar_last(
            "quaternions", quaternions, None, checks.flag("scalar_first", scalar_first)
        ),
        "linear_velocities": checks.shaped("linear_velocities", linear_velocities, (3,)),
        "angular_velocities": checks.shaped("angular_velocities", angular_velocities, (3,)),
    }
    dtype = np.result_type(*(array.dtype for array in inputs.values()))
    inputs["dt"] = checks.stacked("dt", dt, (), dtype)[..., None]
    shape = checks.common_shape(**{name: array.shape[:-1] for name, array in inputs.items()})
    small = backend == "auto" and math.prod(shape) < _WORTH_LOADING_NUMBA
    kernel = _kernel(
        resolve_backend("numpy" if small else backend), dtype, turning.rule, threading.get_ident()
    )

    poses, sound = _run(kernel, inputs, shape, turning.limit)
    if not sound:  # find the culprit; if there is none, a quaternion was only very long or very short
        for name, array in inputs.items():
            checks.require_finite(name, array, 1)
        inputs["quaternions"] = checks.unit_quaternions("quaternions", inputs["quaternions"])
        poses, _ = _run(kernel, inputs, shape, turning.limit)
    turned = np.roll(poses[:, 3:], 1, axis=1) if scalar_first else poses[:, 3:]
    return poses[:, :3].reshape(*shape, 3), turned.reshape(*shape, 4)


@functools.lru_cache(maxsize=32)
def _kernel(backend: str, dtype: np.dtype, turning_rule: str, thread: int) -> Kernel:
    """Each `thread` has kernels of its own, because a kernel holds the arrays of its call."""
    (program,) = trace_formula(kernels.transform, dtype, turning_rule).programs
    return kernel_type(backend)(program)


def _run(
    kernel: Kernel, inputs: dict[str, np.ndarray], shape: tuple[int, ...], limit: float
) -> tuple[np.ndarray, bool]:
    """Return the poses, (n, 7), and whether the inputs are known to be sound."""
    count, dtype = math.prod(shape), kernel.program.dtype
    poses, sound = allocate_rows(7, count, dtype, zeroed=False), allocate_rows(1, count, bool, zeroed=False)
    arrays = {"poses": poses, "sound": sound, "limit": np.array([limit], dtype)}
    for name, array in inputs.items():
        whole = array if array.shape[:-1] == shape else np.broadcast_to(array, (*shape, array.shape[-1]))
        arrays[name] = np.ascontiguousarray(whole, dtype).reshape(count, array.shape[-1])
    kernel.bind_all(arrays).run(count)
    kernel.unbind()
    return poses[:, :count].T, 0 < count == np.count_nonzero(sound[0, :count])
