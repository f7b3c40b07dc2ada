"""Rounds a layer's weights to int8, so that its results on the samples change least."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from canonical import ops
from canonical.analysis.layers import bias_of
from canonical.calibration import matrices
from canonical.calibration.statistics import Moments
from canonical.ir import Array, Node
from canonical.ir.types import F32, F64, I8

MAX_WEIGHT = 127
# Leaves half of an i32 accumulator to the products, and room for the correction of the bias.
MAX_BIAS = 2**29
# Kernels take no layer that scales its sums by much less or much more than these.
MIN_RESCALING = 2.0**-24
MAX_RESCALING = 2.0**7
# Added to each variance, as a share of it, so that no direction is taken to be entirely unused.
DAMPING = 0.01
# An element that the samples never moved is taken to move by this many steps in one more row.
UNSEEN_STEPS = 8
# Errors are passed on within this many rows one by one, and beyond them in one product.
PANEL = 32


class Operands(NamedTuple):
    """What a layer's input and result are divided by, and how they and its weights are stored."""

    input_divisors: Array
    output_divisors: Array
    input_scale: float
    output_scale: float
    has_zero_points: bool


class RoundedLayer(NamedTuple):
    # In the layout of the layer's own weights.
    weights: Array
    # One for each output channel.
    scales: Array
    zero_points: Array
    bias: Array


def equalized(layer: Node, input_divisors: Array, output_divisors: Array) -> tuple[Array, Array]:
    """The layer's matrices and bias, for an input and a result that are divided so."""
    assert layer.inputs[1].data is not None
    weights = matrices.as_matrices(layer, layer.inputs[1].data)
    weights = weights * matrices.along_depth(layer, input_divisors)[..., None]
    bias = np.broadcast_to(bias_of(layer) / output_divisors, layer.output.shape[-1:])  # type: ignore[arg-type]
    return weights / matrices.along_columns(layer, output_divisors), bias


def round_layer(
    layer: Node, moments: Moments, operands: Operands, compensates: bool
) -> RoundedLayer:
    """The bias makes up for the mean of the error, and the weights for as much as they can."""
    exact, bias = equalized(layer, operands.input_divisors, operands.output_divisors)
    divisors = matrices.along_depth(layer, operands.input_divisors)
    hessians, target = [], exact
    if compensates:
        target = exact.copy()
        noises = moments.density * operands.input_scale**2 / 12
        for block, covariance in moments.covariances():
            own = divisors[:, block]
            if layer.op is ops.ConvTranspose:
                # Its pixels sum different taps, so no bias can make up for an error in the mean.
                mean = moments.mean[:, block]
                covariance = covariance + mean[:, :, None] * mean[:, None, :]
            covariance = covariance.astype(F64) / own[:, :, None] / own[:, None, :]
            hessian = _regularized(covariance, moments.rows, noises[:, block], operands.input_scale)
            hessians.append((block, hessian))
            # As a Wiener filter does: lean less on what the input's rounding makes unreliable.
            target[:, block] -= np.linalg.solve(hessian, noises[:, block, None] * exact[:, block])
    scales, zeros = _scales_and_zero_points(layer, target, bias, operands)
    column_scales, column_zeros = (matrices.along_columns(layer, x) for x in (scales, zeros))
    steps = target / column_scales + column_zeros
    rounded = np.rint(steps).clip(-MAX_WEIGHT, MAX_WEIGHT)
    for block, hessian in hessians:
        rounded[:, block] = _rounded_with_feedback(steps[:, block], hessian)
    error = exact - (rounded - column_zeros) * column_scales
    shift = ((moments.mean / divisors)[:, None] @ error)[:, 0]
    bias = bias + matrices.mean_by_output(layer, shift)
    shrinking = _shrinking(layer, rounded - column_zeros, scales, bias, operands)
    weights = matrices.as_weights(layer, rounded.astype(I8))
    scales, bias = ((x * shrinking).astype(F32) for x in (scales, bias))
    return RoundedLayer(weights, scales, zeros, bias)


