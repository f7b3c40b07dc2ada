"""LSTM, GRU and RNN, whose canonical layout is ONNX's own."""

from __future__ import annotations

from typing import Any

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.formats.onnx.backend import for_opencv, legalizes, writes
from canonical.formats.onnx.file.model import Tensor
from canonical.formats.onnx.scope import Scope
from canonical.ir import Node, OpKind, Value
from canonical.ir.types import F32, I32, I64
from canonical.targets import Target

CELLS = (ops.LSTM, ops.GRU, ops.RNN)
# A step takes about 20 operators.
MAX_UNROLLED_STEPS = 128
# The sequence, the weights, the recurrent weights and the bias.
_FIXED_INPUTS = 4
_DIRECTIONS = {(False,): "forward", (True,): "reverse", (False, True): "bidirectional"}
_STANDARD_ACTIVATIONS: dict[OpKind, tuple[str, ...]] = {
    ops.LSTM: ("sigmoid", "tanh", "tanh"),
    ops.GRU: ("sigmoid", "tanh"),
    ops.RNN: ("tanh",),
}
# Each activation's name, and its alpha and beta if it has them.
_ACTIVATIONS: dict[str, tuple[str, tuple[float, float] | None]] = {
    "sigmoid": ("Sigmoid", None),
    "hard_sigmoid": ("HardSigmoid", (ops.HARD_SLOPE, 0.5)),
    "tanh": ("Tanh", None),
    "relu": ("Relu", None),
    "softsign": ("Softsign", None),
    "linear": ("Affine", (1.0, 0.0)),
}


def cell_parts(node: Node) -> tuple[list[Value], list[Value], list[Value]]:
    """The states, the peepholes and the lengths."""
    op = node.op
    assert issubclass(op, ops.Recurrent)
    held = node.inputs[_FIXED_INPUTS : 1 + op.parameters]
    return held[: op.states], held[op.states :], node.inputs[1 + op.parameters :]


def _has_scalar_state(node: Node) -> bool:
    return any(not state.rank and state.scalar != 0 for state in cell_parts(node)[0])


def _is_not_standard(node: Node) -> bool:
    """OpenCV, OpenVINO and tract ignore peepholes or other activations, with no error."""
    has_peepholes = any(x.scalar != 0 for x in cell_parts(node)[1])
    return has_peepholes or node["activations"] != _STANDARD_ACTIVATIONS[node.op]


def _needs_cell_state_at_length(node: Node) -> bool:
    """OpenCV 5 ignores an LSTM's lengths. The writer makes up for that, except in this result."""
    return bool(cell_parts(node)[2] and node.outputs[2].users and node["reverse"] == (False,))


def _lacks_some_cells(target: Target) -> bool:
    return not target.has_every_cell


@legalizes(*CELLS, when=_has_scalar_state)
@legalizes(ops.LSTM, when=_needs_cell_state_at_length, targets=for_opencv)
@legalizes(*CELLS, when=_is_not_standard, targets=_lacks_some_cells)
def step_by_step(b: Builder, node: Node) -> list[Value]:
    """A short sequence is unrolled, since tract and OpenCV 4 have no Loop."""
    op, steps = node.op, node.inputs[0].shape[0]
    assert issubclass(op, ops.Recurrent)
    is_short = isinstance(steps, int) and steps <= MAX_UNROLLED_STEPS
    return op.expand(b, *node.inputs, unrolled=is_short, **node.attributes)


@legalizes(*CELLS, when=lambda node: node["reverse"] == (True,), targets=_lacks_some_cells)
def forward_on_the_reversed(b: Builder, node: Node) -> list[Value]:
    """tract runs a lone reverse direction forward, and OpenCV 4 takes its state from the end."""
    lengths = cell_parts(node)[2]

    def flipped(x: Value, batch_axis: int) -> Value:
        if lengths:
            return b.emit(ops.ReverseSequence, x, *lengths, axis=0, batch_axis=batch_axis)
        return b.slice(x, 0, None, None, -1)

    y, *finals = b.like_all(node, flipped(node.inputs[0], 1), reverse=(False,))
    return [flipped(y, 2), *finals]


@writes(*CELLS, dtypes=(F32,))
def recurrent(g: Scope, node: Node) -> None:
    states, peepholes, lengths = cell_parts(node)
    limits = g.read(lengths[0]) if lengths else None
    held = [None if x.scalar == 0 else g.read(x) for x in (*states, *peepholes)]
    inputs = [*map(g.read, node.inputs[:_FIXED_INPUTS]), limits, *held]
    while inputs[-1] is None:
        inputs.pop()

    reverse = node["reverse"]
    activations = [_ACTIVATIONS[name] for name in node["activations"]] * len(reverse)
    attributes: dict[str, Any] = {
        "hidden_size": node.inputs[2].shape[2],
        "direction": _DIRECTIONS[reverse],
    }
    # OpenCV would be wrong about linear_before_reset in version 4, and about the lengths of two
    # directions in version 5. It rejects both if they name their activations.
    must_be_rejected = node.op is ops.GRU or (lengths and len(reverse) == 2)
    if must_be_rejected or node["activations"] != _STANDARD_ACTIVATIONS[node.op]:
        attributes["activations"] = [name for name, _ in activations]
    if any(pair for _, pair in activations):
        alphas, betas = zip(*(pair for _, pair in activations if pair), strict=True)
        attributes |= {"activation_alpha": list(alphas), "activation_beta": list(betas)}
    if node.op is ops.GRU:
        attributes["linear_before_reset"] = int(node["reset_after"])

    y, *finals = g.op_all(node.op.name, inputs, len(node.outputs), attributes)
    if limits and node.op is ops.LSTM and reverse == (False,) and g.target.avoids_opencv_faults:
        y, finals[0] = _cut_off(g, node, y, limits)
    g.bind(node.output, y)
    for output, final, initial in zip(node.outputs[1:], finals, held, strict=False):
        if limits and initial and output.users:  # ONNX Runtime ends an empty row in zeros.
            empty = g.op("Equal", g.op("Unsqueeze", limits, g.ints([1])), g.const(0, I32))
            final = g.op("Where", empty, initial, final)
        g.bind(output, final)


def _cut_off(g: Scope, node: Node, y: Tensor, limits: Tensor) -> tuple[Tensor, Tensor]:
    """y and the final h, even if the operator has run past the lengths."""
    count, zero = g.size(node.inputs[0], 0), g.const(0, F32)
    if isinstance(count, int):
        steps = g.const(np.arange(1, count + 1), I32)
    else:
        last = g.reshape(g.cast(count, I64, I32), (1,), ())
        one = g.const(1, I32)
        steps = g.op("Range", one, g.op("Add", last, one), one)
    steps = g.op("Reshape", steps, g.ints([-1, 1, 1, 1]))
    lengths = g.op("Unsqueeze", limits, g.ints([1]))
    at_length = g.op("Where", g.op("Equal", steps, lengths), y, zero)
    final = g.op("ReduceSum", at_length, g.ints([0]), keepdims=0)
    return g.op("Where", g.op("LessOrEqual", steps, lengths), y, zero), final
