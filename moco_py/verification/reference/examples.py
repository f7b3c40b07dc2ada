"""Serializes features, so that TensorFlow runs a model with its parser."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from canonical.errors import RunError
from canonical.ir import Array
from canonical.ir.strings import as_strings
from canonical.ir.types import STRING
from moco_py.importer.examples import Feature
from moco_py.importer.index import NodeIndex
from moco_py.sources.tensorflow_package import import_tensorflow


class Examples:
    """Stands for each input of Examples whose dense features are all among `inputs`."""

    def __init__(self, index: NodeIndex, inputs: Collection[str]) -> None:
        by_source: dict[str, dict[str, Feature]] = {}
        for tensor, feature in index.features.items():
            by_source.setdefault(str(feature.serialized), {})[str(tensor)] = feature
        self._features = {
            source: features
            for source, features in by_source.items()
            if source not in inputs and _can_serialize(features, inputs)
        }
        self._parsed = {name for features in self._features.values() for name in features}
        # What TensorFlow is fed in the place of `inputs`.
        self.fed = [*(name for name in inputs if name not in self._parsed), *self._features]

    def serialized(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        kept = {name: feed for name, feed in feeds.items() if name not in self._parsed}
        return kept | {name: _batch(features, feeds) for name, features in self._features.items()}


def _can_serialize(features: Mapping[str, Feature], inputs: Collection[str]) -> bool:
    """A key that is parsed twice is two inputs, which one Example cannot hold."""
    keys = {feature.key for feature in features.values()}
    return len(keys) == len(features) and all(name in inputs for name in features)


def _batch(features: Mapping[str, Feature], feeds: Mapping[str, Array]) -> Array:
    arrays = {feature.key: feeds[name] for name, feature in features.items()}
    if not any(feature.batch for feature in features.values()):
        return as_strings(_example(arrays))
    sizes = {len(array) for array in arrays.values()}
    if len(sizes) > 1:
        raise RunError(f"the features must have one batch size, not {sorted(sizes)}")
    rows = [{key: array[n : n + 1] for key, array in arrays.items()} for n in range(sizes.pop())]
    return np.array(list(map(_example, rows)), STRING)


def _example(arrays: Mapping[str, Array]) -> Any:
    example = import_tensorflow("to verify a conversion").train.Example()
    for key, array in arrays.items():
        kind = {"f": "float_list", "i": "int64_list"}.get(array.dtype.kind, "bytes_list")
        getattr(example.features.feature[key], kind).value.extend(array.ravel().tolist())
    return example.SerializeToString()
