"""What `--mean`, `--std` and `--uint8_input` make a model do to an input before all else."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from canonical.ir import Array, Dim, DType, TensorType

MIN_IMAGE_RANK = 3


class Preprocessing(NamedTuple):
    """(raw − mean)/std, in the dtype that the original model takes."""

    mean: Array
    std: Array
    dtype: DType

    def normalize(self, raw: Array) -> Array:
        return np.asarray((raw - self.mean) / self.std, self.dtype)

    def raw(self, normalized: Array) -> Array:
        return np.asarray(normalized * self.std + self.mean, self.dtype)


def noted_preprocessing(
    notes: Mapping[str, str], name: str, type: TensorType
) -> Preprocessing | None:
    """For the input that has this name in the original model, and this type in the edited one."""
    mean, std, dtype = (
        json.loads(notes.get(key, "{}")).get(name) for key in ("mean", "std", "uint8_input")
    )
    if not (mean or std or dtype):
        return None
    shift, divisor = along_channels(mean or [0], type.shape), along_channels(std or [1], type.shape)
    assert shift is not None and divisor is not None
    return Preprocessing(shift, divisor, np.dtype(dtype or type.dtype))


def along_channels(numbers: Sequence[float], shape: Sequence[Dim]) -> Array | None:
    """The numbers, shaped to broadcast along the last axis if they fit it, or else the second."""
    array = np.array(numbers, float)
    if array.size == 1:
        return array.reshape(())
    if shape and shape[-1] == array.size:
        return array
    if len(shape) >= MIN_IMAGE_RANK and shape[1] == array.size:
        return array.reshape(-1, *[1] * (len(shape) - 2))
    return None
