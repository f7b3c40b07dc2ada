"""The stored values of variables, in either format of checkpoint."""

from __future__ import annotations

import functools
import glob
import math
import os
import weakref
from collections.abc import Hashable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from canonical.errors import InvalidGraphError
from canonical.ir import Array
from canonical.ir.mapping import MappedFile, files_behind
from moco_py.reader import dtypes
from moco_py.reader.files import FETCH_AGAIN, file_version, part_data
from moco_py.sources.variables.bundle import Bundle
from moco_py.sources.variables.slices import Slice, StoredTensor, slice_shape, whole

if TYPE_CHECKING:
    from moco_py.sources.variables.v1_format import V1Checkpoint

_V1_SHARDS = "-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9]"

# A value that is still in use is given out again, so that signatures share their weights.
_IN_USE: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()


class Checkpoint:
    """Opens a shard, and reads a tensor, only when a variable calls for it."""

    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix
        self.mapped_files: set[MappedFile] = set()
        open_file = functools.partial(_open_file, self.mapped_files)
        self._format: Bundle | V1Checkpoint
        if os.path.isfile(f"{prefix}.index") or not (paths := _v1_files(prefix)):
            self._format = Bundle(prefix, open_file)
            paths = [Path(f"{prefix}.index"), *filter(os.path.isfile, _beside(prefix, ".data-*"))]
        else:
            from moco_py.sources.variables import v1_format

            self._format = v1_format.V1Checkpoint(paths, open_file)
        self._version = frozenset(map(file_version, paths))
        self._find = functools.cache(self._format.find)

    def __contains__(self, key: str) -> bool:
        return key in self._format

    def find(self, key: str) -> StoredTensor:
        if key not in self:
            raise InvalidGraphError(f"'{self._prefix}' lacks '{key}'", hint=FETCH_AGAIN)
        return self._find(key)

    def read(
        self,
        variable: str,
        key: str,
        dtype: int,
        shape: tuple[int, ...] | None,
        part: Slice | None = None,
        reshaped: bool = False,
    ) -> Array:
        """The value under `key`, or a part of it, which must be of the variable's type."""
        stored = self.find(key)
        extents = whole(stored.shape) if part is None else part
        found = slice_shape(extents)
        if reshaped and shape and min(shape) >= 0 and math.prod(shape) == math.prod(found):
            found = shape
        wanted, given = dtypes.from_number(dtype), dtypes.from_number(stored.dtype)
        if wanted != given or len(extents) != len(stored.shape) or not _admits(shape, found):
            raise InvalidGraphError(
                f"the variable '{variable}' is {dtypes.spoken(wanted)}{list(shape or ())}, "
                f"but '{self._prefix}' holds {dtypes.spoken(given)}{list(stored.shape)} for it",
                hint="use the variables that were saved with this graph",
            )
        return self._memory(key, stored, extents).reshape(found)

    def read_table(self, *keys: str) -> tuple[Array, Array]:
        """A lookup table's keys and values, from the tensors with these two keys."""
        first, second = (self.read(key, key, self.find(key).dtype, None) for key in keys)
        return first, second

    def _memory(self, key: str, stored: StoredTensor, extents: Slice) -> Array:
        """The array that every view of the value keeps alive."""
        memory = _IN_USE.get((self._version, key, extents))
        if memory is None:
            if (array := stored.read(extents)) is None:
                message = f"'{self._prefix}' lacks a part of '{key}'"
                raise InvalidGraphError(message, hint=FETCH_AGAIN)
            memory = _owner(array)
            memory.flags.writeable = False
            _IN_USE[self._version, key, extents] = memory
        else:  # It may be a view of an earlier mapping.
            self.mapped_files |= files_behind([memory])
        return memory


def _owner(array: Array) -> Array:
    """An array of the same elements that is no view of another array."""
    base = array.base
    if not isinstance(base, np.ndarray):
        return array
    return base if (base.dtype, base.size) == (array.dtype, array.size) else array.copy()


def _admits(declared: tuple[int, ...] | None, shape: tuple[int, ...]) -> bool:
    if declared is None:
        return True
    pairs = zip(declared, shape, strict=False)
    return len(declared) == len(shape) and all(size in (-1, actual) for size, actual in pairs)


def _open_file(mapped_files: set[MappedFile], path: Path) -> memoryview:
    data = part_data(path)
    mapped_files |= files_behind([data])
    return data


def _beside(prefix: Path, pattern: str) -> list[Path]:
    return sorted(prefix.parent.glob(glob.escape(prefix.name) + pattern))


def _v1_files(prefix: Path) -> list[Path]:
    """All that there should be, going by the name of any one shard."""
    if os.path.isfile(prefix):
        return [prefix]
    count = max((int(shard.name[-5:]) for shard in _beside(prefix, _V1_SHARDS)), default=0)
    return [Path(f"{prefix}-{number:05}-of-{count:05}") for number in range(count)]
