"""Puts a ConstantTable, which reads its keys and values, in the place of each table's op."""

from __future__ import annotations

import functools
import os
from collections.abc import Container, Hashable, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from canonical.errors import UnsupportedError, require
from canonical.ir import Array
from canonical.ir.types import STRING
from moco_py.importer.index import NodeIndex
from moco_py.importer.regions import made
from moco_py.importer.specs import NodeSpec, Tensor
from moco_py.importer.tables.handles import Nodes, inline_calls, source_of, table_id, tables_among
from moco_py.importer.tables.vocabulary import read_vocabulary
from moco_py.importer.tables.writers import Writers
from moco_py.importer.variables.writes import refused
from moco_py.reader import table_ops

# The tensors of some keys and of their values.
Entries = tuple[Tensor, Tensor]

_GIVE_SAVED_MODEL = "give moco the SavedModel or the checkpoint, which has the table's contents"


def fill_tables(
    nodes: Nodes, index: NodeIndex, outputs: Sequence[Tensor], given: Container[Tensor]
) -> None:
    """Changes `nodes`, which `outputs` need, in place. `given` are the fed and fixed tensors."""
    writers = Writers(index, given)
    inline_calls(nodes, writers.library, table_ops.TABLES)
    contents = _Contents(nodes, index, writers, outputs)
    pending = list(outputs)
    seen = set()
    # The keys of one table may be looked up in another.
    while pending:
        tensor = pending.pop()
        if tensor in given or tensor.node in seen:
            continue
        seen.add(tensor.node)
        spec = nodes.get(tensor.node) or contents.initializing_node(tensor.node)
        if spec is None:
            continue
        if spec.op in table_ops.TABLES:
            spec = contents.constant_table(spec)
        nodes[spec.name] = spec
        pending += [*spec.inputs, *map(Tensor, spec.controls)]


