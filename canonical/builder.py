"""Builds canonical graphs, for canonicalizers, passes and expansions alike.

An axis may be negative, to count from the end. A size may be an integer, or an i32 scalar that
is computed at run time. A method builds no node where its op would change nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from canonical import ops
from canonical.errors import InvalidGraphError, UnsupportedError, require
from canonical.ir import Dim, DType, Graph, Operand, OpKind, Size, TensorType, Value, as_dim, known
from canonical.ir.axes import non_unit_dims
from canonical.ir.dims import may_wrap, unknown
from canonical.ir.types import I32, I64, highest, lowest, normalize_axis, with_dim
from canonical.ops.abstract_builder import AbstractBuilder
from canonical.ops.windows import Padding, Steps, extents, same_padding

Branch = Callable[..., Sequence[Value]]


class Builder(AbstractBuilder):
    # Sizes

    def size(self, x: Value, axis: int) -> Size:
        """The size of one axis: an integer if it is known, and otherwise an i32 scalar."""
        dim = x.shape[axis]
        if isinstance(dim, int):
            return dim
        if dim not in self._sizes:
            # Prefer a graph input of that size, since a second reader of x could prevent a fusion.
            source = next((value for value in self.graph.inputs if dim in value.shape), x)
            size = self.emit(ops.SizeOf, source, axis=source.shape.index(dim))
            size.contents = np.array(dim, object)
            self._sizes[dim] = size
        return self._sizes[dim]

    def sizes(self, x: Value) -> list[Size]:
        return [self.size(x, axis) for axis in range(x.rank)]

    def count(self, x: Value, axes: Iterable[int]) -> Size:
        """The product of the sizes of `axes`."""
        return self.product([self.size(x, axis) for axis in axes])

    def product(self, sizes: Sequence[Size]) -> Size:
        result: Size = math.prod(size for size in sizes if isinstance(size, int))
        for size in sizes:
            if isinstance(size, Value):
                result = size if result == 1 else size * result
        return result

    def scalar(self, size: Size, dtype: DType | None = None) -> Value:
        """The size as a tensor: i32, or cast to `dtype`."""
        value = size if isinstance(size, Value) else self.const(size, I32)
        return value if dtype is None else self.cast(value, dtype)

    def vector(self, sizes: Sequence[Size]) -> Value:
        """The sizes as an i32 vector."""
        if all(isinstance(size, int) for size in sizes):
            return self.const(sizes, I32)
        return self.stack([self.scalar(size) for size in sizes], 0)

    def elements(self, x: Value) -> list[Size]:
        """The elements of a short integer tensor as sizes. Those beyond i32 saturate."""
        if x.dtype.kind not in "iu" or x.static_shape is None:
            raise UnsupportedError(f"needs a fixed number of integers, not {x.type}")
        low, high = lowest(I32), highest(I32)
        if (array := known(x)) is not None:
            return [min(max(n, low), high) for n in array.ravel().tolist()]
        flat = self.reshape(x, [-1])
        dims = [None] * math.prod(x.static_shape) if x.contents is None else x.contents.flat

        def element(position: int, dim: Any) -> Size:
            if isinstance(dim, int):
                return min(max(dim, low), high)
            if dim in self._sizes:
                return self._sizes[dim]
            size = x if not x.rank else self.gather(flat, self.const(position, I32), 0)
            if size.dtype == I64 and (dim is None or may_wrap(dim)):
                size = self.minimum(self.maximum(size, low), high)
            return self.cast(size, I32)

        return [element(position, dim) for position, dim in enumerate(dims)]

    def larger(self, m: Size, n: Size) -> Size:
        """The larger size. It builds no node if the difference of the two is known."""
        gap = as_dim(m) - as_dim(n)
        if isinstance(gap, int):
            return m if gap >= 0 else n
        return self.maximum(m, n)

    def smaller(self, m: Size, n: Size) -> Size:
        """The smaller size. It builds no node if the difference of the two is known."""
        gap = as_dim(m) - as_dim(n)
        if isinstance(gap, int):
            return m if gap <= 0 else n
        return self.minimum(m, n)

    def iota(self, length: Size, dtype: DType = I32) -> Value:
        """The vector 0, 1, …, length − 1, as from tf.range."""
        return self.cast(self.emit(ops.Iota, length=length), dtype)

    # Elementwise

    def cast(self, x: Value, dtype: DType | str) -> Value:
        return x if x.dtype == dtype else self.emit(ops.Cast, x, dtype=np.dtype(dtype))

    def maximum(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Maximum, x, y)

    def minimum(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Minimum, x, y)

    def less(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Less, x, y)

    def equal(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Equal, x, y)

    def select(self, condition: Value, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Select, condition, x, y)

    def log1p(self, x: Value) -> Value:
        """ln(1 + x). For a small x the sum would lose digits, so a Taylor series is used."""
        term_count = 8 if x.dtype.itemsize == 8 else 4
        series: Any = 0
        for power in range(term_count, 0, -1):
            series = x * (1 / power - series)
        is_small = self.less(self.emit(ops.Abs, x), 0.01)
        return self.select(is_small, series, self.emit(ops.Log, x + 1))

    # Layout

    def reshape(self, x: Value, shape: Sequence[Size]) -> Value:
        sizes = [self.as_size(size) for size in shape]
        dims = ops.Reshape.infer(x, shape=tuple(map(as_dim, sizes))).shape
        result = self.reshape_to(x, dims)
        if result is None:
            sizes = [d if isinstance(d, int) else n for d, n in zip(dims, sizes, strict=True)]
            result = self.emit(ops.Reshape, x, shape=sizes)
        return result

    def reshape_to(self, x: Value, dims: Sequence[Dim]) -> Value | None:
        """x in the shape `dims`, or None if that would need sizes computed at run time."""
        dims = tuple(dims)
        if dims == x.shape:
            return x
        sizes = [dim if isinstance(dim, int) else -1 for dim in dims]
        if -1 not in sizes:
            return self.emit(ops.Reshape, x, shape=sizes)
        if sizes.count(-1) == 1 and 0 not in sizes:
            return self.assume(self.emit(ops.Reshape, x, shape=sizes), dims)
        # Several sizes are unknown. Squeeze and Unsqueeze can still remove and add axes of size 1.
        if non_unit_dims(dims) != non_unit_dims(x.shape):
            return None
        if axes := _extra_unit_axes(x.shape, dims):
            x = self.emit(ops.Squeeze, x, axes=axes)
        if axes := _extra_unit_axes(dims, x.shape):
            x = self.emit(ops.Unsqueeze, x, axes=axes)
        return x

    def squeeze(self, x: Value, axes: Iterable[int]) -> Value:
        dropped = _sorted_axes(axes, x.rank)
        dims = ops.Squeeze.infer(x, axes=dropped).shape
        return self.reshape_to(x, dims) or self.emit(ops.Squeeze, x, axes=dropped)

    def unsqueeze(self, x: Value, axes: Sequence[int]) -> Value:
        added = _sorted_axes(axes, x.rank + len(axes))
        dims = ops.Unsqueeze.infer(x, axes=added).shape
        return self.reshape_to(x, dims) or self.emit(ops.Unsqueeze, x, axes=added)

    def along_axis(self, vector: Value, axis: int, rank: int) -> Value:
        """The vector shaped to broadcast along one axis of a tensor of that rank."""
        if vector.rank != 1:
            raise InvalidGraphError(f"needs a vector, not {vector.type}")
        later_axes = range(1, rank - normalize_axis(axis, rank))
        return self.unsqueeze(vector, later_axes) if later_axes else vector

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        order = tuple([normalize_axis(axis, x.rank) for axis in perm])
        return x if order == tuple(range(x.rank)) else self.emit(ops.Transpose, x, perm=order)

    def move_axis(self, x: Value, source: int, destination: int) -> Value:
        rank = x.rank
        source, destination = normalize_axis(source, rank), normalize_axis(destination, rank)
        if source == destination:
            return x
        perm = list(range(rank))
        perm.insert(destination, perm.pop(source))
        return self.transpose(x, perm)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        axis = normalize_axis(axis, parts[0].rank)
        return parts[0] if len(parts) == 1 else self.emit(ops.Concat, *parts, axis=axis)

    def stack(self, parts: Sequence[Value], axis: int) -> Value:
        return self.concat([self.unsqueeze(part, [axis]) for part in parts], axis)

    def split(self, x: Value, axis: int, lengths: Sequence[Size]) -> list[Value]:
        axis = normalize_axis(axis, x.rank)
        if [as_dim(length) for length in lengths] == [x.shape[axis]]:
            return [x]
        return self.emit_all(ops.Split, x, axis=axis, lengths=lengths)

    def slice(
        self, x: Value, axis: int, start: Size | None, stop: Size | None, step: int = 1
    ) -> Value:
        return self.slices(x, {normalize_axis(axis, x.rank): slice(start, stop, step)})

    def slices(self, x: Value, by_axis: Mapping[int, Any]) -> Value:
        """Applies a Python slice to some axes, counted from the front. Bounds may be values."""
        bounds = [self._bounds(by_axis.get(axis), dim) for axis, dim in enumerate(x.shape)]
        if all(bound == (None, None, 1) for bound in bounds):
            return x
        starts, stops, steps = zip(*bounds, strict=True)
        return self.emit(ops.Slice, x, starts=starts, stops=stops, steps=steps)

    def _bounds(self, cut: Any, length: Dim) -> tuple[Size | None, Size | None, int]:
        """The start, stop and step in one spelling, so that equal slices give equal nodes."""
        if cut is None:
            return None, None, 1
        start = None if cut.start is None else self.as_size(cut.start)
        stop = None if cut.stop is None else self.as_size(cut.stop)
        step = 1 if cut.step is None else int(cut.step)
        require(step, "a step must not be 0")
        if isinstance(length, int) and not isinstance(start, Value) and not isinstance(stop, Value):
            start, stop, step = _tight_bounds(range(length)[start:stop:step], length)
        if step > 0:
            if start == 0:
                start = None
            if stop is not None and as_dim(stop) in (length, highest(I32)):
                stop = None
        return start, stop, step

    def pad(self, x: Value, amounts: Sequence[Sequence[Size]], fill: Value | None = None) -> Value:
        if len(amounts) == x.rank and all(low == 0 == high for low, high in amounts):
            return x
        before = [low for low, _ in amounts]
        after = [high for _, high in amounts]
        fills = [] if fill is None or fill.scalar == 0 else [fill]
        return self.emit(ops.Pad, x, *fills, before=before, after=after)

    def broadcast(self, x: Value, shape: Sequence[Size]) -> Value:
        if tuple(map(as_dim, shape)) == x.shape:
            return x
        return self.emit(ops.Broadcast, x, shape=shape)

    def full(self, shape: Sequence[Size], number: Any, dtype: DType) -> Value:
        return self.broadcast(self.const(number, dtype), shape)

    def gather(self, x: Value, positions: Operand, axis: int) -> Value:
        if not isinstance(positions, Value):  # `emit` would give them the dtype of x.
            positions = self.const(positions)
        return self.emit(ops.Gather, x, positions, axis=normalize_axis(axis, x.rank))

    # Reductions and linear maps

    def reduce(self, op: OpKind, x: Value, axes: Iterable[int], keep_dims: bool = False) -> Value:
        reduced = _sorted_axes(axes, x.rank)
        return self.emit(op, x, axes=reduced, keep_dims=keep_dims) if reduced else x

    def matmul(
        self, x: Value, y: Value, *bias: Value, transpose_x: bool = False, transpose_y: bool = False
    ) -> Value:
        result = self.emit(
            ops.MatMul, x, y, *bias, transpose_x=transpose_x, transpose_y=transpose_y
        )
        depth = x.shape[-2 if transpose_x else -1]
        if depth == 0:  # Runtimes mishandle a sum of no terms.
            fill = bias[0] if bias else self.const(0, x.dtype)
            return self.broadcast(fill, self.sizes(result))
        return result

    def conv(
        self,
        x: Value,
        weights: Value,
        *bias: Value,
        strides: Steps | None = None,
        dilations: Steps | None = None,
        padding: Padding | None = None,
        groups: int = 1,
    ) -> Value:
        ones = (1,) * (x.rank - 2)
        strides, dilations = strides or ones, dilations or ones
        if padding == "same" and weights.rank == x.rank:
            spans = extents(weights.shape[:-2], dilations)
            padding = same_padding(x.shape[1:-1], spans, strides)
        geometry = {"strides": strides, "dilations": dilations, "groups": groups}
        padding = padding or ((0, 0),) * len(ones)
        return self.emit(ops.Conv, x, weights, *bias, padding=padding, **geometry)

    # Control flow. As with tf.cond and tf.while_loop, the functions may read any outer value.

    def cond(self, condition: Value, then: Branch, otherwise: Branch) -> list[Value]:
        """An If, or only the chosen branch if the condition is constant."""
        if (verdict := known(condition)) is not None:
            return list(then() if verdict else otherwise())
        then_region, then_captures = self.trace(then, [])
        else_region, else_captures = self.trace(otherwise, [])
        if not then_region.outputs:
            return []
        inputs = _share_captures([(then_region, then_captures), (else_region, else_captures)], 0)
        return self.emit_all(ops.If, condition, *inputs, then=then_region, otherwise=else_region)

    def loop(
        self,
        condition: Callable[..., Value],
        body: Branch,
        state: Sequence[Value],
        varying: set[tuple[int, int]] | None = None,
    ) -> list[Value]:
        """A While. `body` is traced again each time that it turns out to change a size.

        `varying` holds (position in the state, axis) for each size that is known to change
        between iterations. Those that tracing finds are added to it.
        """
        types = [value.type for value in state]
        varying = set() if varying is None else varying
        changed = set(varying)
        while True:
            for position, axis in sorted(changed):
                shape = with_dim(types[position].shape, axis, unknown())
                types[position] = TensorType(types[position].dtype, shape)
            step, step_captures = self.trace(body, types)
            changed = _changed_sizes(types, step.outputs) - varying
            if not changed:
                break
            varying |= changed
        test, test_captures = self.trace(lambda *values: [condition(*values)], types)
        invariants = _share_captures([(test, test_captures), (step, step_captures)], len(state))
        return self.emit_all(ops.While, *state, *invariants, condition=test, body=step)

    def repeat(
        self, count: Size, step: Branch, state: Sequence[Value], unrolled_up_to: int = 0
    ) -> list[Value]:
        """Runs `state = step(n, *state)` for n from 0 to count − 1. `step` must keep the shapes."""
        if isinstance(count, int) and count <= unrolled_up_to:
            for n in range(count):
                state = step(self.scalar(n), *state)
            return list(state)

        def body(n: Value, *old: Value) -> list[Value]:
            following = n + 1
            shapes = [x.shape for x in old]
            return [following, *map(self.assume, step(n, *old), shapes)]

        def goes_on(n: Value, *_: Value) -> Value:
            return self.less(n, count)

        _, *results = self.loop(goes_on, body, [self.scalar(0), *state])
        return results

    def inline(
        self, graph: Graph, arguments: Sequence[Value], wanted: Sequence[Value] | None = None
    ) -> list[Value]:
        """Builds a copy of a canonical graph on `arguments`, and gives its outputs or `wanted`."""
        copies = dict(zip(graph.inputs, arguments, strict=True))
        outer_origin = self.origin
        for node in graph.nodes:
            self.origin = node.origin
            if node.op is ops.Const:
                copies[node.output] = self.const(node.output.data)
                continue
            operands = [copies[operand] for operand in node.operands]
            for old, new in zip(node.outputs, self.copy(node, operands), strict=True):
                copies[old] = self.assume_known(new, old.shape)
        self.origin = outer_origin
        return [copies[output] for output in wanted or graph.outputs]


def _sorted_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    return tuple(sorted({normalize_axis(axis, rank) for axis in axes}))


def _tight_bounds(taken: range, length: int) -> tuple[int | None, int | None, int]:
    """The narrowest slice that takes these positions from an axis of that length."""
    if not taken:
        return 0, 0, 1
    if len(taken) == 1:
        return taken[0], taken[0] + 1, 1
    if taken.step > 0:
        return taken[0], taken[-1] + 1, taken.step
    start = None if taken[0] == length - 1 else taken[0]
    stop = None if taken[-1] == 0 else taken[-1] - 1
    return start, stop, taken.step


def _extra_unit_axes(shape: Sequence[Dim], other: Sequence[Dim]) -> tuple[int, ...]:
    """The axes of size 1 that `shape` has and `other` lacks. Their non-unit sizes must be equal."""
    extra, rest = [], list(other)
    for axis, dim in enumerate(shape):
        if dim != 1:
            del rest[: rest.index(dim) + 1]
        elif rest[:1] == [1]:
            del rest[0]
        else:
            extra.append(axis)
    return tuple(extra)


def _changed_sizes(types: Sequence[TensorType], results: Sequence[Value]) -> set[tuple[int, int]]:
    """(position, axis) for each size that a loop's body gives back changed."""
    changed = set()
    for position, (type, result) in enumerate(zip(types, results, strict=True)):
        if type.dtype != result.dtype or len(type.shape) != result.rank:
            raise UnsupportedError(f"a loop variable changes from {type} to {result.type}")
        changed |= {(position, a) for a, dim in enumerate(type.shape) if dim != result.shape[a]}
    return changed


def _share_captures(traced: Sequence[tuple[Graph, dict[Value, Value]]], kept: int) -> list[Value]:
    """Makes every region take all the outer values that any of them reads, and gives those.

    They follow the first `kept` inputs, which stay as they are.
    """
    outer: dict[Value, None] = {}
    for _, captures in traced:
        outer |= {x: None for x, inner in captures.items() if inner.users}
    for region, captures in traced:
        region.inputs[kept:] = [captures.get(x) or Value(region, None, x.type) for x in outer]
    return list(outer)
