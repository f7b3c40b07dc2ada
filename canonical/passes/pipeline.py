"""Every pass, in the order in which it runs.

The phases come first: the driver takes them one after another, each with the passes that name it.
Within a phase, this list gives the order of the passes that work on a whole graph, and says which
rule is tried first where several match the same node.
"""

from __future__ import annotations

from canonical.passes import expand
from canonical.passes.control_flow import (
    dead_nodes,
    hoist_invariants,
    inline_constant_if,
    unroll_loops,
)
from canonical.passes.fusion import (
    activations,
    add_into_following,
    binary_into_preceding,
    dilated_conv,
    mul_into_following,
    norm_into_following,
    normalization,
    pad,
    preactivation_batch_norm,
    rectifiers,
    resize,
    sub_div,
    summed_convs,
)
from canonical.passes.interface import (
    batch_size,
    channel_order,
    fixed_shapes,
    origins,
    preprocessing,
    unique_names,
)
from canonical.passes.layout import (
    matmul_layout,
    pointwise_conv,
    propagate_strides,
    reshapes,
    shuffles,
    sink_relu,
    sink_transpose,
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
from canonical.passes.recurrent import cell_chains, directions, expand_sequence, loop_to_sequence
from canonical.passes.simplify import (
    affine_chain,
    broadcasts,
    concats,
    constant_folding,
    cse,
    gather_scatter,
    integer_division,
    noops,
    random_ops,
    reductions,
    select_where,
    sizes,
    slices,
    zero_channels,
)
from canonical.rewrite.passes import PASSES, Pass

PIPELINE: list[Pass] = [
    # Edits that the user asked for. Shapes are relaxed first, so that a new batch size fits them.
    fixed_shapes.RelaxFixedShapes,
    batch_size.ChangeBatchSize,
    batch_size.FixUnknownBatch,
    preprocessing.Std,
    preprocessing.Mean,
    channel_order.ReverseInputChannels,
    preprocessing.Uint8Input,
    channel_order.FuseChannelReversal,
    origins.TrackOrigins,
    unique_names.MakeNamesUnique,
    # Arithmetic with constants is merged before a quantizer or a layer takes it in.
    affine_chain.FuseAffineChain,
    # Quantization: first on FakeQuant, then on Quantize and Dequantize, then on integer kernels.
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
    # Work that need not be done at all goes, so that no later rule spends time on it.
    constant_folding.ConstantFolding,
    concats.RemoveEmptyConcatInputs,
    concats.MergeConcats,
    select_where.RemoveCastBeforeWhere,
    select_where.FoldSelect,
    broadcasts.RemoveBroadcast,
    gather_scatter.SimplifyGather,
    gather_scatter.SimplifyScatter,
    reductions.MergeReductions,
    reductions.FuseConcatReduce,
    noops.RemoveNoOps,
    integer_division.UseIntegerDivision,
    random_ops.RemoveIdleDropout,
    random_ops.FuseRandomRange,
    zero_channels.FindZeroChannels,
    zero_channels.RemoveZeroChannels,
    # Functions that were spelled out become one op. A hard swish contains a hard sigmoid, and
    # that contains a clamp, so the larger pattern is tried first.
    activations.FuseHardSwish,
    activations.FuseHardSigmoid,
    activations.FuseSwish,
    activations.FuseSoftplus,
    activations.FuseMish,
    activations.FuseGelu,
    sub_div.FuseSubDiv,
    normalization.FuseSoftmax,
    normalization.FuseL2Normalize,
    normalization.FuseMeanVarianceNorm,
    rectifiers.FuseClamp,
    rectifiers.FuseLeakyRelu,
    rectifiers.FusePRelu,
    resize.FuseNearestUpsample,
    resize.MergeResizes,
    resize.TransposeAroundResize,
    # A 1×1 convolution moves to where it is cheapest, and then layers absorb their neighbours.
    pointwise_conv.PoolBeforeConv,
    pointwise_conv.ConvBeforePool,
    pointwise_conv.ConvBeforeResize,
    summed_convs.MergeSummedConvs,
    pad.FusePad,
    pad.FusePadIntoTransposedConv,
    dilated_conv.FuseDilatedConv,
    binary_into_preceding.FuseBinaryIntoPreceding,
    add_into_following.FuseAddIntoFollowing,
    mul_into_following.FuseMulIntoFollowing,
    norm_into_following.FuseNormIntoFollowing,
    preactivation_batch_norm.FusePreActivationBatchNorm,
    # Loops and recurrent layers.
    hoist_invariants.HoistInvariants,
    unroll_loops.UnrollLoops,
    cell_chains.FuseCells,
    cell_chains.FuseCellChain,
    directions.FuseDirections,
    expand_sequence.ExpandSequenceToLoop,
    loop_to_sequence.FuseLoopToSequence,
    dead_nodes.RemoveDeadNodes,
    inline_constant_if.InlineConstantIf,
    # Duplicates merge, which shows the sizes and slices that are taken from the same tensor.
    cse.ShareDuplicates,
    sizes.SimplifySizes,
    slices.SimplifySlices,
    slices.FuseSplitConcat,
    # Data movement is rearranged only where no rule above had a better use for it.
    matmul_layout.SimplifyMatMulLayout,
    reshapes.MergeReshapes,
    reshapes.SinkReshape,
    reshapes.MoveReshapeAcrossReduce,
    shuffles.FuseDepthToSpace,
    shuffles.FuseChannelShuffle,
    shuffles.FuseSpaceBatch,
    sink_relu.SinkRelu,
    propagate_strides.PropagateStrides,
    sink_transpose.SinkTranspose,
    reshapes.ReplaceTransposeByReshape,
    # Ops are taken apart on request.
    expand.ExpandActivations,
    expand.ExpandSoftmax,
    expand.ExpandNorms,
    expand.ExpandSpaceBatch,
    expand.ExpandScalarGather,
    expand.ExpandFakeQuant,
    expand.ExpandPadToConv,
    directions.SplitDirections,
    expand_sequence.ExpandCells,
    # Element types change last, so that every rule above works on the model's own.
    io_type.IoType,
    quantize_weights.QuantizeWeights,
    half.GuardHalfEpsilon,
    convert_precision.ConvertPrecision,
    convert_precision.NarrowPositions,
    half.MarkPrecisionSensitive,
    half.ComputeInHalf,
    half.CompressWeightsToHalf,
]


def passes_in_order() -> list[Pass]:
    """The pipeline, and after it the user's own passes in the order in which they were defined."""
    built_in = set(PIPELINE)
    return PIPELINE + [one for one in PASSES if one not in built_in]
