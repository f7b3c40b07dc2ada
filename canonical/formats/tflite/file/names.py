"""Gives each tensor a name of its own. OpenVINO, OpenCV and quantizers tell tensors by name."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence

from canonical.formats.tflite.file.model import Subgraph, Tensor

UNNAMED = "tensor"


def unique_names(subgraphs: Sequence[Subgraph]) -> dict[Tensor, str]:
    """Of the tensors that share a name, one keeps it and the others are numbered."""
    tensors = dict.fromkeys(itertools.chain.from_iterable(map(_by_precedence, subgraphs)))
    taken = {tensor.name for tensor in tensors}
    uses: dict[str, int] = defaultdict(int)
    names = {}
    for tensor in tensors:
        # The report's names are a subclass of str, for which the encoder would add a vtable.
        name = stem = str(tensor.name) or UNNAMED
        if stem in uses or not tensor.name:
            while (name := f"{stem}_{uses[stem]}") in taken:
                uses[stem] += 1
            taken.add(name)
        uses[stem] += 1
        names[tensor] = name
    return names


def _by_precedence(subgraph: Subgraph) -> list[Tensor]:
    """Of the results that are named after one TensorFlow node, the last has that node's value."""
    results = [y for operator in reversed(subgraph.operators) for y in operator.outputs]
    operands = [x for operator in subgraph.operators for x in operator.inputs if x]
    return [*subgraph.inputs, *subgraph.outputs, *results, *operands]
