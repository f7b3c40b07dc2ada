"""TF1's TensorArrays and TF2's TensorLists.

A TensorArray is mutable, but each write gives a new `flow` tensor, which the next access reads. So
here the flow stands for the list after that write, and the handle for the list as it was created.
"""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.errors import InvalidGraphError, UnsupportedError, require
from canonical.ir import Size, Value
from canonical.ir.types import I64
from moco_py.canonicalizers.helpers.sizing import is_opaque
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tensor_list import ListBundle, PartialShape, TensorList
from moco_py.lowering.tf_op import Lowered, TFOp


def _versions(op: str) -> list[str]:
    return [f"{op}V3", f"{op}V2", op]


def _list(op: TFOp, position: int = 0) -> TensorList:
    argument = op.arguments[position]
    if not isinstance(argument, TensorList):
        op.input(position)
        raise UnsupportedError("reads a list that the graph does not build")
    return argument


def _array(op: TFOp) -> TensorList:
    if isinstance(flow := op.arguments[-1], TensorList):
        return flow
    op.input(-1)
    handle = _list(op)
    if handle.initial is None:
        raise UnsupportedError("reads a flow that does not come from its array")
    return handle


def _shape_attribute(shape: tuple[int, ...] | None) -> PartialShape:
    return None if shape is None else tuple(None if size < 0 else size for size in shape)


def _shape_input(b: Builder, op: TFOp, position: int) -> PartialShape:
    """An element_shape input. A scalar means an unknown rank, and −1 an unknown size."""
    shape = op.input(position)
    if not shape.rank or shape.static_shape is None:
        return None

    def trusted(size: Size) -> Size | None:
        if isinstance(size, int):
            return None if size < 0 else size
        return None if is_opaque(size) else size

    return tuple(map(trusted, op.sizes(position)))


def _scatter(
    b: Builder, whole: TensorList, positions: Value, items: Value, grows: bool
) -> TensorList:
    if grows and positions.produced_by(ops.Iota):
        whole = whole.reaching(b, b.size(positions, 0))
    elif grows:
        ends = b.concat([positions + 1, b.vector([0])], 0)
        needed = b.as_size(b.reduce(ops.ReduceMax, ends, [0]))
        whole = whole.reaching(b, needed)
    return whole.scatter(b, positions, items)


def _joined(b: Builder, whole: TensorList) -> list[Value]:
    joined, lengths = whole.concat(b)
    return [joined, b.cast(lengths, I64)]


# TensorArrays


@canonicalizer(*_versions("TensorArray"), ignores=["clear_after_read", "tensor_array_name"])
def new_array(b: Builder, op: TFOp) -> list[Lowered]:
    whole = TensorList(
        op.dtype("dtype"), b.scalar(op.size(0)), _shape_attribute(op["element_shape"])
    )
    whole.grows = op["dynamic_size"]
    whole.uniform = op.get("identical_element_shapes", False)
    if op.type == "TensorArrayV3":
        return [whole, whole]
    whole.initial = whole
    return [whole]


@canonicalizer(*_versions("TensorArraySize"))
def array_size(b: Builder, op: TFOp) -> Value:
    flow = op.arguments[-1]
    return b.scalar((flow if isinstance(flow, ListBundle) else _array(op)).length(b))


@canonicalizer(*_versions("TensorArrayRead"))
def array_read(b: Builder, op: TFOp) -> Value:
    return _array(op).read(b, op.size(1))


@canonicalizer(*_versions("TensorArrayWrite"))
def array_write(b: Builder, op: TFOp) -> TensorList:
    whole, position = _array(op), op.size(1)
    whole = whole.reaching(b, position + 1) if whole.grows else whole
    return whole.write(b, position, op.input(2))


@canonicalizer(*_versions("TensorArrayGather"), "TensorArrayPack")
def array_gather(b: Builder, op: TFOp) -> Value:
    whole = _array(op).declaring(_shape_attribute(op["element_shape"]))
    return whole.stack(b) if op.type == "TensorArrayPack" else whole.gather(b, op.input(1))


@canonicalizer(*_versions("TensorArrayScatter"))
def array_scatter(b: Builder, op: TFOp) -> TensorList:
    whole = _array(op)
    return _scatter(b, whole, op.input(1), op.input(2), whole.grows)


@canonicalizer("TensorArrayUnpack")
def array_unpack(b: Builder, op: TFOp) -> TensorList:
    whole, items = _array(op), op.input(1)
    require(items.rank, "cannot unpack a scalar")
    return _scatter(b, whole, b.iota(b.size(items, 0)), items, whole.grows)


@canonicalizer(*_versions("TensorArrayConcat"))
def array_concat(b: Builder, op: TFOp) -> list[Value]:
    rest = _shape_attribute(op["element_shape_except0"])
    return _joined(b, _array(op).declaring(None if rest is None else (None, *rest)))


@canonicalizer(*_versions("TensorArraySplit"))
def array_split(b: Builder, op: TFOp) -> TensorList:
    return _array(op).split(b, op.input(1), op.sizes(2))


# TensorLists


