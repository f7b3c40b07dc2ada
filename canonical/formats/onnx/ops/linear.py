"""Convolutions, which ONNX has only channels-first, and matrix products."""

from __future__ import annotations

from typing import Any

from canonical import ops
from canonical.builder import Builder
from canonical.formats.legalizations.empty_windows import empty_result, is_empty
from canonical.formats.onnx.backend import COMMON, SINGLE, Reads, legalizes, refuses, writes
from canonical.formats.onnx.file.model import Tensor
from canonical.formats.onnx.layouts import Form, Layout, channels_first, natural, order_of
from canonical.formats.onnx.operators import reshapes_statically
from canonical.formats.onnx.scope import Scope
from canonical.formats.onnx.windows import (
    needs_explicit_padding,
    needs_taps,
    pad_first,
    padding_attributes,
    taps_of,
)
from canonical.ir import Node, Value
from canonical.ir.axes import pick
from canonical.ir.types import F64, static_shape
from canonical.sliding import convolve_spread, crop_afterwards


def filter_layout(node: Node) -> Layout:
    """ONNX leads with the channels: a Conv's outputs first, a ConvTranspose's inputs."""
    *window, inputs, outputs = range(node.output.rank)
    return (outputs, inputs, *window) if node.op is ops.Conv else (inputs, outputs, *window)


def _convolve(g: Scope, node: Node, **attributes: Any) -> None:
    x, weights, *bias = node.inputs
    layout = channels_first(x.rank)
    inputs = [g.read(x, layout), g.read(weights, filter_layout(node))]
    if weights.static_shape:
        attributes["kernel_shape"] = weights.shape[:-2]
    attributes |= {"strides": node["strides"], "dilations": node["dilations"]}
    g.emit(node, node.op.name, [*inputs, *map(g.read, bias)], layout, **attributes)


@writes(ops.Conv, dtypes=SINGLE, reads=Reads.CHANNELS_FIRST)
def conv(g: Scope, node: Node) -> None:
    _convolve(g, node, group=node["groups"], **padding_attributes(node["padding"]))


@writes(ops.ConvTranspose, dtypes=SINGLE, reads=Reads.CHANNELS_FIRST)
def conv_transpose(g: Scope, node: Node) -> None:
    crops = node["crops"]
    attributes = padding_attributes(tuple((low, max(high, 0)) for low, high in crops))
    if any(high < 0 for _, high in crops):
        attributes["output_padding"] = [max(-high, 0) for _, high in crops]
    _convolve(g, node, **attributes)


legalizes(ops.Conv, when=is_empty)(empty_result)
legalizes(ops.Conv, when=needs_explicit_padding)(pad_first)


refuses(
    ops.Conv,
    ops.ConvTranspose,
    when=lambda node: node.output.dtype not in SINGLE and not node.inputs[1].static_shape,
    reason="needs a filter of known size for this dtype",
)


