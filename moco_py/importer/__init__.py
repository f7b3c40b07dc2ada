"""From a GraphDef and a signature to the TF dialect."""

from __future__ import annotations

import json
from collections.abc import Collection

from canonical.ir import Graph
from canonical.ir.strings import as_text
from moco_py.importer.dialect import build_graph
from moco_py.importer.examples import FEATURES_NOTE
from moco_py.importer.functions import Library
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface, needed_body
from moco_py.importer.specs import Tensor


def to_dialect(
    index: NodeIndex, interface: Interface, written_elsewhere: Collection[str] = ()
) -> Graph:
    """`written_elsewhere` are the variables that the model's other signatures change."""
    library = Library(index.model.graph_def.library, keeps_writes=bool(index.model.variables))
    if index.model.variables:
        from moco_py.importer.variables.values import link_with_variables

        body, state = link_with_variables(index, interface, library, written_elsewhere)
    else:
        body, state = library.link(needed_body(index, interface)), {}
    updates = [Tensor.parse(one.output) for one in state.values()]
    graph = build_graph(body, [*interface.outputs, *updates])
    graph.state = state
    if interface.fixed:
        values = {str(tensor): array.tolist() for tensor, (_, array) in interface.fixed.items()}
        graph.notes["fixed"] = json.dumps(values, default=as_text)
    if interface.features:
        keys = {str(tensor): key for tensor, key in interface.features.items()}
        graph.notes[FEATURES_NOTE] = json.dumps(keys)
    return graph
