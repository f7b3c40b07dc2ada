"""Max and average pooling, which ONNX has only channels-first."""

from __future__ import annotations

import functools
import math
from typing import Any

from canonical import ops
from canonical.builder import Builder
from canonical.formats.legalizations.empty_windows import empty_result, is_empty
from canonical.formats.onnx.backend import REAL, SINGLE, Reads, legalizes, writes
from canonical.formats.onnx.layouts import channels_first
from canonical.formats.onnx.scope import Scope
from canonical.formats.onnx.windows import (
    MAX_WINDOW_AXES,
    needs_explicit_padding,
    needs_taps,
    pad_first,
    padding_attributes,
    taps_of,
)
from canonical.ir import Node, Value
from canonical.ir.types import I8, U8
from canonical.ops.windows import is_unpadded


def has_global_pool(g: Scope, x: Value) -> bool:
    """ONNX Runtime pools over three axes at most, and OpenCV 4 over exactly two."""
    return x.rank == 4 if g.target.needs_opencv_forms else x.rank - 2 <= MAX_WINDOW_AXES


def _pool(g: Scope, node: Node, kind: str, **attributes: Any) -> None:
    x, padding = node.inputs[0], node["padding"]
    layout = channels_first(x.rank)
    is_global = is_unpadded(padding) and node["window"] == x.shape[1:-1]
    if is_global and x.dtype in SINGLE and has_global_pool(g, x):
        g.emit(node, f"Global{kind}", [g.read(x, layout)], layout)
        return
    attributes |= {
        "kernel_shape": node["window"],
        "strides": node["strides"],
        **padding_attributes(padding),
    }
    g.emit(node, kind, [g.read(x, layout)], layout, **attributes)


@writes(ops.MaxPool, dtypes=(*REAL, I8, U8), reads=Reads.CHANNELS_FIRST)
def max_pool(g: Scope, node: Node) -> None:
    _pool(g, node, "MaxPool")


@writes(ops.AvgPool, dtypes=SINGLE, reads=Reads.CHANNELS_FIRST)
def average_pool(g: Scope, node: Node) -> None:
    _pool(g, node, "AveragePool", count_include_pad=node["counts_padding"])


legalizes(ops.MaxPool, ops.AvgPool, when=is_empty)(empty_result)
legalizes(ops.MaxPool, ops.AvgPool, when=needs_explicit_padding)(pad_first)


@legalizes(ops.MaxPool, when=needs_taps)
def max_of_taps(b: Builder, node: Node) -> Value:
    return functools.reduce(b.maximum, taps_of(b, node))


@legalizes(ops.AvgPool, when=needs_taps)
def mean_of_taps(b: Builder, node: Node) -> Value:
    first, *others = taps_of(b, node)
    return sum(others, first) / math.prod(node["window"])
