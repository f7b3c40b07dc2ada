"""Settles a conversion's inputs, outputs and fixed values against the graph."""

from __future__ import annotations

import math
import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from canonical.errors import InvalidGraphError, UnsupportedError
from canonical.ir import Array, Dim, DType, TensorType, dims
from canonical.ir.casting import checked_cast
from canonical.ir.types import dtype_name, format_shape, shapes_may_equal
from moco_py.importer.detection import detected_inputs, likely_outputs, training_flags
from moco_py.importer.dialect import output_count
from moco_py.importer.feature_inputs import batch_size, count_examples_by_features, with_features
from moco_py.importer.index import NodeIndex
from moco_py.importer.specs import Body, NodeSpec, Tensor
from moco_py.options.tensor_names import InputRequest
from moco_py.reader import dtypes
from moco_py.reader.attributes import decode_shape
from moco_py.reader.registry import signature_of
from moco_py.reader.tensors import MAX_AXES

# Before this producer version, a Placeholder's empty shape meant an unknown one.
FIRST_VERSION_WITH_SCALAR_PLACEHOLDERS = 22
# With more, the bytes of a tensor cannot be counted in 64 bits.
MAX_INPUT_ELEMENTS = 2**60 - 1


class Interface(NamedTuple):
    inputs: dict[Tensor, TensorType]
    outputs: list[Tensor]
    fixed: dict[Tensor, tuple[DType, Array]]
    # Where the outputs are a guess, the other results that there were.
    passed_over: Sequence[Tensor] = ()
    # The inputs that are to be named by their keys in an Example.
    features: Mapping[Tensor, str] = {}


def settle_interface(
    index: NodeIndex,
    inputs: Sequence[InputRequest] | None,
    outputs: Sequence[str] | None,
    fix: Mapping[str, Any],
) -> Interface:
    """Inputs and outputs that are None are detected."""
    fixed_tensors = _distinct(index, list(fix), "fixed tensor")
    fixed = {t: _fixed_value(index, t, v) for t, v in zip(fixed_tensors, fix.values(), strict=True)}
    for request in inputs or ():
        index.find(request.name, "input")
    outputs = index.model.outputs if outputs is None else outputs
    if outputs is None:
        results, passed_over = likely_outputs(index)
    else:
        results, passed_over = _distinct(index, outputs, "output"), ()
    if not results:
        raise InvalidGraphError("the graph has no outputs", hint="name them with --outputs")
    if inputs is None:
        inputs = [InputRequest(str(tensor)) for tensor in detected_inputs(index, results, fixed)]
    spelled = {Tensor.parse(request.name) for request in inputs}
    if index.features:
        inputs = with_features(index, inputs, results, fixed)
    tensors = _distinct(index, [request.name for request in inputs], "input")
    if both := [tensor for tensor in tensors if tensor in fixed]:
        raise InvalidGraphError(f"'{both[0]}' is both an input and fixed")
    types = {t: _input_type(index, t, request) for t, request in zip(tensors, inputs, strict=True)}
    for tensor, type in types.items():
        _check_size(tensor, type.shape)
        if tensor in index.features and index.features[tensor].batch and str(type.shape[0]) == "?":
            types[tensor] = type._replace(shape=(batch_size(index, tensor), *type.shape[1:]))
    keys = {t: index.features[t].key for t in tensors if t in index.features and t not in spelled}
    return Interface(with_named_sizes(types), results, fixed, passed_over, keys)


def needed_body(index: NodeIndex, interface: Interface, also: Sequence[Tensor] = ()) -> Body:
    """The nodes on the way to the outputs and to `also`, with a Const for each fixed tensor."""
    outputs, given = [*also, *interface.outputs], {*interface.inputs, *interface.fixed}
    nodes = index.needed_by(outputs, given)
    count_examples_by_features(nodes, index, interface.inputs, outputs)
    if index.has_tables:
        from moco_py.importer.tables.contents import fill_tables

        fill_tables(nodes, index, outputs, given)
    constants: dict[Tensor, Tensor] = {}
    for tensor, (dtype, array) in interface.fixed.items():
        # The Const takes the node's name, unless another of the node's outputs may need that.
        name = str(tensor) if tensor.port or tensor.node in nodes else tensor.node
        nodes[name] = NodeSpec(name, "Const", [], [], {"dtype": dtype, "value": array})
        constants[tensor] = Tensor(name)
    for spec in nodes.values() if constants else ():
        spec.inputs = [constants.get(tensor, tensor) for tensor in spec.inputs]
    return Body(nodes, interface.inputs, [constants.get(y, y) for y in interface.outputs])


def unfixed_training_flags(index: NodeIndex, interface: Interface) -> dict[str, Any]:
    """The switches for training on the way to the outputs, with their values for inference."""
    needed = index.needed_by(interface.outputs, {*interface.inputs, *interface.fixed})
    return training_flags(index, [*(tensor.node for tensor in interface.inputs), *needed])


def _distinct(index: NodeIndex, names: Sequence[str], role: str) -> list[Tensor]:
    tensors: dict[Tensor, None] = {}
    for name in names:
        tensor = index.find(name, role)
        if tensor in tensors:
            raise InvalidGraphError(f"the {role} '{tensor}' is named twice")
        tensors[tensor] = None
    return list(tensors)


