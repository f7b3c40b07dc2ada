"""One module for each family of TF ops, and one small function for each op."""

from canonical.discovery import import_modules
from moco_py.canonicalizers.table import CANONICALIZERS, Canonicalizer

__all__ = ["CANONICALIZERS", "Canonicalizer"]

import_modules(__name__, __path__)
