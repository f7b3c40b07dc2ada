"""Rules, the driver that applies them, knobs and progress events."""

from canonical.rewrite.knobs import Knob, Knobs
from canonical.rewrite.legalize import expand, legalize
from canonical.rewrite.passes import Pass, Phase, Replacement, only_with
from canonical.rewrite.progress import Observer, Progress
from canonical.rewrite.rewriter import Rewriter

EVERY_PHASE = tuple(Phase)

__all__ = [
    "EVERY_PHASE",
    "Knob",
    "Knobs",
    "Observer",
    "Pass",
    "Phase",
    "Progress",
    "Replacement",
    "Rewriter",
    "expand",
    "legalize",
    "only_with",
]
