"""AttrValue messages as plain Python values."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from canonical.errors import InvalidGraphError
from moco_py.reader import dtypes
from moco_py.reader.tensors import to_array

# In a function, an op that the registry lacks gets this attribute: the name of each port's result.
RESULT_NAMES = "_result_names"
# TensorFlow turns a conditional or loop with this attribute into Switch and Merge nodes.
IS_LOWERED = "_lower_using_switch_merge"


class FunctionName(NamedTuple):
    """A function of the graph's library, with the attributes that instantiate it."""

    name: str
    attrs: dict[str, Any]


class Parameter(NamedTuple):
    """Inside a function, the value of one of the function's own attributes."""

    name: str


def decode_shape(shape: Any) -> tuple[int, ...] | None:
    """None for an unknown rank, and −1 for an unknown size."""
    return None if shape.unknown_rank else tuple([max(dim.size, -1) for dim in shape.dim])


def _function(func: Any) -> FunctionName:
    return FunctionName(func.name, {key: decode(func.attr[key]) for key in sorted(func.attr)})


def _list(values: Any) -> tuple[Any, ...]:
    for field, items in values.ListFields():
        return tuple(items) if field.name == "i" else tuple(map(_DECODERS[field.name], items))
    return ()


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "s": lambda data: data.decode(errors="surrogateescape"),
    "i": int,
    "f": float,
    "b": bool,
    "type": dtypes.from_number,
    "shape": decode_shape,
    "tensor": to_array,
    "func": _function,
    "placeholder": Parameter,
    "list": _list,
}


def decode(value: Any) -> Any:
    field = value.WhichOneof("value")
    return _DECODERS[field](getattr(value, field)) if field else ()


_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "int": (int,),
    "float": (float,),
    "bool": (bool,),
    "type": (np.dtype,),
    "tensor": (np.ndarray, NoneType),
    "func": (FunctionName,),
}


def check_kinds(attrs: Mapping[str, Any], kinds: Mapping[str, str]) -> None:
    """For values that a function is given, which were decoded before their use was known."""
    for key, kind in kinds.items():
        if key in attrs and not _is_of_kind(attrs[key], kind):
            raise InvalidGraphError(f"the attribute '{key}' must be of type {kind}")


def _is_of_kind(attr: Any, kind: str) -> bool:
    if kind == "shape":
        return attr is None or _is_of_kind(attr, "list(int)")
    if kind.startswith("list("):
        return type(attr) is tuple and all(_is_of_kind(item, kind[5:-1]) for item in attr)
    return isinstance(attr, _PYTHON_TYPES.get(kind, object))
