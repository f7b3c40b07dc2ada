"""Bounds on a float tensor that follow from the quantizers around it, with no samples."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from canonical import ops
from canonical.analysis.affine import step_input, step_map
from canonical.analysis.neighbours import MAX_VISITED
from canonical.analysis.quantization import AVERAGES, parameters_of, whole
from canonical.builder import Builder
from canonical.ir import Array, Node, OpKind, Trait, Value
from canonical.ir.types import F32, U8

STEPS_IN_A_BYTE = 255
# Models mask with the lowest float. A range that held it would have no step for the other values.
AS_GOOD_AS_INFINITE = 1e30
# Each element of the result is one of the inputs', or zero.
SELECTIONS: tuple[OpKind, ...] = (
    *(ops.Pad, ops.Gather, ops.MaxPool, ops.ReduceMax, ops.ReduceMin),
    *(ops.Relu, ops.Clamp, ops.Maximum, ops.Minimum),
)


class Range(NamedTuple):
    """The 256 numbers scale·(q − zero), where q is a u8."""

    scale: float
    zero: int

    @staticmethod
    def covering(arrays: Iterable[Array]) -> Range:
        """The finest that has zero, and reaches every element but masks to within half a step."""
        numbers = np.concatenate([np.ravel(array) for array in arrays])
        numbers = numbers[np.abs(numbers) < AS_GOOD_AS_INFINITE]
        low, high = float(numbers.min(initial=0)), float(numbers.max(initial=0))
        scale = float(np.float32((high - low) / STEPS_IN_A_BYTE)) or 1.0
        return Range(scale, round(-low / scale))

    @property
    def numbers(self) -> Array:
        return np.asarray((np.arange(STEPS_IN_A_BYTE + 1) - self.zero) * self.scale, F32)

    @property
    def ends(self) -> Array:
        return self.numbers[[0, -1]]

    def quantized(self, data: Array) -> Array:
        """The nearest q for each element. A mask saturates."""
        steps = np.rint(np.clip(data, *self.ends) / self.scale)
        return np.asarray((steps + self.zero).clip(0, STEPS_IN_A_BYTE), U8)

    def fake_quant(self, b: Builder, x: Value) -> Value:
        limits = {"low": -self.zero, "high": STEPS_IN_A_BYTE - self.zero}
        parameters = 0, self.scale, self.scale, 0
        return b.emit(ops.FakeQuant, x, *parameters, **limits, rounding="any", inverted=False)


# TFLite's integer kernels for these ops give results in no other range.
FIXED_RANGES: dict[OpKind, Range] = {
    ops.Softmax: Range(1 / 256, 0),
    ops.Sigmoid: Range(1 / 256, 0),
    ops.Tanh: Range(1 / 128, 128),
    ops.L2Normalize: Range(1 / 128, 128),
    ops.LogSoftmax: Range(16 / 256, 255),
}


class Quantizer(NamedTuple):
    """A FakeQuant that rounds to the nearest number of one range, and gives that of another."""

    taken: Range
    given: Range
    uses_whole_range: bool


def quantizer_of(node: Node) -> Quantizer | None:
    """None unless the node is a FakeQuant that one scale and eight bits can stand for."""
    parameters = parameters_of(node) if node.op is ops.FakeQuant else None
    if parameters is None or any(array.ndim for array in parameters):
        return None
    origin, step, scale, zero = map(float, parameters)
    if step <= 0 or scale <= 0:
        return None
    step = 1 / step if node["inverted"] else step
    if (nearest := whole(np.asarray(-origin / step))) is None:
        return None
    zeros = int(nearest), int(zero)
    base = min(node["low"], *zeros)
    if max(node["high"], *zeros) - base > STEPS_IN_A_BYTE:
        return None
    # The two may differ in the last digit where one was computed from the other's reciprocal.
    step = scale if np.isclose(step, scale, rtol=1e-6, atol=0) else step
    is_whole = node["high"] - node["low"] == STEPS_IN_A_BYTE
    return Quantizer(Range(step, zeros[0] - base), Range(scale, zeros[1] - base), is_whole)


def keeps_range(node: Node) -> bool:
    """Whether a range that holds the inputs also holds the results."""
    return Trait.MOVES in node.op.traits or node.op in SELECTIONS or node.op in AVERAGES


def lookup_input(node: Node) -> Value | None:
    """x, if the node applies one function of a number to each element of the float tensor x."""
    variables = {x for x in node.inputs if x.scalar is None}
    if Trait.ELEMENTWISE not in node.op.traits or len(variables) != 1:
        return None
    (x,) = variables
    return x if x.type == node.output.type and x.dtype == F32 else None


def looked_up(node: Node, numbers: Array) -> Array:
    """What a node that has a `lookup_input` makes of these numbers."""
    arrays = [numbers if x.scalar is None else np.asarray(x.scalar, x.dtype) for x in node.inputs]
    with np.errstate(all="ignore"):
        return np.asarray(node.op.run(*arrays, **node.attrs), F32)


def reachable_range(node: Node, ranges: Mapping[Value, Range]) -> Range | None:
    """All that the node can give. Each of its float inputs is a constant or has a range."""
    floats = [x for x in node.inputs if x.dtype == F32]
    bounds = [ranges[x].ends if x.data is None else _extremes(x.data) for x in floats]
    if keeps_range(node):
        return _widest(bounds, [ranges[x] for x in floats if x.data is None])
    if x := lookup_input(node):
        return Range.covering([looked_up(node, ranges[x].numbers if x.data is None else x.data)])
    if node.op in (ops.Add, ops.Sub, ops.Mul, ops.PRelu):
        return Range.covering([node.op.run(bounds[0][:, None], bounds[1])])
    return None


def needed_range(x: Value, budget: int = MAX_VISITED) -> Range | None:
    """The range beyond which the quantizers after x clip it anyway, if all paths have one."""
    needs = []
    for user in x.users:
        if user.op is not ops.SizeOf:
            if not budget or (need := _needed_by(user, x, budget // len(x.users) - 1)) is None:
                return None
            needs.append(need)
    return _widest([need.ends for need in needs], needs) if needs else None


def _needed_by(user: Node, x: Value, budget: int) -> Range | None:
    if quantizer := quantizer_of(user):
        return quantizer.taken
    is_selection = Trait.MOVES in user.op.traits or user.op in SELECTIONS
    step = step_map(user) if step_input(user) is x else None
    if not is_selection and (step is None or not step.scale.all()):
        return None
    later = [needed_range(y, max(budget, 0)) for y in user.outputs if y.users]
    needs = [need for need in later if need]
    if len(needs) < len(later):
        return None
    need = _widest([need.ends for need in needs], needs)
    if step is None:
        return need
    return Range.covering((end - step.shift) / step.scale for end in need.ends)


def _extremes(data: Array) -> Array:
    return np.array([data.min(initial=0), data.max(initial=0)])


def _widest(bounds: list[Array], candidates: list[Range]) -> Range:
    """A range that covers the bounds. One of the candidates is best, since it rounds no more."""
    low, high = _extremes(np.concatenate(bounds))
    fitting = (one for one in candidates if one.ends[0] <= low and high <= one.ends[1])
    return next(fitting, None) or Range.covering(bounds)
