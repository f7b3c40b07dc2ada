"""The flat buffer in which cuDNN holds the weights of a stack of recurrent layers.

It has the matrices of every cell, and then the biases of every cell. A cell is one direction of
one layer, and the cells go by layer, forward before backward. A cell's matrices are one for each
gate on the input, one for each gate on the state, and then the projection if it has one. Each is
[outputs, inputs]. Its biases are one for each gate on the input, and one on the state.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from canonical.builder import Builder
from canonical.errors import InvalidGraphError, require
from canonical.ir import Value
from canonical.ir.dims import may_equal
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp

GATE_COUNTS = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}
DROPOUT_SETTINGS = ["dropout", "seed", "seed2"]

Shapes = list[tuple[int, ...]]


class Stack(NamedTuple):
    layers: int
    directions: int
    gates: int
    input_size: int
    units: int
    # The size to which an LSTM projects its output, or 0.
    projection: int

    @property
    def cell_count(self) -> int:
        return self.layers * self.directions

    def matrix_shapes(self) -> Shapes:
        shapes: Shapes = []
        output_size = self.projection or self.units
        for cell in range(self.cell_count):
            width = self.input_size if cell < self.directions else self.directions * output_size
            shapes += [(self.units, width)] * self.gates + [(self.units, output_size)] * self.gates
            if self.projection:
                shapes.append((self.projection, self.units))
        return shapes

    def bias_shapes(self) -> Shapes:
        return [(self.units,)] * (2 * self.gates * self.cell_count)

    def shapes(self) -> Shapes:
        return self.matrix_shapes() + self.bias_shapes()

    @property
    def parameter_count(self) -> int:
        return sum(map(math.prod, self.shapes()))


def direction_count(op: TFOp) -> int:
    return 2 if op.choice("direction", "unidirectional", "bidirectional") == "bidirectional" else 1


def stack_of(op: TFOp, layers: int, units: int, input_size: int) -> Stack:
    mode, projection = op.choice("rnn_mode", *GATE_COUNTS), op.get("num_proj", 0)
    require(min(layers, units, input_size) > 0, "needs at least one layer, unit and input")
    require(projection == 0 or (projection > 0 and mode == "lstm"), "only an LSTM has a projection")
    # With skip_input the first layer has no matrices on its input. auto_select takes it if it can.
    op.choice("input_mode", "linear_input", *(["auto_select"] if input_size != units else []))
    return Stack(layers, direction_count(op), GATE_COUNTS[mode], input_size, units, projection)


def unpack(b: Builder, stack: Stack, params: Value) -> tuple[list[Value], list[Value]]:
    """The matrices and the biases."""
    if params.rank != 1 or not may_equal(params.shape[0], stack.parameter_count):
        raise InvalidGraphError(f"needs {stack.parameter_count} parameters, not {params.type}")
    shapes = stack.shapes()
    runs = b.split(params, 0, list(map(math.prod, shapes)))
    parts = list(map(b.reshape, runs, shapes))
    matrix_count = len(stack.matrix_shapes())
    return parts[:matrix_count], parts[matrix_count:]


def _stack_from_inputs(op: TFOp) -> Stack:
    return stack_of(op, op.number(0), op.number(1), op.number(2))


def _check_counts(op: TFOp, stack: Stack) -> None:
    for kind, shapes in (("weights", stack.matrix_shapes()), ("biases", stack.bias_shapes())):
        count = op[f"num_params_{kind}" if op.type.endswith("V2") else "num_params"]
        require(count == len(shapes), f"needs {len(shapes)} {kind}, not {count}")


@canonicalizer("CudnnRNNParamsSize", ignores=[*DROPOUT_SETTINGS, "T"])
def params_size(b: Builder, op: TFOp) -> Value:
    return b.const([_stack_from_inputs(op).parameter_count], op.dtype("S"))


@canonicalizer("CudnnRNNParamsToCanonical", "CudnnRNNParamsToCanonicalV2", ignores=DROPOUT_SETTINGS)
def params_to_canonical(b: Builder, op: TFOp) -> list[Value]:
    stack = _stack_from_inputs(op)
    _check_counts(op, stack)
    matrices, biases = unpack(b, stack, op.input(3))
    return matrices + biases


@canonicalizer("CudnnRNNCanonicalToParams", "CudnnRNNCanonicalToParamsV2", ignores=DROPOUT_SETTINGS)
def canonical_to_params(b: Builder, op: TFOp) -> Value:
    """TensorFlow checks only how many elements each part has."""
    stack = _stack_from_inputs(op)
    _check_counts(op, stack)
    pairs = zip(op.inputs[3:], stack.shapes(), strict=True)
    return b.concat([b.reshape(part, [math.prod(shape)]) for part, shape in pairs], 0)
