"""Passes that change element types."""

from canonical.passes.precision import conversion as conversion
from canonical.passes.precision import half as half
from canonical.passes.precision.retyping import RULES, Retyping, precision_rule

__all__ = ["RULES", "Retyping", "precision_rule"]
