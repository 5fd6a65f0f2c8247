"""`integrate_transform`, for poses that live outside a world."""

import math

import numpy as np
from numpy.typing import ArrayLike

from . import _checks
from ._backends import kernel_type, resolve_backend
from ._backends.kernel import allocate_rows
from ._formulas import kernels
from ._options import Euler, turning_of
from ._trace.program import trace_formula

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
        "auto" takes Numba, if it is installed, from 1,000 poses up.

    Returns
    -------
    positions : ndarray, shape (..., 3)
    quaternions : ndarray, shape (..., 4)
        New arrays: float32 if the four state arguments all are, or else float64.
    """
    turning = turning_of(Euler(max_angular_step=max_angular_step, rotation=rotation))
    scalar_first = _checks.flag("scalar_first", scalar_first)
    inputs = {
        "positions": _checks.stacked("positions", positions, (3,)),
        "quaternions": _checks.quaternions("quaternions", quaternions, scalar_first=scalar_first),
        "linear_velocities": _checks.stacked("linear_velocities", linear_velocities, (3,)),
        "angular_velocities": _checks.stacked("angular_velocities", angular_velocities, (3,)),
    }
    dtype = np.result_type(*(array.dtype for array in inputs.values()))
    inputs["dt"] = _checks.stacked("dt", dt, (), dtype)[..., None]
    shape = _checks.common_shape(**{name: array.shape[:-1] for name, array in inputs.items()})
    count = math.prod(shape)
    backend = resolve_backend("numpy" if backend == "auto" and count < _WORTH_LOADING_NUMBA else backend)

    arrays = {
        "poses": allocate_rows(7, count, dtype, zeroed=False),
        "limit": np.array([turning.limit], dtype),
    }
    for name, array in inputs.items():
        width = array.shape[-1]
        arrays[name] = np.ascontiguousarray(np.broadcast_to(array, (*shape, width)), dtype).reshape(
            count, width
        )
    (program,) = trace_formula(kernels.transform, dtype, turning.rule).programs
    kernel_type(backend)(program).bind_all(arrays).run(count)

    poses = arrays["poses"][:, :count].T
    turned = np.roll(poses[:, 3:], 1, axis=1) if scalar_first else poses[:, 3:]
    return poses[:, :3].reshape(*shape, 3), turned.reshape(*shape, 4)
