"""Checks the attributes that a file gives an op against the annotations of the op's kernel.

A type rule looks only at what shapes the result, so `alpha="a"` would otherwise fail much later.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from canonical.ir import Value
from canonical.ir.op import OpKind

Check = Callable[[Any], bool]

_SCALARS: dict[Any, Check] = {
    bool: lambda attr: isinstance(attr, int),
    int: lambda attr: isinstance(attr, Value) or _is_integer(attr),
    float: lambda attr: isinstance(attr, float) or _is_integer(attr),
    str: lambda attr: isinstance(attr, str),
    np.dtype: lambda attr: isinstance(attr, np.dtype),
    NoneType: lambda attr: attr is None,
}


def check_attributes(op: OpKind, attrs: Mapping[str, Any]) -> None:
    """Raises ValueError."""
    for key, fits in _checks(getattr(op, "run", None)).items():
        if key in attrs and not fits(attrs[key]):
            raise ValueError(f"the attribute '{key}' of {op.name} has the wrong type")


@functools.cache
def _checks(kernel: Any) -> dict[str, Check]:
    """Nothing holds a plug-in's op to its annotations."""
    if not inspect.isfunction(kernel) or not kernel.__module__.startswith("canonical.ops."):
        return {}
    hints, parameters = get_type_hints(kernel), inspect.signature(kernel).parameters.values()
    return {x.name: _check_for(hints[x.name]) for x in parameters if x.kind is x.KEYWORD_ONLY}


def _check_for(hint: Any) -> Check:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return lambda attr: isinstance(attr, str) and attr in arguments
    if origin in (Union, UnionType):
        choices = list(map(_check_for, arguments))
        return lambda attr: any(fits(attr) for fits in choices)
    if origin is tuple:  # Each of ours holds items of one type.
        fits = _check_for(arguments[0])
        return lambda attr: isinstance(attr, tuple) and all(map(fits, attr))
    return _SCALARS.get(origin or hint, lambda _: True)


def _is_integer(attr: Any) -> bool:
    return type(attr) is int and attr.bit_length() <= 64
