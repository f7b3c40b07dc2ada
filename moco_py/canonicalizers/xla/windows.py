"""What XLA's convolution and its windowed reduction share."""

from __future__ import annotations

from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import Value
from canonical.ops.windows import Amounts, Steps
from moco_py.canonicalizers.xla.slicing import Edges, padded_or_cropped
from moco_py.lowering.tf_op import TFOp


def steps(op: TFOp, position: int, count: int) -> Steps:
    """An input that holds strides or dilations."""
    numbers = tuple(op.numbers(position))
    is_valid = len(numbers) == count and all(number > 0 for number in numbers)
    require(is_valid, f"its input {position} must be {count} positive numbers, not {list(numbers)}")
    return numbers


def plain_amounts(edges: Edges) -> Amounts | None:
    """The padding, if a Conv or a pool can do it."""
    amounts = [(low, high) for low, high in edges if isinstance(low, int) and isinstance(high, int)]
    is_plain = len(amounts) == len(edges) and all(min(pair) >= 0 for pair in amounts)
    return tuple(amounts) if is_plain else None


def with_plain_padding(
    b: Builder, images: Value, edges: Edges, fill: Value | None = None
) -> tuple[Value, Amounts]:
    """The channels-last images, and the padding that is left for a Conv or a pool to do."""
    if (amounts := plain_amounts(edges)) is not None:
        return images, amounts
    return padded_or_cropped(b, images, [(0, 0), *edges, (0, 0)], fill), ((0, 0),) * len(edges)
