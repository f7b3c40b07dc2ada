"""Gives each tensor a name of its own. OpenVINO, OpenCV and quantizers tell tensors by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from canonical.formats.tflite.file.model import Subgraph, Tensor

UNNAMED = "tensor"


def unique_names(subgraphs: Sequence[Subgraph]) -> dict[Tensor, str]:
    """Of the tensors that share a name, one keeps it and the others are numbered."""
    tensors = dict.fromkeys(x for subgraph in subgraphs for x in _by_precedence(subgraph))
    taken = {tensor.name for tensor in tensors}
    uses: Counter[str] = Counter()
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


def _by_precedence(subgraph: Subgraph) -> Iterator[Tensor]:
    """Of the results that are named after one TensorFlow node, the last has that node's value."""
    yield from subgraph.inputs
    yield from subgraph.outputs
    for operator in reversed(subgraph.operators):
        yield from operator.outputs
    for operator in subgraph.operators:
        yield from filter(None, operator.inputs)
