"""Absorbs neighbouring ops into a quantizer."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.analysis import layers
from canonical.analysis.affine import STEPS, channel_step, step_input, step_map
from canonical.analysis.neighbours import MAX_VISITED
from canonical.analysis.quantization import (
    QuantizedValue,
    dequantized,
    parameters_of,
    quantized,
    store,
    stored_weights,
    varying_axes,
    whole,
)
from canonical.ir import Node, Trait, Value
from canonical.ir.evaluate import run_kernel
from canonical.ir.types import F32, highest, lowest
from canonical.ops.linear import LAYERS
from canonical.passes.quantization.switches import EARLY, quantization_pass
from canonical.rewrite import Phase, Rewriter

FuseQuantPair = quantization_pass(
    "FuseQuantPair",
    "Turns a Quantize and the Dequantize that undoes it into one FakeQuant.",
    EARLY,
)
FuseIntoQuantInput = quantization_pass(
    "FuseIntoQuantInput",
    "Folds a ReLU or a scaling into the FakeQuant after it, and moves that next to its layer.",
    [Phase.RESTRUCTURE],
)
FuseIntoQuantOutput = quantization_pass(
    "FuseIntoQuantOutput",
    "Absorbs scalings and batch norms into the scale of a quantizer, or of a layer's weights.",
    EARLY,
)


@FuseQuantPair.rule(ops.Dequantize)
def fuse_quant_pair(b: Rewriter, node: Node) -> Value | None:
    """
    Before: D(Q(x))
    After:  FQ(x)

    Both have the same zero point, which is a scalar.
    """
    quantizer = node.inputs[0].produced_only_for_me(ops.Quantize)
    before, after = quantized(quantizer), dequantized(node.output)
    if not (quantizer and before and after) or before.q.dtype.itemsize > 2:
        return None
    if before.zero.ndim or not np.array_equal(before.zero, after.zero):
        return None
    (x, step, _), dtype, zero = quantizer.inputs, before.q.dtype, int(before.zero)
    attrs = {name: quantizer[name] for name in ("rounding", "inverted")}
    limits = {"low": lowest(dtype) - zero, "high": highest(dtype) - zero}
    return b.emit(ops.FakeQuant, x, 0, step, node.inputs[1], 0, **limits, **attrs)


@FuseIntoQuantInput.rule(ops.FakeQuant)
def fuse_rectifier_into_input(b: Rewriter, node: Node) -> Value | None:
    """
    Before: FQ(clamp(x, low, high)), or FQ(relu(x))
    After:  FQ(x), with a narrower range of quantized values
    """
    rectifier = node.inputs[0].produced_by(ops.Relu, ops.Clamp)
    if rectifier is None or (parameters := parameters_of(node)) is None:
        return None
    origin, step, _, zero = (array.astype(F32) for array in parameters)
    if not (step > 0).all():
        return None
    limits = {}
    for end, default in ("low", 0), ("high", np.inf):
        # With a scale of 1, the FakeQuant gives the quantized threshold less the zero point.
        threshold = np.asarray(rectifier.attrs.get(end, default), F32)
        arrays = [threshold, origin, step, np.ones((), F32), zero]
        (offset,) = run_kernel(node.op, arrays, node.attrs, (), node.outputs)
        limit = offset + zero
        if limit.min() != limit.max():
            return None
        limits[end] = int(limit.min())
    return b.like(node, rectifier.inputs[0], **limits)


@FuseIntoQuantInput.rule(ops.FakeQuant)
def fuse_step_into_input(b: Rewriter, node: Node) -> Value | None:
    """
    Before: FQ(a·x + c, origin, step)
    After:  FQ(x, (origin − c)/a, step/a)

    a is positive. If SplitFakeQuant is on, a and c must be scalars that leave the zero point a
    whole number.
    """
    producer = node.inputs[0].produced_only_for_me(*STEPS)
    x = step_input(producer)
    if producer is None or x is None or _is_made_for_kernels(node):
        return None
    affine, parameters = step_map(producer), parameters_of(node)
    if affine is None or parameters is None or not (affine.scale > 0).all():
        return None
    origin, step, _, _ = parameters
    origin = (origin - affine.shift) / affine.scale
    step = step * affine.scale if node["inverted"] else step / affine.scale
    if b.knobs.is_on("SplitFakeQuant"):
        zero = whole(-origin * step if node["inverted"] else -origin / step, 1e-4)
        if zero is None or zero.size > 1 or not node["low"] <= zero <= node["high"]:
            return None
    return b.like(node, x, origin, step)


def _is_made_for_kernels(node: Node) -> bool:
    """Calibration's quantizers must keep one scale and zero point, as a runtime's tensor has."""
    return node.op is ops.FakeQuant and node["rounding"] == "any"


@FuseIntoQuantInput.rule(ops.FakeQuant)
def lift_to_layer(b: Rewriter, node: Node) -> Value | None:
    """
    Before: FQ(f(x))
    After:  f(FQ(x))

    f moves elements or takes maxima, and there is one scale and zero point. x comes from a layer or
    a sum, or f is a concat: an integer kernel needs a quantizer right after it.
    """
    mover = _selecting_producer(node.inputs[0])
    if mover is None or (parameters := parameters_of(node)) is None:
        return None
    _, step, scale, _ = parameters
    if any(array.ndim for array in parameters) or step < 0 or scale < 0:
        return None
    if not _follows_layer(node.inputs[0]):
        return None
    quantized_inputs = [b.like(node, x, *parameters) for x in mover.inputs]
    return b.like(mover, *quantized_inputs)


def _selecting_producer(x: Value) -> Node | None:
    """The node that makes x for one reader, if it only picks among the elements of its inputs."""
    node = x.node
    if node is None or len(x.users) > 1 or len(node.outputs) > 1:
        return None
    return node if node.op is ops.MaxPool or Trait.MOVES in node.op.traits else None


def _follows_layer(x: Value) -> bool:
    for _ in range(MAX_VISITED):
        if x.produced_only_for_me(*LAYERS, ops.Add, ops.Concat):
            return True
        node = _selecting_producer(x) or x.produced_only_for_me(ops.Relu, ops.Clamp)
        if node is None:
            break
        x = node.inputs[0]
    return False


@FuseIntoQuantOutput.rule(*STEPS)
def fuse_step_into_output(b: Rewriter, node: Node) -> Value | None:
    """
    Before: a·FQ(x) + c, or a·D(q) + c
    After:  FQ(x), or D(q), with a new scale and zero point

    The zero point stays a whole number. For stored weights, a may differ by channel and in sign.
    Otherwise it is a positive scalar.
    """
    x = step_input(node)
    source = x.produced_only_for_me(ops.FakeQuant, ops.Dequantize) if x else None
    if source is None or _is_made_for_kernels(source):
        return None
    affine, parameters = step_map(node), parameters_of(source)
    if affine is None or parameters is None:
        return None
    if (weights := stored_weights(source.output)) and not affine.shifts:
        scale = weights.scale * affine.scale
        is_regular = len(varying_axes(weights.q.rank, scale)) <= 1
        return store(b, weights.offsets(), scale) if is_regular else None
    scale, zero = parameters[-2:]
    if affine.scale.size > 1 or affine.shift.size > 1 or not (scale > 0).all():
        return None
    mapped = QuantizedValue(source.inputs[0], scale, zero).mapped(*affine)
    if mapped is None:
        return None
    if source.op is ops.Dequantize:
        if mapped.is_integral and mapped.q.data is not None and mapped.q.dtype.itemsize <= 2:
            return store(b, mapped.offsets(), mapped.scale)
        return mapped.real(b) if mapped.is_integral else None
    # Moving the zero point keeps the results only if halves always round up, not to even or away.
    is_whole = (mapped.zero == np.rint(mapped.zero)).all()
    is_near = ((source["low"] <= mapped.zero) & (mapped.zero <= source["high"])).all()
    if affine.shifts and not (is_whole and is_near and source["rounding"] == "up"):
        return None
    return b.like(source, *source.inputs[:3], mapped.scale, mapped.zero)


@FuseIntoQuantOutput.rule(*STEPS)
def fuse_step_into_weights(b: Rewriter, node: Node) -> Value | None:
    """
    Before: (layer(x, D(W, s)) + b)·c
    After:  layer(x, D(W, s·c)) + b·c

    c is a scalar or has one value for each output channel, and no other layer has these weights.
    Where c is negative, the channel's weights are negated.
    """
    x = step_input(node)
    layer = x.produced_only_for_me(*LAYERS) if x else None
    if layer is None or not layers.is_float_layer(layer) or len(layer.inputs[1].users) > 1:
        return None
    weights = stored_weights(layer.inputs[1])
    affine = channel_step(node) if weights else None
    if weights is None or affine is None or not affine.scales:
        return None
    factor = affine.scale
    scale = weights.scale * (factor[:, None] if layers.weight_axes(layer)[1] == -2 else factor)
    if len(varying_axes(weights.q.rank, scale)) > 1:
        return None
    scaled = store(b, weights.offsets(), scale)
    bias = layers.bias_of(layer) * factor + affine.shift
    return layers.with_bias(b, layer, scaled, bias) if scaled else None
