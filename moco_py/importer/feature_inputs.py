"""Makes inputs of the dense features that a model parses, in the place of its Examples."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from canonical.ir import Dim, dims
from canonical.ir.strings import as_strings
from canonical.ir.types import I32, STRING
from moco_py.importer.examples import Feature
from moco_py.importer.index import NodeIndex
from moco_py.importer.reach import reachable
from moco_py.importer.regions import made
from moco_py.importer.specs import NodeSpec, Tensor
from moco_py.options.tensor_names import InputRequest


def with_features(
    index: NodeIndex,
    inputs: Sequence[InputRequest],
    outputs: Sequence[Tensor],
    fixed: Collection[Tensor],
) -> list[InputRequest]:
    """An input of Examples stays beside its features only if the outputs still need it."""
    given = {*(index.find(request.name, "input") for request in inputs), *fixed}
    parsers = index.needed_by(outputs, given)
    features = {t: f for t, f in index.features.items() if t.node in parsers and t not in given}
    after_parsing = index.needed_by(outputs, {*given, *features})

    expanded = []
    for request in inputs:
        source = index.find(request.name, "input")
        own = {t: feature for t, feature in features.items() if feature.serialized == source}
        for tensor, feature in own.items():
            shape = None
            if request.shape is not None and len(request.shape) == len(feature.batch):
                shape = (*request.shape, *(None for _ in feature.shape))
            expanded.append(InputRequest(str(tensor), shape))
        if not any(_stands_in(feature, after_parsing, outputs) for feature in own.values()):
            expanded.append(request)
    return expanded


def batch_size(index: NodeIndex, feature: Tensor) -> Dim:
    """The features of one input of Examples share it."""
    sources = list(dict.fromkeys(one.serialized for one in index.features.values()))
    number = sources.index(index.features[feature].serialized)
    return dims.named(f"batch_{number}" if number else "batch")


def count_examples_by_features(
    nodes: dict[str, NodeSpec],
    index: NodeIndex,
    inputs: Collection[Tensor],
    outputs: Sequence[Tensor],
) -> None:
    """Where a model takes its batch size from the Examples, gives it as many empty strings."""
    for tensor, feature in index.features.items():
        name = feature.serialized.node
        is_unfed = name in nodes and nodes[name].op == "Placeholder"
        if tensor in inputs and is_unfed and _stands_in(feature, nodes, outputs):
            shape = made(f"{name}:shape", "Shape", [tensor], out_type=I32)
            axis = made(f"{name}:axis", "Const", [], dtype=I32, value=np.zeros(1, I32))
            batch = made(f"{name}:batch", "Gather", [Tensor(shape.name), Tensor(axis.name)])
            empty = made(f"{name}:empty", "Const", [], dtype=STRING, value=as_strings(b""))
            filled = made(name, "Fill", [Tensor(batch.name), Tensor(empty.name)])
            nodes.update((spec.name, spec) for spec in (shape, axis, batch, empty, filled))


def _stands_in(feature: Feature, nodes: Mapping[str, NodeSpec], outputs: Sequence[Tensor]) -> bool:
    """Whether the nodes need nothing of the Examples but what the feature tells: their number."""
    copies: dict[str, list[str]] = {}
    for spec in nodes.values():
        if spec.op == "Identity" and spec.inputs:
            copies.setdefault(spec.inputs[0].node, []).append(spec.name)
    examples = set(map(Tensor, reachable([feature.serialized.node], copies)))
    readers = {spec.op for spec in nodes.values() if not examples.isdisjoint(spec.inputs)}
    harmless = {"Identity", "Shape", "Size"} if feature.batch and not feature.is_reshaped else set()
    return examples.isdisjoint(outputs) and readers <= harmless
