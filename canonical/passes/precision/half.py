"""Stores weights in half precision, or computes in it."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.ir import Array, Graph, Node, Trait, Value
from canonical.ir.evaluate import SHORT
from canonical.ir.memory import view_key
from canonical.ir.types import F16, F32, compact
from canonical.passes.precision.retyping import Retyping
from canonical.rewrite import Knobs, Pass, Phase, Rewriter

LARGEST_HALF = 65504.0
# Below this, half precision loses digits, and some processors read it as zero.
SMALLEST_NORMAL_HALF = 2.0**-14

ComputeInHalf = Pass(
    "ComputeInHalf",
    "Computes in half precision. Inputs and outputs stay f32.",
    phases=[Phase.PRECISION],
    lossy=True,
)
CompressWeightsToHalf = Pass(
    "CompressWeightsToHalf",
    "Stores weights as float16. The model casts them back, and computes in float32.",
    phases=[Phase.PRECISION],
    lossy=True,
)
GuardHalfEpsilon = Pass(
    "GuardHalfEpsilon",
    "Raises an epsilon that half precision would lose, so that nothing divides by zero.",
    phases=[Phase.EXPAND],
    lossy=True,
    follows=ComputeInHalf,
)
MarkPrecisionSensitive = Pass(
    "MarkPrecisionSensitive",
    "Keeps arithmetic in float32 if it reads sizes, or computes sizes or indices.",
    phases=[],
    example=("cast(cast(shape(x)[1], f32)·0.5, i32)", "the same, marked to stay in f32"),
)
# It is a safeguard and not an optimization, so --nooptimize leaves it on.
MarkPrecisionSensitive.needs = None


def _kept_in_f32(graph: Graph, knobs: Knobs) -> set[Node]:
    # Imported here to keep start-up short: few conversions need it.
    from canonical.analysis.sensitivity import sensitive_nodes

    return sensitive_nodes(graph) if knobs[MarkPrecisionSensitive] else set()


def _fits_half(data: Array) -> bool:
    """Whether rounding errs by at most 2⁻¹¹ of the largest element. Infinities stay as they are."""
    data = compact(data)
    peak = max(data.max(initial=0), -data.min(initial=0))
    if not np.isfinite(peak):
        peak = np.abs(data[np.isfinite(data)]).max(initial=0)
    return bool(not peak or SMALLEST_NORMAL_HALF <= peak <= LARGEST_HALF)


@ComputeInHalf.transform
def compute_in_half(graph: Graph, knobs: Knobs) -> int:
    """
    Before: f(x)
    After:  cast(f(cast(x, f16)), f32), with casts only around all that computes in f16

    What MarkPrecisionSensitive finds stays f32. So does an op with a constant that half precision
    cannot hold, and so do the ops after it until the values are back in range, as they are after a
    softmax with a mask of −10⁹.
    """
    kept = _kept_in_f32(graph, knobs)
    out_of_range: set[Node] = set()
    for node in graph.all_nodes():
        if (data := node.output.data) is not None:
            if data.dtype == F32 and not _fits_half(data):
                out_of_range.add(node)
        elif any(x.node in out_of_range and x.dtype == F32 for x in node.inputs):
            kept.add(node)
            if Trait.MOVES in node.op.traits or node.op in (ops.Add, ops.Sub, ops.Mul, ops.Select):
                out_of_range.add(node)
    return sum(
        Retyping(one, {F32: F16}, kept, changes_interface=False).run() for one in graph.graphs()
    )


@CompressWeightsToHalf.transform
def compress_weights_to_half(graph: Graph, knobs: Knobs) -> int:
    """
    Before: a constant in f32
    After:  widen(the constant in f16)

    It has 64 numbers or more, all within the range of f16. What MarkPrecisionSensitive finds stays,
    and so do the scales of quantized tensors.
    """
    kept, count = _kept_in_f32(graph, knobs), 0
    # A region reads the weights around it through a Const of its own, and must still share them.
    halves: dict[object, tuple[Array, Array]] = {}
    for region in graph.graphs():
        b = Rewriter(region, knobs)
        for node in list(region.nodes):
            data = node.output.data
            if data is None or node in kept or not _is_compressible(node.output, data):
                continue
            memory = view_key(data)
            if memory not in halves:
                halves[memory] = data, data.astype(F16)
            b.origin = node.origin
            b.replace({node.output: b.emit(ops.Widen, b.const(halves[memory][1]), dtype=F32)})
            count += 1
    return count


def _is_compressible(value: Value, data: Array) -> bool:
    # A constant that repeats its elements is smaller as it is.
    if data.dtype != F32 or data.size < SHORT or compact(data).size < data.size:
        return False
    quantizers = (ops.FakeQuant, ops.Quantize, ops.Dequantize)
    return not any(user.op in quantizers for user in value.users) and _fits_half(data)


@GuardHalfEpsilon.rule(ops.Normalize, ops.L2Normalize)
def guard_normalization(b: Rewriter, node: Node) -> Value | None:
    """
    Before: normalize(x, ε)
    After:  normalize(x, 2⁻¹⁴)

    0 < ε < 2⁻¹⁴.
    """
    is_lost = 0 < node["epsilon"] < SMALLEST_NORMAL_HALF
    return b.like(node, epsilon=SMALLEST_NORMAL_HALF) if is_lost else None


@GuardHalfEpsilon.rule(ops.Add, ops.Maximum)
def guard_divisor(b: Rewriter, node: Node) -> Value | None:
    """
    Before: x/(y + ε)
    After:  x/(y + 2⁻¹⁴)

    0 < ε < 2⁻¹⁴, and the sum is only divided by, perhaps through a root or a negative power.
    maximum(y, ε) is treated alike.
    """
    for y, epsilon in node.inputs, node.inputs[::-1]:
        number = epsilon.scalar if epsilon.dtype == F32 and y.shape == node.output.shape else None
        if number is not None and 0 < number < SMALLEST_NORMAL_HALF and _only_divides(node.output):
            return b.like(node, y, SMALLEST_NORMAL_HALF)
    return None


def _only_divides(x: Value, may_take_root: bool = True) -> bool:
    def divides(user: Node) -> bool:
        if user.op is ops.Sqrt:
            return may_take_root and _only_divides(user.output, may_take_root=False)
        if user.op is ops.Pow:
            return (user.inputs[1].scalar or 0) < 0
        return user.op is ops.Rsqrt or (user.op is ops.Div and user.inputs[0] is not x)

    return all(map(divides, x.users))
