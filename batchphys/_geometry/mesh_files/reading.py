"""Choose the reader for a file, and say why it failed."""

import io
import os
import zipfile
from pathlib import Path

import numpy as np

from ..._support.extras import require
from ..polygons import Polygons
from .collada import read_collada, read_zipped_collada
from .content import TruncatedError
from .gltf import check_glb, check_gltf
from .obj import read_obj
from .off import read_off
from .ply import read_ply
from .stl import read_stl

_READERS = {
    ".dae": read_collada,
    ".obj": read_obj,
    ".off": read_off,
    ".ply": read_ply,
    ".stl": read_stl,
    ".zae": read_zipped_collada,
}
_ZIP_MAGIC, _ZIPPED = b"PK", (".3mf", ".3dxml", ".zae", ".zip")
_LFS_POINTER = b"version https://git-lfs"


def read_polygons(file: "str | os.PathLike[str]", label: str) -> Polygons:
    """Return the faces in a file, which errors call `label`."""
    path = Path(file)
    if not path.is_file():
        raise FileNotFoundError(f"{label} is not a file")
    try:
        return _read(path)
    except TruncatedError as error:
        raise ValueError(f"{label} is truncated: {error}") from None
    except Exception as error:  # each library's reader fails in its own way
        if isinstance(error, ImportError) and path.suffix.lower() in _READERS:
            raise
        cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise ValueError(f"{label} cannot be read as a mesh: {cause}") from error


def _read(path: Path) -> Polygons:
    content, suffix = path.read_bytes(), path.suffix.lower()
    if not content:
        raise TruncatedError("it is empty")
    if content.startswith(_LFS_POINTER):
        raise ValueError("it is only a pointer of Git LFS; run git lfs pull")
    if suffix in _ZIPPED and content.startswith(_ZIP_MAGIC) and not zipfile.is_zipfile(io.BytesIO(content)):
        raise TruncatedError("the archive has no table of contents")
    if suffix in _READERS:
        return _READERS[suffix](content)
    if suffix == ".glb":
        check_glb(content)
    elif suffix == ".gltf":
        check_gltf(content, path.parent)
    mesh = require("trimesh", "mesh", "Mesh").load(os.fspath(path), force="mesh", process=False)
    return Polygons.of_triangles(mesh.vertices, getattr(mesh, "faces", np.empty((0, 3), np.int64)))