def _shrinking(
    layer: Node, rounded: Array, scales: Array, bias: Array, operands: Operands
) -> Array:
    """A factor for each channel, below 1 where rescaling its sums could overflow in a kernel.

    Such a channel is far outside the range of its tensor, and stays so when it is scaled down.
    """
    if not operands.output_scale:
        return np.ones(())
    rescaling = scales.astype(F64) * operands.input_scale / operands.output_scale
    sums = matrices.by_output(layer, np.abs(rounded).sum(1)).sum(1) * 2 * MAX_WEIGHT
    reach = sums * rescaling + np.abs(bias) / operands.output_scale
    return np.asarray(1 / np.maximum(np.maximum(rescaling / MAX_RESCALING, reach / MAX_BIAS), 1))


def _scales_and_zero_points(
    layer: Node, weights: Array, bias: Array, operands: Operands
) -> tuple[Array, Array]:
    low = matrices.by_output(layer, weights.min(1, initial=0)).min(1)
    high = matrices.by_output(layer, weights.max(1, initial=0)).max(1)
    middle = (low + high) / 2 if operands.has_zero_points else np.zeros_like(low)
    scales = np.maximum(high - middle, middle - low) / MAX_WEIGHT
    # The weights of a dead channel are tiny, and at their own scale its bias would overflow.
    least = np.maximum(np.abs(bias) / MAX_BIAS, operands.output_scale * MIN_RESCALING)
    scales = np.maximum(scales, least / operands.input_scale)
    # Any scale serves a channel of zeros, as long as its product with the input's is normal.
    scales = np.maximum(scales, 2 * np.finfo(F32).tiny / min(operands.input_scale, 1)).astype(F32)
    return scales, np.rint(0 - middle / scales)


def _regularized(covariance: Array, rows: int, noises: Array, input_scale: float) -> Array:
    """The covariance of the quantized input, as far as so many rows can tell it."""
    size = covariance.shape[-1]
    diagonal = np.arange(size)
    variances = np.maximum(covariance[:, diagonal, diagonal], 0)
    doubt = size / (size + rows)
    hessian = covariance * (1 - doubt)
    unseen = (UNSEEN_STEPS * input_scale) ** 2 / rows
    hessian[:, diagonal, diagonal] = variances * (1 + DAMPING) + noises + unseen
    return np.asarray(hessian)


def _rounded_with_feedback(steps: Array, hessian: Array) -> Array:
    """Rounds row by row, and moves the rows that remain to cancel each error, as GPTQ does.

    With H = UUᵀ for an upper triangular U, row i is best set to its own value plus the errors
    of the rows before it, weighted by U[:i, i]/U[i, i].
    """
    # The rows that matter most go first, while many others are left to make up for them.
    order = np.argsort(-np.diagonal(hessian, axis1=1, axis2=2).mean(0), kind="stable")
    reverse = order[::-1]
    upper = np.linalg.cholesky(hessian[:, reverse][:, :, reverse])[:, ::-1, ::-1]
    feedback = (upper / np.diagonal(upper, axis1=1, axis2=2)[:, None]).mT.astype(F32, order="C")
    steps = steps[:, order]
    errors, rounded = np.zeros_like(steps), np.empty_like(steps)
    for start in range(0, len(order), PANEL):
        stop = min(start + PANEL, len(order))
        moved = steps[:, start:stop] + feedback[:, start:stop, :start] @ errors[:, :start]
        for row in range(start, stop):
            nearby = feedback[:, row, None, start:row] @ errors[:, start:row]
            best = np.rint(moved[:, row - start] + nearby[:, 0]).clip(-MAX_WEIGHT, MAX_WEIGHT)
            rounded[:, order[row]], errors[:, row] = best, steps[:, row] - best
    return rounded
