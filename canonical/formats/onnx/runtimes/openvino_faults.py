"""Other spellings of what OpenVINO computes wrongly with no error."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.axes import behind_reshapes
from canonical.builder import Builder
from canonical.formats.legalizations.copies import read_a_copy, read_copies_of
from canonical.formats.legalizations.openvino_quantization import (
    clamp_by_maxima,
    reads_quantized_values,
)
from canonical.formats.legalizations.openvino_rewrites import (
    avoid_openvino_rewrites,
    is_for_openvino,
)
from canonical.formats.onnx.backend import BACKEND, for_opencv, for_openvino, legalizes, refuses
from canonical.formats.onnx.ops.control import captured
from canonical.formats.onnx.runtimes.opencv_faults import join_copies
from canonical.ir import Node, Trait, Value
from canonical.ir.types import F32

_NO_LARGER_RESULT = (Trait.ELEMENTWISE, Trait.RESHAPES, Trait.REDUCES)

avoid_openvino_rewrites(BACKEND)
legalizes(ops.Clamp, when=reads_quantized_values, targets=is_for_openvino)(clamp_by_maxima)
# It would sum the integers in eight bits.
legalizes(ops.ReduceSum, when=reads_quantized_values, targets=is_for_openvino)(read_a_copy)


def _has_fed_fill(node: Node) -> bool:
    return any(fill.data is None for fill in node.inputs[1:])


@legalizes(ops.Pad, when=_has_fed_fill, targets=lambda t: for_openvino(t) or for_opencv(t))
def select_the_fill(b: Builder, node: Node) -> Value:
    """OpenVINO pads with zeros unless the fill is a constant, and OpenCV 4 fails."""
    x, fill = node.inputs
    amounts = list(zip(node["before"], node["after"], strict=True))
    sizes = [1 if pair == (0, 0) else n for n, pair in zip(b.sizes(x), amounts, strict=True)]
    is_inside = b.less(0, b.pad(b.full(sizes, 1, F32), amounts))
    return b.select(is_inside, b.pad(x, amounts), fill)


def _tiles_a_tile(tile: Node) -> bool:
    """The second may read the first's result in another order."""
    follows = behind_reshapes(tile.inputs[0]).produced_by(ops.Tile)
    return bool(follows) and not tile.has_runtime_sizes


legalizes(ops.Tile, when=_tiles_a_tile, targets=is_for_openvino)(join_copies)


def _divides_reduced_integers(division: Node) -> bool:
    x = division.inputs[0]
    while x.node and (x.node.op is ops.Cast or Trait.RESHAPES in x.node.op.traits):
        x = x.node.inputs[0]
    is_reduced = x.node is not None and Trait.REDUCES in x.node.op.traits
    return is_reduced and division.output.dtype.kind in "iu"


@legalizes(ops.Div, when=_divides_reduced_integers, targets=is_for_openvino)
def divide_a_multiple(b: Builder, division: Node) -> Value:
    """It makes the division a part of the reduction, which rounds to the nearest integer."""
    x, y = division.inputs
    remainder = b.emit(ops.Abs, x) % b.emit(ops.Abs, y)
    return (x - b.emit(ops.Sign, x) * remainder) / y


def _captured_outputs(node: Node) -> list[Value]:
    return [x for x in captured(node) if x in x.graph.outputs and not x.graph.is_region]


@legalizes(ops.If, ops.While, when=lambda n: bool(_captured_outputs(n)), targets=is_for_openvino)
def capture_copies_of_outputs(b: Builder, node: Node) -> list[Value]:
    """It takes an output of the model that a subgraph reads for an output of the subgraph."""
    return read_copies_of(b, node, _captured_outputs(node))


def _may_need_more_room(node: Node) -> bool:
    makes_tensors = bool(node.outputs) and node.op is not ops.SizeOf
    return makes_tensors and set(node.op.traits).isdisjoint(_NO_LARGER_RESULT)


def _may_be_overwritten(conditional: Node) -> bool:
    """It loses a result of unknown size when a later op needs a larger buffer."""
    pending = [y for y in conditional.outputs if y.static_shape is None]
    seen: set[Node] = set()
    while pending:
        for user in pending.pop().users:
            if _may_need_more_room(user):
                return True
            if user not in seen:
                seen.add(user)
                pending += user.outputs
    return False


refuses(
    ops.If,
    when=_may_be_overwritten,
    targets=is_for_openvino,
    reason=(
        "has a result of unknown size, which openvino may lose; give the sizes with --inputs, "
        "or if they depend on the data, write a plain file and verify it with --runtime=openvino"
    ),
)
