"""Our list of onnx.proto's numbers, against the package that is generated from it."""

import onnx
import pytest

from canonical.formats.onnx.file import reading, schema
from canonical.ir.types import DTYPES_WITH_STRING

NESTED = {
    "TensorTypeProto": onnx.TypeProto.Tensor,
    "DimensionProto": onnx.TensorShapeProto.Dimension,
}


def constants(holder):
    return {name: number for name, number in vars(holder).items() if name.isupper()}


@pytest.mark.parametrize("name", [name for name in vars(schema) if name.endswith("Proto")])
def test_field_numbers(name):
    message = NESTED.get(name) or getattr(onnx, name)
    theirs = {field.name.upper(): field.number for field in message.DESCRIPTOR.fields}
    ours = constants(getattr(schema, name))
    assert ours and ours.items() <= theirs.items()


def test_enums():
    assert constants(schema.AttributeType).items() <= {*onnx.AttributeProto.AttributeType.items()}
    assert schema.DataLocation.EXTERNAL == onnx.TensorProto.EXTERNAL
    types = {
        dtype: onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in DTYPES_WITH_STRING.values()
    }
    assert types == schema.ELEMENT_TYPES


def test_the_types_that_are_only_read():
    for number, name in reading.OTHER_ELEMENT_TYPES.items():
        assert onnx.TensorProto.DataType.Name(number) == name.upper()
    for number, kind in reading.OTHER_KINDS.items():
        assert onnx.TypeProto.DESCRIPTOR.fields_by_number[number].name == f"{kind}_type"


@pytest.mark.parametrize(("opset", "version"), schema.IR_VERSIONS.items())
def test_ir_versions(opset, version):
    assert version == onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])
