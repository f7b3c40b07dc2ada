"""A SavedModel of TF1 or TF2, or a Hub module: chooses a MetaGraph and one of its signatures."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from google.protobuf.message import DecodeError

from canonical.errors import Error, suggestion
from canonical.ir.mapping import files_behind, unchanged
from moco_py.reader.files import decoding
from moco_py.reader.model import Assets, Model, ModelSignature, NoDefaultSignatureError, Original
from moco_py.reader.wire import split_field
from moco_py.sources.meta_graph import MetaGraph, binary_message, read_signature

if TYPE_CHECKING:
    from moco_py.sources.saved_model.tf2 import TF2SavedModel

_META_GRAPHS_FIELD = 2  # Of a SavedModel.
# The second is a Hub module's.
DEFAULT_SIGNATURES = ("serving_default", "default")
_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")


def open_saved_model(path: Path, signature: str | None, tags: Sequence[str] | None) -> Model:
    return SavedModel(path, tags).model(signature)


class SavedModel:
    """One MetaGraph. What its signatures share is read when the first of them needs it."""

    def __init__(self, path: Path, tags: Sequence[str] | None) -> None:
        self._path = path
        self._prefix = path.parent / "variables" / "variables"
        with decoding(path):
            data = binary_message(path, "SavedModel")
            self._files = files_behind([data])
            with unchanged(self._files):
                self._meta_graph = meta_graph = _choose_meta_graph(data, tags)
        self._original = Original(path, meta_graph.data, meta_graph.tags)

    def model(self, key: str | None) -> Model:
        with decoding(self._path), unchanged(self._files):
            if self._meta_graph.proto.HasField("object_graph_def"):
                model = self._tf2.model(_choose_signature(key, self._tf2.traces), self._original)
            else:
                model = self._tf1_model(key)
        return model._replace(assets=Assets(self._path.parent / "assets"))

    @functools.cached_property
    def _tf2(self) -> TF2SavedModel:
        from moco_py.sources.saved_model.tf2 import TF2SavedModel

        return TF2SavedModel(self._meta_graph, self._prefix)

    def _tf1_model(self, key: str | None) -> Model:
        signatures = self._tf1_signatures
        if key is None and not signatures:  # Its inputs and outputs are left to be detected.
            return self._tf1_graph
        key = _choose_signature(key, signatures)
        inputs, outputs = map(list, signatures[key])
        model = self._tf1_graph
        assert model.original is not None
        original = model.original._replace(tensors={name: name for name in (*inputs, *outputs)})
        return model._replace(
            inputs=inputs, outputs=outputs, signature=key, signatures=signatures, original=original
        )

    @functools.cached_property
    def _tf1_signatures(self) -> dict[str, ModelSignature]:
        defined = self._meta_graph.proto.signature_def
        return {k: read_signature(defined[k]) for k in sorted(defined) if not k.startswith("__")}

    @functools.cached_property
    def _tf1_graph(self) -> Model:
        from moco_py.sources.saver import restored_model

        init_ops = list(_init_ops(self._meta_graph))
        return restored_model(self._meta_graph, self._original, self._prefix, init_ops)


def _init_ops(meta_graph: MetaGraph) -> Iterator[str]:
    """What TensorFlow's loader runs after it has restored the variables."""
    if _INIT_SIGNATURE in meta_graph.proto.signature_def:
        yield from read_signature(meta_graph.proto.signature_def[_INIT_SIGNATURE]).outputs
    for name in _INIT_COLLECTIONS:
        yield from meta_graph.proto.collection_def[name].node_list.value


def _choose_meta_graph(data: memoryview, tags: Sequence[str] | None) -> MetaGraph:
    graphs = list(map(MetaGraph, split_field(data, _META_GRAPHS_FIELD)[0]))
    if not graphs:
        raise DecodeError("it holds no MetaGraph")
    if tags is None:
        # A Hub module's graph for inference has no tags.
        return min(graphs, key=lambda g: (g.tags != ["serve"], "serve" not in g.tags, bool(g.tags)))
    for graph in graphs:
        if set(graph.tags) == set(filter(None, tags)):
            return graph
    choices = " or ".join(f"--tags={','.join(graph.tags)}" for graph in graphs)
    message = f"the SavedModel has no MetaGraph with the tags '{','.join(tags)}'"
    raise Error(message, hint=f"choose {choices}")


def _choose_signature(key: str | None, keys: Collection[str]) -> str:
    if not keys:
        raise Error(
            "the SavedModel has no signature, and no `__call__` traced with training off",
            hint="save it with tf.saved_model.save(model, folder, signatures=function)",
        )
    if key is None and len(keys) == 1:
        return next(iter(keys))
    wanted = DEFAULT_SIGNATURES if key is None else (key,)
    for candidate in wanted:
        if candidate in keys:
            return candidate
    listed = f"choose with --signature from: {', '.join(sorted(keys))}"
    message = f"the SavedModel has no signature '{wanted[0]}'"
    if key is None:
        raise NoDefaultSignatureError(message, listed, sorted(keys))
    near = suggestion(key, keys)
    raise Error(message, hint=f"{near} {listed}" if near else listed)
