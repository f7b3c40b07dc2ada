"""Random strings for an input, made of what the model looks for in it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from canonical import Graph, ops
from canonical.ir import Array, Node
from canonical.ir.strings import as_bytes, as_strings, as_text, is_utf8
from canonical.ir.types import STRING

MAX_WORDS_IN_A_TEXT = 8
_UNKNOWN_WORDS = ("", "a", "Two Words", "naïve", "ÉCOLE", "東京", "-1", "nul\0", "long" * 20)


def random_strings(
    rng: np.random.Generator, shape: Sequence[int], graph: Graph, name: str, known_share: float
) -> Array:
    """Arbitrary ones would miss every vocabulary and separator, and so prove little."""
    readers = _readers(graph, name)
    kinds = {node.op for node in readers}
    # Where every word must be known, one that is only compared, such as "", may be in no table.
    lookups = [node for node in readers if node.op is ops.Lookup]
    sources = lookups if lookups and known_share == 1 else readers
    constants = (x.data for node in sources for x in node.inputs if x.dtype == STRING)
    vocabularies = [data for data in constants if data is not None and data.size]
    splits = [node["separators"] for node in readers if node.op is ops.StringSplit]
    splits = list(filter(None, splits))

    def word() -> bytes:
        if ops.StringToNumber in kinds:
            return b"%d" % rng.integers(100)
        if not vocabularies or rng.random() > known_share:
            return as_bytes(_UNKNOWN_WORDS[rng.integers(len(_UNKNOWN_WORDS))])
        vocabulary = vocabularies[rng.integers(len(vocabularies))]
        known: bytes = vocabulary.flat[rng.integers(vocabulary.size)]
        return known.title() if ops.StringLower in kinds and rng.random() < 0.5 else known

    def text() -> bytes:
        result = word()
        for _ in range(rng.integers(MAX_WORDS_IN_A_TEXT) if splits else 0):
            separators = splits[rng.integers(len(splits))]
            result += as_bytes(separators[rng.integers(len(separators))]) + word()
        # ONNX Runtime's Python API takes nothing but UTF-8.
        return result if is_utf8(as_text(result)) else b""

    return as_strings([text() for _ in np.ndindex(*shape)]).reshape(shape)


def _readers(graph: Graph, name: str) -> list[Node]:
    """The nodes that read the input or strings made from it, and all in their regions."""
    reached = {graph.inputs[graph.input_names.index(name)]}
    readers = []
    for node in graph.nodes:
        if not reached.isdisjoint(node.inputs):
            reached.update(y for y in node.outputs if y.dtype == STRING)
            readers += [node, *(inner for region in node.regions for inner in region.all_nodes())]
    return readers
