"""Lists the layers of a calibrated model that compute in floats, each with its reason."""

from __future__ import annotations

from collections.abc import Collection

from canonical import ops
from canonical.calibration.candidate import Candidate
from canonical.calibration.plan import Study
from canonical.formats import DEFAULT_SIGNATURE
from canonical.ir import Graph, Node
from canonical.ir.types import F32
from canonical.ops.linear import LAYERS
from canonical.targets import CANON, Target

_TFLITE_LAYERS = (
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "CONV_3D", "CONV_3D_TRANSPOSE"),
    *("FULLY_CONNECTED", "BATCH_MATMUL"),
)


def float_layers(study: Study, candidate: Candidate) -> list[tuple[str, str]]:
    quantized = [layer for layer in candidate.layers if layer.op in LAYERS]
    without_kernel = _without_kernel(quantized, candidate.graph, study.scheme.bits)
    listed = []
    for node in study.graph.nodes:
        if node in without_kernel:
            listed.append((node.name, "is quantized, but the runtime has no integer kernel for it"))
        elif node not in candidate.layers and (_holds_layer(node) or node in study.layers):
            listed.append((node.name, _why_not_quantized(node, study)))
    return listed


def _holds_layer(node: Node) -> bool:
    inner = [one for region in node.regions for one in region.all_nodes()]
    return any(one.op in LAYERS or issubclass(one.op, ops.Recurrent) for one in (node, *inner))


def _why_not_quantized(node: Node, study: Study) -> str:
    if node in study.placement.floats:
        return "by --keep_float"
    if node in study.layers:
        return "to reach --min_snr"
    if node in study.placement.layers:
        return "has no finite range on the samples"
    if node.op in LAYERS:
        return "has no integer kernel in this form"
    return "is recurrent or has a body; --quantize_weights stores its weights as int8"


def _without_kernel(layers: Collection[Node], graph: Graph, bits: int) -> set[Node]:
    """A TFLite file says which kernels run. An ONNX file leaves that to its runtime."""
    target = graph.target or CANON
    if target.format in ("tflite", "circle"):
        in_floats = _float_operator_names(graph, target)
        return {layer for layer in layers if not in_floats.isdisjoint(_operator_names(layer))}
    if bits == 16 and not target.has_16_bit_kernels:
        return set(layers)
    if not target.has_integer_conv_transpose:
        return {layer for layer in layers if layer.op is ops.ConvTranspose}
    return set()


def _float_operator_names(graph: Graph, target: Target) -> set[str]:
    from canonical.formats import tflite  # Imported here, since other formats do not need it.

    main, *_ = tflite.final_subgraphs({DEFAULT_SIGNATURE: graph}, target, is_inside=False)
    results = [one.outputs[0] for one in main.operators if one.builtin in _TFLITE_LAYERS]
    return {y.name for y in results if y.dtype == F32}


def _operator_names(layer: Node) -> list[str]:
    """An operator that holds its activation is named after that."""
    reader = layer.output.only_user
    is_fusable = reader is not None and reader.op in (ops.Relu, ops.Clamp)
    return [*layer.origins, *(reader.origins if reader and is_fusable else ())]
