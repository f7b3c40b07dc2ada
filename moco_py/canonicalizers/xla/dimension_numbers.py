"""Reads the message in which an XLA op says what each axis of its operands is for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from google.protobuf.message import DecodeError

from canonical.errors import InvalidGraphError, UnsupportedError, require
from canonical.ir import Value
from moco_py.lowering.tf_op import TFOp
from moco_py.reader.schema import xla_class


def dimension_numbers(op: TFOp, message_name: str) -> Any:
    data = op["dimension_numbers"].encode(errors="surrogateescape")
    try:
        numbers = xla_class(message_name).FromString(data)
    except DecodeError as error:
        raise InvalidGraphError(f"its dimension_numbers are no {message_name}") from error
    size = numbers.ByteSize()
    numbers.DiscardUnknownFields()
    if numbers.ByteSize() != size:
        raise UnsupportedError("its dimension_numbers have a field that we do not know")
    return numbers


def check_named_axes(rank: int, named: Sequence[int]) -> None:
    is_valid = len(set(named)) == len(named) and set(named) <= set(range(rank))
    require(is_valid, f"its dimension_numbers name the axes {list(named)} at rank {rank}")


def other_axes(rank: int, named: Sequence[int]) -> list[int]:
    """The axes that the dimension numbers leave out."""
    check_named_axes(rank, named)
    return [axis for axis in range(rank) if axis not in named]


def check_names_every_axis(x: Value, named: Sequence[int]) -> None:
    require(not other_axes(x.rank, named), f"its dimension_numbers leave out an axis of {x.type}")
