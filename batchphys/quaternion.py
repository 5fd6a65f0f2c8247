"""Quaternions in batches.

They are Hamilton quaternions that turn body axes into world axes, stored as (x, y, z, w), or as
(w, x, y, z) with ``scalar_first=True``. Every function broadcasts over leading axes, takes a SciPy
`Rotation` in place of quaternions, and normalises what it is given. float32 stays float32. All but
those to and from SciPy work inside marked functions.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import quaternions as _traced
from ._arrays.array import first_traced as _first_traced
from ._formulas import rotation as _rotation
from ._formulas.algebra import Vector as _Vector
from ._support import checks as _checks

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation

__all__ = [
    "conjugate",
    "exp",
    "from_matrix",
    "from_scipy",
    "log",
    "multiply",
    "rotate",
    "slerp",
    "to_matrix",
    "to_scipy",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _traceable(function: _Function) -> _Function:
    @functools.wraps(function)
    def either(*arguments: Any, **options: Any) -> Any:
        plain = _first_traced((*arguments, *options.values())) is None
        return (function if plain else getattr(_traced, function.__name__))(*arguments, **options)

    return cast(_Function, either)


@_traceable
def multiply(left: ArrayLike, right: ArrayLike, *, scalar_first: bool = False) -> np.ndarray:
    """Compose rotations: `right` first, then `left`.

    Parameters
    ----------
    left, right : array_like, shape (..., 4)
    scalar_first : bool

    Returns
    -------
    ndarray, shape (..., 4)
    """
    first, second = _read("left", left, scalar_first), _read("right", right, scalar_first)
    _checks.common_shape(left=first[0].shape, right=second[0].shape)
    return _written(_rotation.multiply(first, second), scalar_first)


@_traceable
def conjugate(quaternions: ArrayLike, *, scalar_first: bool = False) -> np.ndarray:
    """Return the inverse rotations.

    Parameters
    ----------
    quaternions : array_like, shape (..., 4)
    scalar_first : bool

    Returns
    -------
    ndarray, shape (..., 4)
    """
    return _written(_rotation.conjugate(_read("quaternions", quaternions, scalar_first)), scalar_first)


@_traceable
def rotate(
    quaternions: ArrayLike, vectors: ArrayLike, *, inverse: bool = False, scalar_first: bool = False
) -> np.ndarray:
    """Turn vectors from body axes into world axes.

    Parameters
    ----------
    quaternions : array_like, shape (..., 4)
    vectors : array_like, shape (..., 3)
    inverse : bool
        Turn from world axes into body axes.
    scalar_first : bool

    Returns
    -------
    ndarray, shape (..., 3)
    """
    attitude = _read("quaternions", quaternions, scalar_first)
    components = _Vector.of_columns(_checks.stacked("vectors", vectors, (3,)))
    _checks.common_shape(quaternions=attitude[0].shape, vectors=components[0].shape)
    axes = _rotation.matrix(attitude)
    return (
        ((axes.T if _checks.flag("inverse", inverse) else axes) @ components)
        .to_array()
        .astype(_dtype(attitude, components), copy=False)
    )


@_traceable
def exp(rotation_vectors: ArrayLike, *, scalar_first: bool = False) -> np.ndarray:
    """Return the rotations about the given vectors, each by its length.

    Parameters
    ----------
    rotation_vectors : array_like, shape (..., 3)
        Axis times angle, in radians.
    scalar_first : bool

    Returns
    -------
    ndarray, shape (..., 4)
    """
    components = _Vector.of_columns(_checks.stacked("rotation_vectors", rotation_vectors, (3,)))
    with _series_may_overflow():
        return _written(_rotation.exp(components), scalar_first)


@_traceable
def log(quaternions: ArrayLike, *, scalar_first: bool = False) -> np.ndarray:
    """Return rotation vectors, by the shortest arc. The inverse of `exp`.

    Parameters
    ----------
    quaternions : array_like, shape (..., 4)
    scalar_first : bool

    Returns
    -------
    ndarray, shape (..., 3)
        Axis times angle, in radians, at most pi long.
    """
    return _rotation.log(_read("quaternions", quaternions, scalar_first)).to_array()


@_traceable
def slerp(start: ArrayLike, end: ArrayLike, fraction: ArrayLike, *, scalar_first: bool = False) -> np.ndarray:
    """Interpolate at constant spin along the shortest arc.

    Parameters
    ----------
    start, end : array_like, shape (..., 4)
    fraction : float or array_like, shape (...)
        0 gives `start` and 1 gives `end`. Values outside carry on along the arc.
    scalar_first : bool

    Returns
    -------
    ndarray, shape (..., 4)
    """
    first, last = _read("start", start, scalar_first), _read("end", end, scalar_first)
    share = _checks.stacked("fraction", fraction, (), _dtype(first, last))
    _checks.common_shape(start=first[0].shape, end=last[0].shape, fraction=share.shape)
    with _series_may_overflow():
        return _written(_rotation.slerp(first, last, share), scalar_first)


@_traceable
def to_matrix(quaternions: ArrayLike, *, scalar_first: bool = False) -> np.ndarray:
    """Return rotation matrices, whose columns are the body's axes in world axes.

    Parameters
    ----------
    quaternions : array_like, shape (..., 4)
    scalar_first : bool

    Returns
    -------
    ndarray, shape (..., 3, 3)
    """
    return _rotation.matrix(_read("quaternions", quaternions, scalar_first)).to_array()


@_traceable
def from_matrix(matrices: ArrayLike, *, scalar_first: bool = False) -> np.ndarray:
    """Return the quaternions of rotation matrices.

    Parameters
    ----------
    matrices : array_like, shape (..., 3, 3)
        Orthonormal to 1e-3, and not reflections.
    scalar_first : bool

    Returns
    -------
    ndarray, shape (..., 4)
    """
    from scipy.spatial.transform import Rotation

    array = _checks.stacked("matrices", matrices, (3, 3))
    orthonormal = (
        np.abs(array @ array.swapaxes(-1, -2) - np.eye(3)).max(axis=(-1, -2)) < _rotation.MATRIX_TOLERANCE
    )
    _checks.require_all("matrices", orthonormal & (np.linalg.det(array) > 0), array, "rotations", 2)
    flat = (
        Rotation.from_matrix(array.reshape(-1, 3, 3).astype(float)).as_quat() if array.size else np.empty(0)
    )
    return _written(_Vector.of_columns(flat.reshape(*array.shape[:-2], 4).astype(array.dtype)), scalar_first)


def to_scipy(quaternions: ArrayLike, *, scalar_first: bool = False) -> "Rotation":
    """Return a SciPy `Rotation`.

    Parameters
    ----------
    quaternions : array_like, shape (4,) or (N, 4)
        More leading axes need SciPy 1.17.
    scalar_first : bool

    Returns
    -------
    scipy.spatial.transform.Rotation
    """
    from scipy.spatial.transform import Rotation

    return Rotation.from_quat(_read("quaternions", quaternions, scalar_first).to_array())


def from_scipy(rotation: "Rotation", *, scalar_first: bool = False) -> np.ndarray:
    """Return the quaternions of a SciPy `Rotation`.

    Parameters
    ----------
    rotation : scipy.spatial.transform.Rotation
    scalar_first : bool

    Returns
    -------
    ndarray, shape (4,) or (..., 4)
    """
    if not hasattr(rotation, "as_quat"):
        raise TypeError(f"rotation must be a SciPy Rotation; got {type(rotation).__name__}")
    return _written(_read("rotation", rotation, False), scalar_first)


def _read(name: str, value: Any, scalar_first: bool) -> _Vector:
    scalar_first = _checks.flag("scalar_first", scalar_first)
    return _Vector.of_columns(_checks.unit_quaternions(name, value, scalar_first=scalar_first))


def _written(quaternion: _Vector, scalar_first: bool) -> np.ndarray:
    *axis, scalar = quaternion
    return _Vector((scalar, *axis) if _checks.flag("scalar_first", scalar_first) else quaternion).to_array()


def _dtype(*vectors: _Vector) -> np.dtype:
    return np.result_type(*(vector[0].dtype for vector in vectors))


def _series_may_overflow() -> np.errstate:
    return np.errstate(over="ignore", invalid="ignore")  # where trigonometry takes over
