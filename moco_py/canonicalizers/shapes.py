"""Ops that read shapes, or make tensors from them."""

from __future__ import annotations

from canonical import ops
from canonical.builder import Builder
from canonical.errors import require
from canonical.ir import Value
from canonical.ir.types import I32
from moco_py.canonicalizers.table import canonicalizer
from moco_py.tf_op import TFOp


@canonicalizer("Shape", "ShapeN")
def shape(b: Builder, op: TFOp) -> list[Value]:
    return [b.cast(b.vector(b.sizes(x)), op.dtype("out_type")) for x in op.inputs]


@canonicalizer("Size")
def size(b: Builder, op: TFOp) -> Value:
    (x,) = op.inputs
    return b.cast(b.scalar(b.count(x, range(x.rank))), op.dtype("out_type"))


@canonicalizer("Rank")
def rank(b: Builder, op: TFOp) -> Value:
    return b.scalar(op.input(0).rank)


@canonicalizer("Fill")
def fill(b: Builder, op: TFOp) -> Value:
    return b.broadcast(b.reshape(op.input(1), []), op.sizes(0))


@canonicalizer("ZerosLike")
def zeros_like(b: Builder, op: TFOp) -> Value:
    (x,) = op.inputs
    return b.full(b.sizes(x), 0, x.dtype)


@canonicalizer("OnesLike")
def ones_like(b: Builder, op: TFOp) -> Value:
    (x,) = op.inputs
    return b.full(b.sizes(x), 1, x.dtype)


@canonicalizer("Range")
def arithmetic_range(b: Builder, op: TFOp) -> Value:
    start, limit, delta = (b.reshape(x, []) for x in op.inputs)
    require(delta.scalar != 0, "its delta must not be 0")
    if start.dtype.kind == "f":
        length = b.cast(b.emit(ops.Ceil, (limit - start) / delta), I32)
    elif delta.scalar == 1:
        length = b.cast(limit if start.scalar == 0 else limit - start, I32)
    else:
        length = b.cast(-((start - limit) // delta), I32)
    result = b.cast(b.iota(length), start.dtype)
    result = result if delta.scalar == 1 else result * delta
    return result if start.scalar == 0 else result + start


@canonicalizer("RandomUniform", ignores=["seed", "seed2"])
def random_uniform(b: Builder, op: TFOp) -> Value:
    return b.emit(ops.RandomUniform, shape=op.sizes(0), dtype=op.dtype("dtype"), low=0.0, high=1.0)


@canonicalizer("RandomStandardNormal", ignores=["seed", "seed2"])
def random_normal(b: Builder, op: TFOp) -> Value:
    return b.emit(ops.RandomNormal, shape=op.sizes(0), dtype=op.dtype("dtype"))
