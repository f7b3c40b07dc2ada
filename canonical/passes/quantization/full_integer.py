"""Puts a quantizer after every float op, so that each can compute in integers."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.analysis.quantization import QuantizedValue, dequantized, quantized, stored_weights
from canonical.analysis.quantized_ranges import (
    FIXED_RANGES,
    Range,
    keeps_range,
    lookup_input,
    needed_range,
    quantizer_of,
    reachable_range,
)
from canonical.errors import UnsupportedError, aligned_rows
from canonical.ir import Node, Value
from canonical.ir.types import F32, I8, U8, dtype_name, lowest
from canonical.ops.linear import LAYERS
from canonical.rewrite import Rewriter, expand

# A constant operand of these is quantized, with a range of its own.
_TAKE_CONSTANTS = (ops.Add, ops.Sub, ops.Mul, ops.PRelu, ops.Gather)
_WITH_KERNELS = (*LAYERS, *_TAKE_CONSTANTS, *FIXED_RANGES, ops.ReduceSum)
# These give the same for quantized values as for the real ones.
_ORDER_READERS = (ops.ArgMax, ops.ArgMin, ops.SizeOf)
# The only one that TFLite's L2_NORMALIZATION has.
_KERNEL_EPSILON = 1e-12
_NO_RANGE = "has no range"
# The flags that take an op apart into ops with integer kernels, for calibration to find ranges for.
_EXPANDING_FLAGS = {
    "Normalize": ("--expand_norms",),
    "While": ("--unroll_loops",),
    **dict.fromkeys(
        ["LSTM", "GRU", "RNN"], ("--expand_sequence_to_loop", "--expand_cells", "--unroll_loops")
    ),
}


def quantize_every_tensor(b: Rewriter) -> int:
    """Gives the number of quantizers added, or raises an error that lists what prevents it."""
    for node in list(b.graph.nodes):
        b.origin = node.origin
        if not node.is_erased and (simpler := _simplified(b, node)):
            b.replace({node.output: simpler})
    return _Quantization(b).run()


def _simplified(b: Rewriter, node: Node) -> Value | None:
    """The node in terms of ops that have integer kernels."""
    if not node.inputs or node.inputs[0].dtype != F32:
        return None
    x = node.inputs[0]
    if node.op is ops.Swish:
        expanded = expand(b, node)
        return expanded if isinstance(expanded, Value) else None
    if node.op is ops.Neg:
        return x * -1
    if node.op is ops.Div and (divisor := node.inputs[1].data) is not None and divisor.all():
        return x * (1 / divisor)
    if node.op is ops.L2Normalize and node["epsilon"] <= 100 * _KERNEL_EPSILON:
        # So small an epsilon matters only for a vector of zeros, which gives zeros in any case.
        return b.like(node, epsilon=_KERNEL_EPSILON, adds_epsilon=False)
    if node.op in (ops.ArgMax, ops.ArgMin) and (softmax := x.produced_by(ops.Softmax)):
        # Small probabilities all round to the same value, and the logits do not.
        return b.like(node, softmax.inputs[0]) if softmax["axis"] == node["axis"] else None
    if (quantizer := quantizer_of(node)) and quantizer.taken != quantizer.given:
        # A tensor in a file has one scale, so the arithmetic that was absorbed comes out again.
        taken, given, _ = quantizer
        zero = node.inputs[4].scalar + taken.zero - given.zero
        y = b.like(node, *node.inputs[:3], taken.scale, zero)
        if taken.scale != given.scale:
            y = Range(given.scale, taken.zero).fake_quant(b, y * (given.scale / taken.scale))
        if taken.zero != given.zero:
            y = given.fake_quant(b, y + (taken.zero - given.zero) * given.scale)
        return y
    return None


class _Quantization:
    def __init__(self, b: Rewriter) -> None:
        self._b = b
        # Each tensor that is known to hold quantized values.
        self._ranges: dict[Value, Range] = {}
        self._obstacles: list[tuple[str, str, str]] = []
        self._count = 0

    def run(self) -> int:
        graph = self._b.graph
        nodes = list(graph.nodes)
        for name, x in zip(graph.input_names, graph.inputs, strict=True):
            self._b.origin = name.rpartition(":")[0] or name
            if x.dtype.kind == "f" and (reason := self._quantize_input(name, x)):
                self._obstacles.append(("input", f"'{name}'", reason))
        for node in nodes:
            self._b.origin = node.origin
            if _has_floats(node) and (reason := self._quantize_node(node)):
                self._obstacles.append((node.op.name, f"'{node.name}'", reason))
        if self._obstacles:
            raise _refusal(self._obstacles)
        return self._count

    def _quantize_input(self, name: str, x: Value) -> str | None:
        if name in self._b.graph.state:
            return "is state, which stays in floats"
        if x.dtype != F32:
            return f"is {dtype_name(x.dtype)}"
        is_read = any(user.op is not ops.SizeOf for user in x.users)
        return self._quantize_value(x, None if is_read else Range(1.0, 0))

    def _quantize_node(self, node: Node) -> str | None:
        """Gives the reason if the node cannot compute in integers."""
        if node.op in (ops.FakeQuant, ops.Dequantize) or _casts_bytes(node):
            return self._take_range(node)
        if node.op in (ops.Const, *_ORDER_READERS) or _quantizes_to_bytes(node):
            return None
        if node.op is ops.Add:
            self._clip_constant_term(node)
        if reason := _lacks_kernel(node):
            return reason
        floats = [x for x in node.inputs if x.dtype == F32]
        if not all(x in self._ranges or _is_constant(x) for x in floats):
            return None  # The cause lies earlier, and has been listed.
        if node.op in FIXED_RANGES:
            self._add_quantizer(node.output, FIXED_RANGES[node.op])
            return None
        is_bounded = all(x in self._ranges or x.data is not None for x in floats)
        reachable = reachable_range(node, self._ranges) if is_bounded else None
        if node.op in _TAKE_CONSTANTS:
            self._quantize_constants(node)
        reasons = [self._quantize_value(y, reachable) for y in node.outputs if y.users]
        return next(filter(None, reasons), None)

    def _clip_constant_term(self, add: Node) -> None:
        """A mask of −10⁹ need only be large enough to saturate the sum."""
        x, term = sorted(add.inputs, key=lambda one: one.data is not None)
        if term.data is None or x not in self._ranges or not (needed := needed_range(add.output)):
            return
        low, high = needed.ends - self._ranges[x].ends[::-1]
        if not np.array_equal(clipped := term.data.clip(low, high), term.data):
            self._b.graph.redirect(term, self._b.const(clipped), [add])

    def _take_range(self, node: Node) -> str | None:
        y, source = node.output, dequantized(node.output)
        if quantizer := quantizer_of(node):
            if quantizer.uses_whole_range:
                self._ranges[y] = quantizer.given
            else:  # It is split into a Dequantize and a Clamp, which needs a quantizer after it.
                self._add_quantizer(y, quantizer.given)
        elif node.op is ops.Cast:
            self._add_quantizer(y, Range(1.0, -int(lowest(node.inputs[0].dtype))))
        elif source and source.is_plain:
            own = Range(float(source.scale), int(source.zero - lowest(source.q.dtype)))
            if source.q.data is None:
                self._add_quantizer(y, own)
            else:
                self._ranges[y] = own
        elif not _is_constant(y):
            return "does not quantize to eight bits with one scale"
        return None

    def _quantize_value(self, x: Value, reachable: Range | None) -> str | None:
        readers = [user for user in x.users if user.op is not ops.SizeOf]
        if len(readers) == 1 and readers[0].op in (ops.FakeQuant, ops.Quantize):
            size_readers = [user for user in x.users if user.op is ops.SizeOf]
            self._b.graph.redirect(x, readers[0].output, size_readers)
            return None
        if reachable and x.node and keeps_range(x.node):
            candidates = [reachable]
        else:
            candidates = [one for one in (needed_range(x), reachable) if one]
        if not candidates:
            return _NO_RANGE
        self._add_quantizer(x, min(candidates, key=lambda one: one.scale))
        return None

    def _add_quantizer(self, x: Value, range: Range) -> None:
        readers = list(x.users)
        y = range.fake_quant(self._b, x)
        self._b.graph.redirect(x, y, readers)
        self._ranges[y] = range
        self._count += 1

    def _quantize_constants(self, node: Node) -> None:
        for x in dict.fromkeys(node.inputs):
            if x.data is not None and x.dtype == F32:
                scale, zero = range = Range.covering([x.data])
                q = self._b.const(range.quantized(x.data))
                stored = QuantizedValue(q, np.asarray(scale), np.asarray(float(zero)))
                self._b.graph.redirect(x, stored.real(self._b), [node])


def _has_floats(node: Node) -> bool:
    inner = (x for region in node.regions for graph in region.graphs() for x in graph.values())
    return any(x.dtype.kind == "f" for x in (*node.inputs, *node.outputs, *inner))


def _casts_bytes(node: Node) -> bool:
    return node.op is ops.Cast and node.inputs[0].dtype in (I8, U8) and node.output.dtype == F32


def _quantizes_to_bytes(node: Node) -> bool:
    result = quantized(node)
    return result is not None and result.is_plain


def _is_constant(x: Value) -> bool:
    return x.data is not None or bool((source := dequantized(x)) and source.q.data is not None)


def _lacks_kernel(node: Node) -> str | None:
    if any(y.dtype != F32 for y in node.outputs):
        return "has no integer kernel"
    if node.op in LAYERS and _is_constant(node.inputs[1]):
        weights = stored_weights(node.inputs[1])
        return None if weights and weights.q.dtype.itemsize == 1 else "has no eight-bit weights"
    constants = [x.data for x in node.inputs if x.data is not None]
    if node.op in _TAKE_CONSTANTS and not all(np.isfinite(x).all() for x in constants):
        return "has a constant that is not finite"
    has_kernel = node.op in _WITH_KERNELS or keeps_range(node) or lookup_input(node)
    return None if has_kernel else "has no integer kernel"


def _refusal(obstacles: list[tuple[str, str, str]]) -> UnsupportedError:
    hint = "stop before it with --outputs, or leave --io_type out to keep it in floats"
    if all(reason == _NO_RANGE for _, _, reason in obstacles):
        hint = "--calibrate=SAMPLES finds the ranges"
    elif all(op in _EXPANDING_FLAGS for op, _, _ in obstacles):
        flags = dict.fromkeys(flag for op, _, _ in obstacles for flag in _EXPANDING_FLAGS[op])
        hint = f"with --calibrate, {' '.join(flags)} takes that apart, at some cost in accuracy"
    rows = list(dict.fromkeys(obstacles))
    message = f"--io_type allows no float tensor, but these need one\n{aligned_rows(rows)}"
    return UnsupportedError(message, hint=hint)
