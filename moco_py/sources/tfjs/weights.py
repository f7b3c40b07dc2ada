"""The weights of a TF.js model. Those of a group lie end to end, and are then cut into shards."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from canonical.errors import InvalidGraphError, UnsupportedError
from canonical.ir import Array
from moco_py.reader.files import FETCH_AGAIN, part_data

_STORED_DTYPES = ("float32", "int32", "bool", "complex64", "float16", "uint8", "uint16")
_STRING_LENGTH_BYTES = 4


def read_weights(model: Path, manifest: Iterable[Any]) -> dict[str, Array]:
    weights = {}
    for group in manifest:
        shards = _Shards(model, group_paths(model, group))
        for entry in group["weights"]:
            weights[entry["name"]] = _read_weight(entry, shards)
        shards.check_finished()
    return weights


def group_paths(model: Path, group: Any) -> list[Path]:
    for name in group["paths"]:
        path = PureWindowsPath(name)  # Splits at both kinds of slash.
        if "\0" in name:
            raise ValueError(f"a shard has the name {name!r}")
        if path.anchor or ".." in path.parts:
            message = f"'{model}' names the shard '{name}', which is outside its folder"
            raise InvalidGraphError(message, hint="put the shards beside it, and name them so")
    paths = [model.parent / name for name in group["paths"]]
    if len(set(paths)) < len(paths):
        raise ValueError("it lists a shard twice")
    return paths


class _Shards:
    """The bytes of a group, taken in order. Only a weight that spans shards is copied."""

    def __init__(self, model: Path, paths: list[Path]) -> None:
        self._model = model
        self._left = deque(map(part_data, paths))
        self._sizes = dict(zip(paths, map(len, self._left), strict=True))

    def take(self, count: int) -> memoryview:
        parts = []
        while count:
            if not self._left:
                raise self._mismatch("fewer")
            parts.append(self._left[0][:count])
            self._left[0] = self._left[0][count:]
            if not self._left[0]:
                self._left.popleft()
            count -= len(parts[-1])
        return parts[0] if len(parts) == 1 else memoryview(b"".join(parts))

    def check_finished(self) -> None:
        if any(self._left):
            raise self._mismatch("more")

    def _mismatch(self, amount: str) -> InvalidGraphError:
        """All shards but the last are equally long, so the first odd one is to blame."""
        paths, usual = list(self._sizes), max(self._sizes.values(), default=0)
        odd = [path for path in paths[:-1] if self._sizes[path] != usual] or paths[-1:]
        where = f"'{odd[0]}' is truncated or damaged: " if odd else ""
        message = f"{where}the shards hold {amount} bytes than '{self._model}' lists"
        return InvalidGraphError(message, hint=FETCH_AGAIN)


def _read_weight(entry: Any, shards: _Shards) -> Array:
    if not all(_is_finite(size) and size == int(size) >= 0 for size in entry["shape"]):
        raise ValueError(f"the weight '{entry['name']}' has the shape {entry['shape']}")
    shape = list(map(int, entry["shape"]))  # To JavaScript, 3.0 is 3.
    if entry["dtype"] == "string":
        strings = [_read_string(shards) for _ in range(math.prod(shape))]
        return np.array(strings, object).reshape(shape)
    quantization = entry.get("quantization")
    stored = (quantization or entry)["dtype"]
    for name in (stored, entry["dtype"]):
        if name not in _STORED_DTYPES:
            raise UnsupportedError(f"the weight '{entry['name']}' has the unknown type '{name}'")
    data = shards.take(math.prod(shape) * np.dtype(stored).itemsize)
    array = np.frombuffer(data, stored).reshape(shape)
    if not quantization:
        return array
    if stored == "float16":
        return array.astype(entry["dtype"])
    for key in ("scale", "min"):
        if not _is_finite(quantization[key]):
            raise ValueError(f"the weight '{entry['name']}' has the {key} {quantization[key]!r}")
    # JavaScript computes in doubles, and rounds halves up.
    with np.errstate(all="ignore"):
        values = array * float(quantization["scale"]) + float(quantization["min"])
        rounded = np.floor(values + 0.5) if entry["dtype"] == "int32" else values
        return np.asarray(rounded).astype(entry["dtype"])


def _is_finite(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _read_string(shards: _Shards) -> bytes:
    return bytes(shards.take(int.from_bytes(shards.take(_STRING_LENGTH_BYTES), "little")))
