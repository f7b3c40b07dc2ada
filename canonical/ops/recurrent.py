"""Recurrent layers over whole sequences. A lone cell is a sequence of one step.

For T steps, a batch of B, I inputs, H units, G gates and D directions, the inputs are: x [T,B,I],
weights [D,G·H,I], recurrent weights [D,G·H,H], a bias for each [D,2·G·H], the initial states
[D,B,H] or scalars, any parameters of the op's own, and optionally i32 lengths [B] from 0 to T.
The results are every h [T,D,B,H], and the final states.

Past its length, a sample keeps its state and gives zeros. `reverse` says for each direction whether
it runs backwards from the sample's last step. Each of the `activations` is sigmoid, hard_sigmoid
(with slope 0.2), tanh, relu, softsign or linear.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from canonical.errors import require
from canonical.ir import Array, Op, OpKind, TensorType, Value
from canonical.ir.types import FLOATS, I32, merge_shapes
from canonical.ops.abstract_builder import AbstractBuilder
from canonical.ops.activations import HardSigmoid, Relu, Sigmoid, Softsign
from canonical.ops.checks import check_choice, check_rank, common_dtype
from canonical.ops.elementwise import Tanh
from canonical.ops.indexing import ScatterND

HARD_SLOPE = 0.2
CELL_ACTIVATIONS: dict[str, OpKind | None] = {
    "sigmoid": Sigmoid,
    "hard_sigmoid": HardSigmoid,
    "tanh": Tanh,
    "relu": Relu,
    "softsign": Softsign,
    "linear": None,
}


class _Algebra:
    """Lets one `step` serve both `run` and `expand`.

    With a builder its methods build nodes, and without one they compute on arrays.
    """

    def __init__(self, b: AbstractBuilder | None, activations: Sequence[str]) -> None:
        self._b, self._activations = b, activations

    def activate(self, which: int, x: Any) -> Any:
        op = CELL_ACTIVATIONS[self._activations[which]]
        attrs = {"slope": HARD_SLOPE} if op is HardSigmoid else {}
        if op is None:
            return x
        return self._b.emit(op, x, **attrs) if self._b else op.run(x, **attrs)

    def dense(self, x: Any, weights: Any, bias: Any = None) -> Any:
        biases = [] if bias is None else [bias]
        if self._b:
            return self._b.matmul(x, self._b.transpose(weights, [1, 0]), *biases)
        return sum(biases, x @ weights.T)

    def split(self, x: Any, axis: int, shares: Sequence[int]) -> list[Any]:
        """Splits the axis in the ratio of `shares`."""
        lengths = [x.shape[axis] // sum(shares) * share for share in shares]
        if self._b:
            return self._b.split(x, axis, lengths)
        return np.split(x, np.cumsum(lengths[:-1]), axis)


class Recurrent(Op, abstract=True):
    """A subclass gives the counts below, and one `step`."""

    gates: ClassVar[int]
    states: ClassVar[int] = 1
    # How many inputs follow x, the lengths aside. Each has the direction as its first axis.
    parameters: ClassVar[int] = 4
    activation_count: ClassVar[int]

    @staticmethod
    def step(m: _Algebra, z: Any, r: Any, bias: Any, *held: Any, **mode: Any) -> list[Any]:
        """The next states.

        z is xW + b for this step, r and `bias` are the recurrent weights and their bias, and
        `held` has the states followed by the op's own parameters.
        """
        raise NotImplementedError

    @classmethod
    def infer(
        cls,
        x: Value,
        *inputs: Value,
        reverse: tuple[bool, ...],
        activations: tuple[str, ...],
        **_: bool,
    ) -> list[TensorType]:
        require(len(inputs) - cls.parameters in (0, 1), f"takes {cls.parameters + 1} inputs")
        require(reverse in ((False,), (True,), (False, True)), "runs either way, or both")
        require(len(activations) == cls.activation_count, "has too many activations or too few")
        for name in activations:
            check_choice("an activation", name, *CELL_ACTIVATIONS)
        weights, recurrent, bias, *held = inputs[: cls.parameters]
        check_rank(x, 3, 3)
        check_rank(recurrent, 3, 3)
        steps, batch, depth = x.shape
        directions, units = len(reverse), recurrent.shape[2]
        merge_shapes(weights.shape, (directions, cls.gates * units, depth))
        merge_shapes(recurrent.shape, (directions, cls.gates * units, units))
        merge_shapes(bias.shape, (directions, 2 * cls.gates * units))
        for state in held[: cls.states]:
            merge_shapes(state.shape, (directions, batch, units) if state.rank else ())
        for peepholes in held[cls.states :]:
            merge_shapes(peepholes.shape, (directions, 3 * units))
        for lengths in inputs[cls.parameters :]:
            require(TensorType(I32, (batch,)).admits(lengths.type), "needs an i32 length per row")
        dtype = common_dtype(FLOATS, x, *inputs[: cls.parameters])
        final = TensorType(dtype, (directions, batch, units))
        return [TensorType(dtype, (steps, *final.shape)), *[final] * cls.states]

    @classmethod
    def run(
        cls,
        x: Array,
        *inputs: Array,
        reverse: tuple[bool, ...],
        activations: tuple[str, ...],
        **mode: bool,
    ) -> list[Array]:
        m = _Algebra(None, activations)
        steps, batch, _ = x.shape
        lengths = inputs[-1] if len(inputs) > cls.parameters else np.full(batch, steps)
        y = np.zeros((steps, len(reverse), batch, inputs[1].shape[2]), x.dtype)
        finals = []
        for direction, backward in enumerate(reverse):
            w, r, bias, *held = (p[direction] if p.ndim else p for p in inputs[: cls.parameters])
            own_bias, recurrent_bias = np.split(bias, 2)
            z = m.dense(x, w, own_bias)
            states = [np.broadcast_to(state, y.shape[2:]) for state in held[: cls.states]]
            for t in range(steps)[:: -1 if backward else 1]:
                new = cls.step(m, z[t], r, recurrent_bias, *states, *held[cls.states :], **mode)
                running = (t < lengths)[:, None]
                states = [np.where(running, *pair) for pair in zip(new, states, strict=True)]
                y[t, direction] = np.where(running, new[0], 0)
            finals.append(states)
        return [y, *map(np.stack, zip(*finals, strict=True))]

    @classmethod
    def expand(
        cls, b: AbstractBuilder, x: Value, *inputs: Value, reverse: tuple[bool, ...], **attrs: Any
    ) -> list[Value]:
        """With `unrolled=True` among the attributes, a known number of steps builds no loop."""
        lengths = inputs[-1] if len(inputs) > cls.parameters else None

        def one_direction(direction: int, backward: bool) -> list[Value]:
            own = [
                b.gather(p, b.scalar(direction), 0) if p.rank else p
                for p in inputs[: cls.parameters]
            ]
            y, *finals = cls._as_loop(b, x, own, lengths, backward, **attrs)
            return [b.unsqueeze(y, [1]), *(b.unsqueeze(final, [0]) for final in finals)]

        by_direction = [
            one_direction(direction, backward) for direction, backward in enumerate(reverse)
        ]
        # In every result, the direction is the third axis from the end.
        return [b.concat(parts, -3) for parts in zip(*by_direction, strict=True)]

    @classmethod
    def _as_loop(
        cls,
        b: AbstractBuilder,
        x: Value,
        parameters: Sequence[Value],
        lengths: Value | None,
        backward: bool,
        activations: Sequence[str],
        unrolled: bool = False,
        **mode: bool,
    ) -> list[Value]:
        """One direction as a While. xW + b is computed for all steps at once, before the loop."""
        m = _Algebra(b, activations)
        w, r, bias, *held = parameters
        steps = b.size(x, 0)
        size = [b.size(x, 1), b.size(r, 1)]
        own_bias, recurrent_bias = b.split(bias, 0, [b.size(r, 0)] * 2)
        z = m.dense(x, w, own_bias)
        initial = [b.broadcast(state, size) for state in held[: cls.states]]
        peepholes = [p for p in held[cls.states :] if p.scalar != 0]
        added = None if recurrent_bias.scalar == 0 else recurrent_bias
        limits = None if lengths is None else b.unsqueeze(lengths, [1])

        def advance(t: Value, states: Sequence[Value]) -> tuple[Value, list[Value]]:
            """The row of step t, and the states after it."""
            new = cls.step(m, b.gather(z, t, 0), r, added, *states, *peepholes, **mode)
            row = new[0]
            if limits is not None:
                running = b.less(t, limits)
                row = b.select(running, row, 0)
                new = [b.select(running, *pair) for pair in zip(new, states, strict=True)]
            return row, list(map(b.assume, new, [state.shape for state in states]))

        if isinstance(steps, int) and (steps == 1 or (unrolled and steps)):
            rows, states = {}, initial
            for t in range(steps)[:: -1 if backward else 1]:
                rows[t], states = advance(b.scalar(t), states)
            return [
                b.reshape(b.concat([rows[t] for t in range(steps)], 0), [steps, *size]),
                *states,
            ]

        def body(count: Value, y: Value, *states: Value) -> list[Value]:
            t = (steps - 1) - count if backward else count
            row, new = advance(t, states)
            position, row = b.reshape(t, [1, 1]), b.unsqueeze(row, [0])
            return [count + 1, b.emit(ScatterND, y, position, row, combine="replace"), *new]

        state = [b.scalar(0), b.full([steps, *size], 0, x.dtype), *initial]
        return b.loop(lambda count, *_: b.less(count, steps), body, state)[1:]


class RNN(Recurrent):
    """h′ = f(xW + hR + b), with the activation f."""

    gates = activation_count = 1

    @staticmethod
    def step(m: _Algebra, z: Any, r: Any, bias: Any, *held: Any, **mode: Any) -> list[Any]:
        return [m.activate(0, z + m.dense(held[0], r, bias))]


class GRU(Recurrent):
    """h′ = z·h + (1 − z)·n. The gates are z, r and n.

    The first activation is for z and r, and the second for n. The recurrent term of n is
    (r·h)R + b, or r·(hR + b) if the further attribute `reset_after` is true.
    """

    gates, activation_count = 3, 2

    @staticmethod
    def step(m: _Algebra, z: Any, r: Any, bias: Any, *held: Any, **mode: Any) -> list[Any]:
        (h,) = held
        gates, candidate = m.split(z, 1, [2, 1])
        if mode["reset_after"]:
            from_h, memory = m.split(m.dense(h, r, bias), 1, [2, 1])
            update, reset = m.split(m.activate(0, gates + from_h), 1, [1, 1])
            memory = reset * memory
        else:
            weights = m.split(r, 0, [2, 1])
            biases = [None, None] if bias is None else m.split(bias, 0, [2, 1])
            from_h = m.dense(h, weights[0], biases[0])
            update, reset = m.split(m.activate(0, gates + from_h), 1, [1, 1])
            memory = m.dense(reset * h, weights[1], biases[1])
        candidate = m.activate(1, candidate + memory)
        return [update * h + (1 - update) * candidate]


class LSTM(Recurrent):
    """c′ = f·c + i·g and h′ = o·a(c′). The gates are i, o, f and g, and the states h and c.

    There are three activations: one for i, o and f, one for g, and a. Peepholes [D,3·H] follow the
    states: they are the weights of c in gate i, of c′ in gate o, and of c in gate f.
    """

    gates, states, parameters, activation_count = 4, 2, 6, 3

    @staticmethod
    def step(m: _Algebra, z: Any, r: Any, bias: Any, *held: Any, **mode: Any) -> list[Any]:
        h, c, *peepholes = held
        i, o, f, g = m.split(z + m.dense(h, r, bias), 1, [1] * 4)
        if peepholes:
            into_i, into_o, into_f = m.split(peepholes[0], 0, [1] * 3)
            i, f = i + c * into_i, f + c * into_f
        c = m.activate(0, f) * c + m.activate(0, i) * m.activate(1, g)
        if peepholes:
            o = o + c * into_o
        h = m.activate(0, o) * m.activate(2, c)
        return [h, c]
