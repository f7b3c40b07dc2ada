"""The scales and zero points of the inputs and outputs that `--io_type` has made integers."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from canonical import ops
from canonical.errors import InvalidGraphError, RunError
from canonical.ir import Array, DType, Graph
from canonical.ir.types import F32

# A JSON object with the scale and zero point of each such tensor, by its name.
NOTE = "io_quantization"


class Quantization(NamedTuple):
    """real = scale·(stored − zero_point)."""

    scale: float
    zero_point: int

    def quantize(self, real: Array, dtype: DType) -> Array:
        scale, zero = np.asarray(self.scale, F32), np.asarray(self.zero_point, F32)
        stored = ops.Quantize.run(real, scale, zero, dtype=dtype, rounding="even", inverted=False)
        return np.asarray(stored, dtype)

    def dequantize(self, stored: Array) -> Array:
        return np.asarray((stored.astype(F32) - self.zero_point) * self.scale, F32)


def is_integer_only(graph: Graph) -> bool:
    return NOTE in graph.notes


def integer_ends(notes: Mapping[str, str]) -> dict[str, Quantization]:
    try:
        entries = json.loads(notes.get(NOTE, "{}")).items()
        return {name: Quantization(float(x["scale"]), int(x["zero_point"])) for name, x in entries}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InvalidGraphError(f"the note '{NOTE}' gives no scales and zero points") from error


def note_integer_ends(graph: Graph, ends: Mapping[str, Quantization]) -> None:
    graph.notes[NOTE] = json.dumps({name: end._asdict() for name, end in ends.items()})


def quantized_feed(name: str, feed: Array, end: Quantization, dtype: DType) -> Array:
    """A feed that has the input's own dtype is quantized already. Any other holds real numbers."""
    if feed.dtype == dtype:
        return feed
    if feed.dtype.kind not in "fiu" or np.isnan(feed).any():
        raise RunError(f"the input '{name}' is quantized, so its feed must be numbers without NaN")
    return end.quantize(feed.astype(F32), dtype)
