"""Guesses a graph's inputs and outputs."""

from __future__ import annotations

from collections.abc import Container, Sequence

from moco_py.importer.dialect import output_count
from moco_py.importer.index import NodeIndex
from moco_py.importer.specs import Tensor

PLACEHOLDERS = ("Placeholder", "PlaceholderV2")


def likely_inputs(
    index: NodeIndex, outputs: Sequence[Tensor], fixed: Container[Tensor]
) -> list[Tensor]:
    """The placeholders that the outputs need, in the file's order."""
    needed = index.needed_by(outputs, fixed)
    return [Tensor(n) for n in index.node_defs if n in needed and needed[n].op in PLACEHOLDERS]


def likely_outputs(index: NodeIndex) -> list[Tensor]:
    """The results that nothing reads."""
    read = {Tensor.parse(name).node for node in index.node_defs.values() for name in node.input}
    unread = [index.read(name) for name in index.node_defs if name not in read]
    return [Tensor(spec.name) for spec in unread if output_count(spec) != 0]
