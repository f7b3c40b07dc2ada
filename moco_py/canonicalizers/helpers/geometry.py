"""Reads the layout, strides and padding of convolutions and pools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from canonical.builder import Builder
from canonical.errors import InvalidGraphError, UnsupportedError, require
from canonical.ir import Dim, Value
from canonical.ir.types import static_shape
from canonical.ops.checks import check_rank
from canonical.ops.windows import Padding, Steps, same_padding
from moco_py.lowering.tf_op import TFOp


def images(op: TFOp, position: int) -> Value:
    """An input of the rank that the op's name implies."""
    x = op.input(position)
    rank = 5 if "3D" in op.type or "Volume" in op.type else 4
    check_rank(x, rank, rank)
    return x


def known_window(dims: Sequence[Dim]) -> Steps:
    window = static_shape(dims)
    if window is None:
        raise UnsupportedError("needs a filter of known size")
    require(0 not in window, "the filter must not be empty")
    return window


def to_channels_last(b: Builder, op: TFOp, x: Value) -> Value:
    return b.move_axis(x, op.channel_axis, -1)


def to_own_layout(b: Builder, op: TFOp, x: Value) -> Value:
    return b.move_axis(x, -1, 1) if op.channels_first else x


def in_channels_last_order(op: TFOp, name: str, per_axis: Sequence[Any], rank: int) -> list[Any]:
    if len(per_axis) != rank:
        raise InvalidGraphError(f"needs {name} for {rank} axes, not {len(per_axis)}")
    return [per_axis[0], *per_axis[2:], per_axis[1]] if op.channels_first else list(per_axis)


def spatial_part(op: TFOp, name: str, per_axis: Sequence[Any], rank: int, idle: Any = 1) -> Steps:
    """The entries for the spatial axes; those for batch and channels must be `idle`."""
    batch, *spatial, channels = in_channels_last_order(op, name, per_axis, rank)
    if batch != idle or channels != idle:
        raise UnsupportedError(f"does not support {name} on the batch or the channels")
    return tuple(spatial)


def steps(op: TFOp, attr: str, rank: int) -> Steps:
    """The spatial strides, window sizes or dilations. Dilations that are left out are ones."""
    given = op[attr] if attr in ("strides", "ksizes") else op.get(attr) or (1,) * rank
    result = spatial_part(op, attr, given, rank)
    if min(result) <= 0:
        raise InvalidGraphError(f"its {attr} must be positive")
    return result


def padding(op: TFOp, spatial: Sequence[Any], spans: Sequence[Any], strides: Steps) -> Padding:
    mode = op.choice("padding", "VALID", "SAME", "EXPLICIT")
    if mode == "SAME":
        return same_padding(spatial, spans, strides)
    if mode == "VALID":
        return ((0, 0),) * len(spatial)
    amounts = op["explicit_paddings"]
    require(len(amounts) % 2 == 0, "its explicit_paddings must be pairs")
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    explicit: Any = spatial_part(op, "explicit_paddings", pairs, len(spatial) + 2, idle=(0, 0))
    return tuple(explicit)


def max_pool_window(op: TFOp) -> tuple[Sequence[int], Sequence[int]]:
    """The ksize and strides, which the V2 ops take as their last inputs."""
    if op.type.endswith("V2"):
        return op.numbers(-2), op.numbers(-1)
    return op["ksize"], op["strides"]


def window_and_strides(
    op: TFOp, ksize: Sequence[int], steps: Sequence[int], rank: int
) -> tuple[Steps, Steps]:
    window = spatial_part(op, "ksize", ksize, rank)
    strides = spatial_part(op, "strides", steps, rank)
    require(min(*window, *strides) > 0, "its ksize and strides must be positive")
    return window, strides
