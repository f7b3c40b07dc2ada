"""cuDNN's stack of recurrent layers, as one LSTM, GRU or RNN for each layer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError, require
from canonical.ir import OpKind, Value
from canonical.ir.types import merge_shapes, static_shape
from canonical.ops.checks import check_rank
from moco_py.canonicalizers.helpers.sizing import are_whole, repeated_element
from moco_py.canonicalizers.nn.cudnn_params import Stack, direction_count, stack_of, unpack
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import Bundle, Lowered, TFOp


class Mode(NamedTuple):
    op: OpKind
    # For each of our gates, its place among cuDNN's.
    gate_order: tuple[int, ...]
    attrs: dict[str, Any]


# cuDNN's gates are i, f, g and o in an LSTM, and r, z and n in a GRU.
MODES = {
    "lstm": Mode(ops.LSTM, (0, 3, 1, 2), {"activations": ("sigmoid", "tanh", "tanh")}),
    "gru": Mode(ops.GRU, (1, 0, 2), {"activations": ("sigmoid", "tanh"), "reset_after": True}),
    "rnn_tanh": Mode(ops.RNN, (0,), {"activations": ("tanh",)}),
    "rnn_relu": Mode(ops.RNN, (0,), {"activations": ("relu",)}),
}


class Scratch(Bundle):
    """A result that only the gradient reads, or that the kernel never writes."""

    noun = "scratch memory of cuDNN"

    def parts(self) -> Sequence[Value]:
        return ()

    def with_parts(self, parts: Sequence[Value]) -> Self:
        return self


class Layer(NamedTuple):
    """The first axis of each is the direction."""

    weights: Value
    recurrent: Value
    bias: Value
    projection: Value | None


@canonicalizer("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3", ignores=["seed", "seed2"])
def cudnn_rnn(b: Builder, op: TFOp) -> list[Lowered]:
    mode = MODES[op.choice("rnn_mode", *MODES)]
    given = [op.input(position) for position in range(3 if mode.op is ops.LSTM else 2)]
    for tensor in given:
        check_rank(tensor, 3, 3)
    layout = [0, 1, 2] if op.get("time_major", True) else [1, 0, 2]
    x, *states = (b.transpose(tensor, layout) for tensor in given)
    stack = _stack(op, x, states)
    is_training, dropout = op["is_training"], op["dropout"]
    if is_training and dropout and stack.layers > 1:  # cuDNN drops out only between layers.
        hint = "build the layer with training=False, and export the model again"
        raise UnsupportedError(f"does not support dropout={dropout:g} with is_training", hint=hint)
    fills = list(map(repeated_element, given[1:]))
    are_zero = [fill is not None and fill.scalar == 0 for fill in fills]
    if stack.projection and not are_zero[0]:
        raise UnsupportedError("needs an input_h of zeros with num_proj")
    if not op.get("time_major", True):
        _check_batch_major_states(op, stack, x, all(fills))

    lengths = _lengths(op, x)
    finals = []
    for number, layer in enumerate(_layers(b, stack, mode, op.input(3))):
        first, end = number * stack.directions, (number + 1) * stack.directions
        initial = [
            b.const(0, x.dtype) if is_zero else b.slice(state, 0, first, end)
            for state, is_zero in zip(states, are_zero, strict=True)
        ]
        x, *final = _run_layer(b, mode, layer, x, initial, lengths)
        finals.append(final)
    results = [x, *(b.concat(by_layer, 0) for by_layer in zip(*finals, strict=True))]
    scratch = [Scratch()] * (len(op.node.outputs) - len(results))
    return [*(b.transpose(result, layout) for result in results), *scratch]


def _stack(op: TFOp, x: Value, states: Sequence[Value]) -> Stack:
    """The op has no attributes for its sizes. They follow from its inputs, given time-major."""
    sizes = static_shape([states[0].shape[0], states[-1].shape[2], x.shape[2]])
    if sizes is None:
        hint = "give the sizes of the model's inputs with --inputs"
        raise UnsupportedError("needs known numbers of layers, units and features", hint=hint)
    cell_count, units, input_size = sizes
    layers, left_over = divmod(cell_count, direction_count(op))
    require(not left_over, "needs an initial state for both directions of each layer")
    stack = stack_of(op, layers, units, input_size)
    for state, size in zip(states, (stack.projection or units, units), strict=False):
        merge_shapes(state.shape, (cell_count, x.shape[1], size))
    return stack


def _check_batch_major_states(op: TFOp, stack: Stack, x: Value, starts_alike: bool) -> None:
    """TensorFlow declares the states [batch, cells, units], but has cuDNN read and write the same
    memory as [cells, batch, units]. Where that matters, it mixes up the rows of a batch.
    """
    gives_states = any(state.users for state in op.node.outputs[1:3])
    if stack.cell_count > 1 and x.shape[1] != 1 and (gives_states or not starts_alike):
        raise UnsupportedError(
            "does not support time_major=False with the states of several layers or directions",
            hint="give a batch of 1 with --inputs, or build the layer with time_major=True",
        )


def _lengths(op: TFOp, x: Value) -> list[Value]:
    """The lengths, if they matter. Our ops are faster with none."""
    if op.type != "CudnnRNNV3":
        return []
    lengths = op.input(4)
    merge_shapes(lengths.shape, [x.shape[1]])
    return [] if are_whole(lengths, x.shape[0]) else [lengths]


def _layers(b: Builder, stack: Stack, mode: Mode, params: Value) -> list[Layer]:
    matrices, biases = map(iter, unpack(b, stack, params))

    def next_gates(parts: Iterator[Value]) -> Value:
        gates = [next(parts) for _ in mode.gate_order]
        return b.concat([gates[place] for place in mode.gate_order], 0)

    def next_layer() -> Layer:
        weights, recurrent, bias, projections = [], [], [], []
        for _ in range(stack.directions):
            weights.append(next_gates(matrices))
            recurrent.append(next_gates(matrices))
            if stack.projection:
                projections.append(next(matrices))
            bias.append(b.concat([next_gates(biases), next_gates(biases)], 0))
        projection = b.stack(projections, 0) if projections else None
        return Layer(b.stack(weights, 0), b.stack(recurrent, 0), b.stack(bias, 0), projection)

    return [next_layer() for _ in range(stack.layers)]


def _run_layer(
    b: Builder, mode: Mode, layer: Layer, x: Value, initial: list[Value], lengths: list[Value]
) -> list[Value]:
    """Every step's output, with the directions side by side, and the final states."""
    weights, recurrent, bias, projection = layer
    directions, units = b.size(weights, 0), b.size(weights, 1) // len(mode.gate_order)
    if projection:  # R(Ph) = (RP)h, so the projection need not be inside the loop.
        recurrent = b.matmul(recurrent, projection)
    peepholes = [b.full([directions, 3 * units], 0, x.dtype)] if mode.op is ops.LSTM else []
    inputs = [x, weights, recurrent, bias, *initial, *peepholes, *lengths]
    reverse = (False, True) if directions == 2 else (False,)
    y, hidden, *cell = b.emit_all(mode.op, *inputs, reverse=reverse, **mode.attrs)
    if projection:
        y, hidden = (b.matmul(h, projection, transpose_y=True) for h in (y, hidden))
    if directions == 1:
        return [b.squeeze(y, [1]), hidden, *cell]
    shape = [*b.sizes(x)[:2], directions * b.size(y, 3)]
    return [b.reshape(b.transpose(y, [0, 2, 1, 3]), shape), hidden, *cell]
