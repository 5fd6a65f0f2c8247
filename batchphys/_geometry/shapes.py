"""The shapes that users give to bodies."""

import os
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.solids import BOX, CAPSULE, CONE, CYLINDER, MESH, SPHERE
from .._support import checks
from .meshes import MeshData, read_mesh


def _lengths(name: str, value: ArrayLike, item: tuple[int, ...] = ()) -> np.ndarray:
    array = checks.per_body(name, value, item, None).copy()
    checks.require_all(name, array > 0, array, "positive", len(item))
    array.flags.writeable = False
    return array


class Shape:
    """A solid of uniform density, with its centre of mass at the body's origin."""

    __slots__ = ("_sizes",)
    _kind: ClassVar[int]
    _arguments: ClassVar[tuple[str, ...]]
    _sizes: np.ndarray  # (3,) or (N, 3): the factors that stretch the kind's unit solid along X, Y and Z

    def __init__(self) -> None:
        raise TypeError(
            "Shape is only the base of Sphere, Box, Capsule, Cylinder, Cone and Mesh; make one of those"
        )

    def _stretch(self, across: np.ndarray, along: np.ndarray) -> None:
        self._sizes = np.stack(np.broadcast_arrays(across, across, along), axis=-1)
        self._sizes.flags.writeable = False

    def __repr__(self) -> str:
        sizes = (
            f"{name}={np.array2string(getattr(self, name), separator=', ', threshold=9)}"
            for name in self._arguments
        )
        return f"{type(self).__name__}({', '.join(sizes)})"


class Sphere(Shape):
    """A solid ball.

    Parameters
    ----------
    radius : float or array_like, shape (N,)
        In metres.
    """

    __slots__ = ()
    _kind, _arguments = SPHERE, ("radius",)

    def __init__(self, radius: ArrayLike) -> None:
        checked = _lengths("radius", radius)
        self._stretch(checked, checked)

    @property
    def radius(self) -> np.ndarray:
        """In metres, shape () or (N,)."""
        return self._sizes[..., 0]


class Box(Shape):
    """A solid box.

    Parameters
    ----------
    size : array_like, shape (3,) or (N, 3)
        The full side lengths along body X, Y and Z, in metres. One number gives a cube.
    """

    __slots__ = ()
    _kind, _arguments = BOX, ("size",)

    def __init__(self, size: ArrayLike) -> None:
        sides = checks.real_array("size", size)
        self._sizes = _lengths("size", sides if sides.ndim else np.full(3, sides), (3,))

    @property
    def size(self) -> np.ndarray:
        """The full side lengths, in metres, shape (3,) or (N, 3)."""
        return self._sizes


class _Round(Shape):
    __slots__ = ()
    _arguments = ("radius", "length")

    def __init__(self, radius: ArrayLike, length: ArrayLike) -> None:
        radii, lengths = _lengths("radius", radius), _lengths("length", length)
        checks.common_shape(radius=radii.shape, length=lengths.shape)
        self._stretch(radii, lengths)

    @property
    def radius(self) -> np.ndarray:
        """In metres, shape () or (N,)."""
        return self._sizes[..., 0]

    @property
    def length(self) -> np.ndarray:
        """Along body Z, in metres, shape () or (N,)."""
        return self._sizes[..., 2]


class Capsule(_Round):
    """A solid cylinder along body Z, with a half ball on each end.

    Parameters
    ----------
    radius : float or array_like, shape (N,)
        In metres.
    length : float or array_like, shape (N,)
        Between the centres of the two half balls, in metres. The whole is ``length + 2 radius`` long.
    """

    __slots__ = ()
    _kind = CAPSULE


class Cylinder(_Round):
    """A solid cylinder along body Z.

    Parameters
    ----------
    radius, length : float or array_like, shape (N,)
        In metres.
    """

    __slots__ = ()
    _kind = CYLINDER


class Cone(_Round):
    """A solid cone along body Z. Its base is at ``-length / 4`` and its tip at ``3 length / 4``.

    Parameters
    ----------
    radius, length : float or array_like, shape (N,)
        In metres.
    """

    __slots__ = ()
    _kind = CONE


class Mesh(Shape):
    """The solid inside a closed triangle mesh. It needs the extra `mesh`.

    The mesh keeps its axes, and is shifted so that its centre of mass is the body's origin. Where its
    parts overlap, they are weighed once.

    Parameters
    ----------
    source : str, path or trimesh.Trimesh
        A file (STL, OBJ, PLY, OFF, COLLADA, glTF, or another that trimesh reads), or a mesh, which is copied.
    scale : float or array_like, shape (N,), optional
        Metres per unit of the mesh: 0.001 for a file in millimetres. By default it is 1, or the unit that a
        COLLADA file declares.
    convex_hull : bool
        Take the solid inside the mesh's convex hull. The mesh then need not be closed.
    """

    __slots__ = ("_data",)
    _kind, _arguments = MESH, ("scale",)
    _data: MeshData

    def __init__(
        self,
        source: "str | os.PathLike[str] | Any",
        scale: ArrayLike | None = None,
        *,
        convex_hull: bool = False,
    ) -> None:
        given = None if scale is None else _lengths("scale", scale)
        self._data, unit = read_mesh(source, checks.flag("convex_hull", convex_hull))
        checked = _lengths("the file's unit", unit) if given is None else given
        self._stretch(checked, checked)

    @property
    def scale(self) -> np.ndarray:
        """Metres per unit of the mesh, shape () or (N,)."""
        return self._sizes[..., 0]

    @property
    def centre_of_mass(self) -> np.ndarray:
        """Where the body's origin lies in the mesh's own coordinates and units, shape (3,)."""
        return self._data.centre.copy()
