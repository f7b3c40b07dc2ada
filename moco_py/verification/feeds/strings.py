"""Random strings for an input, made of what the model looks for in it."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from canonical import ops
from canonical.ir import Array, Node, Value
from canonical.ir.strings import as_bytes, as_strings, as_text, is_utf8
from canonical.ir.types import STRING
from moco_py.verification.feeds.row_sampler import RowSampler

MAX_WORDS_IN_A_TEXT = 8
_UNKNOWN_WORDS = ("", "a", "Two Words", "naïve", "ÉCOLE", "東京", "-1", "nul\0", "long" * 20)


class StringGenerator:
    """Arbitrary strings would miss every vocabulary and separator, and so prove little."""

    def __init__(self, x: Value, rng: np.random.Generator) -> None:
        readers = _readers(x)
        self._kinds = {node.op for node in readers}
        splits = [node["separators"] for node in readers if node.op is ops.StringSplit]
        self._splits = list(filter(None, splits))
        constants = {y: y.data for node in readers for y in node.inputs if y.data is not None}
        self._vocabularies = {
            y: RowSampler(data.ravel(), rng)
            for y, data in constants.items()
            if y.dtype == STRING and data.size
        }
        keys = dict.fromkeys(node.inputs[1] for node in readers if node.op is ops.Lookup)
        self.tables = [self._vocabularies[y] for y in keys if y in self._vocabularies]
        self._sampled: list[bytes] = []

    def draw(self, rng: np.random.Generator, shape: Sequence[int], known_share: float) -> Array:
        count = math.prod(shape)
        lengths = rng.integers(MAX_WORDS_IN_A_TEXT if self._splits else 1, size=count) + 1
        words = iter(self._words(rng, int(lengths.sum()), known_share))

        def text(length: int) -> bytes:
            result = next(words)
            for _ in range(length - 1):
                separators = self._splits[rng.integers(len(self._splits))]
                result += as_bytes(separators[rng.integers(len(separators))]) + next(words)
            # ONNX Runtime's Python API takes nothing but UTF-8.
            return result if is_utf8(as_text(result)) else b""

        return as_strings([text(length) for length in lengths]).reshape(shape)

    def mark_last_draw_seen(self) -> None:
        for sampler in self._vocabularies.values():
            sampler.mark_seen(self._sampled)

    def _words(self, rng: np.random.Generator, count: int, known_share: float) -> list[bytes]:
        if ops.StringToNumber in self._kinds:
            return [b"%d" % number for number in rng.integers(100, size=count)]
        # Where every word must be known, one that is only compared, such as "", may be in no table.
        samplers = (known_share == 1 and self.tables) or list(self._vocabularies.values())
        known_count = int(rng.binomial(count, known_share)) if samplers else 0
        choices = rng.integers(len(samplers) or 1, size=known_count)
        self._sampled = [
            word
            for n, sampler in enumerate(samplers)
            for word in sampler.sample(rng, int((choices == n).sum()))
        ]
        words = [self._recased(rng, word) for word in self._sampled]
        words += [self._unknown_word(rng) for _ in range(count - known_count)]
        return [words[place] for place in rng.permutation(count)]

    def _recased(self, rng: np.random.Generator, word: bytes) -> bytes:
        return word.title() if ops.StringLower in self._kinds and rng.random() < 0.5 else word

    def _unknown_word(self, rng: np.random.Generator) -> bytes:
        if ops.StringHash in self._kinds and rng.random() < 0.75:  # To reach every bucket.
            return b"w%x" % int(rng.integers(1 << 32))
        return as_bytes(_UNKNOWN_WORDS[rng.integers(len(_UNKNOWN_WORDS))])


def _readers(x: Value) -> list[Node]:
    """The nodes that read the input or strings made from it, and all in their regions."""
    strings, readers = [x], dict[Node, None]()
    for string in strings:
        for node in string.users:
            if node not in readers and node.outputs:
                strings += [y for y in node.outputs if y.dtype == STRING]
                inner = (one for region in node.regions for one in region.all_nodes())
                readers |= dict.fromkeys([node, *inner])
    return list(readers)
