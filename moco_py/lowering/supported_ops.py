"""Which TensorFlow ops convert."""

from __future__ import annotations

from moco_py.lowering.table import all_canonicalizers
from moco_py.reader.table_ops import INITIALIZERS, TABLES

# The importer turns these into inputs, regions and constants, or drops them.
IMPORTED_OPS = {
    *("Placeholder", "PlaceholderV2", "NoOp", "Assert", "ControlTrigger"),
    *("Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond"),
    *TABLES,
    *INITIALIZERS,
}
# The importer makes these, and no GraphDef holds them.
VIRTUAL_OPS = {"TFPull", "TFPush", "CustomCall", "ScatterRows", "ConstantTable"}


def supported_ops() -> set[str]:
    return (all_canonicalizers().keys() | IMPORTED_OPS) - VIRTUAL_OPS
