"""Pooling over the spatial axes of a channels-last tensor, of any rank."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from canonical.errors import require
from canonical.ir import Array, Op, TensorType, Value
from canonical.ir.types import FLOATS, NUMBERS, lowest
from canonical.ops.checks import check_rank, common_dtype, widened
from canonical.ops.windows import Padding, Steps, slid_shape, taps


class MaxPool(Op):
    """The largest element of each window. Padding is ignored."""

    @staticmethod
    def infer(x: Value, *, window: Steps, strides: Steps, padding: Padding) -> TensorType:
        check_rank(x, 3)
        require(all(size > 0 for size in window), "the window must not be empty")
        spatial = slid_shape(x.shape[1:-1], window, strides, padding)
        return TensorType(common_dtype(NUMBERS, x), (x.shape[0], *spatial, x.shape[-1]))

    @staticmethod
    def run(x: Array, *, window: Steps, strides: Steps, padding: Padding) -> Any:
        seen = taps(x, window, strides, (1,) * len(window), padding, lowest(x.dtype))
        return functools.reduce(np.maximum, seen)


class AvgPool(Op):
    """The mean of each window. Padding is zero, and is in the divisor if `counts_padding`."""

    @staticmethod
    def infer(
        x: Value, *, window: Steps, strides: Steps, padding: Padding, counts_padding: bool
    ) -> TensorType:
        common_dtype(FLOATS, x)
        return MaxPool.infer(x, window=window, strides=strides, padding=padding)

    @staticmethod
    def run(
        x: Array, *, window: Steps, strides: Steps, padding: Padding, counts_padding: bool
    ) -> Any:
        def sums(terms: Array) -> Any:
            return sum(taps(terms, window, strides, (1,) * len(window), padding))

        x = widened(x)
        ones = np.ones((1, *x.shape[1:-1], 1), x.dtype)
        return sums(x) / (math.prod(window) if counts_padding else sums(ones))
