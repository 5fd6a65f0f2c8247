"""How terrain and obstacles are drawn: a surface for each terrain, and one for all the obstacles."""

from typing import NamedTuple

import numpy as np

from .._formulas.algebra import Vector
from .._formulas.scenery.triangles import Triangle
from .._geometry.obstacle import Obstacle
from .._geometry.terrain import Terrain
from .._storage.scenery import Scenery
from .thinning import Focus, grid_triangles, mesh_triangles

MOST_TRIANGLES = 200_000  # 3.6 MB in a page, and a browser with no graphics card still turns them
_GROUND, _OBSTACLES = (122, 116, 90), (125, 133, 148)
_SIGHTLINES = 8  # each is tried against every triangle that is drawn


class Sheet(NamedTuple):
    """Triangles in world axes."""

    name: str
    vertices: np.ndarray
    faces: np.ndarray
    colour: tuple[int, int, int]
    may_enclose: bool = False

    def hides(self, places: np.ndarray, eye: np.ndarray) -> bool:
        """Say whether it is in the way of half of some places or more, as a room or a hopper would be."""
        if not (self.may_enclose and len(places)):
            return False
        with np.errstate(all="ignore"):
            triangles = Triangle.of([Vector.of_columns(self.vertices[x] - eye) for x in self.faces.T])
            sample = places[:: len(places) // _SIGHTLINES + 1] - eye
            return bool(np.mean([(triangles.crossing(Vector(way)) < 1).any() for way in sample]) >= 0.5)


def sheets_of(scenery: Scenery, focus: Focus) -> tuple[list[Sheet], bool]:
    """Return what to draw, and whether it is thinned."""
    terrains = [piece for piece in scenery if isinstance(piece, Terrain)]
    obstacles = [piece for piece in scenery if isinstance(piece, Obstacle)]
    needs = [2 * terrain.heights[1:, 1:].size for terrain in terrains]
    needs.append(sum(len(obstacle.faces) for obstacle in obstacles))
    shares = _shares(needs)
    sheets = [
        Sheet(f"terrain {index}", *grid_triangles(terrain, shares[index], focus), _GROUND)
        for index, terrain in enumerate(terrains)
    ]
    if obstacles:
        starts = np.cumsum([0, *(len(obstacle.vertices) for obstacle in obstacles)])
        vertices = np.concatenate([obstacle.vertices for obstacle in obstacles])
        faces = np.concatenate([x.faces + start for x, start in zip(obstacles, starts, strict=False)])
        thinned = mesh_triangles(vertices, faces, shares[-1], focus)
        sheets.append(Sheet("obstacles", *thinned, _OBSTACLES, may_enclose=True))
    return [sheet for sheet in sheets if len(sheet.faces)], shares != needs


def _shares(needs: list[int]) -> list[int]:
    """The small get all that they need, and the others equal shares of the rest."""
    shares, left = list(needs), MOST_TRIANGLES
    for done, index in enumerate(np.argsort(needs)):
        shares[index] = min(needs[index], left // (len(needs) - done))
        left -= shares[index]
    return shares
