"""Every way in which a TensorProto stores its values."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from canonical.errors import InvalidGraphError, UnsupportedError
from canonical.ir import Array, DType
from canonical.ir.strings import unpacked
from canonical.ir.types import F16, F32, U16, U32
from moco_py.reader import dtypes
from moco_py.reader.schema import message_class
from moco_py.reader.wire import read_varint

# One repeated value takes no memory, but a short list that is padded does.
MAX_ELEMENTS = 2**31 - 1
MAX_PADDED_ELEMENTS = 2**26
MAX_AXES = 32

_FIELDS = {
    "float32": "float_val",
    "float64": "double_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "bool": "bool_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
    "float16": "half_val",
    "bfloat16": "half_val",
    "string": "string_val",
} | dict.fromkeys(("int8", "int16", "int32", "uint8", "uint16"), "int_val")


def to_array(tensor: Any, content: memoryview | None = None) -> Array | None:
    """The values, read-only, or None for a type that has none, such as a resource.

    `content` stands for a tensor_content that was left in the file. Quantized types come as plain
    integers, bfloat16 as float32, and strings as objects.
    """
    name, stored = _storage(tensor.dtype)
    if stored is None:
        return None
    shape = _shape(tensor.tensor_shape.SerializeToString())
    count = math.prod(shape)
    data = tensor.tensor_content if content is None else content
    if len(data) and name == "string":
        flat = _encoded_strings(memoryview(data), count)
    elif len(data):
        if len(data) != count * stored.itemsize:
            raise InvalidGraphError(f"{len(data)} bytes do not make a {name} constant {[*shape]}")
        flat = np.frombuffer(data, stored)
    else:
        flat = _listed(getattr(tensor, _FIELDS[name]), name, stored)[:count]
    if name == "bfloat16":
        flat = (flat.astype(U32) << 16).view(F32)
    return _filled(flat, shape)


@functools.cache
def _storage(number: int) -> tuple[str, DType | None]:
    """The name of a DataType's elements, and the dtype of their bytes if they have any."""
    dtype = dtypes.from_number(number)
    name = dtypes.spoken(dtype if dtype == dtypes.BFLOAT16 else dtypes.storage(dtype))
    stored = {"bfloat16": "uint16", "string": "object"}.get(name, name)
    return name, np.dtype(stored) if name in _FIELDS else None


@functools.lru_cache(maxsize=1024)
def _shape(message: bytes) -> tuple[int, ...]:
    """A graph repeats a few shapes many times, and reading one is slower than serializing it."""
    shape = [dim.size for dim in message_class("TensorShapeProto").FromString(message).dim]
    if min(shape, default=0) < 0 or len(shape) > MAX_AXES:
        raise InvalidGraphError(f"a constant cannot have the shape {shape}")
    if math.prod(filter(None, shape)) > MAX_ELEMENTS:
        raise UnsupportedError(f"a constant of shape {shape} has over {MAX_ELEMENTS:,} elements")
    return tuple(shape)


def _encoded_strings(data: memoryview, count: int) -> Array:
    """Every length as a varint, and then every string."""
    lengths, position = [], 0
    try:
        for _ in range(count):
            length, position = read_varint(data, position)
            lengths.append(length)
        return unpacked(np.array(lengths, U32).tobytes() + data[position:], [count])
    except (DecodeError, IndexError, OverflowError, ValueError) as error:
        raise InvalidGraphError(f"{len(data)} bytes do not make {count} strings") from error


def _listed(values: Any, name: str, stored: DType) -> Array:
    if name == "string":
        return np.array(list(values) or [b""], object)
    if name.startswith("complex"):
        return np.array(values[: len(values) // 2 * 2], np.finfo(stored).dtype).view(stored)
    if name == "float16":
        return np.array(values).astype(U16).view(F16)
    return np.array(values, stored) if stored.itemsize >= 4 else np.array(values).astype(stored)


def _filled(flat: Array, shape: tuple[int, ...]) -> Array:
    """A list that is too short goes on with its last value, and an empty one with zeros."""
    count = math.prod(shape)
    if len(flat) < count and len(flat) <= 1:
        return np.broadcast_to(flat if len(flat) else np.zeros(1, flat.dtype), count).reshape(shape)
    if len(flat) < count:
        if count > MAX_PADDED_ELEMENTS:
            raise UnsupportedError(
                f"{len(flat)} values would be padded to over {MAX_PADDED_ELEMENTS:,} elements"
            )
        flat = np.pad(flat, (0, count - len(flat)), "edge")
    if flat.flags.writeable:
        flat.setflags(write=False)
    return flat if flat.shape == shape else flat.reshape(shape)
