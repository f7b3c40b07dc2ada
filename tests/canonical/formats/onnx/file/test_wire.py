"""Our fields, against those that protobuf writes."""

import onnx
import pytest

from canonical.formats.onnx.file import wire
from canonical.formats.onnx.file.schema import AttributeProto


@pytest.mark.parametrize("number", [0, 1, 127, 128, 2**14, 2**63 - 1, -1, -(2**63)])
def test_integers(number):
    theirs = onnx.AttributeProto(i=number).SerializeToString()
    assert wire.integer(AttributeProto.I, number) == theirs


def test_floats_long_text_and_a_tag_of_two_bytes():
    name, kind = "é" * 100, onnx.AttributeProto.FLOAT
    ours = wire.text(AttributeProto.NAME, name) + wire.real(AttributeProto.F, -0.1)
    ours += wire.integer(AttributeProto.TYPE, kind)
    assert ours == onnx.AttributeProto(name=name, f=-0.1, type=kind).SerializeToString()


@pytest.mark.parametrize("count", [0, 1, 300])
def test_repeated_fields(count):
    numbers = [0, 1, 127, 128, 2**14, 2**63 - 1, -1, -(2**63)] * count
    words = [b"", b"a\0", b"x" * 200] * count
    ours = wire.integers(AttributeProto.INTS, numbers) + wire.strings(AttributeProto.STRINGS, words)
    assert ours == onnx.AttributeProto(ints=numbers, strings=words).SerializeToString()
