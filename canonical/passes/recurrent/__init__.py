"""Finds recurrent layers in loops and in unrolled graphs, and takes them apart again."""

from canonical.discovery import import_modules

import_modules(__name__, __path__)
