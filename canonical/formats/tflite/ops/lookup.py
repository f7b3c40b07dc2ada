"""Tables of strings. One of integers is expanded: LiteRT's hash tables give it only strings."""

from __future__ import annotations

from canonical import ops
from canonical.formats.tflite.backend import writes
from canonical.formats.tflite.file.schema import RESOURCE, TENSOR_TYPES, TFLITE
from canonical.formats.tflite.writer import Port, Writer, cast_options
from canonical.ir import Node
from canonical.ir.memory import view_key
from canonical.ir.types import I64, STRING

# LiteRT keeps tables and variables in one map, and numbers the variables from 0.
FIRST_TABLE_ID = 1 << 20


@writes(ops.Lookup, dtypes=[STRING], variants=[TFLITE])
def lookup(w: Writer, node: Node) -> None:
    """Only the first import fills the table, and later ones return at once."""
    x, keys, values = node.inputs
    assert keys.data is not None and values.data is not None
    identity = view_key(keys.data), view_key(values.data)
    table_id = w.table_ids.setdefault(identity, FIRST_TABLE_ID + len(w.table_ids))
    types = {"key_dtype": TENSOR_TYPES[STRING], "value_dtype": TENSOR_TYPES[I64]}
    table = w.compute("HASHTABLE", [], RESOURCE, [1], table_id=table_id, **types)
    w.emit("HASHTABLE_IMPORT", [table, keys, w.cast(values, I64)], [])

    operands: list[Port] = [table, x, w.constant([node["default"]], I64)]
    if values.dtype == I64:
        w.emit("HASHTABLE_FIND", operands, node.outputs)
    else:
        found = w.compute("HASHTABLE_FIND", operands, I64, x.shape)
        w.emit("CAST", [found], node.outputs, **cast_options(I64, values.dtype))
