"""Rays against the convex parts of bodies, which are the leaves of a forest of boxes.

nodes    a box's low and high corners, the address of the node after all those below it, and the address of
         its part, or -1. One tree's last address may lead on to another tree
layers   at the address of each node: the bytes of all the layers below it
parts    each a `Part`
viewers  rows of a `Viewer`, and then those of the bytes of the layers that the ray sees
"""

import math
from typing import NamedTuple

from ..._trace.memory import Memory
from ..._trace.ops import Mask, Real, count_up, equal, select, where
from .. import rotation, solids
from ..algebra import Vector
from ..scenery.tables import Node
from .ray import NOTHING, Hit, Ray, Span, nearest_so_far
from .solids import Passage, through
from .trees import Walk
from .triangles import through_hull

NODES, LAYERS, PARTS, VIEWERS = "nodes of parts", "layers of nodes", "parts for rays", "viewers"
SETTINGS, SHARE_A_BIT = "ray settings", "share a bit"  # the second has 1 or 0 at 256 a + b, for bytes a and b
NODE_SIZE, PART_SIZE, MASK_BYTES = 8, 13, 8
_KINDS = (solids.SPHERE, solids.BOX, solids.CAPSULE, solids.CYLINDER, solids.CONE, solids.MESH)


class Part(NamedTuple):
    """A convex solid, in world axes."""

    position: Vector
    quaternion: Vector
    sizes: Vector
    kind: Real
    hull: Real  # the address of its tree of triangles
    row: Real


class Viewer(NamedTuple):
    """Whose ray it is."""

    root: Real  # the address at which it enters the forest
    own_first: Real  # those of the parts that it ignores
    own_stop: Real


class Settings(NamedTuple):
    """What all rays share."""

    end: Real  # of the nodes
    largest_root: Real  # the address of the tree that has the most nodes
    largest_nodes: Real
    mask_bytes: Real  # none if every ray sees every layer in the forest
    least_distance: Real  # a ray that has a hit so near looks no further


def cast(memory: Memory) -> None:
    """Bring each ray's nearest hit up to date. Of two bodies equally near, the lower row is hit."""
    ray, settings = Ray.read(memory), Settings(*memory.lookup(SETTINGS, len(Settings._fields)))
    viewer = Viewer(*memory.read_rows(VIEWERS, len(Viewer._fields)))

    def read(address: Real) -> tuple[Node, Mask]:
        node = _node_at(memory, address)
        is_other = (node.first < viewer.own_first) | (node.first >= viewer.own_stop)
        return node, is_other & _is_seen(memory, address, settings.mask_bytes)

    def limit(found: tuple[Hit, Real]) -> Real:
        distance = found[0].distance
        is_done = (found[1] < math.inf) & (distance <= settings.least_distance)
        return where(is_done, -1.0, distance)

    def visit(address: Real, _: Real, found: tuple[Hit, Real]) -> tuple[Hit, Real]:
        (nearest, *_), last = found
        hit = _hit_on(memory, ray, address)
        is_nearer = (hit.distance < nearest) | (equal(hit.distance, nearest) & (address < last))
        return select(is_nearer, (hit, address), found)

    start = Hit(nearest_so_far(memory)), math.inf
    largest = _node_at(memory, settings.largest_root), settings.largest_nodes
    hit, _ = Walk(ray, 0.0, NODE_SIZE, read).nearest(viewer.root, settings.end, largest, limit, visit, start)
    hit.write(memory, hit.row > float(NOTHING))


def _node_at(memory: Memory, address: Real) -> Node:
    numbers = memory.lookup(NODES, NODE_SIZE, base=address)
    past, part = numbers[6:]
    return Node(Vector(numbers[:3]), Vector(numbers[3:6]), past, part, where(part < 0.0, part, math.inf))


def _is_seen(memory: Memory, address: Real, mask_bytes: Real) -> Mask:
    def add_byte(index: Real, shared: Real) -> Real:
        seen = memory.read(VIEWERS, len(Viewer._fields), base=index)
        (layers,) = memory.lookup(LAYERS, 1, base=address + index)
        return shared + memory.lookup(SHARE_A_BIT, 1, base=seen * 256.0 + layers)[0]

    return count_up(mask_bytes, add_byte, where(mask_bytes > 0.0, 0.0, 1.0)) > 0.0


def _hit_on(memory: Memory, ray: Ray, address: Real) -> Hit:
    """A miss is at NaN."""
    numbers = memory.lookup(PARTS, PART_SIZE, base=address)
    part = Part(Vector(numbers[:3]), Vector(numbers[3:7]), Vector(numbers[7:10]), *numbers[10:])
    # Measuring from the ray's point nearest to the part keeps the digits of one that is small and far away.
    relative = Ray(ray.origin - part.position, ray.direction)
    middle, turn = -relative.origin.dot(ray.direction), rotation.matrix(part.quaternion)
    local = Ray(turn.T @ relative.at(middle), turn.T @ ray.direction)

    def passage(kind: int) -> Passage:
        if kind != solids.MESH:
            return through(kind, local, part.sizes)
        scale = part.sizes[0]
        span, normal = through_hull(memory, Ray(local.origin * (1.0 / scale), local.direction), part.hull)
        return Passage(Span(span.near * scale, span.far * scale), normal)

    span, normal = solids.by_kind(part.kind, _KINDS, passage, Passage())
    near, far = span.near + middle, span.far + middle
    inside = near < 0.0
    distance = where(span.exists & (far > 0.0), where(inside, 0.0, near), math.nan)
    return Hit(distance, part.row, select(inside, -ray.direction, turn @ normal))
