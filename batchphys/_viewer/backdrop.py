"""The nodes of what stands still: planes, terrain, obstacles and a planet. The framing may move over them."""

import math
from typing import Any

import numpy as np

from .._geometry.planet import Planet
from .._storage.scenery import Scenery
from . import globe
from .framing import RADIUS, Framing, round_down
from .patches import nearest_crossing, patch
from .scenery import sheets_of
from .thinning import Focus

SEE_THROUGH = 0.35  # the opacity of what would hide contacts, joints or bodies
_PLANE, _GRID, _GAP = (175, 182, 192), (140, 146, 156), RADIUS / 500
_PLANET, _GRATICULE = (150, 178, 200), (105, 130, 155)  # pale, so that bodies of any colour stand out
_THIN_LINE = {"thickness": 1, "thickness_units": "screen"}
_MOST_CELLS = 40  # each way from the middle of a plane; more would be a grey blur
_LONGEST_LINE = 16  # cells each way; viser draws a line askew if it reaches far behind the camera
_PRECISE_RADII = 1000  # so far from where a mesh was made, float32 still places it to a fraction of a pixel
_FARTHEST_GROUND = 30  # radii; a planet farther off is drawn smaller and nearer, inside the far plane
_LINED_RADII = 30  # a planet larger than this is seen from so low that its lines would be in the sky


