"""The shapes that users give to bodies."""

import os
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._formulas.solids import BOX, CAPSULE, CONE, CYLINDER, MESH, SPHERE
from .._support import checks
from .compounds import compound_of, flattened
from .meshes import MeshData, MeshPart, read_mesh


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
            "Shape is only the base of Sphere, Box, Capsule, Cylinder, Cone, Mesh and Compound; make one"
            " of those"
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


class _Scaled(Shape):
    __slots__ = ("_data",)
    _kind, _arguments = MESH, ("scale",)
    _data: MeshData

    @property
    def scale(self) -> np.ndarray:
        """Metres per unit of the shape's own coordinates, shape () or (N,)."""
        return self._sizes[..., 0]

    @property
    def centre_of_mass(self) -> np.ndarray:
        """Where the body's origin lies in the shape's own coordinates, before `scale`, shape (3,)."""
        return self._data.centre.copy()


class Mesh(_Scaled):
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

    __slots__ = ()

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
    def vertices(self) -> np.ndarray:
        """From the centre of mass, in body axes, before `scale`, shape (V, 3). It is a copy."""
        return self._data.vertices.copy()

    @property
    def faces(self) -> np.ndarray:
        """The vertices of each triangle, anticlockwise from outside, shape (F, 3). It is a copy."""
        return self._data.faces.copy()


class Compound(_Scaled):
    """Several shapes fixed together, of one density.

    It keeps its axes, and is shifted so that its centre of mass is the body's origin. Each part is weighed
    whole, so where parts overlap, that volume counts twice. One with a round part can only land on planes in
    a world with `collisions`.

    Parameters
    ----------
    parts : sequence of (shape, position, quaternion)
        Each shape has one size, and may be a compound. The position, shape (3,), is that of its centre of
        mass. The quaternion, (x, y, z, w) or a Rotation, turns its axes to the compound's. Leave out the
        quaternion for no turn, and the position too for the origin.
    scale : float or array_like, shape (N,)
        A factor on all sizes and positions.

    Examples
    --------
    >>> hammer = Compound([(Box((0.1, 0.1, 1)), (0, 0, 0.5)), (Box((0.5, 0.2, 0.2)), (0, 0, 1.1))])
    >>> hammer.centre_of_mass.round(3)
    array([0. , 0. , 0.9])
    """

    __slots__ = ()

    def __init__(self, parts: Iterable[Any], scale: ArrayLike = 1.0) -> None:
        if not isinstance(parts, Iterable):
            raise TypeError(f"parts must be a list of (shape, position, quaternion); got {parts!r}")
        placed = [_placed(f"parts[{index}]", entry) for index, entry in enumerate(parts)]
        if not placed:
            raise ValueError("parts must hold at least one shape; got none")
        checked = _lengths("scale", scale)
        self._data = compound_of([inner for part in placed for inner in flattened(part)])
        self._stretch(checked, checked)

    @property
    def parts(self) -> list[tuple[Shape, np.ndarray, np.ndarray]]:
        """Each one's shape, position and quaternion, before `scale`. Compounds among them are taken apart."""
        data = self._data
        return [
            (restored(x.kind, x.sizes, x.mesh), x.position + data.centre, x.quaternion.copy())
            for x in data.parts
        ]

    def __repr__(self) -> str:
        count = len(self._data.parts)
        return super().__repr__().replace("(", f"({count} part{'' if count == 1 else 's'}, ", 1)


_CLASSES: dict[int, type[Shape]] = {x._kind: x for x in (Sphere, Box, Capsule, Cylinder, Cone, Mesh)}


def mesh_of(shape: Shape) -> MeshData | None:
    """Return what a world's list of meshes must hold for a shape, if anything."""
    return shape._data if isinstance(shape, _Scaled) else None


def restored(kind: int, sizes: np.ndarray, mesh: MeshData | None) -> Shape:
    """Return the shape that a world or a compound keeps in this form. `sizes` is (3,) or (N, 3)."""
    maker = Compound if mesh and mesh.parts else _CLASSES[kind]
    shape = maker.__new__(maker)
    shape._sizes = np.array(sizes, np.float64)
    shape._sizes.flags.writeable = False
    if isinstance(shape, _Scaled) and mesh:
        shape._data = mesh
    return shape


def _placed(name: str, entry: Any) -> MeshPart:
    entry = (entry,) if isinstance(entry, Shape) else entry
    if not (isinstance(entry, tuple | list) and 1 <= len(entry) <= 3 and isinstance(entry[0], Shape)):
        raise TypeError(f"{name} must be (shape, position, quaternion), or the start of that; got {entry!r}")
    shape, (position, turn) = entry[0], (*entry[1:], None, None)[:2]
    if shape._sizes.size != 3:
        raise ValueError(f"{name} must have one size; got {len(shape._sizes)}. Use scale for one per body")
    position = np.zeros(3) if position is None else checks.vector(f"the position of {name}", position)
    turn = checks.unit_quaternions(f"the quaternion of {name}", (0, 0, 0, 1) if turn is None else turn, float)
    if turn.shape != (4,):
        raise ValueError(f"the quaternion of {name} must have shape (4,); got {turn.shape}")
    return MeshPart(shape._kind, shape._sizes.reshape(3), position, turn, mesh_of(shape))
