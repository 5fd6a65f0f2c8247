"""Put frames into a viser scene. The exported page and the live view both draw through this."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from .._recording.poses import is_attitude
from .._storage.scenery import Scenery
from . import contacts, joints, overlay
from .figures import INERTIA_BOXES, Figures
from .framing import FIELD_OF_VIEW, RADIUS, Framing, round_down
from .patches import patch
from .scenery import sheets_of
from .thinning import Focus

Frame = Mapping[str, np.ndarray]  # fields by name, "colours", and contacts.POINTS and FORCES as (M, 3)

_OUT_OF_SIGHT = 1e15  # as drawn; much more would overflow in float32
_PLANE, _GRID, _GAP = (175, 182, 192), (140, 146, 156), RADIUS / 500
_SEE_THROUGH = (
    0.35  # the opacity of bodies that would hide contacts or joints, and of obstacles that hide bodies
)
_DOT, _DOT_UNDER_SOLID = 0.07, 0.25  # in radii; the second has to show from under an opaque body
# viser takes the colours of batched meshes as linear light, and ours are sRGB.
_LINEAR = np.round(255 * np.linspace(0, 1, 256) ** 2.2).astype(np.uint8)


class Stage:
    """Keeps the scene's nodes, and sends them what has changed."""

    def __init__(self, server: Any, framing: Framing, collides: bool) -> None:
        self._scene, self.framing = server.scene, framing
        self._nodes: dict[str, Any] = {}
        self._drawn: set[str] = set()
        self.line_scales: dict[str, float | None] = {}
        self.force_scale: float | None = None
        self._collides = collides
        self._see_through: set[str] = set()  # the nodes of bodies that are
        self.grid_cell = round_down(framing.radius / 3)
        self.planes = np.empty((0, 2, 3))
        self._plane_nodes: list[Any] = []
        self._plane_folder = server.scene.add_frame("/planes", show_axes=False)
        self.scenery: Scenery = ()
        self.focus, self.is_thinned = Focus(framing.centre, framing.radius), False
        self._scenery_nodes: list[Any] = []
        self._scenery_folder = server.scene.add_frame("/scenery", show_axes=False)
        server.scene.world_axes.visible = False
        camera = server.initial_camera
        camera.position, camera.look_at = framing.camera(framing)
        camera.fov, camera.near, camera.far = FIELD_OF_VIEW, RADIUS / 100, RADIUS * 3000

    def draw_planes(self, planes: np.ndarray) -> None:
        """Show the planes. Each is solid only from the front, so that the camera sees in through walls."""
        if np.array_equal(planes, self.planes):
            return
        self.planes, framing = planes, self.framing
        for node in self._plane_nodes:
            node.remove()
        self._plane_nodes = []
        self._plane_folder.position = np.zeros(3)
        cells = math.ceil(framing.radius / self.grid_cell)
        for index, normal in enumerate(planes[:, 0]):
            outline, lines = map(framing.drawn, patch(planes, index, framing.centre, self.grid_cell, cells))
            if len(outline) < 3:
                continue
            fan = np.array([(0, corner, corner + 1) for corner in range(1, len(outline) - 1)])
            sunk = outline - _GAP * normal  # or the grid would flicker
            self._plane_nodes += [
                self._scene.add_mesh_simple(
                    f"/planes/surface {index}", sunk, fan, color=_PLANE, cast_shadow=False
                ),
                self._scene.add_line_segments(
                    f"/planes/grid {index}", lines, _GRID, thickness=1, thickness_units="screen"
                ),
            ]

    def draw_scenery(self, scenery: Scenery, focus: Focus) -> None:
        """Show terrain and obstacles from both sides. If they must be thinned, `focus` keeps most detail."""
        if scenery == self.scenery and (focus is self.focus or not self.is_thinned):
            return
        sheets, self.is_thinned = sheets_of(scenery, focus)
        self.scenery, self.focus = scenery, focus
        for node in self._scenery_nodes:
            node.remove()
        self._scenery_folder.position = np.zeros(3)
        self._scenery_nodes = [
            self._scene.add_mesh_simple(
                f"/scenery/{sheet.name}",
                self.framing.drawn(sheet.vertices),
                sheet.faces,
                color=sheet.colour,
                opacity=_SEE_THROUGH if sheet.hides(self.framing.watched, self.framing.best_eye()) else None,
                flat_shading=True,
                side="double",
                cast_shadow=False,
            )
            for sheet in sheets
        ]

    def recentre(self, centre: np.ndarray) -> None:
        """Draw this point of the world in the middle from now on."""
        for folder in (self._plane_folder, self._scenery_folder):
            folder.position = folder.position - self.framing.drawn(centre)
        self.framing.centre = centre

    def draw(
        self, figures: Figures, frame: Frame, parts: Collection[str], linkage: joints.Linkage | None
    ) -> None:
        """Show one frame, with these parts of the overlay. Bodies with no finite pose are left out."""
        positions, attitudes = self.framing.drawn(frame["positions"]), frame["quaternions"]
        shown = (np.abs(positions) < _OUT_OF_SIGHT).all(axis=1) & is_attitude(attitudes)
        colours = frame["colours"]
        if "asleep" in parts:
            colours = np.where(
                frame["asleep"][:, None], np.array(overlay.COLOURS["asleep"], np.uint8), colours
            )
        self._drawn.clear()
        if self._collides and "contacts" in parts:
            see_through = set(figures.copies)
        else:  # the box that stands for a body with no shape would hide its arms
            see_through = set() if linkage is None else {INERTIA_BOXES}
        for name in see_through ^ self._see_through:
            if node := self._nodes.pop(f"/bodies/{name}", None):
                node.remove()
        self._see_through = see_through
        self._draw_bodies(figures, shown, positions, attitudes, colours)
        if linkage is not None:
            self._draw_joints(linkage.lines(frame["positions"], attitudes, shown))
        self._draw_lines(frame, parts, shown, positions, figures.radii)
        if "contacts" in parts:
            self._draw_contacts(
                frame, float(np.median(figures.radii)) * self._stretch if len(positions) else 0.0
            )
        for name, node in self._nodes.items():
            if node.visible != (name in self._drawn):
                node.visible = name in self._drawn

    @property
    def _stretch(self) -> float:
        return self.framing.scale * self.framing.magnify

    def _draw_bodies(
        self,
        figures: Figures,
        shown: np.ndarray,
        positions: np.ndarray,
        attitudes: np.ndarray,
        colours: np.ndarray,
    ) -> None:
        for name, copies in figures.copies.items():
            chosen = np.flatnonzero(shown[copies.owners])
            if not len(chosen):
                continue
            places, turns = copies.posed(chosen, positions, attitudes, self._stretch)
            surface = copies.surface
            self._put(
                f"/bodies/{name}",
                self._scene.add_batched_meshes_simple,
                {
                    "vertices": surface.vertices,
                    "faces": surface.faces,
                    "flat_shading": surface.faceted,
                    "lod": "off",
                    **({"opacity": _SEE_THROUGH, "cast_shadow": False} if name in self._see_through else {}),
                },
                batched_positions=places.astype(np.float32, order="C"),
                batched_wxyzs=turns[:, (3, 0, 1, 2)].astype(np.float32, order="C"),
                batched_scales=(copies.scales[chosen] * self._stretch).astype(np.float32, order="C"),
                batched_colors=_LINEAR[colours[copies.owners[chosen]]],
            )

    def _draw_joints(self, lines: Mapping[str, np.ndarray]) -> None:
        for name, (colour, pixels) in joints.STYLES.items():
            points = self.framing.drawn(lines[name])
            points = points[(np.abs(points) < _OUT_OF_SIGHT).all(axis=(1, 2))]
            if len(points):
                self._put(
                    f"/joints/{name}",
                    self._scene.add_line_segments,
                    {"colors": colour, "thickness": pixels, "thickness_units": "screen"},
                    points=points.astype(np.float32),
                )

    def _draw_lines(
        self,
        frame: Frame,
        parts: Collection[str],
        shown: np.ndarray,
        positions: np.ndarray,
        radii: np.ndarray,
    ) -> None:
        lines = {}
        if "axes" in parts:
            lines = overlay.axis_lines(frame["quaternions"][shown], radii[shown] * self._stretch)
        for part, scale in self.line_scales.items():
            if part in parts and scale:
                with np.errstate(over="ignore"):
                    vectors = frame[overlay.PARTS[part][0]][shown].astype(float) * (
                        scale * self.framing.scale
                    )
                lines[part] = np.where(np.abs(vectors) < _OUT_OF_SIGHT, vectors, 0)
        for name, vectors in lines.items() if shown.any() else ():
            self._put(
                f"/debug/{'axes/' if name in 'xyz' else ''}{name}",
                self._scene.add_line_segments,
                {"colors": overlay.COLOURS[name], "thickness": 2.0, "thickness_units": "screen"},
                points=np.stack((positions[shown], positions[shown] + vectors), axis=1).astype(np.float32),
            )

    def _draw_contacts(self, frame: Frame, radius: float) -> None:
        points = self.framing.drawn(frame[contacts.POINTS])
        shown = (np.abs(points) < _OUT_OF_SIGHT).all(axis=1)
        points = points[shown]
        if len(points) and self.force_scale and contacts.FORCES in frame:
            vectors = frame[contacts.FORCES][shown].astype(float) * (self.force_scale * self.framing.scale)
            self._put(
                "/debug/forces",
                self._scene.add_line_segments,
                {"colors": overlay.COLOURS["forces"], "thickness": 2.0, "thickness_units": "screen"},
                points=contacts.force_lines(points, vectors, radius).astype(np.float32),
            )
        if len(points):
            size = radius * (_DOT if self._collides else _DOT_UNDER_SOLID)
            style = {"point_size": size, "point_shape": "circle", "precision": "float32"}
            self._put(
                "/debug/contacts",
                self._scene.add_point_cloud,
                {"colors": overlay.COLOURS["contacts"], **style},
                points=points.astype(np.float32, order="C"),
            )

    def _put(
        self, name: str, add: Callable[..., Any], fixed: Mapping[str, Any], **changing: np.ndarray
    ) -> None:
        self._drawn.add(name)
        if name not in self._nodes:
            self._nodes[name] = add(name, **fixed, **changing)
            return
        for key, value in changing.items():
            setattr(self._nodes[name], key, value)  # viser sends nothing if it is the same

    def forget(self, prefix: str) -> None:
        """Remove the nodes whose names start so."""
        for name in [name for name in self._nodes if name.startswith(prefix)]:
            self._nodes.pop(name).remove()
