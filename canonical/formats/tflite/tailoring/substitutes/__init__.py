"""Other canonical ops with the same result, for a node whose operators a runtime lacks."""

from __future__ import annotations

# The order of these modules is that in which the substitutes for one op are tried.
from canonical.formats.tflite.tailoring.substitutes import ranks as ranks  # isort: skip
from canonical.formats.tflite.tailoring.substitutes import arithmetic as arithmetic
from canonical.formats.tflite.tailoring.substitutes import control as control
from canonical.formats.tflite.tailoring.substitutes import indexing as indexing
from canonical.formats.tflite.tailoring.substitutes import layers as layers
from canonical.formats.tflite.tailoring.substitutes import reductions as reductions
from canonical.formats.tflite.tailoring.substitutes.table import substitute

__all__ = ["substitute"]
