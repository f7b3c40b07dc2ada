"""Normalizations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from canonical import ops
from canonical.formats.legalizations.long_sums import is_long_sum
from canonical.formats.onnx.backend import (
    SINGLE,
    Reads,
    for_onnx_runtime,
    legalizes,
    opsets_before,
    writes,
)
from canonical.formats.onnx.file.model import Tensor
from canonical.formats.onnx.layouts import Layout, channels_first
from canonical.formats.onnx.scope import Scope
from canonical.ir import Node
from canonical.ir.axes import pick
from canonical.ir.types import static_shape
from canonical.rewrite import expand

LAYER_NORM_OPSET = 17
MAX_ALPHA_PER_BIAS = 1e-3


def _kept_axes(node: Node) -> list[int]:
    """A batch of one may as well be kept, which makes its batch norm an instance norm."""
    shape = node.output.shape
    kept = [axis for axis in range(len(shape)) if axis not in node["axes"]]
    keeps_only_channels = len(shape) > 2 and kept == [len(shape) - 1]
    return [0, *kept] if keeps_only_channels and shape[0] == 1 else kept


def _is_instance_norm(node: Node) -> bool:
    """Whether two axes are kept, the second with a known size."""
    kept = _kept_axes(node)
    if len(kept) != 2 or node.output.rank <= 2:
        return False
    return isinstance(node.output.shape[kept[1]], int)


def _is_layer_norm(node: Node) -> bool:
    sizes = static_shape(pick(node.output.shape, node["axes"]))
    return bool(sizes and all(sizes))


def _has_no_operator(node: Node) -> bool:
    return not (node["epsilon_inside"] and (_is_instance_norm(node) or _is_layer_norm(node)))


legalizes(ops.Normalize, when=_has_no_operator)(expand)
legalizes(
    ops.Normalize,
    when=lambda node: not _is_instance_norm(node),
    variants=opsets_before(LAYER_NORM_OPSET),
)(expand)
legalizes(ops.Normalize, when=is_long_sum, targets=for_onnx_runtime)(expand)


def _own_affine(g: Scope, node: Node, axes: Sequence[int]) -> list[Tensor] | None:
    """The scale and shift in the shape of `axes`, if they are constants that vary on no others."""
    rank, tensors = node.output.rank, []
    sizes: Any = pick(node.output.shape, axes)
    others = [axis for axis in range(rank) if axis not in axes]
    for factor in node.inputs[1:]:
        shape = (1,) * (rank - factor.rank) + factor.shape
        if factor.data is None or any(shape[axis] != 1 for axis in others):
            return None
        of_full_rank = np.expand_dims(factor.data, tuple(range(rank - factor.rank)))
        on_axes = of_full_rank.transpose(*others, *axes)[(0,) * len(others)]
        tensors.append(g.const(np.broadcast_to(on_axes, sizes)))
    return tensors or None


@writes(ops.Normalize, dtypes=SINGLE, reads=Reads.NOTHING)
def normalize(g: Scope, node: Node) -> None:
    x, *affine = node.inputs
    kept, held = _kept_axes(node), g.layout(x)
    reduced = [axis for axis in held if axis not in kept]
    layout: Layout = (*kept, *reduced)
    attributes: dict[str, Any] = {"epsilon": float(node["epsilon"])}
    trailing = kept == list(range(len(kept)))
    may_be_layer_norm = g.opset >= LAYER_NORM_OPSET and _is_layer_norm(node)
    if may_be_layer_norm and (trailing or not _is_instance_norm(node)):
        kind, scaled_axes = "LayerNormalization", reduced
        attributes["axis"] = -len(reduced)
    else:
        kind, scaled_axes = "InstanceNormalization", kept[1:]
    own = _own_affine(g, node, scaled_axes)
    sizes: Any = pick(x.shape, scaled_axes)
    factors = own or [g.const(np.broadcast_to(x.dtype.type(n), sizes)) for n in (1, 0)]
    result = g.op(kind, g.read(x, layout), *factors, **attributes)
    if affine and not own:
        scale, shift = affine
        result = g.op("Mul", result, g.read(scale, layout))
        result = g.op("Add", result, g.read(shift, layout))
    g.bind(node.output, result, layout)


def _kernel_loses_channels(node: Node) -> bool:
    """The kernel keeps a running sum, in which a large square swamps the channels after it."""
    return not (0 < node["alpha"] <= MAX_ALPHA_PER_BIAS * node["bias"] and node["beta"] > 0)


legalizes(ops.LocalResponseNorm, when=_kernel_loses_channels)(expand)


@writes(ops.LocalResponseNorm, dtypes=SINGLE, reads=Reads.CHANNELS_FIRST)
def local_response_norm(g: Scope, node: Node) -> None:
    layout, size = channels_first(4), 2 * node["radius"] + 1
    # ONNX divides alpha by the size.
    numbers = {"alpha": node["alpha"] * size, "beta": node["beta"], "bias": node["bias"]}
    attributes = {name: float(number) for name, number in numbers.items()}
    g.emit(node, "LRN", [g.read(node.inputs[0], layout)], layout, size=size, **attributes)
