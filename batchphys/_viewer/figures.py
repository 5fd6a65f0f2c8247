"""How bodies are drawn: as stretched copies of a few surfaces."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import quaternion
from .._formulas.solids import BOX, CAPSULE, CONE, CYLINDER, MESH, POINT, SPHERE
from .._geometry.surfaces import UNIT_SOLIDS, Surface
from .._recording.layout import BODY, meshes_of

INERTIA_BOXES = "inertia boxes"  # the copies that stand for bodies with no shape
_THINNEST = 0.02  # of an inertia box's longest side
_NAMES = {SPHERE: "spheres", BOX: "boxes", CYLINDER: "cylinders", CONE: "cones"}


class Copies(NamedTuple):
    """The copies of one surface."""

    surface: Surface
    owners: np.ndarray  # (n,) bodies
    scales: np.ndarray  # (n, 3)
    offsets: np.ndarray | None = None  # (n, 3), in body axes
    turns: np.ndarray | None = None  # (n, 4), from the surface's axes to the body's

    def posed(self, chosen: np.ndarray, positions: np.ndarray, attitudes: np.ndarray, stretch: float) -> Any:
        """Return the positions and the quaternions of the `chosen` copies, given those of all bodies."""
        places, attitudes = positions[self.owners[chosen]], attitudes[self.owners[chosen]]
        if self.offsets is not None:
            places = places + quaternion.rotate(attitudes, self.offsets[chosen] * stretch)
        return places, attitudes if self.turns is None else quaternion.multiply(attitudes, self.turns[chosen])


def inertia_boxes(masses: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Return the sides of uniform boxes with these masses and moments. No mass counts as 1 kg."""
    # I_x = m (y^2 + z^2) / 12, so I_y + I_z - I_x = m x^2 / 6.
    excess = moments.sum(axis=1, keepdims=True) - 2 * moments
    sides = np.sqrt(6 * np.maximum(excess, 0) / np.where(masses > 0, masses, 1)[:, None])
    longest = sides.max(axis=1, keepdims=True)
    return np.where(longest > 0, np.maximum(sides, _THINNEST * longest), 1)


class Figures:
    """The copies, by name, that draw some bodies, and the radius of a ball around each body."""

    def __init__(self, tables: Mapping[str, Any], columns: np.ndarray) -> None:
        kinds, sizes, mesh_indices, masses, moments, axes = (
            tables[BODY + name][columns]
            for name in ("shape_kinds", "shape_sizes", "shape_meshes", "masses", "inertias", "principal_axes")
        )
        copies = {}
        for kind, name in _NAMES.items():
            owners = np.flatnonzero(kinds == kind)
            copies[name] = Copies(UNIT_SOLIDS[kind], owners, sizes[owners])

        owners = np.flatnonzero(kinds == POINT)
        sides = inertia_boxes(masses[owners], moments[owners])
        turns = axes[owners] if axes[owners, :3].any() else None
        copies[INERTIA_BOXES] = Copies(UNIT_SOLIDS[BOX], owners, sides, turns=turns)

        # Stretching a whole capsule would flatten its ends, so it is a cylinder and two balls.
        owners = np.flatnonzero(kinds == CAPSULE)
        reach, both = sizes[owners] * (0, 0, 0.5), np.tile(owners, 2)
        copies["capsules"] = Copies(UNIT_SOLIDS[CYLINDER], owners, sizes[owners])
        copies["capsule ends"] = Copies(
            UNIT_SOLIDS[SPHERE], both, sizes[both][:, (0, 0, 0)], np.concatenate((reach, -reach))
        )

        for index, (vertices, faces) in enumerate(meshes_of(tables)):
            owners = np.flatnonzero((kinds == MESH) & (mesh_indices == index))
            unit = np.abs(vertices).max()
            copies[f"mesh {index}"] = Copies(
                Surface(vertices / unit, faces, True), owners, sizes[owners] * unit
            )

        self.copies = {name: group for name, group in copies.items() if len(group.owners)}
        self.radii = np.zeros(len(columns))
        for group in self.copies.values():
            self.radii[group.owners] = np.maximum(self.radii[group.owners], _radii(group))

    def outline(self, bodies: np.ndarray, positions: np.ndarray, attitudes: np.ndarray) -> np.ndarray:
        """Return the vertices of a few bodies, (M, 3), given the poses of all."""
        found = [np.empty((0, 3))]
        for group in self.copies.values():
            if len(chosen := np.flatnonzero(np.isin(group.owners, bodies))):
                places, turns = group.posed(chosen, positions, attitudes, 1.0)
                own = group.surface.vertices * group.scales[chosen, None]
                found.append((places[:, None] + quaternion.rotate(turns[:, None], own)).reshape(-1, 3))
        return np.concatenate(found)

    def enlarged(self, factors: np.ndarray) -> "Figures":
        """Return the same bodies, each so many times its size."""
        if (factors == 1).all():
            return self
        larger = copy.copy(self)
        larger.radii, larger.copies = self.radii * factors, {}
        for name, group in self.copies.items():
            own = factors[group.owners, None]
            offsets = None if group.offsets is None else group.offsets * own
            larger.copies[name] = group._replace(scales=group.scales * own, offsets=offsets)
        return larger


def _radii(copies: Copies) -> np.ndarray:
    # Only a box is stretched unequally in X and Y, and all its corners are alike.
    x, y, z = copies.surface.vertices.T
    corners = np.abs(copies.surface.vertices[[np.argmax(x * x + y * y + z * z), np.argmax(np.abs(z))]])
    radii = np.linalg.norm(copies.scales[:, None] * corners, axis=-1).max(axis=1)
    return radii if copies.offsets is None else radii + np.linalg.norm(copies.offsets, axis=1)
