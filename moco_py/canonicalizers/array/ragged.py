"""Ragged tensors, which TensorFlow passes as flat values and the splits between their rows."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError, require
from canonical.ir import Size, Value
from canonical.ir.types import I32, I64
from canonical.ops.checks import check_rank
from moco_py.canonicalizers.helpers.indexing import true_positions
from moco_py.canonicalizers.helpers.ragged import lengths_of, read_splits, splits_of, value_places
from moco_py.canonicalizers.helpers.scattering import segment_lengths
from moco_py.canonicalizers.helpers.sizing import replace_wildcard
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp


@canonicalizer("RaggedRange")
def ragged_range(b: Builder, op: TFOp) -> list[Value]:
    starts, limits, deltas = op.inputs
    spans = limits - starts
    steps = b.emit(ops.Ceil, spans / deltas) if spans.dtype.kind == "f" else -(-spans // deltas)
    check_rank(steps, 0, 1)
    # Negative counts become 0 before the cast, since a very negative one would overflow.
    steps = b.select(b.less(0, steps), steps, 0)
    lengths = b.reshape(b.cast(steps, I32), [-1])
    splits = splits_of(b, lengths)
    rows, columns = value_places(b, splits)
    starts = b.gather(b.broadcast(starts, b.sizes(lengths)), rows, 0)
    deltas = b.gather(b.broadcast(deltas, b.sizes(lengths)), rows, 0)
    values = starts + deltas * b.cast(columns, starts.dtype)
    return [b.cast(splits, op.dtype("Tsplits")), values]


@canonicalizer("RaggedGather")
def ragged_gather(b: Builder, op: TFOp) -> list[Value]:
    """Goes through the ragged axes: the rows picked on one say which to pick on the next."""
    *nested_splits, values, positions = op.inputs
    require(nested_splits, "has no splits")
    results = [
        b.iota(b.count(positions, range(axis)) + 1) * b.size(positions, axis)
        for axis in range(1, positions.rank)
    ]
    picked = b.reshape(b.cast(positions, I32), [-1])
    for given in nested_splits:
        splits = read_splits(b, given)
        lengths = b.gather(lengths_of(b, splits), picked, 0)
        results.append(splits_of(b, lengths))
        rows, columns = value_places(b, results[-1])
        starts = b.gather(splits, picked, 0)
        picked = b.gather(starts, rows, 0) + columns
    require(len(results) == op["OUTPUT_RAGGED_RANK"], "its ragged ranks disagree")
    results = [b.cast(splits, nested_splits[0].dtype) for splits in results]
    return [*results, b.gather(values, picked, 0)]


def _coordinates(b: Builder, nested_splits: list[Value]) -> tuple[list[Value], list[Size]]:
    """For the outermost axis and each ragged one: every value's index, and the bounding size."""
    sizes = [b.size(nested_splits[0], 0) - 1]
    coordinates = [b.iota(sizes[0])]
    for splits in nested_splits:
        rows, columns = value_places(b, splits)
        coordinates = [*(b.gather(outer, rows, 0) for outer in coordinates), columns]
        longest = b.reduce(ops.ReduceMax, lengths_of(b, splits), [0])
        sizes.append(b.maximum(longest, 0))
    return coordinates, sizes


@canonicalizer("RaggedTensorToSparse")
def ragged_to_sparse(b: Builder, op: TFOp) -> list[Value]:
    *nested_splits, values = op.inputs
    require(nested_splits, "has no splits")
    check_rank(values, 1)
    coordinates, sizes = _coordinates(b, [read_splits(b, given) for given in nested_splits])
    for size in b.sizes(values)[1:]:
        steps = b.iota(b.size(coordinates[0], 0) * size)
        coordinates = [*(b.gather(outer, steps // size, 0) for outer in coordinates), steps % size]
        sizes.append(size)
    rows = b.cast(b.stack(coordinates, 1), I64)
    return [rows, b.reshape(values, [-1]), b.cast(b.vector(sizes), I64)]


def _read_partitions(b: Builder, op: TFOp) -> list[Value]:
    """The row splits of each ragged axis, whether it is given by splits or by row ids."""
    kinds, partitions = op["row_partition_types"], op.inputs[3:]
    require(len(kinds) == len(partitions), "needs a type for each partition")
    nested_splits: list[Value] = []
    row_count = None
    for kind, partition in zip(kinds, partitions, strict=True):
        if kind == "FIRST_DIM_SIZE":
            (row_count,) = b.elements(b.reshape(partition, []))
        elif kind == "ROW_SPLITS":
            nested_splits.append(read_splits(b, partition))
            row_count = b.reduce(ops.ReduceMax, nested_splits[-1], [0])
        elif kind == "VALUE_ROWIDS" and row_count is not None:
            lengths = segment_lengths(b, read_splits(b, partition), row_count)
            nested_splits.append(splits_of(b, lengths))
            row_count = b.size(partition, 0)
        else:
            raise UnsupportedError(f"does not support row_partition_types={list(kinds)}")
    require(nested_splits, "has no partition")
    return nested_splits


@canonicalizer("RaggedTensorToTensor")
def ragged_to_dense(b: Builder, op: TFOp) -> Value:
    """A size that is given crops or pads; one of −1 is the least that fits."""
    shape, values, default = op.inputs[:3]
    check_rank(values, 1)
    coordinates, least = _coordinates(b, _read_partitions(b, op))
    least += b.sizes(values)[1:]
    given = op.sizes(0, len(least)) if shape.rank else [-1] * len(least)
    sizes = [replace_wildcard(b, n, fitting) for n, fitting in zip(given, least, strict=True)]
    rows, depth = b.stack(coordinates, 1), len(coordinates)
    if any(size != -1 for size in given[:depth]):
        inside = b.reduce(ops.ReduceAll, b.less(rows, b.vector(sizes[:depth])), [1])
        rows, values = (b.gather(x, true_positions(b, inside), 0) for x in (rows, values))
    dense = b.broadcast(default, [*sizes[:depth], *least[depth:]])
    return b.reshape(b.emit(ops.ScatterND, dense, rows, values, combine="replace"), sizes)
