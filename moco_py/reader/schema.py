"""TensorFlow's protobuf messages, in a private pool so that they never clash with its own."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

DATA = Path(__file__).parent / "data"

_pool = descriptor_pool.DescriptorPool()


@functools.cache
def _load(schema: str) -> None:
    for file in descriptor_pb2.FileDescriptorSet.FromString((DATA / schema).read_bytes()).file:
        _pool.Add(file)


_load("schema.binpb")


def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"tensorflow.{name}"))


def container_class(name: str) -> Any:
    """A message of a SavedModel or a checkpoint, whose schema a frozen graph never loads."""
    _load("containers.binpb")
    return message_class(name)


def xla_class(name: str) -> Any:
    """A message that an XLA op holds in an attribute, such as its dimension numbers."""
    _load("xla.binpb")
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"xla.{name}"))


@functools.cache
def node_list_class(name: str, field: str) -> Any:
    """A new message that holds nothing but a repeated NodeDef."""
    file = descriptor_pb2.FileDescriptorProto(name=f"{name}.proto", package="tensorflow")
    node_def = _pool.FindMessageTypeByName("tensorflow.NodeDef")
    file.dependency.append(node_def.file.name)
    repeated = descriptor_pb2.FieldDescriptorProto.LABEL_REPEATED
    fields = file.message_type.add(name=name).field
    fields.add(name=field, number=1, label=repeated, type_name=f".{node_def.full_name}")
    _pool.Add(file)
    return message_class(name)


def enum_names(name: str) -> dict[int, str]:
    return {v.number: v.name for v in _pool.FindEnumTypeByName(f"tensorflow.{name}").values}


GraphDef = message_class("GraphDef")
AttrValue = message_class("AttrValue")
