"""Read the polygons of a COLLADA scene, with pycollada.

trimesh's use of it folds concave faces, and leaves out a part whose material is broken, with no error.
"""

import io
import zipfile
from typing import Any
from xml.etree import ElementTree
from xml.parsers.expat import errors

import numpy as np

from ..._support.extras import require
from ..polygons import Polygons
from .content import TruncatedError

# These have no bearing on the shape, and are often broken.
_UNUSED = {
    *(f"library_{kind}" for kind in ("animations", "cameras", "effects", "images", "lights", "materials")),
    *("bind_material", "instance_camera", "instance_light", "extra"),
}
_EARLY_ENDS = {
    errors.XML_ERROR_NO_ELEMENTS,
    errors.XML_ERROR_UNCLOSED_TOKEN,
    errors.XML_ERROR_PARTIAL_CHAR,
    errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
}


def read_collada(content: bytes) -> Polygons:
    """Return the faces of everything in the scene, in the scene's axes and unit."""
    collada = require("collada", "mesh", "A COLLADA file")
    document = collada.Collada(io.BytesIO(_only_shapes(content)))
    scene = document.scene or next(iter(document.scenes), None)
    if scene is None:
        raise ValueError("it has no scene")
    if any(True for _ in scene.objects("controller")):
        raise ValueError("it has a skinned or morphed part; export it as a plain mesh")
    vertices, corners, sizes = [np.empty((0, 3))], [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    count = 0
    for placed in scene.objects("geometry"):
        matrix = np.array(placed.matrix, np.float64)
        order = -1 if np.linalg.det(matrix[:3, :3]) < 0 else 1  # a mirror turns faces inside out
        for primitive in placed.original.primitives:
            if isinstance(primitive, collada.lineset.LineSet) or not len(primitive):
                continue
            vertices.append(primitive.vertex @ matrix[:3, :3].T + matrix[:3, 3])
            corners.append(count + primitive.vertex_index.ravel()[::order].astype(np.int64))
            sizes.append(_sizes(primitive)[::order])
            count += len(primitive.vertex)
    unit = float(document.assetInfo.unitmeter or 1)
    return Polygons(np.concatenate(vertices), np.concatenate(corners), np.concatenate(sizes), unit)


def read_zipped_collada(content: bytes) -> Polygons:
    """Return the faces of the scene in a ZAE archive."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in archive.namelist():
            if name.lower().endswith(".dae") and not name.startswith("__MACOSX"):
                return read_collada(archive.read(name))
    raise ValueError("it holds no .dae file")


def _sizes(primitive: Any) -> np.ndarray:
    return np.asarray(getattr(primitive, "vcounts", np.full(len(primitive), 3)), np.int64)


def _only_shapes(content: bytes) -> bytes:
    try:
        root = ElementTree.fromstring(content.lstrip())
    except ElementTree.ParseError as error:
        if errors.messages[error.code] in _EARLY_ENDS:
            raise TruncatedError("it does not end with </COLLADA>") from None
        raise
    for parent in list(root.iter()):
        parent[:] = [child for child in parent if child.tag.rpartition("}")[2] not in _UNUSED]
    return ElementTree.tostring(root)
