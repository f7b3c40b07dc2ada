"""The features that a model parses from serialized Examples, which become its inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from canonical.errors import Error, require
from canonical.ir import Array
from canonical.ir.types import STRING
from moco_py.importer.specs import NodeSpec, Tensor, read_node
from moco_py.reader.attributes import decode_shape
from moco_py.reader.tensors import to_array

PARSERS = ("ParseExampleV2", "ParseExample", "ParseSingleExample")
# A sparse feature has its indices, its values and its shape, and a ragged one values and splits.
SPARSE_PARTS, RAGGED_PARTS = 3, 2
# The note of a graph that has, by an input's tensor, the key after which it is to be named.
FEATURES_NOTE = "features"


class Feature(NamedTuple):
    """A dense feature of the Examples that a Placeholder is fed."""

    key: str
    serialized: Tensor
    # Empty for a single Example. As in `shape`, an unknown size is −1.
    batch: tuple[int, ...]
    shape: tuple[int, ...]
    # Whether the Placeholder may have another shape than `batch`.
    is_reshaped: bool


class Port(NamedTuple):
    """What one output of a parser is part of."""

    kind: str
    key: str


def parser_ports(op: str, attrs: Mapping[str, Any], constant: Callable[[int], Array]) -> list[Port]:
    """`constant` gives the parser's input at a position."""

    def keys(*positions: int) -> list[str]:
        arrays = list(map(constant, positions))
        require(all(array.dtype == STRING for array in arrays), "its keys must be strings")
        return [key.decode(errors="replace") for array in arrays for key in array.flat]

    ragged = []
    if op == "ParseSingleExample":
        sparse, dense = list(attrs["sparse_keys"]), list(attrs["dense_keys"])
    elif op == "ParseExample":
        first_dense = 2 + attrs["Nsparse"]
        sparse = keys(*range(2, first_dense))
        dense = keys(*range(first_dense, first_dense + attrs["Ndense"]))
    else:
        sparse, dense, ragged = keys(2), keys(3), keys(4)
    return [
        *(Port("sparse", key) for key in sparse * SPARSE_PARTS),
        *(Port("dense", key) for key in dense),
        *(Port("ragged", key) for key in ragged * RAGGED_PARTS),
    ]


def dense_features(node_defs: Mapping[str, Any]) -> dict[Tensor, Feature]:
    """By the tensor that a parser gives for each."""
    features: dict[Tensor, Feature] = {}
    for node_def in node_defs.values():
        if node_def.op in PARSERS:
            try:
                features |= _features_of(read_node(node_def), node_defs)
            except (Error, LookupError, ValueError):  # It is refused if an output needs it.
                continue
    return features


def _features_of(parser: NodeSpec, node_defs: Mapping[str, Any]) -> dict[Tensor, Feature]:
    source = _source(parser.inputs[0], node_defs)
    shaped = source
    if source.op == "Reshape":
        source = _source(Tensor.parse(source.input[0]), node_defs)
    if source.op != "Placeholder":
        return {}
    if shaped is source:
        batch = decode_shape(source.attr["shape"].shape) if "shape" in source.attr else None
    else:
        batch = tuple(_constant(Tensor.parse(shaped.input[1]), node_defs).ravel().tolist())
    if parser.op == "ParseSingleExample":
        batch = ()
    elif batch is None or (parser.op == "ParseExample" and not batch):
        batch = _implied_batch(node_defs[parser.inputs[0].node])

    ports = parser_ports(parser.op, parser.attrs, lambda n: _constant(parser.inputs[n], node_defs))
    dense = {Tensor(parser.name, n): p.key for n, p in enumerate(ports) if p.kind == "dense"}
    return {
        tensor: Feature(key, Tensor(source.name), batch, shape, shaped is not source)
        for (tensor, key), shape in zip(dense.items(), parser.attrs["dense_shapes"], strict=True)
        if shape is not None
    }


def _implied_batch(node_def: Any) -> tuple[int, ...]:
    """Where the rank is unknown, tf.io.parse_single_example asserts that it is 0."""
    return () if any("SerializedIsScalar" in source for source in node_def.input) else (-1,)


def _source(tensor: Tensor, node_defs: Mapping[str, Any]) -> Any:
    """The node before any Identities."""
    node_def, seen = node_defs[tensor.node], set()
    while node_def.op == "Identity" and node_def.name not in seen:
        seen.add(node_def.name)
        node_def = node_defs[Tensor.parse(node_def.input[0]).node]
    return node_def


def _constant(tensor: Tensor, node_defs: Mapping[str, Any]) -> Array:
    source = _source(tensor, node_defs)
    array = to_array(source.attr["value"].tensor) if source.op == "Const" else None
    if array is None:
        raise LookupError(tensor)
    return array
