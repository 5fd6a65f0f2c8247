"""``python -m batchphys``."""

import sys

from ._demo.command import main

if __name__ == "__main__":
    sys.exit(main())
