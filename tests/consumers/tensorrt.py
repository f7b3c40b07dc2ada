"""Holds an ONNX file against TensorRT's operator table, with the types that ONNX itself infers."""

import onnx
from onnx import helper, numpy_helper

from canonical.operator_tables import TENSORRT_OPERATORS

DTYPES = {"float16", "float32", "int32", "int64", "bool"}
MAX_RANK = 8
MAX_TOP_K = 3839


def check_file(path):
    model = onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True)
    ends = {value.name for value in (*model.graph.input, *model.graph.output)}
    check_graph(model.graph, {}, {}, ends)


def type_of(value):
    tensor = value.type.tensor_type
    sizes = [dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim]
    return helper.tensor_dtype_to_np_dtype(tensor.elem_type).name, sizes


def check_graph(graph, types, constants, ends):
    constants = constants | {x.name: numpy_helper.to_array(x) for x in graph.initializer}
    types = types | {name: (x.dtype.name, x.shape) for name, x in constants.items()}
    types |= {x.name: type_of(x) for x in (*graph.input, *graph.value_info, *graph.output)}
    for node in graph.node:
        attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
        assert node.op_type in TENSORRT_OPERATORS, f"{node.op_type} is not in the table"
        check_types(node, types, ends)
        check_restrictions(node, attributes, types, constants)
        for value in attributes.values():
            if isinstance(value, onnx.GraphProto):
                check_graph(value, types, constants, ends)


def check_types(node, types, ends):
    kind = node.op_type
    for name in filter(None, (*node.input, *node.output)):
        dtype, shape = types[name]
        is_converted_end = dtype == "uint8" and kind in ("Cast", "Identity") and name in ends
        is_quantized = dtype == "int8" and kind in ("QuantizeLinear", "DequantizeLinear")
        assert dtype in DTYPES or is_converted_end or is_quantized, f"{kind} has {dtype}"
        assert len(shape) <= MAX_RANK, f"{kind} has {len(shape)} axes"
    data = node.input[1 if kind == "Where" else 0] if node.input else node.output[0]
    assert TENSORRT_OPERATORS.takes(kind, types[data][0]), f"{kind} takes no {types[data][0]}"


def check_restrictions(node, attributes, types, constants):
    kind = node.op_type
    if kind in ("MaxPool", "AveragePool"):
        assert len(attributes["kernel_shape"]) in (2, 3), "a pool is neither 2-D nor 3-D"
    if kind in ("QuantizeLinear", "DequantizeLinear"):
        assert not constants[node.input[2]].any(), "a zero point is not 0"
    if kind == "ScatterND":
        assert "reduction" not in attributes, "a ScatterND combines"
    if kind == "TopK" and node.input[1] in constants:
        assert constants[node.input[1]] <= MAX_TOP_K, "a TopK takes too many"
    if kind.startswith("Reduce") or kind in ("CumSum", "Squeeze", "Unsqueeze"):
        assert all(name in constants for name in node.input[1:]), f"{kind} has no constant axes"
    if kind == "Loop":
        carried = attributes["body"].input[2:]
        if len(node.output) > len(carried):
            assert constants.get(node.input[0], 2**31) < 2**31, "a scan output has no fixed length"
        for value, initial in zip(carried, node.input[2:], strict=True):
            pairs = zip(type_of(value)[1], types[initial][1], strict=False)
            assert all(old in (None, new) for new, old in pairs), "a loop changes a shape"
