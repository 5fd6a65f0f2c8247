"""Put frames into a viser scene. The exported page and the live view both draw through this."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from .._recording.poses import is_attitude
from . import contacts, enlarging, joints, overlay
from .backdrop import SEE_THROUGH, Floors, Globe, Landscape
from .colours import LINEAR
from .figures import INERTIA_BOXES, Figures
from .framing import FIELD_OF_VIEW, OUT_OF_SIGHT, RADIUS, Framing

Frame = Mapping[str, np.ndarray]  # fields by name, "colours", and contacts.POINTS and FORCES as (M, 3)

_DOT_IN_A_PILE, _DOT = 0.07, 0.14  # in radii; a pile has many contacts, which larger dots would merge


class Stage:
    """Keeps the scene's nodes, and sends them what has changed."""

    def __init__(self, server: Any, framing: Framing, collides: bool) -> None:
        self._scene, self.framing = server.scene, framing
        self._nodes: dict[str, Any] = {}
        self._drawn: set[str] = set()
        self.line_scales: dict[str, float | None] = {}
        self.force_scale: float | None = None
        self._collides = collides
        self.enlarges, self.enlargement = False, np.ones(0)  # each small body's, on top of `magnify`
        self._see_through: set[str] = set()  # the nodes of bodies that are
        self.floors, self.landscape = Floors(server.scene), Landscape(server.scene, framing)
        self.globe = Globe(server.scene, framing)
        server.scene.world_axes.visible = False
        self._camera = camera = server.initial_camera
        self.aim(framing.drawn(framing.best_eye()), framing.axes[:, 2])
        camera.fov, camera.near, camera.far = FIELD_OF_VIEW, RADIUS / 100, RADIUS * 3000

    def aim(self, eye: np.ndarray, up: np.ndarray) -> None:
        """Place the camera of a page that is opened or reloaded. The light comes from above."""
        self._camera.position, self._camera.look_at, self._camera.up = eye, np.zeros(3), up
        self._scene.set_up_direction(up)

    @property
    def planes(self) -> np.ndarray:
        """The normal and a point of each plane that is drawn."""
        return self.floors.planes

    @property
    def grid_cell(self) -> float:
        """The side of a square on the planes, in metres."""
        return self.floors.cell

    @property
    def is_thinned(self) -> bool:
        """Whether the scenery has more triangles than are drawn."""
        return self.landscape.is_thinned

    def draw(
        self, figures: Figures, frame: Frame, parts: Collection[str], linkage: joints.Linkage | None
    ) -> None:
        """Show one frame, with these parts of the overlay. Bodies with no finite pose are left out."""
        self.enlargement = self._enlargement(figures)
        figures = figures.enlarged(self.enlargement)
        positions, attitudes = self.framing.drawn(frame["positions"]), frame["quaternions"]
        shown = (np.abs(positions) < OUT_OF_SIGHT).all(axis=1) & is_attitude(attitudes)
        colours = frame["colours"]
        if "asleep" in parts:
            colours = np.where(
                frame["asleep"][:, None], np.array(overlay.COLOURS["asleep"], np.uint8), colours
            )
        self._drawn.clear()
        if "contacts" in parts and (self._collides or len(self.planes) or self.landscape.nodes):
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

    def drawn_radii(self, figures: Figures) -> np.ndarray:
        """Return the bodies' radii as they are drawn, in metres."""
        return figures.radii * self.framing.magnify * self._enlargement(figures)

    def _enlargement(self, figures: Figures) -> np.ndarray:
        radii = figures.radii * self.framing.magnify
        return enlarging.factors(radii, self.framing.radius) if self.enlarges else np.ones(len(radii))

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
                    **({"opacity": SEE_THROUGH, "cast_shadow": False} if name in self._see_through else {}),
                },
                batched_positions=places.astype(np.float32, order="C"),
                batched_wxyzs=turns[:, (3, 0, 1, 2)].astype(np.float32, order="C"),
                batched_scales=(copies.scales[chosen] * self._stretch).astype(np.float32, order="C"),
                batched_colors=LINEAR[colours[copies.owners[chosen]]],
            )

    def _draw_joints(self, lines: Mapping[str, np.ndarray]) -> None:
        for name, (colour, pixels) in joints.STYLES.items():
            points = self.framing.drawn(lines[name])
            points = points[(np.abs(points) < OUT_OF_SIGHT).all(axis=(1, 2))]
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
                lines[part] = np.where(np.abs(vectors) < OUT_OF_SIGHT, vectors, 0)
        for name, vectors in lines.items() if shown.any() else ():
            self._put(
                f"/debug/{'axes/' if name in 'xyz' else ''}{name}",
                self._scene.add_line_segments,
                {"colors": overlay.COLOURS[name], "thickness": 2.0, "thickness_units": "screen"},
                points=np.stack((positions[shown], positions[shown] + vectors), axis=1).astype(np.float32),
            )

    def _draw_contacts(self, frame: Frame, radius: float) -> None:
        points = self.framing.drawn(frame[contacts.POINTS])
        shown = (np.abs(points) < OUT_OF_SIGHT).all(axis=1)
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
            size = radius * (_DOT_IN_A_PILE if self._collides else _DOT)
            style = {"point_shape": "circle", "precision": "float32"}
            self._put(
                "/debug/contacts",
                self._scene.add_point_cloud,
                {"colors": overlay.COLOURS["contacts"], **style},
                points=points.astype(np.float32, order="C"),
                point_size=size,
            )

    def _put(self, name: str, add: Callable[..., Any], fixed: Mapping[str, Any], **changing: Any) -> None:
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
