"""OpenCV 4 needs a layer at each of a model's inputs and outputs."""

from __future__ import annotations

from canonical.formats.onnx.file.model import Model, Tensor
from canonical.formats.onnx.layouts import Layout
from canonical.formats.onnx.operators import Operators
from canonical.ir import Value
from canonical.ir.types import F32


def read_every_input(model: Model) -> None:
    read = {tensor for operator in model.body.operators for tensor in operator.inputs}
    for port in model.body.inputs:
        if port.tensor not in read:
            Operators(model, model.body).op("Identity", port.tensor)


def as_computed(g: Operators, constant: Value, layout: Layout) -> Tensor:
    """The constant times 1, as a MatMul: the one operator that its importer does not fold."""
    assert constant.data is not None
    array = constant.data.transpose(layout)
    column = g.op("MatMul", g.const(array, F32, (array.size, 1)), g.const([[1]], F32))
    return g.cast(g.reshape(column, (array.size, 1), array.shape), F32, constant.dtype)
