"""What the readers share: text however it was saved, and the error for a file that ends early."""

import codecs


class TruncatedError(ValueError):
    """The file ends early. The message says how that shows."""


def decoded(content: bytes) -> str:
    """Return text whose lines end in LF. Only ASCII carries meaning, so names may come out garbled."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    # Old programs pad a file with NUL, or end it with Ctrl-Z.
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\0\x1a")
