"""Ops that make values from the file, from sizes, from chance, or by means unknown to us."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from canonical import ops
from canonical.builder import Builder
from canonical.formats.backend import EVERY_DTYPE
from canonical.formats.tflite.backend import fallback, writes
from canonical.formats.tflite.file.model import Operator
from canonical.formats.tflite.writer import Writer
from canonical.ir import Node, Value
from canonical.ir.types import I32


@writes(ops.Const, dtypes=EVERY_DTYPE)
def constant(w: Writer, node: Node) -> None:
    assert node.output.data is not None
    w.fill(w.tensor(node.output), node.output.data)


@writes(ops.SizeOf, dtypes=EVERY_DTYPE)
def size_of(w: Writer, node: Node) -> None:
    w.emit("GATHER", [w.shape_of(node.inputs[0]), w.constant(node["axis"])], node.outputs)


@writes(ops.Iota, dtypes={I32})
def iota(w: Writer, node: Node) -> None:
    w.emit("RANGE", [w.constant(0), w.size(node["length"]), w.constant(1)], node.outputs)


def _other_interval(node: Node) -> str | None:
    return None if (node["low"], node["high"]) == (0, 1) else "samples only [0, 1)"


@writes(ops.RandomUniform, unless=_other_interval)
@writes(ops.RandomNormal)
def random(w: Writer, node: Node) -> None:
    builtin = "RANDOM_UNIFORM" if node.op is ops.RandomUniform else "RANDOM_STANDARD_NORMAL"
    w.emit(builtin, [w.sizes(node["shape"])], node.outputs)


@fallback(ops.RandomUniform)
def stretch_unit_interval(b: Builder, node: Node) -> Value:
    low, high = float(node["low"]), float(node["high"])
    return b.like(node, low=0.0, high=1.0) * (high - low) + low


@writes(ops.Custom, dtypes=EVERY_DTYPE)
def custom(w: Writer, node: Node) -> None:
    write_custom(w, node, node["kind"], dict(node["options"]))


def write_custom(w: Writer, node: Node, name: str, options: Mapping[str, Any]) -> None:
    from flatbuffers import flexbuffers  # Imported here to keep start-up short.

    inputs, outputs = list(map(w.tensor, node.inputs)), list(map(w.tensor, node.outputs))
    w.append(Operator("CUSTOM", inputs, outputs, {}, name, bytes(flexbuffers.Dumps(dict(options)))))
