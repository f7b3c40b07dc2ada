"""Every pass, in the order in which it runs.

The phases come first: the driver takes them one after another, each with the passes that name it.
Within a phase, this list gives the order of the passes that work on a whole graph, and says which
rule is tried first where several match the same node. optional.py lists the groups that are off
unless they are asked for.
"""

from __future__ import annotations

from collections.abc import Sequence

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
from canonical.passes.interface import channel_order, origins
from canonical.passes.layout import (
    matmul_layout,
    pointwise_conv,
    propagate_strides,
    reshapes,
    shuffles,
    sink_relu,
    sink_transpose,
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
from canonical.rewrite.knobs import KNOB_LOADERS, Knobs
from canonical.rewrite.passes import PASSES, Pass
from canonical.targets import CANON, CIRCLE, ONNX, TFLITE


def passes_in_order(knobs: Knobs) -> list[Pass]:
    """Every pass that the knobs may switch on. The user's own come last, as they were defined."""
    is_plain = not knobs.given and knobs.target_record in (CANON, ONNX, TFLITE, CIRCLE)
    built_in = _pipeline() if is_plain else built_in_passes()
    return list(dict.fromkeys([*built_in, *PASSES]))


def built_in_passes() -> list[Pass]:
    from canonical.passes import optional

    return _pipeline(optional.EDITS, optional.QUANTIZATION, optional.EXPANSIONS, optional.PRECISION)


def _pipeline(
    edits: Sequence[Pass] = (),
    quantization: Sequence[Pass] = (),
    expansions: Sequence[Pass] = (),
    precision: Sequence[Pass] = (),
) -> list[Pass]:
    return [
        # Edits that the user asked for.
        *edits,
        channel_order.FuseChannelReversal,
        origins.TrackOrigins,
        # Arithmetic with constants is merged before a quantizer or a layer takes it in.
        affine_chain.FuseAffineChain,
        *quantization,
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
        *expansions,
        directions.SplitDirections,
        expand_sequence.ExpandCells,
        # Element types change last, so that every rule above works on the model's own.
        *precision,
    ]


KNOB_LOADERS.append(built_in_passes)
