"""Where random inputs can make a model run for ever, take all memory, or give undefined results."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from canonical import Graph, ops
from canonical.ir import Array, DType, Node, Trait, Value
from moco_py.verification.feeds.cost import SECOND
from moco_py.verification.feeds.dependence import InputDependence

# The ops whose result is as large as their size operands say, however small their inputs are.
_ALLOCATING_OPS = (
    *(ops.Broadcast, ops.Tile, ops.Iota, ops.OneHot, ops.Pad, ops.MirrorPad),
    *(ops.Resize, ops.CropAndResize, ops.RandomNormal, ops.RandomUniform),
)


class Limits(NamedTuple):
    """A call that passes one of these has run away."""

    # For a size that is computed from the inputs' values.
    size: float
    # For a loop-carried value that has grown.
    elements: float
    # For a loop that has taken many steps, the work of the whole call.
    work: float


USUAL_LIMITS = Limits(size=1 << 18, elements=1 << 22, work=0)
WIDE_LIMITS = Limits(size=1 << 22, elements=1 << 25, work=10 * SECOND)
NO_LIMITS = Limits(math.inf, math.inf, math.inf)


def computed_sizes(graph: Graph, dependence: InputDependence) -> dict[Value, Node]:
    """The sizes that the inputs' values set, each with a node that allocates by it."""
    return {
        size: node
        for node in graph.all_nodes()
        if node.op in _ALLOCATING_OPS
        for size in node.operands[len(node.inputs) :]
        if dependence.reads_values(size)
    }


def unclipped_casts(graph: Graph, dependence: InputDependence) -> set[Node]:
    """Of a float to an integer. Beyond its range, some runtimes wrap and some saturate."""
    return {
        node
        for node in graph.all_nodes()
        if node.op is ops.Cast and node.inputs[0].dtype.kind == "f"
        if node.output.dtype.kind in "iu" and dependence.reads_values(node.inputs[0])
        if not _is_clipped(node.inputs[0])
    }


def overflows(x: Array, dtype: DType) -> bool:
    """A cast drops the fraction first. NaN fits no integer."""
    whole, info = np.trunc(x.astype(np.float64)), np.iinfo(dtype)
    return not ((whole >= info.min) & (whole < float(info.max + 1))).all()


def _is_clipped(x: Value) -> bool:
    """It spares running a whole network on NumPy for the last cast of an image."""
    while (node := x.node) is not None:
        if node.op in (ops.Clamp, ops.Minimum, ops.Maximum):
            return True
        variables = [y for y in node.inputs if y.data is None]
        keeps_bounds = node.op in (ops.Round, ops.Floor, ops.Ceil, ops.Add, ops.Mul)
        if len(variables) != 1 or not (keeps_bounds or Trait.MOVES in node.op.traits):
            return False
        x = variables[0]
    return False
