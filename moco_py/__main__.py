"""The `moco` process. What must happen before NumPy loads, and after the work, happens here."""

from __future__ import annotations

import gc
import os
import sys


def main() -> None:
    # A graph is one web of cycles that lives until the process ends: collecting is all cost.
    gc.disable()
    if sys.argv[1:2] == ["convert"]:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle threads spin as they start.

    from moco_py import cli

    status = cli.main(sys.argv[1:])
    gc.freeze()  # Spares the interpreter one last collection as it exits.
    sys.exit(status)


if __name__ == "__main__":
    main()
