"""Element types, tensor types, and the checks that type rules share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from canonical.errors import InvalidGraphError
from canonical.ir.dims import Dim, Shape, format_dim, may_equal, unknown

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, DType]

BOOL: DType = np.dtype("bool")
F16: DType = np.dtype("float16")
F32: DType = np.dtype("float32")
F64: DType = np.dtype("float64")
I8: DType = np.dtype("int8")
I16: DType = np.dtype("int16")
I32: DType = np.dtype("int32")
I64: DType = np.dtype("int64")
U8: DType = np.dtype("uint8")
U16: DType = np.dtype("uint16")
U32: DType = np.dtype("uint32")
U64: DType = np.dtype("uint64")
# Each element is a `bytes` object. See `canonical.ir.strings`.
STRING: DType = np.dtype("object")

DTYPES = {"bool": BOOL} | {
    f"{dtype.kind}{dtype.itemsize * 8}": dtype
    for dtype in (F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64)
}
DTYPES_WITH_STRING = DTYPES | {"string": STRING}
_DTYPE_NAMES = {dtype: name for name, dtype in DTYPES_WITH_STRING.items()}

# Families of element types, as strings of NumPy kinds.
FLOATS = "f"
INTEGERS = "iu"
NUMBERS = "fiu"
BITS = "biu"
NUMBERS_AND_BOOL = "bfiu"
STRINGS = "O"
ANY = "bfiuO"


def foreign_dtype(name: str) -> DType:
    """An element type of another dialect, such as TensorFlow's variant. It has only a name."""
    return np.dtype([(name, "V0")])


def dtype_name(dtype: DType) -> str:
    return f"tf.{dtype.names[0]}" if dtype.names else _DTYPE_NAMES[dtype]


class TensorType(NamedTuple):
    """A dtype and a shape. Only a value of the TF dialect can lack a rank."""

    dtype: DType
    shape: Shape
    ranked: bool = True

    def __str__(self) -> str:
        return self.text()

    def text(self, number: Callable[[int], int] | None = None) -> str:
        return dtype_name(self.dtype) + (format_shape(self.shape, number) if self.ranked else "[*]")

    def admits(self, other: TensorType) -> bool:
        """Whether one tensor could have both types."""
        return self.dtype == other.dtype and shapes_may_equal(self.shape, other.shape)


def format_shape(shape: Sequence[Dim], number: Callable[[int], int] | None = None) -> str:
    return f"[{','.join([format_dim(dim, number) for dim in shape])}]"


def static_shape(shape: Sequence[Any]) -> tuple[int, ...] | None:
    """The sizes as integers, if all are known."""
    for dim in shape:
        if type(dim) is not int:
            return None
    return tuple(shape)


def shapes_may_equal(a: Sequence[Dim], b: Sequence[Dim]) -> bool:
    return a == b or (len(a) == len(b) and all(map(may_equal, a, b)))


def merge_shapes(a: Sequence[Dim], b: Sequence[Dim]) -> Shape:
    """All that is known of two shapes that must be equal. Between unknowns, `a` wins."""
    a, b = tuple(a), tuple(b)
    if a == b:
        return a
    if not shapes_may_equal(a, b):
        raise InvalidGraphError(f"shapes {format_shape(a)} and {format_shape(b)} must be equal")
    return tuple([m if isinstance(m, int) else n for n, m in zip(a, b, strict=True)])


def broadcast_shapes(a: Shape, b: Shape) -> Shape:
    if not b or a[-len(b) :] == b:
        return a
    rank = max(len(a), len(b))
    result: list[Dim] = []
    for m, n in zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True):
        if m == n or n == 1:
            result.append(m)
        elif m == 1:
            result.append(n)
        elif not may_equal(m, n):
            raise InvalidGraphError(
                f"shapes {format_shape(a)} and {format_shape(b)} do not broadcast"
            )
        else:  # An unknown size may turn out to be 1.
            result.append(_known_or_new(m, n))
    return tuple(result)


def _known_or_new(m: Dim, n: Dim) -> Dim:
    if isinstance(m, int):
        return m
    return n if isinstance(n, int) else unknown()


def normalize_axis(axis: int, rank: int) -> int:
    """An axis counted from the front."""
    if not -rank <= axis < rank:
        raise InvalidGraphError(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank


def with_dim(shape: Shape, axis: int, dim: Dim) -> Shape:
    return (*shape[:axis], dim, *shape[axis + 1 :])


def is_splat(array: Array) -> bool:
    """Whether the array is one stored element, repeated."""
    if array.size <= 1 or 0 not in array.strides:
        return array.size == 1
    return all(not step or n == 1 for step, n in zip(array.strides, array.shape, strict=True))


def compact(array: Array) -> Array:
    """Undoes np.broadcast_to: each axis that only repeats its data gets size 1."""
    if 0 not in array.strides:
        return array
    return array[..., *(slice(None) if step else slice(1) for step in array.strides)]


def lowest(dtype: DType) -> Any:
    """The lowest value of a dtype: −inf for floats."""
    if dtype.kind == "f":
        return -np.inf
    return False if dtype == BOOL else np.iinfo(dtype).min


def highest(dtype: DType) -> Any:
    """The highest value of a dtype: inf for floats."""
    if dtype.kind == "f":
        return np.inf
    return True if dtype == BOOL else np.iinfo(dtype).max
