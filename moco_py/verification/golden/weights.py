"""Checksums of the weights that a golden's text leaves out.

The results alone would miss a change behind an arg-max or a random op, or in a row of a table that
the stored inputs do not read. A hash would not do, since machines round folded weights differently.
"""

from __future__ import annotations

import numpy as np

from canonical import Graph
from canonical.formats.text.printer import print_graph
from canonical.ir import Array
from canonical.ir.mapping import unchanged_weights

SUMS_PER_TENSOR = 16


def checksums(graph: Graph) -> dict[str, Array]:
    """By the name that the text gives each tensor, such as @0."""
    with unchanged_weights(graph):
        return {f"@{n}": _sums(weights) for n, weights in enumerate(print_graph(graph)[1])}


def _sums(weights: Array) -> Array:
    """Each element has a factor of its own, so that a change of order shows too."""
    parts = np.array_split(weights.ravel(), SUMS_PER_TENSOR)
    waves = np.cos(np.arange(len(parts[0])))
    factors = waves + np.sign(waves)  # None is near zero, where it would hide its element.
    finite = (np.nan_to_num(part.astype(float), posinf=1, neginf=-1) for part in parts)
    return np.array([part @ factors[: len(part)] for part in finite])
