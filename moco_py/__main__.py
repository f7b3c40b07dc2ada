"""The `moco` process. What must happen before NumPy loads, and after the work, happens here."""

from __future__ import annotations

import gc
import io
import os
import sys


def main(skips_teardown: bool = False) -> None:
    # A graph is one web of cycles that lives until the process ends: collecting is all cost.
    gc.disable()
    is_converting = sys.argv[1:2] == ["convert"]
    if is_converting:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle threads spin as they start.

    # Deep within other imports, NumPy's calls would make Python remap its stack hundreds of times.
    import numpy  # noqa: F401

    if isinstance(sys.stdout, io.TextIOWrapper):  # A name need not fit the locale's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")

    from canonical.ir.mapping import MappedFile
    from moco_py import cli
    from moco_py.cli.signals import StopSignals

    with StopSignals() as signals:
        MappedFile.takes_leases = True
        signals.status = cli.main(sys.argv[1:])
    if skips_teardown and is_converting and signals.status == cli.DONE:
        from moco_py import plugins

        # A plug-in may count on the teardown, to flush a file that it has left open.
        signals.skips_teardown |= not plugins.LOADED
    gc.freeze()  # Spares the interpreter one last collection as it exits.
    sys.exit(signals.status)


def command() -> None:
    """The process is ours alone, so it need not free each object and module before it ends."""
    main(skips_teardown=True)


if __name__ == "__main__":
    command()