def _new_list(b: Builder, op: TFOp, length: Size, shape_position: int) -> TensorList:
    shape = _shape_input(b, op, shape_position)
    return TensorList(op.dtype("element_dtype"), b.scalar(length), shape)


def _shaped_list(b: Builder, op: TFOp, shape_position: int) -> TensorList:
    return _list(op).declaring(_shape_input(b, op, shape_position))


@canonicalizer("EmptyTensorList")
def empty_list(b: Builder, op: TFOp) -> TensorList:
    return _new_list(b, op, 0, 0)


@canonicalizer("TensorListReserve")
def reserve(b: Builder, op: TFOp) -> TensorList:
    return _new_list(b, op, op.size(1), 0)


@canonicalizer("TensorListFromTensor")
def from_tensor(b: Builder, op: TFOp) -> TensorList:
    require(op.input(0).rank, "cannot unstack a scalar")
    return _new_list(b, op, 0, 1).holding(op.input(0))


@canonicalizer("TensorListScatterV2", "TensorListScatter")
def scatter_to_new_list(b: Builder, op: TFOp) -> TensorList:
    length = b.larger(op.size(3), 0) if len(op.arguments) > 3 else 0
    return _scatter(b, _new_list(b, op, length, 2), op.input(1), op.input(0), grows=True)


@canonicalizer("TensorListSplit")
def split_to_list(b: Builder, op: TFOp) -> TensorList:
    return _new_list(b, op, 0, 1).split(b, op.input(0), op.sizes(2))


@canonicalizer("TensorListLength")
def list_length(b: Builder, op: TFOp) -> Value:
    return b.scalar(_list(op).length(b))


@canonicalizer("TensorListElementShape")
def element_shape(b: Builder, op: TFOp) -> Value:
    whole = _list(op)
    if whole.declared is None:
        return b.const(-1, op.dtype("shape_type"))
    sizes: list[Size] = []
    for axis, size in enumerate(whole.declared):
        if size is None:
            sizes.append(-1)
        elif whole.rows is None:
            sizes.append(size)
        else:
            sizes.append(b.size(whole.rows, axis + 1))
    return b.cast(b.vector(sizes), op.dtype("shape_type"))


@canonicalizer("TensorListGetItem")
def get_item(b: Builder, op: TFOp) -> Value:
    return _shaped_list(b, op, 2).read(b, op.size(1))


@canonicalizer("TensorListGather")
def list_gather(b: Builder, op: TFOp) -> Value:
    return _shaped_list(b, op, 2).gather(b, op.input(1))


@canonicalizer("TensorListStack")
def list_stack(b: Builder, op: TFOp) -> Value:
    rows = _shaped_list(b, op, 1).stack(b)
    count = op["num_elements"]
    if count >= 0 and isinstance(rows.shape[0], int) and rows.shape[0] != count:
        raise InvalidGraphError(f"expects {count} elements, not {rows.shape[0]}")
    return rows if count < 0 else b.reshape(rows, [count, *b.sizes(rows)[1:]])


@canonicalizer("TensorListConcatV2", "TensorListConcat")
def list_concat(b: Builder, op: TFOp) -> list[Value]:
    if op.type == "TensorListConcat":
        shape = _shape_attribute(op["element_shape"])
    elif op.input(2).shape != (0,):
        raise UnsupportedError("does not support leading_dims")
    else:
        shape = _shape_input(b, op, 1)
    # TensorFlow reads only the sizes after the first.
    return _joined(b, _list(op).declaring((None, *shape[1:]) if shape else None))


@canonicalizer("TensorListSetItem")
def set_item(b: Builder, op: TFOp) -> TensorList:
    whole, position = _list(op), op.size(1)
    if op["resize_if_index_out_of_bounds"]:
        whole = whole.reaching(b, position + 1)
    return whole.write(b, position, op.input(2))


@canonicalizer("TensorListScatterIntoExistingList")
def scatter_into_list(b: Builder, op: TFOp) -> TensorList:
    return _scatter(b, _list(op), op.input(2), op.input(1), grows=True)


@canonicalizer("TensorListPushBack")
def push_back(b: Builder, op: TFOp) -> TensorList:
    return _list(op).appended(b, op.input(1))


@canonicalizer("TensorListPopBack")
def pop_back(b: Builder, op: TFOp) -> list[Lowered]:
    last = _list(op).length(b) - 1
    require(last != -1, "pops from an empty list")
    return [_list(op).resized(b, last), _shaped_list(b, op, 1).read(b, last)]


@canonicalizer("TensorListResize")
def resize_list(b: Builder, op: TFOp) -> TensorList:
    return _list(op).resized(b, op.size(1))


@canonicalizer("TensorListConcatLists", ignores=["element_dtype"])
def concat_lists(b: Builder, op: TFOp) -> TensorList:
    head, tail = _list(op, 0), _list(op, 1).packed(b)
    start, count = head.length(b), tail.length(b)
    if tail.extents:
        raise UnsupportedError("appends a list whose elements may differ in shape")
    whole = head.reaching(b, start + count)
    return whole if tail.rows is None else whole.scatter(b, b.iota(count) + start, tail.rows)
