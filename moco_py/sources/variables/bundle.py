"""The tensor bundle: PREFIX.index says where in the PREFIX.data-* shards each tensor lies."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from canonical.errors import UnsupportedError
from canonical.ir import Array
from canonical.ir.memory import release_pages
from moco_py.reader import dtypes
from moco_py.reader.files import decoding
from moco_py.reader.schema import container_class
from moco_py.reader.tensors import to_array
from moco_py.reader.wire import read_varint
from moco_py.sources.variables import slices
from moco_py.sources.variables.slices import StoredTensor
from moco_py.sources.variables.table import Table, masked_crc32c

_Header = container_class("BundleHeaderProto")
_Entry = container_class("BundleEntryProto")
_CHECKSUM_BYTES = 4


class Bundle:
    """Checks the whole index at once, and a tensor when it is read."""

    def __init__(self, prefix: Path, open_file: Callable[[Path], memoryview]) -> None:
        self._prefix = prefix
        self._open_file = open_file
        self._index = Path(f"{prefix}.index")
        with decoding(self._index):
            self._entries = Table(open_file(self._index)).read_all()
            if b"" not in self._entries:
                raise DecodeError("it has no header")
            header = _Header.FromString(self._entries.pop(b""))
        if header.endianness != _Header.LITTLE:
            hint = "save the model again on a little-endian machine"
            raise UnsupportedError(f"'{self._index}' holds big-endian tensors", hint=hint)
        self._shard_count = header.num_shards
        self._shards: dict[int, tuple[Path, memoryview]] = {}

    def __contains__(self, key: str) -> bool:
        return key.encode() in self._entries

    def find(self, key: str) -> StoredTensor:
        with decoding(self._index):
            entry = _Entry.FromString(self._entries[key.encode()])
            shape = slices.read_shape(entry.shape)
            parts = {} if entry.slices else {slices.whole(shape): entry}
            for proto in entry.slices:
                extents = slices.read_slice(proto, shape)
                if (data := self._entries.get(slices.slice_key(key.encode(), proto))) is not None:
                    parts[extents] = _Entry.FromString(data)
        readers = {
            extents: functools.partial(self._read, key, part, entry.dtype, extents)
            for extents, part in parts.items()
        }
        return StoredTensor(entry.dtype, shape, readers)

    def _shard(self, number: int) -> tuple[Path, memoryview]:
        if number not in self._shards:
            path = Path(f"{self._prefix}.data-{number:05}-of-{self._shard_count:05}")
            self._shards[number] = path, self._open_file(path)
        return self._shards[number]

    def _read(self, key: str, entry: Any, dtype: int, extents: slices.Slice) -> Array:
        path, shard = self._shard(entry.shard_id)
        shape = slices.slice_shape(extents)
        with decoding(path):
            if min(entry.offset, entry.size) < 0 or entry.offset + entry.size > len(shard):
                raise DecodeError(f"it ends before '{key}' does")
            data = shard[entry.offset : entry.offset + entry.size]
            if math.prod(shape) and not data:
                raise DecodeError(f"'{key}' has no bytes")
            tensor, checked = slices.empty_tensor(dtype, shape), data
            if dtypes.from_number(dtype) == dtypes.STRING:
                tensor.string_val[:], checked = _split_strings(data, math.prod(shape))
                data = data[:0]
            array = to_array(tensor, data)
            if array is None:
                kind = dtypes.spoken(dtypes.from_number(dtype))
                raise UnsupportedError(f"'{key}' in '{path}' is a {kind}, which cannot be read")
            if masked_crc32c(checked) != entry.crc32c:
                raise DecodeError(f"'{key}' fails its checksum")
        release_pages(array)
        return array


def _split_strings(data: memoryview, count: int) -> tuple[list[bytes], memoryview]:
    """The strings, and what their checksum covers: the same bytes, with 32-bit lengths."""
    lengths, position = [], 0
    for _ in range(count):
        length, position = read_varint(data, position)
        lengths.append(length)
    if position + _CHECKSUM_BYTES + sum(lengths) != len(data):
        raise DecodeError("the lengths of its strings do not add up")
    checked = np.array(lengths).astype("<u4").tobytes() + data[position:]
    position += _CHECKSUM_BYTES
    strings = []
    for length in lengths:
        strings.append(bytes(data[position : position + length]))
        position += length
    return strings, memoryview(checked)
