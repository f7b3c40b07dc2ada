"""Ragged tensors in variants, and the lists of those that tf.map_fn reads and writes.

A ragged tensor is held as its components: the row lengths of each ragged axis, then the values.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Self, TypeVar

from canonical.builder import Builder
from canonical.errors import UnsupportedError, require
from canonical.ir import Dim, Size, Value, as_dim
from canonical.ops.checks import check_rank
from moco_py.canonicalizers.helpers.ragged import lengths_of, read_splits, splits_of
from moco_py.lowering.table import canonicalizer, variant
from moco_py.lowering.tensor_list import ListBundle, TensorList, counts_up
from moco_py.lowering.tf_op import Bundle, Lowered, TFOp, tensors_of
from moco_py.reader.dtypes import VARIANT

BundleT = TypeVar("BundleT", bound=Bundle)


class Ragged(Bundle):
    """A scalar variant, which holds one ragged tensor."""

    noun = "a ragged tensor in a variant"

    def __init__(self, components: Sequence[Value]) -> None:
        self.components = components

    def parts(self) -> Sequence[Value]:
        return self.components

    def with_parts(self, parts: Sequence[Value]) -> Self:
        return type(self)(parts)


class RaggedRows(Bundle):
    """A vector or list of variants, one for each row of a ragged tensor. It can only be read."""

    noun = "the rows of a ragged tensor in variants"

    def __init__(self, nested_splits: Sequence[Value], values: Value) -> None:
        self.nested_splits = nested_splits
        self.values = values

    def parts(self) -> Sequence[Value]:
        return [*self.nested_splits, self.values]

    def with_parts(self, parts: Sequence[Value]) -> Self:
        return type(self)(parts[:-1], parts[-1])

    def length(self, b: Builder) -> Size:
        return b.size(self.nested_splits[0], 0) - 1

    def read(self, b: Builder, position: Size) -> Ragged:
        """The span on each ragged axis says which span to take on the next."""
        start, stop, lengths = position, position + 1, []
        for splits in self.nested_splits:
            lengths.append(b.slice(lengths_of(b, splits), 0, start, stop))
            start, stop = b.gather(splits, start, 0), b.gather(splits, stop, 0)
        return Ragged([*lengths[1:], b.slice(self.values, 0, start, stop)])

    def stacked(self, b: Builder) -> Ragged:
        return Ragged([*(lengths_of(b, splits) for splits in self.nested_splits), self.values])


class RaggedList(ListBundle):
    """A list or vector of variants that is being written, as a plain list for each component.

    Only the first element that is written tells how many components there are.
    """

    noun = "a list of ragged tensors"

    def __init__(self, size: Value, lists: Sequence[TensorList] = ()) -> None:
        self.size = size
        self.lists = lists

    def parts(self) -> Sequence[Value]:
        return [self.size, *tensors_of(self.lists)]

    def with_parts(self, parts: Sequence[Value]) -> Self:
        rest = iter(parts[1:])
        lists = [x.with_parts(list(itertools.islice(rest, len(x.parts())))) for x in self.lists]
        return type(self)(parts[0], lists)

    @property
    def form(self) -> object:
        return [one.form for one in self.lists]

    def packed(self, b: Builder) -> Self:
        return type(self)(self.size, [one.packed(b) for one in self.lists])

    def as_general_as(self, b: Builder, other: Self, size_of: Callable[[Dim], Size | None]) -> Self:
        if not other.lists:
            return self.packed(b)
        pairs = zip(self._lists_for(other.lists), other.lists, strict=True)
        return type(self)(self.size, [own.as_general_as(b, model, size_of) for own, model in pairs])

    def length(self, b: Builder) -> Size:
        return self.lists[0].length(b) if self.lists else b.as_size(self.size)

    def write(self, b: Builder, position: Size, item: Ragged) -> Self:
        pairs = zip(self._lists_for(item.components), item.components, strict=True)
        return type(self)(self.size, [one.write(b, position, part) for one, part in pairs])

    def read(self, b: Builder, position: Size) -> Ragged:
        return Ragged([one.read(b, position) for one in self._written()])

    def stacked(self, b: Builder) -> Ragged:
        """The elements as the rows of one ragged tensor."""
        (first, lengths), *others = (one.concat(b) for one in self._written())
        return Ragged([lengths, first, *(joined for joined, _ in others)])

    def _lists_for(self, components: Sequence[Value | TensorList]) -> Sequence[TensorList]:
        if not self.lists:
            return [TensorList(component.dtype, self.size, None) for component in components]
        if len(self.lists) != len(components):
            raise UnsupportedError("writes tensors of different ragged ranks to one list")
        return self.lists

    def _written(self) -> Sequence[TensorList]:
        if not self.lists:
            raise UnsupportedError("reads a list of ragged tensors that nothing writes")
        return self.lists


def _input(op: TFOp, position: int, kind: type[BundleT]) -> BundleT:
    argument = op.arguments[position]
    if not isinstance(argument, kind):
        op.input(position)
        raise UnsupportedError("reads a variant that holds no ragged tensor")
    return argument


def _elements(op: TFOp, position: int) -> RaggedRows | RaggedList:
    argument = op.arguments[position]
    return argument if isinstance(argument, RaggedRows) else _input(op, position, RaggedList)


@canonicalizer("RaggedTensorToVariant")
def to_variant(b: Builder, op: TFOp) -> Bundle:
    *given, values = op.inputs
    nested_splits = [read_splits(b, splits) for splits in given]
    if not op["batched_input"]:
        return Ragged([*(lengths_of(b, splits) for splits in nested_splits), values])
    if nested_splits:
        return RaggedRows(nested_splits, values)
    check_rank(values, 1)
    rows = TensorList(values.dtype, b.scalar(b.size(values, 0)), None).holding(values)
    return RaggedList(b.scalar(rows.length(b)), [rows])


@canonicalizer("RaggedTensorFromVariant")
def from_variant(b: Builder, op: TFOp) -> list[Value]:
    (encoded,) = op.arguments
    whole = encoded if isinstance(encoded, Ragged) else _elements(op, 0).stacked(b)
    *nested_lengths, values = whole.components
    element_rank = len(nested_lengths) - (whole is not encoded)
    require(
        op["input_ragged_rank"] in (-1, element_rank)
        and op["output_ragged_rank"] == len(nested_lengths),
        f"its ragged ranks disagree with the {element_rank} of its input",
    )
    return [*(b.cast(splits_of(b, x), op.dtype("Tsplits")) for x in nested_lengths), values]


@variant([VARIANT], "Shape")
def shape(b: Builder, op: TFOp) -> Value:
    sizes = [] if isinstance(op.arguments[0], Ragged) else [_elements(op, 0).length(b)]
    return b.cast(b.vector(sizes), op.dtype("out_type"))


# TensorLists


@variant([VARIANT], "TensorListReserve")
def reserve(b: Builder, op: TFOp) -> RaggedList:
    op.choice("element_dtype", VARIANT)
    return RaggedList(b.scalar(op.size(1)))


@variant([VARIANT], "TensorListFromTensor", "TensorListStack")
def same_elements(b: Builder, op: TFOp) -> Lowered:
    op.get("num_elements")  # TensorFlow only checks it.
    return _elements(op, 0)


@variant([VARIANT], "TensorListGetItem")
def get_item(b: Builder, op: TFOp) -> Ragged:
    return _elements(op, 0).read(b, op.size(1))


@variant([VARIANT], "TensorListSetItem")
def set_item(b: Builder, op: TFOp) -> RaggedList:
    return _input(op, 0, RaggedList).write(b, op.size(1), _input(op, 2, Ragged))


# TensorArrays, whose last input is the flow


def _all_in_order(b: Builder, op: TFOp, elements: RaggedRows | RaggedList) -> Lowered:
    positions = op.input(1)
    if not counts_up(positions) or positions.shape[0] != as_dim(elements.length(b)):
        raise UnsupportedError("picks only some of a list of ragged tensors")
    return elements


@variant([VARIANT], "TensorArrayV3")
def new_array(b: Builder, op: TFOp) -> list[Lowered]:
    op.choice("dtype", VARIANT)
    for attr in ("element_shape", "identical_element_shapes"):
        op.get(attr)  # Every element is a scalar.
    return [RaggedList(b.scalar(op.size(0)))] * 2


@variant([VARIANT], "TensorArrayScatterV3")
def array_scatter(b: Builder, op: TFOp) -> Lowered:
    return _all_in_order(b, op, _elements(op, 2))


@variant([VARIANT], "TensorArrayGatherV3")
def array_gather(b: Builder, op: TFOp) -> Lowered:
    op.get("element_shape")  # Every element is a scalar.
    return _all_in_order(b, op, _elements(op, -1))


@variant([VARIANT], "TensorArrayReadV3")
def array_read(b: Builder, op: TFOp) -> Ragged:
    return _elements(op, -1).read(b, op.size(1))


@variant([VARIANT], "TensorArrayWriteV3")
def array_write(b: Builder, op: TFOp) -> RaggedList:
    return _input(op, -1, RaggedList).write(b, op.size(1), _input(op, 2, Ragged))
