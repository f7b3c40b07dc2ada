"""A model as every source gives it: one GraphDef, with its weights and signatures beside it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import Message

from canonical.errors import Error, unreadable
from canonical.ir import Array, DType
from canonical.ir.mapping import MappedFile, files_behind, unchanged

StoredSource = str | os.PathLike[str] | bytes | Message
# What can be called is a Keras model, a tf.function or a concrete function.
Source = StoredSource | Callable[..., Any]


class NoDefaultSignatureError(Error):
    def __init__(self, message: str, hint: str, keys: Sequence[str]) -> None:
        super().__init__(message, hint=hint)
        self.keys = keys


class TensorSpec(NamedTuple):
    # What the signature calls it. The parts of a sparse or ragged tensor share one key.
    key: str
    dtype: DType
    # None for an unknown rank, and −1 for an unknown size.
    shape: tuple[int, ...] | None


class ModelSignature(NamedTuple):
    """By the names that the tensors have in the model, when it is opened with this signature."""

    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]


class Original(NamedTuple):
    """What TensorFlow needs to run a SavedModel or a checkpoint as it was saved."""

    # The saved_model.pb, saved_model.pbtxt or .meta file, and the binary MetaGraphDef from it.
    path: Path
    meta_graph: memoryview
    tags: Sequence[str] = ()
    # The prefix of the variables' files, if the model has any.
    checkpoint: Path | None = None
    # In a TF2 SavedModel, the concrete function. A traced `__call__` has no SignatureDef.
    function: str | None = None
    # For each of the model's inputs and outputs, the tensor in the MetaGraph's own graph.
    # For a traced `__call__`, the name of the function's input or output argument.
    tensors: Mapping[str, str] = {}
    # An archive's temporary folder, which is removed when nothing holds it.
    unpacked: object = None
    # In a TF2 SavedModel, by the name of a capture's node, its object's number.
    objects: Mapping[str, int] = {}


class Assets(NamedTuple):
    """Where a model's vocabularies are."""

    folder: Path
    # As in an Original.
    unpacked: object = None


class Model(NamedTuple):
    graph_def: Any
    # By node name, the tensor_content of each large Const, which `graph_def` then lacks.
    contents: dict[str, memoryview]
    # The tensors of the chosen signature.
    inputs: Sequence[str] | None = None
    outputs: Sequence[str] | None = None
    # By the name of a variable's node, a function that reads its stored value.
    variables: Mapping[str, Callable[[], Array]] = {}
    # The key of the chosen signature, and all that there are.
    signature: str | None = None
    signatures: Mapping[str, ModelSignature] = {}
    # None if `graph_def` is all that TensorFlow needs.
    original: Original | None = None
    # The files behind `variables`. It grows as they are read.
    variable_files: Collection[MappedFile] = ()
    # By the tensor of a lookup table's handle, a function that reads its stored keys and values.
    tables: Mapping[str, Callable[[], tuple[Array, Array]]] = {}
    # The nodes that TensorFlow's loader runs once it has restored the variables and tables.
    init_ops: Sequence[str] = ()
    # None for a graph that is not from a file.
    assets: Assets | None = None

    def ops(self) -> list[str]:
        """The op of each node, in the graph and in its functions."""
        functions = self.graph_def.library.function
        bodies = [self.graph_def.node, *(function.node_def for function in functions)]
        return [node.op for body in bodies for node in body]

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Surrounds work that reads `contents` or `variables`."""
        views = [*self.contents.values(), *([self.original.meta_graph] if self.original else [])]
        with unchanged(files_behind(views)), unchanged(self.variable_files):
            yield


def read_text(path: str | os.PathLike[str]) -> str:
    """A small text file, as any editor may have saved it."""
    try:
        return Path(path).read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise unreadable(path, error) from error