class _Contents:
    def __init__(
        self, nodes: Nodes, index: NodeIndex, writers: Writers, outputs: Sequence[Tensor]
    ) -> None:
        self._nodes = nodes
        self._model = index.model
        self._writers = writers
        # A signature's writes happen even when only some of its outputs are asked for.
        self._served = [*map(str, outputs), *(index.model.outputs or ())]
        self._initializing: Nodes = {}
        # By table, the name of the file that fills it.
        self._vocabularies: dict[str, str] = {}

    def initializing_node(self, name: str) -> NodeSpec | None:
        """A node that the contents of an earlier table need."""
        return self._initializing.get(name)

    def constant_table(self, table: NodeSpec) -> NodeSpec:
        _require_attributes(table, "key_dtype", "value_dtype")
        is_static = table.op in table_ops.STATIC_TABLES
        try:
            entries = self._static_entries(table) if is_static else self._mutable_entries(table)
        except UnsupportedError as error:  # The user may yet cut the table off.
            unknown = refused(f"{table.name}:table", table, error.message, error.hint)
            self._nodes[unknown.name] = unknown
            return made(table.name, "Identity", [Tensor(unknown.name)])
        keys, values = zip(*entries, strict=True)
        return made(
            table.name,
            "ConstantTable",
            [*keys, *values, *table.inputs],
            N=len(entries),
            reserved_count=len(table.inputs),
            kind=table.op,
            vocabulary=self._vocabularies.get(table.name, ""),
            value_shape=table.attrs.get("value_shape") or (),
            key_dtype=table.attrs["key_dtype"],
            value_dtype=table.attrs["value_dtype"],
        )

    @functools.cached_property
    def _run_at_load(self) -> Nodes:
        return self._writers.needed_by(self._writers.init_ops())

    @functools.cached_property
    def _run_on_request(self) -> Nodes:
        return self._writers.needed_by(self._writers.static_initializers())

    @functools.cached_property
    def _written_while_serving(self) -> dict[Hashable, NodeSpec]:
        return self._writers.while_serving(self._served)

    def _static_entries(self, table: NodeSpec) -> list[Entries]:
        """TensorFlow skips every initializer of a table but the first."""
        if found := self._initializers(table, self._run_at_load):
            return [self._entries(table, found[0], self._run_at_load)]
        found = self._initializers(table, self._run_on_request)
        if not found:
            hint = "freeze the graph with init_all_tables among its outputs, or give the SavedModel"
            raise UnsupportedError("is a table that nothing in the graph fills", hint=hint)
        if len(found) > 1:
            raise UnsupportedError(f"may be filled by '{found[0].name}' or by '{found[1].name}'")
        return [self._entries(table, found[0], self._run_on_request)]

    def _initializers(self, table: NodeSpec, nodes: Nodes) -> list[NodeSpec]:
        """Its own, or else one of a table that shares its name.

        tf.saved_model.load keeps two such tables apart if each has an initializer.
        """
        found = self._writers.of_table(table, nodes)
        own = [spec for spec in found if table.name in _names(tables_among(spec.inputs, nodes))]
        return own or found[:1]

    def _mutable_entries(self, table: NodeSpec) -> list[Entries]:
        if writer := self._written_while_serving.get(table_id(table)):
            raise UnsupportedError(f"is a table that {writer} writes while serving")
        found = self._writers.of_table(table, self._run_at_load)
        if len(found) > 1:
            raise UnsupportedError(f"is filled by both '{found[0].name}' and '{found[1].name}'")
        entries = [self._entries(table, writer, self._run_at_load) for writer in found]
        if not any(writer.op in table_ops.IMPORTS for writer in found):
            entries[:0] = self._restored_entries(table)
        if not entries:
            raise UnsupportedError("is a table without contents", hint=_GIVE_SAVED_MODEL)
        return entries

    def _restored_entries(self, table: NodeSpec) -> list[Entries]:
        nodes = self._writers.needed_by(self._model.tables)
        for handle, read in self._model.tables.items():
            if table_id(table) in map(table_id, tables_among([Tensor.parse(handle)], nodes)):
                return [self._constants(table, *read())]
        return []

    def _entries(self, table: NodeSpec, writer: NodeSpec, nodes: Nodes) -> Entries:
        if writer.op in table_ops.FILE_INITIALIZERS and len(writer.inputs) == 2:
            _require_attributes(writer, "key_index", "value_index")
            path = self._asset(source_of(writer.inputs[1], nodes))
            self._vocabularies[table.name] = path.name
            dtypes = table.attrs["key_dtype"], table.attrs["value_dtype"]
            return self._constants(table, *read_vocabulary(path, writer.attrs, *dtypes))
        if writer.op not in table_ops.WRITES or len(writer.inputs) != 3:
            raise UnsupportedError(f"is filled by {writer}, which does not convert")
        self._initializing |= nodes
        return writer.inputs[1], writer.inputs[2]

    def _constants(self, table: NodeSpec, keys: Array, values: Array) -> Entries:
        tensors = Tensor(f"{table.name}:keys"), Tensor(f"{table.name}:values")
        for (name, _), array in zip(tensors, (keys, values), strict=True):
            self._nodes[name] = made(name, "Const", [], dtype=array.dtype, value=array)
        return tensors

    def _asset(self, source: NodeSpec | None) -> Path:
        """Only the file's name counts, so a model cannot have other files copied into its own."""
        text = source.attrs.get("value") if source else None
        if source and source.name in self._model.variables:
            text = self._model.variables[source.name]()
        if not isinstance(text, np.ndarray) or text.dtype != STRING or text.size != 1:
            raise UnsupportedError("is filled from a file whose name is no constant")
        name = PureWindowsPath(os.fsdecode(text.item())).name  # Splits at both kinds of slash.
        if self._model.assets is None:
            hint = "save the graph in that file's folder, and give moco its path"
            raise UnsupportedError(f"is filled from the file '{name}'", hint=hint)
        path = self._model.assets.folder / name
        if not os.path.isfile(path):
            hint = f"copy the vocabulary to '{path}'"
            raise UnsupportedError(f"is filled from '{name}', which is missing", hint=hint)
        return path


def _require_attributes(spec: NodeSpec, *names: str) -> None:
    for name in names:
        require(name in spec.attrs, f"{spec} lacks the attribute '{name}'")


def _names(specs: Sequence[NodeSpec]) -> list[str]:
    return [spec.name for spec in specs]
