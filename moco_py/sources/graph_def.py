"""Reads a GraphDef from a file, bytes or a message."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError, Message

from canonical.errors import InvalidGraphError
from canonical.ir.mapping import files_behind, unchanged
from moco_py.reader.binary import parse_binary
from moco_py.reader.files import FETCH_AGAIN, HEAD_BYTES, file_data, is_binary
from moco_py.reader.model import Assets, Model, StoredSource
from moco_py.reader.schema import GraphDef
from moco_py.sources.lookalikes import recognize


def open_graph_def(source: StoredSource) -> Model:
    if isinstance(source, Message):
        source = source.SerializeToString()
    if isinstance(source, bytes):
        return _parse(memoryview(source), "the model")
    data = file_data(Path(source))
    with unchanged(files_behind([data])):
        return _parse(data, f"'{source}'")._replace(assets=Assets(Path(source).parent))


def _parse(data: memoryview, name: str) -> Model:
    binary = is_binary(data)
    try:
        model = Model(*parse_binary(data)) if binary else Model(_parse_text(data), {})
        if not model.graph_def.node or not model.graph_def.node[0].op:
            raise DecodeError("it holds no nodes")
    except (DecodeError, UnicodeDecodeError) as error:
        damage = "truncated, damaged or not a GraphDef" if binary else "not a text GraphDef"
        advice = FETCH_AGAIN if binary else "mend the text there, or " + FETCH_AGAIN
        what, hint = recognize(bytes(data[:HEAD_BYTES])) or (f"{damage}: {error!s:.200}", advice)
        raise InvalidGraphError(f"{name} is {what}", hint=hint) from error
    return model


def _parse_text(data: memoryview) -> Any:
    from moco_py.reader.text import parse_text

    return parse_text(str(data, "utf-8-sig"), GraphDef())
