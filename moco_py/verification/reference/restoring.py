"""Has TensorFlow's restore ops read a model's variables. None of moco's readers takes part."""

from __future__ import annotations

import functools
import glob
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from canonical.errors import RunError
from moco_py.importer.specs import Tensor
from moco_py.reader.schema import GraphDef, container_class
from moco_py.sources.meta_graph import set_text
from moco_py.verification.reference.harmless_ops import RESTORE_OPS, VARIABLE_OPS

# The node that has the path of the model's checkpoint.
PREFIX = "moco_checkpoint"

_VALUE_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"
_TABLE_SUFFIXES = ("/.ATTRIBUTES/table-keys", "/.ATTRIBUTES/table-values")
_V1_SHARDS = "-?????-of-?????"


class StoredVariables:
    """TensorFlow takes a checkpoint's path as a pattern, so it gets links with plain names."""

    def __init__(self, tf: Any, prefix: Path) -> None:
        self._tf = tf
        self._folder = tempfile.TemporaryDirectory()
        self.prefix = os.path.join(self._folder.name, "model")
        for ending in ("", ".index", ".data-*", _V1_SHARDS):
            for path in filter(Path.is_file, prefix.parent.glob(glob.escape(prefix.name) + ending)):
                os.symlink(path.resolve(), self.prefix + path.name.removeprefix(prefix.name))
        if not any(os.path.exists(self.prefix + ending) for ending in ("", ".index")):
            self.prefix += _V1_SHARDS

    @functools.cached_property
    def dtypes(self) -> dict[str, int]:
        """By key, the number of each stored tensor's dtype."""
        try:
            stored = self._tf.compat.v1.train.NewCheckpointReader(self.prefix)
        except self._tf.errors.OpError as error:
            raise RunError(f"TensorFlow cannot read the variables: {error.message:.300}") from error
        return {key: d.as_datatype_enum for key, d in stored.get_variable_to_dtype_map().items()}

    def keys_by_object(self, objects: Any, suffix: str = _VALUE_SUFFIX) -> dict[int, str]:
        """A key of TF2 is the path of attribute names from the root to its variable."""
        keys = {}
        for key in filter(lambda key: key.endswith(suffix), self.dtypes):
            number: int | None = 0
            for step in key.removesuffix(suffix).split("/"):
                children = objects[number].children if number is not None else ()
                number = next((c.node_id for c in children if _escaped(c.local_name) == step), None)
            if number is not None:
                keys[number] = key
        return keys

    def add_restore(self, graph_def: Any, variable: Any, key: str, slice_spec: str = "") -> str:
        """Adds the nodes that give a variable its stored value, and names the last."""
        scope, dtype = f"moco_restore/{variable.name}", self.dtypes[key]
        read = self._add_read(graph_def, scope, key, slice_spec)
        op, type = (
            ("AssignVariableOp", "dtype") if variable.op == "VarHandleOp" else ("Assign", "T")
        )
        write = graph_def.node.add(name=f"{scope}/write", op=op, input=[variable.name, read])
        write.attr[type].type = dtype
        return f"{scope}/write"

    def add_table_restores(
        self, graph_def: Any, objects: Any, handles: Mapping[int, str]
    ) -> list[str]:
        """Likewise for those of the objects that are stored tables. `handles` are by number."""
        keys, values = (self.keys_by_object(objects, suffix) for suffix in _TABLE_SUFFIXES)
        writes = []
        for number in sorted(handles.keys() & keys.keys() & values.keys()):
            name, stored = f"moco_restore/table{number}", (keys[number], values[number])
            reads = [self._add_read(graph_def, f"{name}/{n}", key) for n, key in enumerate(stored)]
            write = graph_def.node.add(name=name, op="LookupTableImportV2")
            write.input[:] = [handles[number], *reads]
            write.attr["Tin"].type, write.attr["Tout"].type = (self.dtypes[key] for key in stored)
            writes.append(name)
        return writes

    def _add_read(self, graph_def: Any, scope: str, key: str, slice_spec: str = "") -> str:
        texts = [text_constant(f"{scope}/key", key), text_constant(f"{scope}/slice", slice_spec)]
        for text in texts:
            text.attr["value"].tensor.tensor_shape.dim.add(size=1)
        graph_def.node.extend(texts)
        arguments = [PREFIX, *(text.name for text in texts)]
        read = graph_def.node.add(name=f"{scope}/read", op="RestoreV2", input=arguments)
        read.attr["dtypes"].list.type.append(self.dtypes[key])
        return f"{scope}/read"

    def add_saver(self, meta_graph: Any) -> list[str]:
        """Names the ops that restore the MetaGraph's variables."""
        graph_def, saver = meta_graph.graph_def, meta_graph.saver_def
        if not saver.restore_op_name:
            return self._add_default_saver(meta_graph)
        filename = Tensor.parse(saver.filename_tensor_name)
        for node in graph_def.node:
            if node.op in RESTORE_OPS and node.input and Tensor.parse(node.input[0]) == filename:
                node.input[0] = PREFIX
            elif node.name == filename.node:
                node.CopyFrom(text_constant(node.name, self.prefix))
        return [saver.restore_op_name]

    def _add_default_saver(self, meta_graph: Any) -> list[str]:
        """As tf.train.Saver(), which goes by the variables' names."""
        parts = {}
        for variable in variable_defs(meta_graph, "variables"):
            if (info := variable.save_slice_info_def).full_name:
                extents = zip(info.var_offset, info.var_shape, strict=False)
                spec = [*map(str, info.full_shape), ":".join(f"{a},{n}" for a, n in extents)]
                parts[Tensor.parse(variable.variable_name).node] = info.full_name, " ".join(spec)
        graph_def, writes = meta_graph.graph_def, []
        for node in [node for node in graph_def.node if node.op in VARIABLE_OPS]:
            key, slice_spec = parts.get(node.name, (node.name, ""))
            if key in self.dtypes:
                writes.append(self.add_restore(graph_def, node, key, slice_spec))
        return writes


def variable_defs(meta_graph: Any, collection: str) -> list[Any]:
    listed = meta_graph.collection_def[collection].bytes_list.value
    return list(map(container_class("VariableDef").FromString, listed))


def text_constant(name: str, text: str) -> Any:
    node = GraphDef().node.add(name=name, op="Const")
    set_text(node, text)
    return node


def _escaped(attribute: str) -> str:
    return attribute.replace(".", "..").replace("/", ".S")
