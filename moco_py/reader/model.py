"""Reads a model, whatever holds it."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError, Message

from canonical.errors import Error, InvalidGraphError
from moco_py.reader.schema import GraphDef

Source = str | os.PathLike[str] | bytes | Message

# A binary GraphDef marks each node's op with one of these bytes; text never holds them.
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x1f]")


class Model(NamedTuple):
    graph_def: Any
    # By node name, the tensor_content of each large Const, which `graph_def` then lacks.
    contents: dict[str, memoryview]


def read_model(source: Source) -> Model:
    if isinstance(source, Message):
        return _parse(source.SerializeToString(), "the GraphDef")
    if isinstance(source, bytes):
        return _parse(source, "the GraphDef")
    try:
        return _parse(Path(source).read_bytes(), f"'{source}'")
    except OSError as error:
        raise Error(f"cannot read '{source}': {error.strerror}") from error


def _parse(data: bytes, name: str) -> Model:
    from google.protobuf import text_format

    try:
        if _CONTROL_BYTES.search(data, 0, 4096):
            return Model(GraphDef.FromString(data), {})
        return Model(text_format.Parse(data.decode("utf-8-sig"), GraphDef()), {})
    except (DecodeError, UnicodeDecodeError, text_format.ParseError) as error:
        raise InvalidGraphError(f"{name} is not a GraphDef: {error}") from error