def declared_dtype(index: NodeIndex, tensor: Tensor) -> DType:
    spec = index.read(tensor.node)
    index.check_sources(spec, [source.node for source in spec.inputs])
    count, signature = output_count(spec), signature_of(spec.op)
    if count is None or signature is None:
        return _dtype_that_readers_take(index, tensor)
    if tensor.port >= count:
        hint = f"did you mean '{Tensor(tensor.node, count - 1)}'?" if count else None
        raise InvalidGraphError(
            f"there is no tensor '{tensor}': {spec} has no such output", hint=hint
        )
    attrs = {**signature.defaults, **spec.attrs}
    results = [dtype for argument in signature.outputs for dtype in argument.dtypes(attrs)]
    return results[tensor.port]


def _dtype_that_readers_take(index: NodeIndex, tensor: Tensor) -> DType:
    """For a result of an op that we do not know."""
    for name, node_def in index.node_defs.items():
        signature = signature_of(node_def.op)
        if signature is None or tensor not in map(Tensor.parse, node_def.input):
            continue
        spec = index.read(name)
        attrs = {**signature.defaults, **spec.attrs}
        taken = [dtype for argument in signature.inputs for dtype in argument.dtypes(attrs)]
        for source, dtype in zip(spec.inputs, taken, strict=False):
            if source == tensor and dtype != dtypes.UNKNOWN:
                return dtype
    return dtypes.UNKNOWN


def declared_shape(index: NodeIndex, tensor: Tensor) -> tuple[int, ...] | None:
    """The shape that TensorFlow would hold a feed to; None if it admits any."""
    if feature := index.features.get(tensor):
        return (*feature.batch, *feature.shape)
    node_def = index.node_defs[tensor.node]
    if node_def.op == "Const" and "value" in node_def.attr:
        return decode_shape(node_def.attr["value"].tensor.tensor_shape)
    if not node_def.op.startswith("Placeholder") or "shape" not in node_def.attr:
        return None
    shape = decode_shape(node_def.attr["shape"].shape)
    old = index.model.graph_def.versions.producer < FIRST_VERSION_WITH_SCALAR_PLACEHOLDERS
    return None if old and shape == () and node_def.op == "Placeholder" else shape


def _input_type(index: NodeIndex, tensor: Tensor, request: InputRequest) -> TensorType:
    dtype, declared = declared_dtype(index, tensor), declared_shape(index, tensor)
    if request.dtype is not None:
        if dtype not in (request.dtype, dtypes.UNKNOWN):
            given = dtype_name(request.dtype)
            raise InvalidGraphError(f"the input '{tensor}' is {dtype_name(dtype)}, not {given}")
        dtype = request.dtype
    if request.shape is None and declared is None:
        return TensorType(dtype, (), ranked=False)
    own = dims.from_sizes(declared or ())
    if request.shape is None:
        return TensorType(dtype, own)
    asked = [_requested_dim(size) for size in request.shape]
    if declared is not None and not shapes_may_equal(own, asked):
        raise InvalidGraphError(
            f"the input '{tensor}' is {format_shape(own)}, not {format_shape(asked)}",
            hint="give the sizes that the graph has; --batch changes a fixed batch",
        )
    # A size that the graph declares stays known, even if the request leaves it open.
    pairs = zip(own or asked, asked, strict=True)
    return TensorType(dtype, tuple(m if isinstance(m, int) else n for m, n in pairs))


def _check_size(tensor: Tensor, shape: Sequence[Dim]) -> None:
    if math.prod(n for n in shape if isinstance(n, int) and n) > MAX_INPUT_ELEMENTS:
        raise UnsupportedError(f"'{tensor}' is {format_shape(shape)}, which no memory can hold")


def _requested_dim(size: int | str | None) -> Dim:
    if size is None:
        return dims.unknown()
    return dims.named(size) if isinstance(size, str) else size


def with_named_sizes(types: dict[Tensor, TensorType]) -> dict[Tensor, TensorType]:
    """Names each nameless size after its input and axis, as in `images_0`."""
    taken = {str(dim) for type in types.values() for dim in type.shape}

    def named(tensor: Tensor, axis: int, dim: Dim) -> Dim:
        if str(dim) != "?":
            return dim
        stem = re.sub(r"^(?=\d)|\W", "_", tensor.node.rpartition("/")[2], flags=re.ASCII)
        name = f"{stem}_{axis}"
        while name in taken:
            name += "_"
        taken.add(name)
        return dims.named(name)

    return {
        tensor: type._replace(shape=tuple(named(tensor, *pair) for pair in enumerate(type.shape)))
        for tensor, type in types.items()
    }


def _fixed_value(index: NodeIndex, tensor: Tensor, value: Any) -> tuple[DType, Array]:
    dtype, declared = declared_dtype(index, tensor), declared_shape(index, tensor)
    try:
        array = checked_cast(value, dtypes.storage(dtype)).copy()
    except ValueError as error:
        shown = " ".join(reprlib.repr(value).split())
        message = f"'{tensor}' is {dtype_name(dtype)}, so it cannot be {shown}: {error}"
        raise InvalidGraphError(message) from error
    if array.ndim > MAX_AXES:
        raise UnsupportedError(f"the fixed tensor '{tensor}' has over {MAX_AXES} axes")
    if declared is not None:
        own = dims.from_sizes(declared)
        if not shapes_may_equal(own, array.shape):
            shown = f"{format_shape(own)}, not {format_shape(array.shape)}"
            raise InvalidGraphError(f"the fixed tensor '{tensor}' has the shape {shown}")
    return dtype, array
