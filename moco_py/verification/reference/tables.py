"""Has TensorFlow fill a model's lookup tables."""

from __future__ import annotations

from typing import Any

from moco_py.importer.index import NodeIndex
from moco_py.importer.tables.writers import Writers
from moco_py.reader.table_ops import TABLES


def initializers(index: NodeIndex) -> list[list[str]]:
    """Groups of the model's own nodes, to be run one after the other."""
    if not index.has_tables:
        return []
    writers = Writers(index)
    return [writers.init_ops(), writers.static_initializers()]


def name_tables(graph_def: Any, scope: str) -> None:
    """A session keeps a table from one run to the next only if the table has a name."""
    bodies = {f.signature.name: f.node_def for f in graph_def.library.function}
    for function, nodes in ({"": graph_def.node} | bodies).items():
        for node in nodes:
            if node.op.startswith("Anonymous") and node.op in TABLES:
                node.op = node.op.removeprefix("Anonymous") + "V2"
                node.attr["shared_name"].s = f"{scope}/{function}/{node.name}".encode()
