"""Other spellings of what OpenCV computes wrongly with no error. The plain file has them too."""

from __future__ import annotations

import math

import numpy as np

from canonical import ops
from canonical.analysis.axes import behind_selections
from canonical.builder import Builder
from canonical.formats.legalizations.casts import cuts_off_fractions, truncate_first
from canonical.formats.legalizations.logic import compare_with_zero
from canonical.formats.onnx.backend import for_opencv, legalizes
from canonical.formats.onnx.windows import pad_first
from canonical.ir import Node, Value
from canonical.ir.types import BOOL, I8, U8
from canonical.ops.linear import LAYERS
from canonical.ops.windows import extents, is_unpadded
from canonical.rewrite import expand

MAX_CONCATENATED_COPIES = 16
_HARD_SWISH_SLOPE = 1 / 6


def _resembles_a_hard_swish(node: Node) -> bool:
    """OpenCV makes a HardSwish of y·HardSigmoid(x), whatever y is and whoever reads the gate."""
    readers = node.output.users
    has_slope = math.isclose(node["slope"], _HARD_SWISH_SLOPE, abs_tol=1e-3)
    products = (user for user in readers if user.op in (ops.Mul, ops.Swish, ops.Gelu))
    return has_slope and any(len(readers) > 1 or node.inputs[0] not in y.inputs for y in products)


legalizes(ops.HardSigmoid, when=_resembles_a_hard_swish, targets=for_opencv)(expand)


def _resembles_a_mish(node: Node) -> bool:
    """Likewise it makes a Mish of y·tanh(Softplus(x))."""
    return any(user.op is ops.Tanh for user in node.output.users)


def _resembles_a_celu(node: Node) -> bool:
    """It crashes on y·Elu(x/z), unless y and z are Constant operators."""
    is_scaled = any(user.op is ops.Mul for user in node.output.users)
    return is_scaled and bool(node.inputs[0].produced_by(ops.Div))


legalizes(ops.Softplus, when=_resembles_a_mish, targets=for_opencv)(expand)
legalizes(ops.Elu, when=_resembles_a_celu, targets=for_opencv)(expand)


def _counts_its_padding(node: Node) -> bool:
    """Version 4 ignores count_include_pad."""
    return bool(node["counts_padding"]) and not is_unpadded(node["padding"])


def _pads_a_line_unevenly(node: Node) -> bool:
    """Version 4 pads both ends of a line as it should the first."""
    padding = node["padding"]
    return padding != "same" and len(padding) == 1 and padding[0][0] != padding[0][1]


legalizes(ops.AvgPool, when=_counts_its_padding, targets=for_opencv)(pad_first)
legalizes(ops.Conv, when=_pads_a_line_unevenly, targets=for_opencv)(pad_first)


def _resizes_a_known_line(node: Node) -> bool:
    """It takes only images. A Gather is as fast, and works in any layout."""
    x, y = node.inputs[0], node.output
    return y.rank == 3 and isinstance(x.shape[1], int) and isinstance(y.shape[1], int)


legalizes(ops.Resize, when=_resizes_a_known_line, targets=for_opencv)(expand)


def _has_dilated_constant_filter(node: Node) -> bool:
    return max(node["dilations"]) > 1 and node.inputs[1].data is not None


@legalizes(ops.ConvTranspose, when=_has_dilated_constant_filter, targets=for_opencv)
def dilate_the_filter(b: Builder, node: Node) -> Value:
    """Version 4 ignores the dilations."""
    x, weights, dilations = node.inputs[0], node.inputs[1].data, node["dilations"]
    assert weights is not None
    spread = np.zeros((*extents(weights.shape[:-2], dilations), *weights.shape[-2:]), x.dtype)
    spread[tuple(slice(None, None, step) for step in dilations)] = weights
    return b.like(node, x, b.const(spread), dilations=(1,) * len(dilations))


def _skips_an_axis(node: Node) -> bool:
    """Version 4 tiles wrongly after an axis that it need not repeat, in whatever layout."""
    pairs = list(zip(node.inputs[0].shape, node["repeats"], strict=True))
    return not node.has_runtime_sizes and any(dim != 1 and count == 1 for dim, count in pairs)


@legalizes(ops.Tile, when=_skips_an_axis, targets=for_opencv)
def join_copies(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    for axis, count in enumerate(node["repeats"]):
        sizes = b.sizes(x)
        before, length, after = sizes[:axis], sizes[axis], sizes[axis + 1 :]
        if length == 1:
            x = b.broadcast(x, [*before, count, *after])
        elif 0 < count <= MAX_CONCATENATED_COPIES:
            x = b.concat([x] * count, axis)
        else:
            copies = b.broadcast(b.unsqueeze(x, [axis]), [*before, count, length, *after])
            x = b.reshape(copies, [*before, length * count, *after])
    return x


# Version 4 holds every tensor in float32, and a Cast does nothing.


legalizes(ops.Cast, when=cuts_off_fractions, targets=for_opencv)(truncate_first)


def _casts_numbers_to_bool(cast: Node) -> bool:
    return cast.output.dtype == BOOL and cast.inputs[0].dtype.kind in "fiu"


legalizes(ops.Cast, when=_casts_numbers_to_bool, targets=for_opencv)(compare_with_zero)


def _clamps_integers(node: Node) -> bool:
    """It reads the bits of the bounds as floats."""
    return node.output.dtype.kind != "f"


legalizes(ops.Clamp, when=_clamps_integers, targets=for_opencv)(expand)


def _widens_stored_bytes(node: Node) -> bool:
    return node.inputs[0].data is not None and node.inputs[0].dtype == U8


@legalizes(ops.Widen, when=_widens_stored_bytes, targets=for_opencv)
def store_signed(b: Builder, node: Node) -> Value:
    """Version 4 takes 128 off a uint8 constant as it reads it."""
    stored = node.inputs[0].data
    assert stored is not None
    return b.like(node, b.const((stored ^ np.uint8(128)).view(I8))) + 128


def _dequantizes_floats(node: Node) -> bool:
    """Only a QuantizeLinear gives version 4 integers. Before a layer, ONNX Runtime needs the op."""
    source = behind_selections(node.inputs[0])
    is_float_there = source.node is None or source.produced_by(ops.Cast)
    return bool(is_float_there) and not any(user.op in LAYERS for user in node.output.users)


legalizes(ops.Dequantize, when=_dequantizes_floats, targets=for_opencv)(expand)
