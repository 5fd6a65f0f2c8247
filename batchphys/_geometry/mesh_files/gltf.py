"""Check that a glTF or GLB file is whole. trimesh reads it, but does not say why it fails."""

import json
from pathlib import Path
from urllib.parse import unquote

from .content import TruncatedError, decoded

_GLB_MAGIC, _GLB_LENGTH = b"glTF", slice(8, 12)


def check_glb(content: bytes) -> None:
    """Raise if the file is shorter than it declares."""
    if not _GLB_MAGIC.startswith(content[: len(_GLB_MAGIC)]):
        raise ValueError("it does not start with 'glTF'")
    if len(content) < _GLB_LENGTH.stop:
        raise TruncatedError("it ends inside its header")
    length = int.from_bytes(content[_GLB_LENGTH], "little")
    if len(content) < length:
        raise TruncatedError(f"it declares {length:,} bytes, and holds {len(content):,}")


def check_gltf(content: bytes, folder: Path) -> None:
    """Raise if the description, or a buffer in a file beside it, ends early."""
    text = decoded(content).rstrip()
    try:
        description = json.loads(text)
    except json.JSONDecodeError:
        if text.count("{") > text.count("}"):
            raise TruncatedError("its JSON does not close") from None
        raise
    for buffer in description.get("buffers", ()):
        name, length = unquote(buffer.get("uri", "data:")), buffer.get("byteLength", 0)
        if not name.startswith("data:") and (folder / name).is_file():
            held = (folder / name).stat().st_size
            if held < length:
                raise TruncatedError(f"it declares {length:,} bytes in {name!r}, which holds {held:,}")
