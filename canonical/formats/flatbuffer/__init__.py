"""Writes TFLite and Circle files. The two share one writer, and the suffix picks the schema."""

from __future__ import annotations

import functools
from pathlib import Path

from canonical.formats.files import OutputFiles
from canonical.formats.flatbuffer import operators as operators
from canonical.formats.flatbuffer.encoding import write_flatbuffer
from canonical.formats.flatbuffer.legality import adapt, obstacle
from canonical.formats.flatbuffer.schema import SCHEMAS
from canonical.formats.flatbuffer.tables import model_table
from canonical.formats.flatbuffer.writer import subgraphs_of
from canonical.ir import Graph
from canonical.rewrite import legalize


def write(graph: Graph, path: Path, files: OutputFiles) -> None:
    schema = SCHEMAS[path.suffix.lower()]
    legal = legalize(
        graph, schema.name, functools.partial(obstacle, schema), functools.partial(adapt, schema)
    )
    root = model_table(subgraphs_of(legal, schema), graph.notes, schema)
    with files.open(path) as file:
        write_flatbuffer(root, schema.identifier, file)
