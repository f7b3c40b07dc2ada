"""Branches and loops."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.unrolling import unrolled
from canonical.formats.legalizations.control_flow import compute_both_branches
from canonical.formats.tflite.tailoring.substitutes.table import substitutes

substitutes(ops.While)(unrolled)
substitutes(ops.If)(compute_both_branches)
