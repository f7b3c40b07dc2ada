"""Copies a converted file with its random ops pinned: every uniform draw is the same number."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np

import canonical
from canonical import Builder, Graph, Node, Value, formats, ops
from canonical.formats import C_SUFFIXES, c_array
from canonical.formats.state import state_path
from canonical.runtimes import packages

# Dropout keeps every element at the first, at the second only if its rate is low, and none at the
# third. None is near a simple fraction, where rounding would decide a comparison.
DRAWS = (0.9317, 0.2143, 0.0431)

_RANDOM_OPS = (ops.RandomUniform, ops.RandomNormal)


def draws_random_numbers(graph: Graph) -> bool:
    return any(node.op in _RANDOM_OPS for node in graph.all_nodes())


def pinned_copy(path: Path, draw: float, folder: Path) -> Path:
    """It has the same name, and so reads the same in messages."""
    target = formats.format_of(path).target
    copy = folder / path.name
    if target == "canon":
        canonical.save(pinned_graph(canonical.load(path), draw), copy)
    elif target == "onnx":
        _pin_onnx(path, draw, copy)
    elif path.suffix.lower() in C_SUFFIXES:
        copy = copy.with_suffix(".tflite")
        copy.write_bytes(_pinned_tflite(c_array.read_bytes(path), draw))
    else:
        copy.write_bytes(_pinned_tflite(path.read_bytes(), draw))
    if state_path(path).exists():
        shutil.copy(state_path(path), state_path(copy))
    return copy


def pinned_graph(graph: Graph, draw: float) -> Graph:
    def pinned(b: Builder, node: Node) -> Value:
        is_uniform = node.op is ops.RandomUniform
        number = _between(node["low"], node["high"], draw) if is_uniform else _normal(draw)
        return b.full(node.attributes["shape"], number, node.output.dtype)

    return canonical.legalize(
        graph, "", lambda n: "random" if n.op in _RANDOM_OPS else None, pinned
    )


def _between(low: float, high: float, draw: float) -> float:
    return low + draw * (high - low)


def _normal(draw: float, mean: float = 0, deviation: float = 1) -> float:
    return mean + deviation * NormalDist().inv_cdf(draw)


def _pin_onnx(path: Path, draw: float, copy: Path) -> None:
    """Each op stays, as a uniform one whose range has shrunk to a point."""
    packages.require_all(["onnx"], "to verify a file with random ops", {"onnx": "verify"})
    import onnx

    model = onnx.load(path)
    for node in _onnx_nodes(model.graph):
        if not node.op_type.startswith(("RandomUniform", "RandomNormal")):
            continue
        given = {one.name: one.f for one in node.attribute}
        if node.op_type.startswith("RandomUniform"):
            number = _between(given.get("low", 0), given.get("high", 1), draw)
        else:
            number = _normal(draw, given.get("mean", 0), given.get("scale", 1))
        kept = [one for one in node.attribute if one.name in ("dtype", "shape")]
        bounds = [onnx.helper.make_attribute(name, float(number)) for name in ("low", "high")]
        node.op_type = node.op_type.replace("Normal", "Uniform")
        del node.attribute[:]
        node.attribute.extend([*kept, *bounds])
    onnx.save(model, copy)


def _onnx_nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _onnx_nodes(attribute.g)


def _pinned_tflite(content: bytes, draw: float) -> bytes:
    """Each op becomes a FILL of the same shape."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model, builtins = schema.ModelT.InitFromPackedBuf(content, 0), schema.BuiltinOperator
    numbers = {builtins.RANDOM_UNIFORM: draw, builtins.RANDOM_STANDARD_NORMAL: _normal(draw)}
    for position, code in enumerate(model.operatorCodes):
        if (number := numbers.get(code.builtinCode)) is None:
            continue
        code.builtinCode = code.deprecatedBuiltinCode = builtins.FILL
        model.buffers.append(schema.BufferT(np.array([number], np.float32).view(np.uint8)))
        for subgraph in model.subgraphs:
            for operator in [op for op in subgraph.operators or () if op.opcodeIndex == position]:
                operator.inputs = [*operator.inputs, len(subgraph.tensors)]
                operator.builtinOptionsType, operator.builtinOptions = 0, None
                subgraph.tensors.append(schema.TensorT(shape=[], buffer=len(model.buffers) - 1))
    builder = flatbuffers.Builder(len(content))
    builder.Finish(model.Pack(builder), file_identifier=content[4:8])
    return bytes(builder.Output())
