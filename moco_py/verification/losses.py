"""Finds the outputs that are rounded on purpose, by a lossy pass or by the model itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from canonical import Graph, Node, Value, ops
from canonical.ir.types import F16, I8
from canonical.passes.interface.channel_order import ReverseInputChannels
from canonical.passes.precision.convert_precision import ConvertPrecision
from canonical.passes.precision.half import CompressWeightsToHalf, ComputeInHalf, GuardHalfEpsilon
from moco_py.importer.dialect import tf_name

# The note `lossy` lists these too. Verifying undoes the first, the second is meant to keep the
# results, and the last only does without rounding that TensorFlow does.
_NO_REASON_TO_DIFFER = {ReverseInputChannels.name, ConvertPrecision.name, "bfloat16"}
_HALVING_PASSES = {one.name for one in (ComputeInHalf, CompressWeightsToHalf, GuardHalfEpsilon)}
QUANTIZING_OPS = ("FakeQuant", "Quantize", "Requantize")
# moco's files may be off by one step in these. In the others they give TensorFlow's very values.
_EIGHT_BIT_OPS = ("Quantized", "QuantizeDown", "Requantize")

# Where values are quantized or computed in half precision, float noise flips some of them.
LOSSY_TOLERANCE = 0.05
# Weights in half precision cost far less, as each is off by at most 2⁻¹¹ of itself.
HALF_WEIGHTS_TOLERANCE = 0.005
# The step between neighbouring values, as a share of the larger ones.
HALF_STEP, INT8_STEP = 2.0**-10, 2.0**-7


class Loss(NamedTuple):
    """How the rounding on the way to an output bears on its verdict."""

    # The passes or the TF ops that round.
    cause: str
    tolerance: float = LOSSY_TOLERANCE
    # The least share by which the jitter moves values, for an output of floats and for any other.
    # An arg-max or a pixel flips at any loss, so no tolerance could speak for it.
    float_jitter: float = 0
    integer_jitter: float = 0


def losses_by_passes(graph: Graph, notes: Mapping[str, str]) -> dict[str, Loss]:
    """For each output of a converted graph that they reach, the lossy passes."""
    passes = set(notes.get("lossy", "").split(",")) - _NO_REASON_TO_DIFFER - {""}
    halving, quantizing = passes & _HALVING_PASSES, passes - _HALVING_PASSES

    def causes(node: Node, is_fed: bool) -> set[str]:
        dtypes = {value.dtype for value in node.outputs}
        is_quantized = I8 in dtypes or node.op in (ops.FakeQuant, ops.Quantize, ops.Dequantize)
        is_halved = F16 in dtypes or (GuardHalfEpsilon.name in passes and is_fed)
        return (halving if is_halved else set()) | (quantizing if is_quantized else set())

    by_output = _causes_by_output(graph, causes) if passes else {}
    return {name: _loss_by(cause) for name, cause in by_output.items()}


def _loss_by(passes: str) -> Loss:
    if passes == CompressWeightsToHalf.name:
        return Loss(passes, HALF_WEIGHTS_TOLERANCE, HALF_STEP, HALF_STEP)
    return Loss(passes, integer_jitter=INT8_STEP)


def losses_by_model(imported: Graph, is_foreign: bool) -> dict[str, Loss]:
    """For each output in the TF dialect, the ops on its way that quantize more than weights.

    A foreign file is from another converter, which may have made integer kernels of any of them.
    """
    inexact = QUANTIZING_OPS if is_foreign else _EIGHT_BIT_OPS

    def causes(node: Node, is_fed: bool) -> set[str]:
        return {tf_name(node)} if is_fed and tf_name(node).startswith(inexact) else set()

    return {name: Loss(cause) for name, cause in _causes_by_output(imported, causes).items()}


def _causes_by_output(graph: Graph, causes: Callable[[Node, bool], set[str]]) -> dict[str, str]:
    """`causes` takes a node, and whether an input reaches it. A region counts as one node."""
    own: dict[Node, set[str]] = {}
    fed = set(graph.inputs)
    for node in graph.nodes:
        is_fed = not fed.isdisjoint(node.operands)
        fed.update(node.outputs if is_fed else ())
        inner = (one for region in node.regions for one in region.all_nodes())
        own[node] = causes(node, is_fed).union(*(causes(one, is_fed) for one in inner))

    inputs = dict(zip(graph.input_names, graph.inputs, strict=True))
    behind: dict[Value, set[str]] = {value: set() for value in graph.inputs}
    while True:
        for node, found in own.items():
            reaching = found.union(*(behind[operand] for operand in node.operands))
            behind.update(dict.fromkeys(node.outputs, reaching))
        outputs = {n: behind[y] for n, y in zip(graph.output_names, graph.outputs, strict=True)}
        # A loss in the state reaches the next call.
        carried = {inputs[name]: outputs[state.output] for name, state in graph.state.items()}
        if all(behind[value] == found for value, found in carried.items()):
            return {name: ", ".join(sorted(found)) for name, found in outputs.items() if found}
        behind |= carried
