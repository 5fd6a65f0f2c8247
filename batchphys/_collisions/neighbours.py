"""Keep the list of pairs whose loose boxes overlap, by looking again only round the parts that have moved."""

import numpy as np

from .._backends.rows import allocate_rows
from .._formulas import solids
from .._formulas.collision.bounds import SAFE_TRAVEL
from .._formulas.collision.meetings import PAIRINGS
from .._formulas.collision.records import PARTS, Role
from .._formulas.narrow import FACET
from .._storage.parts import PART_BITS, parts_of_key
from .._trace.operations import INDEX
from .array_search import ArraySearch
from .scene import Scene
from .tree import HIGH, LOW, Tree

_VISITS_PER_REBUILD = 40  # for each part: sorting the tree anew takes as long as so many visits to nodes
_WORTH_A_GLANCE = 50_000  # parts that have moved; with fewer, the search itself soon reaches the limit
_FIRST_KEYS = np.arange(len(PAIRINGS) + 1) << 2 * PART_BITS


class TooManyPairs(RuntimeError):
    """More pairs of shapes are near each other than the world allows."""


class Neighbours:
    """The keys of the pairs in rising order, and rows of their parts. It may hold pairs that are not near."""

    def __init__(self, scene: Scene, search: ArraySearch, limit: int) -> None:
        self._scene, self._search, self._limit = scene, search, limit
        self.pairs = allocate_rows(2, 0, INDEX)
        self.capacity = 0
        self.ranges = np.zeros((len(PAIRINGS), 4), np.int64)  # for a schedule
        self.ranges[:, 1] = range(len(PAIRINGS))
        self._may_have_cores = bool(scene.has_core.any())
        self.forget()

    def forget(self) -> None:
        """Start from nothing."""
        self._scene.forget()
        self.keys = self._cores = self._spare = np.zeros(0, np.int64)
        self._tree: Tree | None = None
        self._least_effort = self._wasted = 0.0

    def update(self) -> None:
        """Follow the parts, which have just been placed."""
        scene = self._scene
        scene.mend_planes()
        count, first_core = scene.parts.of_bodies, scene.parts.first_core
        if moved := int(np.count_nonzero(scene.moved[:count])):
            self._look_round(moved)
        if len(self._cores):
            records = scene.arrays[PARTS.name]
            cores = records[:, self._cores - first_core]
            placed = PARTS.of_array(cores)
            placed.kind[:] = solids.SPHERE
            placed.thickness[:] *= SAFE_TRAVEL
            for size in placed.sizes:
                size[:] = placed.thickness
            records[:, self._cores], scene.roles[self._cores] = cores, scene.roles[self._cores - first_core]

    def _look_round(self, moved: int) -> None:
        scene, search, count = self._scene, self._search, self._scene.parts.of_bodies
        changed = scene.moved
        if moved > _WORTH_A_GLANCE and self._is_thronged():
            raise self._refusal()
        if self._tree is None or self._wasted > _VISITS_PER_REBUILD * count:
            self._tree, changed = Tree(scene.boxes, scene.groups), np.ones(count, bool)
            self._least_effort, self._wasted = np.inf, 0.0
        search.fit(self._tree, scene, changed)
        new, effort = search.find(self._tree, scene, self._limit)
        if new is None:
            raise self._refusal()
        self._least_effort = min(self._least_effort, effort)
        self._wasted += (effort - self._least_effort) * moved
        has_cores = len(self._cores) > 0
        if self._may_have_cores and np.bitwise_or.reduce(scene.roles[:count]) & Role.FAST:
            new, has_cores = np.concatenate((new, self._core_pairs(new))), True
        if has_cores:
            scene.moved[scene.parts.first_core :] = scene.moved[:count]
        new.sort()
        self._merge(new)
        if has_cores:
            parts = self.pairs[:, : len(self.keys)]
            self._cores = np.unique(parts[parts >= scene.parts.first_core])

    def _is_thronged(self) -> bool:
        """Say whether too many bodies share the centre of one part. A search would take long to tell."""
        scene = self._scene
        sample, moving = scene.parts.of_bodies // 2, Role.DYNAMIC | Role.LIVE
        low, high = scene.boxes[LOW : LOW + 3], scene.boxes[HIGH : HIGH + 3]
        if not scene.roles[sample] or not scene.filters[0, sample] & scene.filters[1, sample]:
            return False
        centre = (low[:, sample, None] + high[:, sample, None]) / 2
        there = ((low <= centre) & (centre <= high)).all(axis=0) & (scene.groups == scene.groups[sample])
        there &= scene.roles[: len(there)] & moving == moving
        bodies = int(np.count_nonzero(np.diff(scene.owners[: len(there)][there])))
        return bodies * (bodies + 1) // 2 > self._limit

    def _merge(self, new: np.ndarray) -> None:
        most = len(self.keys) + len(new)
        if most > self.capacity:
            self.capacity = most + most // 2
            self.pairs = allocate_rows(2, self.capacity, INDEX)
        keys = self._spare if len(self._spare) >= most else np.empty(self.capacity, np.int64)
        self._spare = self.keys if self.keys.base is None else self.keys.base
        self.keys = keys[: self._search.merge(self.keys, new, self._scene.moved, keys, self.pairs)]
        if len(self.keys) > self._limit:
            raise self._refusal()
        starts = self.keys.searchsorted(_FIRST_KEYS)
        self.ranges[:, 2], self.ranges[:, 3] = starts[:-1], starts[1:]

    def _core_pairs(self, keys: np.ndarray) -> np.ndarray:
        """A part that is struck off centre may turn out of its points' way, but its core cannot."""
        parts, roles = self._scene.parts, self._scene.roles
        a, b = parts_of_key(keys)
        fast = np.flatnonzero((roles[a] | roles[b]) & Role.FAST)
        a, b = np.concatenate((a[fast], b[fast])), np.concatenate((b[fast], a[fast]))
        chosen = (roles[a] & ~roles[b] & Role.DYNAMIC > 0) & self._scene.has_core[a]
        chosen &= parts.kinds[b] != FACET  # which has a guard of its own
        return parts.keys(a[chosen] + parts.first_core, b[chosen])

    def _refusal(self) -> TooManyPairs:
        return TooManyPairs(
            f"more than {self._limit:,} pairs of shapes are near each other, the limit, so the world "
            "stays at its last step. If bodies share a place on purpose, give them their own environments or "
            "collides_with=0. Otherwise move them apart, or raise Collisions(max_pairs=...)"
        )