@legalizes(ops.Conv, when=needs_taps)
def product_of_taps(b: Builder, node: Node) -> Value:
    _, weights, *bias = node.inputs
    sizes: Any = weights.shape
    groups, inputs, outputs = node["groups"], sizes[-2], sizes[-1]
    taps = taps_of(b, node)
    patches = b.concat([b.reshape(tap, [-1, groups, inputs]) for tap in taps], 2)
    filters = b.reshape(weights, [len(taps) * inputs, groups, outputs // groups])
    product = b.matmul(b.transpose(patches, [1, 0, 2]), b.transpose(filters, [1, 0, 2]))
    result = b.reshape(b.transpose(product, [1, 0, 2]), [*b.sizes(taps[0])[:-1], outputs])
    return result + bias[0] if bias else result


@legalizes(ops.ConvTranspose, when=lambda node: node.output.dtype == F64)
def convolve_spread_input(b: Builder, node: Node) -> Value:
    x, weights, *bias = node.inputs
    flipped = b.slices(weights, dict.fromkeys(range(x.rank - 2), slice(None, None, -1)))
    y = convolve_spread(b, x, flipped, **node.attributes)
    return y + bias[0] if bias else y


def _extends_too_far(node: Node) -> bool:
    """ONNX's output_padding must be less than the stride."""
    return any(
        -high >= step for (_, high), step in zip(node["crops"], node["strides"], strict=True)
    )


legalizes(ops.ConvTranspose, when=_extends_too_far)(crop_afterwards)


@legalizes(ops.MatMul, when=lambda node: 0 in node.inputs[0].shape and node.output.static_shape)
def empty_sum(b: Builder, node: Node) -> Value:
    """ONNX Runtime 1.16 would leave the result as it found the memory."""
    zeros = b.full(node.output.static_shape or (), 0, node.output.dtype)
    return zeros + node.inputs[2] if node.inputs[2:] else zeros


def _matrix_layout(value: Value, transposed: bool) -> Layout:
    *batch, rows, columns = natural(value.rank)
    return (*batch, columns, rows) if transposed else (*batch, rows, columns)


@writes(ops.MatMul, dtypes=COMMON, ignores_sign=True)
def matmul(g: Scope, node: Node) -> None:
    x, y, *bias = node.inputs
    if _is_gemm(node):
        _gemm(g, node, bias, node)
        return
    left = g.read(x, _matrix_layout(x, node["transpose_x"]))
    product = g.op("MatMul", left, g.read(y, _matrix_layout(y, node["transpose_y"])))
    g.bind(node.output, g.op("Add", product, g.read(bias[0])) if bias else product)


def absorb_addition(g: Scope, add: Node) -> bool:
    """Writes x·y + z as one Gemm, if nothing else reads the product and z does not enlarge it."""
    for term, other in (add.inputs, add.inputs[::-1]):
        product = term.produced_only_for_me(ops.MatMul)
        if product is None:
            continue
        fits = term is not other and term.shape == add.output.shape
        if g.target.avoids_opencv_faults and other.shape != term.shape:
            # Version 4 broadcasts nothing but a constant row.
            fits = fits and other.data is not None and other.shape[:-1] in ((), (1,))
        if fits and _is_gemm(product) and len(product.inputs) == 2:
            _gemm(g, product, [other], add)
            return True
    return False


def _is_gemm(product: Node) -> bool:
    return product.output.rank == 2 and product.output.dtype.kind == "f"


def _gemm(g: Scope, product: Node, addends: list[Value], last: Node) -> None:
    """Writes one operator that gives the result of `last`: the product, or the Add after it."""
    x, y, *_ = product.inputs
    left, flips_left = _either_way(g, x, product["transpose_x"])
    right, flips_right = g.handovers.get(product) or _either_way(g, y, product["transpose_y"])
    flips = {"transA": flips_left, "transB": flips_right}
    attributes = {name: 1 for name, flipped in flips.items() if flipped}
    kind = "Gemm" if addends or attributes else "MatMul"
    g.emit(last, kind, [left, right, *map(g.read, addends)], **attributes)


def _either_way(g: Scope, matrix: Value, transposed: bool) -> tuple[Tensor, bool]:
    """The matrix as it already lies, and whether Gemm must transpose it."""
    layout = g.layout(matrix)
    return g.read(matrix, layout), transposed != (layout == (1, 0))


def absorb_flattening(g: Scope, reshape: Node) -> bool:
    """Flattens a value in the order that it has, and reorders the rows of the weights to match.

    The Reshape must give the left matrix of a product with a constant, and be read by nothing else.
    """
    x, flat, product = reshape.inputs[0], reshape.output, reshape.output.only_user
    if product is None or product.op is not ops.MatMul or product["transpose_x"]:
        return False
    weights, layout = product.inputs[1].data, g.layout(x)
    features = static_shape(x.shape[1:])
    if weights is None or features is None or not _is_gemm(product) or not weights.size:
        return False
    held = pick(x.shape, layout)
    keeps_batch_first = flat.shape[0] == x.shape[0] and layout[0] == 0
    if not keeps_batch_first or not reshapes_statically(held, flat.shape):
        return False
    inner = [axis - 1 for axis in layout[1:]]
    if product["transpose_y"]:
        rows = weights.reshape(-1, *features).transpose(0, *layout[1:])
    else:
        rows = weights.reshape(*features, -1).transpose(*inner, len(inner))
    g.handovers[product] = g.const(rows, shape=weights.shape), product["transpose_y"]
    g.forms[flat] = [Form(g.read(x, layout), order_of(flat.shape, (0, 1)), held)]
    return True
