"""TensorFlow's element types. Those that the canonical dialect lacks have only a name."""

from __future__ import annotations

import functools

from canonical.ir import DType, types
from canonical.ir.types import foreign_dtype
from moco_py.reader.schema import enum_names

UNKNOWN = foreign_dtype("unknown")
STRING = types.STRING
RESOURCE = foreign_dtype("resource")
# These agree with any dtype. A variable's handle stands for its value, whatever that holds.
WILDCARDS = (UNKNOWN, RESOURCE)

_CANONICAL = {
    "half": types.F16,
    "float": types.F32,
    "double": types.F64,
    "bool": types.BOOL,
    "string": STRING,
} | {dtype.name: dtype for dtype in types.DTYPES.values() if dtype.kind in "iu"}

# A reference to a tensor has the tensor's own type here.
_NAMES = {
    number: name.removeprefix("DT_").removesuffix("_REF").lower()
    for number, name in enum_names("DataType").items()
}
BY_NAME = {name: _CANONICAL.get(name, foreign_dtype(name)) for name in _NAMES.values()}
_BY_NUMBER = {number: BY_NAME[name] for number, name in _NAMES.items()}
BFLOAT16, VARIANT = BY_NAME["bfloat16"], BY_NAME["variant"]

_STORAGE = {BY_NAME[name]: _CANONICAL[name[1:]] for name in BY_NAME if name.startswith("q")}
_STORAGE[BFLOAT16] = types.F32


def from_number(number: int) -> DType:
    return _BY_NUMBER.get(number, UNKNOWN)


def to_number(dtype: DType) -> int:
    return min(number for number, known in _BY_NUMBER.items() if known == dtype)


def storage(dtype: DType) -> DType:
    """A quantized type's plain integer, and float32 for bfloat16; any other type itself."""
    return _STORAGE.get(dtype, dtype)


@functools.cache
def spoken(dtype: DType) -> str:
    if dtype == STRING:
        return "string"
    return dtype.names[0] if dtype.names else dtype.name
