"""A TF.js graph model: a GraphDef as JSON, whose constants' values lie in shards beside it."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import json_format

from canonical.errors import InvalidGraphError, UnsupportedError
from canonical.ir import Array
from moco_py.reader import dtypes
from moco_py.reader.files import FETCH_AGAIN, part_text
from moco_py.reader.model import Model, ModelSignature
from moco_py.reader.schema import GraphDef, container_class
from moco_py.sources.meta_graph import read_signature
from moco_py.sources.names import is_node_name
from moco_py.sources.tfjs.fused_ops import expand_fused_ops
from moco_py.sources.tfjs.weights import group_paths, read_weights

SIGNATURE_KEY = "serving_default"


def open_tfjs(path: Path) -> Model:
    with _well_formed(path):
        description = _read_description(path)
        graph_def = json_format.ParseDict(description["modelTopology"], GraphDef())
        weights = read_weights(path, description.get("weightsManifest", []))
        metadata = description.get("userDefinedMetadata") or {}
        signature = description.get("signature") or metadata.get("signature") or {}
        signature_def = container_class("SignatureDef")()
        # TF.js adds fields of its own.
        json_format.ParseDict(signature, signature_def, ignore_unknown_fields=True)
    contents = {}
    for node in graph_def.node:
        if (content := _content(path, node, weights)) is not None:
            contents[node.name] = content
    for node in (node for function in graph_def.library.function for node in function.node_def):
        if (content := _content(path, node, weights)) is not None:
            node.attr["value"].tensor.tensor_content = bytes(content)
    expand_fused_ops(graph_def)
    if not signature_def.outputs:
        return Model(graph_def, contents)
    named = _name_outputs(graph_def, read_signature(signature_def))
    return Model(
        graph_def,
        contents,
        inputs=list(named.inputs),
        outputs=list(named.outputs),
        signature=SIGNATURE_KEY,
        signatures={SIGNATURE_KEY: named},
    )


def shard_paths(path: Path) -> list[Path]:
    with _well_formed(path):
        groups = _read_description(path).get("weightsManifest", [])
        return [shard for group in groups for shard in group_paths(path, group)]


@contextmanager
def _well_formed(path: Path) -> Iterator[None]:
    """JSON may hold any type in any place, and each misfit raises an error of its own."""
    misfits = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)
    try:
        # Protobuf only warns when it takes `true` for a dtype.
        with warnings.catch_warnings(action="error", category=FutureWarning):
            yield
    except (*misfits, FutureWarning, json_format.ParseError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).split("\n")[0]
        message = f"'{path}' is truncated, damaged or not a TF.js graph model: {cause:.200}"
        raise InvalidGraphError(message, hint=FETCH_AGAIN) from error


def _read_description(path: Path) -> Any:
    text = part_text(path)
    description = json.loads(text)
    if re.search(r"\\u[dD]", text):  # JSON can spell half a character, which nothing else takes.
        json.dumps(description, ensure_ascii=False).encode()
    if "node" not in description["modelTopology"]:
        raise UnsupportedError(
            f"'{path}' is a TF.js layers model, not a graph model",
            hint="give the SavedModel that it came from, or convert it to a tfjs_graph_model",
        )
    return description


def _content(path: Path, node: Any, weights: Mapping[str, Array]) -> memoryview | None:
    """The bytes of a Const. Strings go into the node itself."""
    if node.op != "Const":
        return None
    tensor = node.attr["value"].tensor
    shape = tuple(dim.size for dim in tensor.tensor_shape.dim)
    if node.name not in weights:
        if any(field.name.endswith(("_val", "_content")) for field, _ in tensor.ListFields()):
            return None
        raise InvalidGraphError(f"'{path}' has no weights for '{node.name}'", hint=FETCH_AGAIN)
    array, name = weights[node.name], dtypes.spoken(dtypes.from_number(tensor.dtype))
    if array.shape == shape and name == "string" and array.dtype == object:
        tensor.string_val[:] = array.ravel().tolist()
        return None
    # TF.js has no wider types than int32 and float32, but its graph still asks for them.
    if array.shape != shape or name not in np.sctypeDict or not _fits(array, np.dtype(name)):
        raise InvalidGraphError(
            f"the constant '{node.name}' is {name}{list(shape)}, "
            f"but its weights in '{path}' are {array.dtype}{list(array.shape)}",
            hint=FETCH_AGAIN,
        )
    if array.dtype == name and isinstance(base := getattr(array.base, "base", None), memoryview):
        return base
    return memoryview(array.astype(name).tobytes())


def _fits(array: Array, dtype: np.dtype[Any]) -> bool:
    return array.dtype.kind == dtype.kind or {array.dtype.kind, dtype.kind} == {"i", "u"}


def _name_outputs(graph_def: Any, signature: ModelSignature) -> ModelSignature:
    """Outputs go by their keys, as in the SavedModel. Inputs that were frozen away are dropped."""
    ops = {node.name: node.op for node in graph_def.node}
    inputs = {
        name: spec
        for name, spec in signature.inputs.items()
        if ops.get(name.partition(":")[0], "Const") != "Const"
    }
    outputs = {}
    for name, spec in signature.outputs.items():
        if spec.key not in ops and is_node_name(spec.key):
            node = graph_def.node.add(name=spec.key, op="Identity", input=[name])
            if dtypes.spoken(spec.dtype) not in ("invalid", "unknown"):
                node.attr["T"].type = dtypes.to_number(spec.dtype)
            name = f"{spec.key}:0"
        outputs[name] = spec
    return ModelSignature(inputs, outputs)
