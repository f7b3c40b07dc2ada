"""Other operators with the same result, for one that a runtime lacks."""

from __future__ import annotations

# The order of these modules is that in which the respellings of one operator are tried.
from canonical.formats.tflite.tailoring.respellings import fusions as fusions  # isort: skip
from canonical.formats.tflite.tailoring.respellings import shapes as shapes  # isort: skip
from canonical.formats.tflite.tailoring.respellings import constant_operands as constant_operands
from canonical.formats.tflite.tailoring.respellings import dtypes as dtypes
from canonical.formats.tflite.tailoring.respellings.spelling import respelled

__all__ = ["respelled"]
