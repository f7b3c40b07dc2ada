"""TensorFlow's protobuf messages, in a private pool so that they never clash with its own."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

DATA = Path(__file__).parent / "data"

_pool = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString((DATA / "schema.binpb").read_bytes()).file:
    _pool.Add(_file)


def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"tensorflow.{name}"))


def enum_names(name: str) -> dict[int, str]:
    return {v.number: v.name for v in _pool.FindEnumTypeByName(f"tensorflow.{name}").values}


GraphDef = message_class("GraphDef")
