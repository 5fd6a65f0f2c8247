"""Weigh several solids as one, and give them triangles to be drawn with."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from .. import quaternion
from .._formulas import solids
from .meshes import MeshData, MeshPart
from .surfaces import surface_of

_ROUNDING = 1e-14  # of the largest moment: a smaller product of inertia is what turning the parts left behind
_ROUND = {
    solids.SPHERE: "Sphere",
    solids.CAPSULE: "Capsule",
    solids.CYLINDER: "Cylinder",
    solids.CONE: "Cone",
}


def flattened(part: MeshPart) -> list[MeshPart]:
    """Return the parts of a part that is itself a compound, in the axes that it is placed in."""
    if part.mesh is None or not part.mesh.parts:
        return [part]
    scale, turn = part.sizes[0], quaternion.to_matrix(part.quaternion)
    return [
        inner._replace(
            sizes=inner.sizes * scale,
            position=part.position + turn @ inner.position * scale,
            quaternion=quaternion.multiply(part.quaternion, inner.quaternion),
        )
        for inner in part.mesh.parts
    ]


def compound_of(parts: Sequence[MeshPart]) -> MeshData:
    """Return the parts as one solid of uniform density. Each is weighed whole, even where they overlap."""
    positions = np.array([part.position for part in parts])
    turns = quaternion.to_matrix([part.quaternion for part in parts])
    with np.errstate(all="ignore"):
        volumes, own = map(np.array, zip(*map(_volume_and_inertia, parts), strict=True))
        shares = volumes / volumes.sum()
        centre = shares @ positions
        arms = positions - centre
        outer = arms[:, :, None] * arms[:, None, :]
        parallel_axis = np.trace(outer, axis1=1, axis2=2)[:, None, None] * np.eye(3) - outer
        inertia = np.tensordot(shares, turns @ own @ turns.swapaxes(1, 2) + parallel_axis, 1)
    if not np.isfinite(inertia).all():
        raise ValueError("parts must have a volume and an inertia that float64 can hold")
    inertia = (inertia + inertia.T) / 2
    inertia[(np.abs(inertia) < _ROUNDING * inertia.max()) & ~np.eye(3, dtype=bool)] = 0

    vertices, faces, count = [], [], 0
    for part, turn, arm in zip(parts, turns, arms, strict=True):
        if part.mesh is None:
            points, triangles, _ = surface_of(part.kind, part.sizes)
        else:
            points, triangles = part.mesh.vertices * part.sizes, part.mesh.faces
        vertices.append(points @ turn.T + arm)
        faces.append(triangles + count)
        count += len(points)
    return MeshData(
        vertices=np.concatenate(vertices),
        faces=np.concatenate(faces, dtype=np.int64),
        centre=centre,
        volume=np.array(volumes.sum()),
        inertia=inertia,
        parts=tuple(part._replace(position=arm) for part, arm in zip(parts, arms, strict=True)),
    )


def part_row(part: MeshPart, hull_numbers: Mapping[bytes, int]) -> list[float]:
    """Return its hull's number, and its position, quaternion and sizes, as kernels read them."""
    return [hull_numbers[part.mesh.digest] if part.mesh else 0, *part.position, *part.quaternion, *part.sizes]


def round_part(meshes: Iterable[MeshData]) -> str | None:
    """Return the name of the first part that its triangles only approximate, if there is one."""
    return next((_ROUND[part.kind] for mesh in meshes for part in mesh.parts if part.kind in _ROUND), None)


def _volume_and_inertia(part: MeshPart) -> tuple[np.ndarray, np.ndarray]:
    """Return the volume, and the tensor of unit mass in the part's own axes."""
    if part.mesh is not None:
        return part.mesh.volume * part.sizes[0] ** 3, part.mesh.inertia * part.sizes[0] ** 2
    volumes, moments = solids.volume_and_moments(part.kind, part.sizes[None])
    return volumes[0], np.diag(moments[0])
