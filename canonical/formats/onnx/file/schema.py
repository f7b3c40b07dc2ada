"""The numbers in onnx.proto that we write. A test compares them with the `onnx` package.

A class whose name ends in Proto holds the field numbers of that message.
"""

from __future__ import annotations

from canonical.ir.types import BOOL, F16, F32, F64, I8, I16, I32, I64, STRING, U8, U16, U32, U64

# The IR version that each opset was released with.
IR_VERSIONS = {13: 7, 14: 7, 15: 8, 16: 8, 17: 8, 18: 8, 19: 9, 20: 9, 21: 10}

# The values of TensorProto.DATA_TYPE.
ELEMENT_TYPES = {
    F32: 1,
    U8: 2,
    I8: 3,
    U16: 4,
    I16: 5,
    I32: 6,
    I64: 7,
    STRING: 8,
    BOOL: 9,
    F16: 10,
    F64: 11,
    U32: 12,
    U64: 13,
}


class ModelProto:
    IR_VERSION = 1
    PRODUCER_NAME = 2
    GRAPH = 7
    OPSET_IMPORT = 8
    METADATA_PROPS = 14


class OperatorSetIdProto:
    DOMAIN = 1
    VERSION = 2


class StringStringEntryProto:
    KEY = 1
    VALUE = 2


class GraphProto:
    NODE = 1
    NAME = 2
    INITIALIZER = 5
    INPUT = 11
    OUTPUT = 12
    VALUE_INFO = 13


class NodeProto:
    INPUT = 1
    OUTPUT = 2
    NAME = 3
    OP_TYPE = 4
    ATTRIBUTE = 5
    DOMAIN = 7


class AttributeProto:
    NAME = 1
    F = 2
    I = 3  # noqa: E741
    S = 4
    T = 5
    G = 6
    FLOATS = 7
    INTS = 8
    STRINGS = 9
    TYPE = 20


class TensorProto:
    DIMS = 1
    DATA_TYPE = 2
    STRING_DATA = 6
    NAME = 8
    RAW_DATA = 9
    EXTERNAL_DATA = 13
    DATA_LOCATION = 14


class ValueInfoProto:
    NAME = 1
    TYPE = 2


class TypeProto:
    TENSOR_TYPE = 1


class TensorTypeProto:
    """TypeProto.Tensor."""

    ELEM_TYPE = 1
    SHAPE = 2


class TensorShapeProto:
    DIM = 1


class DimensionProto:
    """TensorShapeProto.Dimension."""

    DIM_VALUE = 1
    DIM_PARAM = 2


class AttributeType:
    """The values of AttributeProto.TYPE."""

    FLOAT = 1
    INT = 2
    STRING = 3
    TENSOR = 4
    GRAPH = 5
    FLOATS = 6
    INTS = 7
    STRINGS = 8


class DataLocation:
    """The values of TensorProto.DATA_LOCATION."""

    EXTERNAL = 1
