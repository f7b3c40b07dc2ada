"""What the ops around a tensor say about its range, whatever the samples showed."""

from __future__ import annotations

import math
from collections.abc import Mapping

from canonical import ops
from canonical.analysis.quantized_ranges import FIXED_RANGES
from canonical.calibration.ranges import Quantizer, Scheme
from canonical.calibration.statistics import channel_count
from canonical.ir import Node, Value


def useful_bounds(
    x: Value, last: Value, scheme: Scheme, least_tops: Mapping[Value, float]
) -> tuple[float, float]:
    """Beyond these, a value of x is clamped on its way to `last`, or changes no result after it."""
    low, high = _saturation(last.only_user, scheme)
    if math.isfinite(least_tops.get(last, math.inf)):
        # Scores this far below the largest add up to less than a quarter of a step of a softmax.
        low = min(least_tops[last] - math.log(4 * scheme.steps * channel_count(last)), 0)
    if last.only_user and _feeds_logarithm(last.only_user):
        low = -math.inf
    while last is not x and last.node is not None:
        if last.node.op in (ops.Relu, ops.Clamp):
            low = max(low, last.node.attrs.get("low", 0))
            high = min(high, last.node.attrs.get("high", math.inf))
        last = last.node.inputs[0]
    return low, high


def _feeds_logarithm(node: Node) -> bool:
    """That tells the smallest probabilities apart. An epsilon may be added or enforced first."""
    readers = [user for y in node.outputs for user in y.users]
    guards = [user for user in readers if user.op in (ops.Add, ops.Clamp, ops.Maximum)]
    readers += [user for guard in guards for user in guard.output.users]
    return any(user.op is ops.Log for user in readers)


def _saturation(reader: Node | None, scheme: Scheme) -> tuple[float, float]:
    # From here on a sigmoid is within a quarter of a step of its limit.
    flat = math.log(4 * scheme.steps)
    match reader and reader.op:
        case ops.Sigmoid:
            return -flat, flat
        case ops.Tanh:
            return -flat / 2, flat / 2
        case ops.HardSigmoid if reader and reader["slope"] > 0:
            return -0.5 / reader["slope"], 0.5 / reader["slope"]
        case ops.HardSwish:
            return -3, math.inf
        case ops.Elu | ops.Softplus:
            return -flat, math.inf
    return -math.inf, math.inf


def fixed_quantizer(x: Value, scheme: Scheme, is_prescribed: bool) -> Quantizer | None:
    """The one range in which TFLite's kernel gives x, if the file must keep to that."""
    if x.node is None or x.node.op not in FIXED_RANGES or not is_prescribed:
        return None
    if scheme.is_symmetric:
        half = 2 ** (scheme.bits - 1)
        return Quantizer(1 / half, -half, half - 1)
    scale, zero = FIXED_RANGES[x.node.op]
    return Quantizer(scale, -zero, scheme.steps - zero)
