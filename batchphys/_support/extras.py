"""Import optional libraries when they are first used."""

import importlib
from typing import Any


def require(module: str, extra: str, purpose: str) -> Any:
    """Import `module`, or raise an ImportError that names the extra which provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, from the extra '{extra}' (batchphys[{extra}]). "
            f'In a clone of batchphys, run: pip install ".[{extra}]". The import failed with: {error}'
        ) from error
