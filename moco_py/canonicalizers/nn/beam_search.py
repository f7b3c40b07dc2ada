"""GatherTree, with which the beam decoders of tf.contrib.seq2seq and TensorFlow Addons end."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Size, Value
from canonical.ir.types import I32, merge_shapes
from canonical.ops.checks import check_rank
from moco_py.canonicalizers.helpers.indexing import gather_batches
from moco_py.canonicalizers.helpers.scans import by_doubling
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp


@canonicalizer("GatherTree", "Addons>GatherTree")
def gather_tree(b: Builder, op: TFOp) -> Value:
    """Follows each beam's parents back from its last step. All tensors are [time, batch, beam]."""
    tokens, parents, lengths, end_token = op.inputs
    check_rank(tokens, 3, 3)
    check_rank(end_token, 0, 0)
    merge_shapes(tokens.shape, parents.shape)
    merge_shapes(lengths.shape, tokens.shape[1:2])
    steps, _, width = b.sizes(tokens)
    time, beams = b.unsqueeze(b.iota(steps), [1, 2]), b.iota(width)
    is_running = b.less(time, b.unsqueeze(lengths, [1]))

    def later(links: Value, span: Size) -> Value:
        """The links of `span` steps on. After the last step, each beam leads to itself."""
        taken = b.gather(links, b.minimum(b.iota(steps) + span, steps - 1), 0)
        return b.select(b.less(time + span, steps), taken, beams)

    def extend(links: Value, span: Size) -> Value:
        """links[t] leads from a beam at step t + span to its ancestor at t. This doubles that."""
        return b.assume(gather_batches(b, links, later(links, span), 2, 2), links.shape)

    # TensorFlow checks only the parents that it visits, so the others may be anything.
    parents = b.minimum(b.maximum(b.cast(parents, I32), 0), width - 1)
    links = later(b.select(is_running, parents, beams), 1)
    path = gather_batches(b, tokens, by_doubling(b, links, steps - 1, extend), 2, 2)
    ends = b.cast(b.equal(path, end_token), I32)
    earlier_ends = b.emit(ops.CumSum, ends, axis=0, exclusive=True, reverse=False)
    return b.select(is_running & b.equal(earlier_ends, 0), path, end_token)