class Floors:
    """The planes. Each is solid only from the front, so that the camera sees in through walls."""

    def __init__(self, scene: Any) -> None:
        self._scene = scene
        self.planes, self.cell = np.empty((0, 2, 3)), 1.0
        self.nodes: dict[int, tuple[Any, Any]] = {}  # the surface and the grid of each plane
        self._patches: list[tuple[np.ndarray, np.ndarray]] = []
        self._cut_for: object = None

    def draw(self, planes: np.ndarray, framing: Framing, reach: float) -> None:
        """Show them out to `reach` metres from the middle of the picture."""
        self.planes, self.cell = planes, round_down(framing.radius / 3)
        cells = math.ceil(min(reach / self.cell + 0.5, _MOST_CELLS))
        middles = [nearest_crossing(plane, framing.centre, self.cell) for plane in planes]
        if (layout := (planes.tolist(), np.array(middles).tolist(), self.cell, cells)) != self._cut_for:
            patches = (patch(planes, index, x, self.cell, cells) for index, x in enumerate(middles))
            self._patches = [
                (outline, _in_pieces(lines, cells // _LONGEST_LINE + 1)) for outline, lines in patches
            ]
            self._cut_for = layout
        shown = {index: cut for index, cut in enumerate(self._patches) if len(cut[0]) >= 3}
        for index in self.nodes.keys() - shown.keys():
            for node in self.nodes.pop(index):
                node.remove()
        for index, (outline, lines) in shown.items():
            sunk = framing.drawn(outline) - _GAP * planes[index, 0]  # or the grid would flicker
            self._put(index, sunk.astype(np.float32), framing.drawn(lines).astype(np.float32))

    def _put(self, index: int, outline: np.ndarray, lines: np.ndarray) -> None:
        fan = np.array([(0, corner, corner + 1) for corner in range(1, len(outline) - 1)], np.uint32)
        if index in self.nodes:
            surface, grid = self.nodes[index]
            surface.vertices, surface.faces, grid.points = outline, fan, lines
            return
        self.nodes[index] = (
            self._scene.add_mesh_simple(
                f"/planes/surface {index}", outline, fan, color=_PLANE, cast_shadow=False
            ),
            self._scene.add_line_segments(f"/planes/grid {index}", lines, _GRID, **_THIN_LINE),
        )


def _in_pieces(lines: np.ndarray, count: int) -> np.ndarray:
    points = np.linspace(lines[:, 0], lines[:, 1], count + 1)
    return np.stack((points[:-1], points[1:]), axis=2).reshape(-1, 2, 3)


class _Meshes:
    """Nodes too large to send again. They are moved and scaled from the framing that they were made in."""

    def __init__(self, scene: Any, framing: Framing) -> None:
        self._scene, self._made_in = scene, framing
        self.nodes: list[Any] = []

    def _start_again(self, framing: Framing) -> None:
        for node in self.nodes:
            node.remove()
        self.nodes, self._made_in = [], framing

    def _moved(self, framing: Framing) -> float:
        return float(np.linalg.norm(framing.centre - self._made_in.centre))

    def _place(self, framing: Framing, shrink: float = 1.0) -> None:
        for node in self.nodes:
            node.position = shrink * framing.drawn(self._made_in.centre)
            node.scale = float(shrink * framing.scale / self._made_in.scale)


class Landscape(_Meshes):
    """Terrain and obstacles, seen from both sides."""

    def __init__(self, scene: Any, framing: Framing) -> None:
        super().__init__(scene, framing)
        self._scenery: Scenery = ()
        self.focus, self.is_thinned = Focus(framing.centre, framing.radius), False

    def draw(self, scenery: Scenery, focus: Focus, framing: Framing) -> None:
        """Show them. If they must be thinned, `focus` keeps most detail."""
        is_blurred = self._moved(framing) > _PRECISE_RADII * framing.radius
        if scenery != self._scenery or is_blurred or (self.is_thinned and focus is not self.focus):
            self._start_again(framing)
            sheets, self.is_thinned = sheets_of(scenery, focus)
            self._scenery, self.focus = scenery, focus
            self.nodes = [
                self._scene.add_mesh_simple(
                    f"/scenery/{sheet.name}",
                    framing.drawn(sheet.vertices),
                    sheet.faces,
                    color=sheet.colour,
                    opacity=SEE_THROUGH if sheet.hides(framing.watched, framing.best_eye()) else None,
                    flat_shading=True,
                    side="double",
                    cast_shadow=False,
                )
                for sheet in sheets
            ]
        self._place(framing)


class Globe(_Meshes):
    """The framing's planet, with parallels and meridians that turn with it."""

    def __init__(self, scene: Any, framing: Framing) -> None:
        super().__init__(scene, framing)
        self._planet: Planet | None = None
        self.lines: Any = None

    def draw(self, framing: Framing, time: float) -> None:
        """Show it as it is at this time. It is see-through if most of the bodies are inside."""
        planet = framing.planet
        # Within this distance of the finest facets, the others sag by a hundredth of the picture at most.
        is_coarse = planet and self._moved(framing) ** 2 > planet.radius * framing.radius
        if planet != self._planet or is_coarse:
            self._make(framing)
        if planet is None:
            return
        gap = np.linalg.norm(framing.centre) - planet.radius
        self._place(framing, shrink=1 / max(gap / (_FARTHEST_GROUND * framing.radius), 1))
        is_buried = 2 * globe.is_inside(planet, framing.watched).sum() > len(framing.watched)
        self.nodes[0].opacity = SEE_THROUGH if is_buried else None
        self.lines.visible = max(planet.radius, gap) < _LINED_RADII * framing.radius
        self.nodes[0].receive_shadow = not self.lines.visible  # close to it, shadows show the height
        if self.lines.visible:
            half_turn = planet.spin * time / 2
            self.lines.wxyz = math.cos(half_turn), 0, 0, math.sin(half_turn)
            self.lines.position = framing.drawn(np.zeros(3))
            self.lines.scale = float(framing.scale * planet.radius)

    def _make(self, framing: Framing) -> None:
        self._start_again(framing)
        if self.lines is not None:
            self.lines.remove()
        self._planet, self.lines = framing.planet, None
        if (planet := framing.planet) is None:
            return
        vertices, faces = globe.surface(planet, framing.centre)
        style = {"color": _PLANET, "cast_shadow": False}
        self.nodes = [self._scene.add_mesh_simple("/planet/surface", framing.drawn(vertices), faces, **style)]
        lines = globe.graticule(planet) / planet.radius
        self.lines = self._scene.add_line_segments("/planet/lines", lines, _GRATICULE, **_THIN_LINE)
