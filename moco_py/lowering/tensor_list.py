"""TensorArrays and TensorLists as plain tensors."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError, require
from canonical.ir import Dim, DType, Size, Value, as_dim
from canonical.ir.types import I32
from moco_py.lowering.tf_op import Bundle

# None for an unknown rank, and for an unknown size.
PartialShape: TypeAlias = tuple[Size | None, ...] | None

# A longer list is packed when it is first written to.
MAX_UNPACKED_ITEMS = 1024


class ListBundle(Bundle):
    """A list, which may need more tensors once it has been written to."""

    # Before V3, an array's flow starts as a plain float, which stands for this new list.
    initial: ListBundle | None = None

    @property
    def form(self) -> object:
        """Equal for two lists whose tensors mean the same."""
        raise NotImplementedError

    def length(self, b: Builder) -> Size:
        raise NotImplementedError

    def packed(self, b: Builder) -> Self:
        """The list as it passes into or out of a branch or a loop."""
        raise NotImplementedError

    def as_general_as(self, b: Builder, other: Self, size_of: Callable[[Dim], Size | None]) -> Self:
        """The list in the form of `other`.

        Both branches of an If must give the same tensors, as must a loop's start and its body.
        """
        raise NotImplementedError


class TensorList(ListBundle):
    """An immutable list of tensors, in which an element that was never written is zeros.

    It has two forms. At first, `items` holds the elements that were written at constant positions,
    which may have any shapes. It is packed into the one tensor `rows`, with a row for each element,
    once it is indexed at run time or passed into or out of a branch or a loop.

    If the elements may differ in size along an axis, the rows are padded to the largest size, and
    `extents[axis]` is a vector of their true sizes.
    """

    noun = "a tensor list"

    def __init__(self, dtype: DType, length: Value, declared: PartialShape) -> None:
        self.dtype = dtype
        # The list's element_shape, which TensorFlow checks every element against.
        self.declared = declared
        self.items: dict[int, Value] = {}
        self.rows: Value | None = None
        self.extents: dict[int, Value] = {}
        self._length = length
        # Of a TensorArray: whether a write may lengthen it, and whether all shapes must agree.
        self.grows = self.uniform = False

    def but(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def parts(self) -> Sequence[Value]:
        if self.rows is None:
            return [self._length, *self.items.values()]
        return [self.rows, *(self.extents[axis] for axis in sorted(self.extents))]

    def with_parts(self, parts: Sequence[Value]) -> Self:
        first, *others = parts
        if self.rows is not None:
            extents = dict(zip(sorted(self.extents), others, strict=True))
            return self.but(rows=first, extents=extents)
        # A size computed at run time may belong to a region that the list is leaving.
        declared = self.declared and tuple(n if isinstance(n, int) else None for n in self.declared)
        items = dict(zip(self.items, others, strict=True))
        return self.but(_length=first, items=items, declared=declared)

    @property
    def form(self) -> object:
        return self.rows is None, sorted(self.extents)

    def length(self, b: Builder) -> Size:
        return b.as_size(self._length) if self.rows is None else b.size(self.rows, 0)

    def declaring(self, shape: PartialShape) -> Self:
        """The list with what `shape` adds to its element_shape."""
        if shape is None:
            return self
        if self.declared is None:
            return self.but(declared=shape)
        require(len(shape) == len(self.declared), "the element shapes differ in rank")
        pairs = zip(self.declared, shape, strict=True)
        return self.but(declared=tuple(n if m is None else m for m, n in pairs))

    # Changes of form

    def packed(self, b: Builder) -> Self:
        """The list as rows, unless nothing tells the shape of its elements."""
        if self.rows is not None:
            return self
        if not self.items:
            known = self.declared is not None and None not in self.declared
            return self._allocated(b, self.declared or ()) if known else self
        first = next(iter(self.items.values()))
        length = self.length(b)
        if isinstance(length, int) and all(x.shape == first.shape for x in self.items.values()):
            zeros = b.full(b.sizes(first), 0, self.dtype) if len(self.items) < length else first
            elements = [self.items.get(position, zeros) for position in range(length)]
            return self.holding(b.stack(elements, 0))
        result = self._allocated(b, b.sizes(first))
        for position, item in self.items.items():
            result = result.scatter(b, b.vector([position]), b.unsqueeze(item, [0]))
        return result

    def holding(self, rows: Value) -> Self:
        return self.but(rows=rows, items={}, extents={})

    def as_general_as(self, b: Builder, other: Self, size_of: Callable[[Dim], Size | None]) -> Self:
        result = self.packed(b)
        if other.rows is None:
            return result
        if result.rows is None:
            dims = enumerate(other.rows.shape[1:])
            sizes = [None if axis in other.extents else size_of(dim) for axis, dim in dims]
            result = self._allocated(b, sizes)
        return result._with_extents(b, list(other.extents))

    def _allocated(self, b: Builder, sizes: Sequence[Size | None]) -> Self:
        """The list as rows of zeros.

        An unknown size grows as elements are written. It starts at 1, as runtimes mishandle 0.
        """
        length = self.length(b)
        row_shape = [1 if size is None else size for size in sizes]
        rows = b.full([length, *row_shape], 0, self.dtype)
        extents = {a: b.full([length], 0, I32) for a, size in enumerate(sizes) if size is None}
        return self.but(rows=rows, items={}, extents=extents)

    def _with_extents(self, b: Builder, axes: Sequence[int]) -> Self:
        rows = self._rows(b)
        require(all(axis < rows.rank - 1 for axis in axes), "the elements differ in rank")
        added = {axis: _row_extents(b, rows, axis) for axis in axes}
        return self.but(extents=added | self.extents)

    def _rows(self, b: Builder) -> Value:
        if self.rows is None:
            hint = "give the list an element_shape, and export the model again"
            raise UnsupportedError("reads a list whose elements have no known shape", hint=hint)
        return self.rows

    # Reading

    def read(self, b: Builder, position: Size) -> Value:
        if isinstance(position, int) and position in self.items:
            return self.items[position]
        whole, index = self.packed(b), b.scalar(position)
        cuts = {a: slice(0, b.gather(sizes, index, 0)) for a, sizes in whole.extents.items()}
        return b.slices(b.gather(whole._rows(b), index, 0), cuts)

    def stack(self, b: Builder) -> Value:
        whole = self.packed(b)
        largest = {a: b.reduce(ops.ReduceMax, sizes, [0]) for a, sizes in whole.extents.items()}
        return b.slices(whole._rows(b), {a + 1: slice(0, size) for a, size in largest.items()})

    def gather(self, b: Builder, positions: Value) -> Value:
        whole = self.packed(b)
        rows = whole._rows(b)
        if counts_up(positions) and positions.shape == rows.shape[:1]:
            return whole.stack(b)
        extents = {axis: b.gather(sizes, positions, 0) for axis, sizes in whole.extents.items()}
        return whole.but(rows=b.gather(rows, positions, 0), extents=extents).stack(b)

    def concat(self, b: Builder) -> tuple[Value, Value]:
        """The elements joined along their first axis, and the size of each there."""
        length = self.length(b)
        if self.items and len(self.items) == length:
            items = [self.items[position] for position in sorted(self.items)]
            require(all(item.rank for item in items), "cannot join scalars")
            return b.concat(items, 0), b.vector([b.size(item, 0) for item in items])
        whole = self.packed(b)
        if whole.rows is None and length == 0 and self.declared:
            whole = self.declaring((0, *self.declared[1:])).packed(b)
        extents = dict(whole.extents)
        lengths = extents.pop(0, None)
        rows = whole.but(extents=extents).stack(b)
        require(rows.rank > 1, "cannot join scalars")
        _, longest, *rest = b.sizes(rows)
        if lengths is None:
            joined = b.reshape(rows, [b.count(rows, [0, 1]), *rest])
            return joined, b.broadcast(b.scalar(longest), [length])
        used = b.less(b.iota(longest), b.unsqueeze(lengths, [1]))
        return b.emit(ops.GatherND, rows, b.emit(ops.NonZero, used, dtype=I32)), lengths

    # Writing

    def resized(self, b: Builder, length: Size) -> Self:
        old = self.length(b)
        if as_dim(length) == as_dim(old):
            return self
        if self.rows is None and (isinstance(length, int) or not self.items):
            kept = {i: x for i, x in self.items.items() if isinstance(length, int) and i < length}
            return self.but(_length=b.scalar(length), items=kept)

        def cut_or_padded(part: Value) -> Value:
            return _fitted(b, b.slice(part, 0, 0, length), {0: length})

        return self.packed(b)._mapped(cut_or_padded)

    def reaching(self, b: Builder, length: Size) -> Self:
        """The list, lengthened if it is shorter than `length`."""
        longer = b.larger(self.length(b), length)
        if self.rows is None:
            return self.resized(b, longer)
        return self._mapped(lambda x: _fitted(b, x, {0: longer}))

    def _mapped(self, change: Callable[[Value], Value]) -> Self:
        return self.with_parts([change(part) for part in self.parts()])

    def write(self, b: Builder, position: Size, item: Value) -> Self:
        length = self.length(b)
        if isinstance(position, int) and isinstance(length, int):
            require(0 <= position < length, f"writes element {position} of only {length}")
            if self.rows is None and length <= MAX_UNPACKED_ITEMS:
                return self.but(items=self.items | {position: item})
        if length == 1:
            return self.holding(b.unsqueeze(item, [0]))
        return self.scatter(b, b.vector([position]), b.unsqueeze(item, [0]))

    def scatter(self, b: Builder, positions: Value, items: Value) -> Self:
        require(
            items.rank and positions.rank == 1, "needs a vector of positions, and a row for each"
        )
        if counts_up(positions) and as_dim(self.length(b)) in (items.shape[0], positions.shape[0]):
            return self.holding(items)
        whole = self.packed(b)
        if whole.rows is None:
            whole = self._allocated(b, b.sizes(items)[1:])
        rows = whole._rows(b)
        if rows.rank != items.rank:
            raise UnsupportedError("writes elements of different ranks to one list")
        whole = whole._with_extents(b, self._uneven_axes(rows, items))
        room = {a + 1: b.larger(b.size(rows, a + 1), b.size(items, a + 1)) for a in whole.extents}
        coordinates = b.unsqueeze(positions, [1])

        def put(x: Value, updates: Value) -> Value:
            return b.emit(ops.ScatterND, x, coordinates, updates, combine="replace")

        extents = {
            axis: put(sizes, _row_extents(b, items, axis)) for axis, sizes in whole.extents.items()
        }
        rows = put(_fitted(b, rows, room), _fitted(b, items, room))
        return self.but(rows=rows, items={}, extents=extents)

    def _uneven_axes(self, rows: Value, items: Value) -> list[int]:
        """The axes of an element on which the new items may differ in size from the rows."""
        if self.uniform:
            return []
        declared = self.declared or (None,) * (rows.rank - 1)
        sizes = zip(declared, rows.shape[1:], items.shape[1:], strict=False)
        return [
            axis for axis, (fixed, old, new) in enumerate(sizes) if fixed is None and old != new
        ]

    def appended(self, b: Builder, item: Value) -> Self:
        length = self.length(b)
        if self.rows is not None and not self.extents and self.rows.shape[1:] == item.shape:
            return self.holding(b.concat([self.rows, b.unsqueeze(item, [0])], 0))
        return self.reaching(b, length + 1).write(b, length, item)

    def split(self, b: Builder, x: Value, lengths: Sequence[Size]) -> Self:
        pieces = b.split(x, 0, lengths) if lengths else []
        return self.but(
            _length=b.scalar(len(pieces)), items=dict(enumerate(pieces)), rows=None, extents={}
        )


def counts_up(positions: Value) -> bool:
    """Whether the vector is 0, 1, 2, and so on."""
    if positions.contents is None:
        return positions.produced_by(ops.Iota) is not None
    return positions.rank == 1 and positions.contents.tolist() == [*range(positions.contents.size)]


def _row_extents(b: Builder, rows: Value, axis: int) -> Value:
    """A vector that repeats, for each row, the size of the rows on that axis of an element."""
    size = b.scalar(b.size(rows, axis + 1))
    return b.broadcast(size, [b.size(rows, 0)])


def _fitted(b: Builder, x: Value, sizes: dict[int, Size]) -> Value:
    """x, padded at the end of some axes to these sizes."""
    amounts: list[tuple[Size, Size]] = [(0, 0)] * x.rank
    for axis in sorted(sizes):
        amounts[axis] = (0, b.as_size(sizes[axis] - b.size(x, axis)))
    return b.pad(x, amounts)
