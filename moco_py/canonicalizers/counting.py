"""Counted loops, for the ops that are algorithms."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from canonical import ops
from canonical.builder import Builder
from canonical.ir import Size, Value
from canonical.ir.types import I32

Step = Callable[..., Sequence[Value]]


def repeat(
    b: Builder, count: Size, step: Step, state: Sequence[Value], unrolled_up_to: int = 0
) -> list[Value]:
    """The state after `step(n, *state)` for each i32 scalar n below `count`. Shapes must stay."""
    if isinstance(count, int) and count <= unrolled_up_to:
        for n in range(count):
            state = step(b.const(n, I32), *state)
        return list(state)

    def body(n: Value, *old: Value) -> list[Value]:
        return [n + 1, *(b.assume(y, x.shape) for x, y in zip(old, step(n, *old), strict=True))]

    return b.loop(lambda n, *_: b.less(n, count), body, [b.const(0, I32), *state])[1:]


def with_row(b: Builder, rows: Value, position: Value, row: Value) -> Value:
    positions = b.reshape(position, [1, 1])
    return b.emit(ops.ScatterND, rows, positions, b.unsqueeze(row, [0]), combine="replace")
