"""Finds the shapes of inputs that neither the user nor a Placeholder gives."""

from __future__ import annotations

from collections.abc import Sequence

from canonical import Error
from canonical.ir import Array, Shape, TensorType, dims
from moco_py.importer import to_dialect
from moco_py.importer.detection import IMAGE_DECODERS, likely_inputs
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface, settle_interface, with_named_sizes
from moco_py.importer.specs import Tensor
from moco_py.inference import infer_dtypes
from moco_py.lowering.driver import Lowering, trial_lowering
from moco_py.reader.attributes import decode

HIGHEST_RANK_TRIED = 6


def with_found_shapes(index: NodeIndex, interface: Interface) -> Interface:
    """An input keeps its unknown rank where the graph admits several."""
    inputs = dict(interface.inputs)
    for tensor in [tensor for tensor, type in inputs.items() if not type.ranked]:
        shape = _computed_shape(index, interface, tensor)
        if shape is None:
            shape = stated_shape(index, tensor)
        if shape is None:
            shape = _only_possible_shape(index, interface._replace(inputs=inputs), tensor)
        if shape is not None:
            inputs[tensor] = TensorType(inputs[tensor].dtype, shape)
    return interface._replace(inputs=with_named_sizes(inputs))


def lower_part(index: NodeIndex, interface: Interface) -> Lowering:
    """A trial lowering of the nodes between the interface's inputs and its outputs."""
    graph = to_dialect(index, interface)
    infer_dtypes(graph)
    return trial_lowering(graph)


def _unnamed(sizes: Shape) -> Shape:
    return tuple(n if isinstance(n, int) and n >= 0 else dims.unknown() for n in sizes)


def _computed_shape(index: NodeIndex, interface: Interface, tensor: Tensor) -> Shape | None:
    """For a tensor in mid-graph, the shape that the nodes before it give it."""
    if index.node_defs[tensor.node].op.startswith("Placeholder"):
        return None
    try:
        if tensor in likely_inputs(index, [tensor], interface.fixed):
            return None
        fix = {str(fixed): array for fixed, (_, array) in interface.fixed.items()}
        before = settle_interface(index, None, [str(tensor)], fix)
        for source, type in before.inputs.items():
            if (shape := _decoded_shape(index, source)) is not None:
                before.inputs[source] = TensorType(type.dtype, shape)
        result = lower_part(index, before).graph.outputs[0]
    except Error:  # The user may be cutting that part off because it is at fault.
        return None
    return _unnamed(result.shape) if result.ranked else None


def stated_shape(index: NodeIndex, tensor: Tensor) -> Shape | None:
    """What the tensor's own node says of its shape."""
    shapes = (read(index, tensor) for read in (_decoded_shape, _recorded_shape, _requested_shape))
    return next((shape for shape in shapes if shape is not None), None)


def _decoded_shape(index: NodeIndex, tensor: Tensor) -> Shape | None:
    """For a decoded file, the sizes that the decoder is asked for. The file decides the others."""
    node_def = index.node_defs[tensor.node]

    def asked(attr: str) -> int:
        return (attr in node_def.attr and node_def.attr[attr].i) or -1

    if node_def.op == "DecodeWav":  # Its second output is the sample rate.
        return (
            () if tensor.port else _unnamed((asked("desired_samples"), asked("desired_channels")))
        )
    return _unnamed((-1, -1, asked("channels"))) if node_def.op in IMAGE_DECODERS else None


def _recorded_shape(index: NodeIndex, tensor: Tensor) -> Shape | None:
    attrs = index.node_defs[tensor.node].attr
    for key in ("output_shapes", "_output_shapes"):
        shapes = decode(attrs[key]) if key in attrs else None
        if isinstance(shapes, tuple) and tensor.port < len(shapes):
            shape = shapes[tensor.port]
            if isinstance(shape, tuple) and shape:  # An empty one may have meant unknown.
                return _unnamed(shape)
    return None


def _requested_shape(index: NodeIndex, tensor: Tensor) -> Shape | None:
    """For an op that is told the shape of its result, whatever it reads."""
    spec = index.read(tensor.node)
    sizes: Sequence[int] | None = None
    if spec.op == "EnsureShape":
        sizes = spec.attrs.get("shape")
    elif spec.op == "Reshape":
        sizes = _sizes_in(index, spec.inputs[1:2])
    elif spec.op.startswith("TensorArrayGather"):
        sizes = _stacked(spec.attrs.get("element_shape"))
    elif spec.op == "TensorListStack":
        sizes = _stacked(_sizes_in(index, spec.inputs[1:2]))
    return None if sizes is None else _unnamed(tuple(sizes))


def _stacked(element_shape: Sequence[int] | None) -> Sequence[int] | None:
    return None if element_shape is None else (-1, *element_shape)


def _sizes_in(index: NodeIndex, operands: Sequence[Tensor]) -> Sequence[int] | None:
    """Those of a constant vector, or of a Pack, in which a computed size is −1."""

    def constant(tensor: Tensor) -> Array | None:
        spec = index.read(tensor.node) if tensor.node in index.node_defs else None
        return spec.attrs.get("value") if spec and spec.op == "Const" else None

    if not operands or operands[0].node not in index.node_defs:
        return None
    spec = index.read(operands[0].node)
    if spec.op == "Pack":
        sizes = map(constant, spec.inputs)
        return [-1 if size is None or size.ndim else size.item() for size in sizes]
    vector = constant(operands[0])
    return vector.tolist() if vector is not None and vector.ndim == 1 else None


def _only_possible_shape(index: NodeIndex, interface: Interface, tensor: Tensor) -> Shape | None:
    """Unknown sizes in the one rank that converts the most nodes, as rank 4 before a Conv2D."""
    shapes = [_unnamed((-1,) * rank) for rank in range(HIGHEST_RANK_TRIED + 1)]
    faults = []
    for shape in shapes:
        inputs = interface.inputs | {tensor: TensorType(interface.inputs[tensor].dtype, shape)}
        graph = lower_part(index, interface._replace(inputs=inputs)).graph
        faults.append(sum(node.op.is_foreign for node in graph.nodes))
    best = [shape for shape, count in zip(shapes, faults, strict=True) if count == min(faults)]
    attrs = index.node_defs[tensor.node].attr
    # An old file's empty shape may be a scalar, as keep_prob is. A model's only input hardly is.
    beside_others = len(interface.inputs) > 1
    if () in best and beside_others and "shape" in attrs and decode(attrs["shape"]) == ():
        return ()
    return best[0] if len(best) == 1 else None
