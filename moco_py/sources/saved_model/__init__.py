"""A SavedModel of TF1 or TF2, or a Hub module: chooses a MetaGraph and one of its signatures."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from google.protobuf.message import DecodeError

from canonical.errors import Error, suggestion
from canonical.ir.mapping import files_behind, unchanged
from moco_py.reader.files import decoding
from moco_py.reader.model import Assets, Model, NoDefaultSignatureError, Original
from moco_py.reader.wire import split_field
from moco_py.sources.meta_graph import MetaGraph, binary_message, read_signature

_META_GRAPHS_FIELD = 2  # Of a SavedModel.
# The second is a Hub module's.
DEFAULT_SIGNATURES = ("serving_default", "default")
_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")


def open_saved_model(path: Path, signature: str | None, tags: Sequence[str] | None) -> Model:
    with decoding(path):
        data = binary_message(path, "SavedModel")
        with unchanged(files_behind([data])):
            meta_graph = _choose_meta_graph(data, tags)
            original = Original(path, meta_graph.data, meta_graph.tags)
            is_tf2 = meta_graph.proto.HasField("object_graph_def")
            prefix = path.parent / "variables" / "variables"
            model = (_open_tf2 if is_tf2 else _open_tf1)(meta_graph, original, prefix, signature)
    return model._replace(assets=Assets(path.parent / "assets"))


def _open_tf2(meta_graph: MetaGraph, original: Original, prefix: Path, key: str | None) -> Model:
    from moco_py.sources.saved_model.tf2 import TF2SavedModel

    saved = TF2SavedModel(meta_graph)
    return saved.model(_choose_signature(key, saved.traces), original, prefix)


def _open_tf1(meta_graph: MetaGraph, original: Original, prefix: Path, key: str | None) -> Model:
    from moco_py.sources.saver import restored_model

    defined = meta_graph.proto.signature_def
    signatures = {k: read_signature(defined[k]) for k in sorted(defined) if not k.startswith("__")}
    init_ops = list(_init_ops(meta_graph))
    if key is None and not signatures:  # Its inputs and outputs are left to be detected.
        return restored_model(meta_graph, original, prefix, init_ops)
    key = _choose_signature(key, signatures)
    inputs, outputs = map(list, signatures[key])
    original = original._replace(tensors={name: name for name in (*inputs, *outputs)})
    model = restored_model(meta_graph, original, prefix, init_ops)
    return model._replace(inputs=inputs, outputs=outputs, signature=key, signatures=signatures)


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
