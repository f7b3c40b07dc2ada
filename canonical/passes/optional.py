"""The passes that only a knob or a runtime switches on, in the groups that pipeline.py places.

A conversion with neither does not import them, which keeps its start-up short.
"""

from __future__ import annotations

from canonical.passes import expand
from canonical.passes.interface import (
    batch_size,
    channel_order,
    fixed_shapes,
    preprocessing,
    unique_names,
)
from canonical.passes.precision import convert_precision, half
from canonical.passes.quantization import (
    align_ranges,
    binary_conv,
    fuse_quant,
    integer_kernels,
    io_type,
    plan_quantization,
    quantize_weights,
    round_averages,
    sink_dequantize,
    split_fake_quant,
    weights,
)
from canonical.rewrite import Pass

# Shapes are relaxed first, so that a new batch size fits them.
EDITS: list[Pass] = [
    fixed_shapes.RelaxFixedShapes,
    batch_size.ChangeBatchSize,
    batch_size.FixUnknownBatch,
    preprocessing.Std,
    preprocessing.Mean,
    channel_order.ReverseInputChannels,
    preprocessing.Uint8Input,
    unique_names.MakeNamesUnique,
]
# First on FakeQuant, then on Quantize and Dequantize, then on integer kernels.
QUANTIZATION: list[Pass] = [
    fuse_quant.FuseQuantPair,
    fuse_quant.FuseIntoQuantInput,
    fuse_quant.FuseIntoQuantOutput,
    weights.FoldQuantConstants,
    weights.MoveLayoutIntoWeights,
    io_type.QuantizeEveryTensor,
    split_fake_quant.SplitFakeQuant,
    round_averages.RoundAverages,
    align_ranges.AlignQuantRanges,
    *sink_dequantize.SINKS.values(),
    binary_conv.FuseBinaryConv,
    integer_kernels.RoundForIntegerKernels,
    integer_kernels.LowerToIntegerKernels,
    plan_quantization.PlanQuantization,
]
EXPANSIONS: list[Pass] = [
    expand.ExpandActivations,
    expand.ExpandSoftmax,
    expand.ExpandNorms,
    expand.ExpandSpaceBatch,
    expand.ExpandScalarGather,
    expand.ExpandFakeQuant,
    expand.ExpandPadToConv,
]
PRECISION: list[Pass] = [
    io_type.IoType,
    quantize_weights.QuantizeWeights,
    half.GuardHalfEpsilon,
    convert_precision.ConvertPrecision,
    convert_precision.NarrowPositions,
    half.MarkPrecisionSensitive,
    half.ComputeInHalf,
    half.CompressWeightsToHalf,
]
