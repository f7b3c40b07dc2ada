"""Gives a shape to each input of a suggestion that has none, so that the flag can be pasted."""

from __future__ import annotations

from collections.abc import Mapping

from canonical import ops
from canonical.ir import Dim, Graph, TensorType, Value, dims
from moco_py.hints.flags import Flags, request_for
from moco_py.hints.trials import Trials
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface, with_named_sizes
from moco_py.importer.specs import Tensor
from moco_py.input_shapes import HIGHEST_RANK_TRIED, lower_part

# With a batch axis.
RANK_OF_VECTORS = 2


def with_shapes(
    trials: Trials, flags: Flags, new_inputs: Mapping[Tensor, Value]
) -> tuple[Flags, frozenset[Tensor]]:
    """Also gives the inputs whose rank is a guess, since the graph admits several.

    The `new_inputs` of a cut have the shapes that were inferred, to which the weights may add.
    """
    index, interface = trials.opened(flags)
    if interface.features:  # The flags may name them by their keys, or all by their Examples.
        flags = flags._replace(inputs=flags.with_named_ends(interface).inputs)
    shapeless = [Tensor.parse(one.name) for one in flags.inputs or () if one.shape is None]
    unsettled = {*shapeless, *new_inputs}
    if not unsettled:
        return flags, frozenset()
    unranked = [tensor for tensor in shapeless if not interface.inputs[tensor].ranked]
    usual = max(RANK_OF_VECTORS, *(len(type.shape) for type in interface.inputs.values()))
    preferred = {tensor: _likely_rank(new_inputs.get(tensor)) or usual for tensor in unranked}
    ranks, guessed = _best_ranks(trials, index, interface, preferred) if unranked else ({}, [])
    interface = _with_ranks(interface, ranks)

    sizes = _sizes_that_weights_need(lower_part(index, interface).graph)
    inputs = []
    for one in flags.inputs or ():
        tensor = Tensor.parse(one.name)
        type = interface.inputs[tensor]
        type = type._replace(shape=tuple(sizes.get(size, size) for size in type.shape))
        inputs.append(request_for(one.name, type) if tensor in unsettled else one)
    return flags._replace(inputs=inputs), frozenset(guessed)


def _likely_rank(value: Value | None) -> int | None:
    """Most ops on floats give a result with as many axes as their first input has."""
    if value is None or value.node is None or value.node.regions or not value.node.inputs:
        return None
    first = value.node.inputs[0]
    return first.rank if first.ranked and first.dtype.kind == "f" else None


def _with_ranks(interface: Interface, ranks: Mapping[Tensor, int]) -> Interface:
    inputs = dict(interface.inputs)
    for tensor, rank in ranks.items():
        inputs[tensor] = TensorType(inputs[tensor].dtype, dims.from_sizes((-1,) * rank))
    return interface._replace(inputs=with_named_sizes(inputs))


def _best_ranks(
    trials: Trials, index: NodeIndex, interface: Interface, preferred: dict[Tensor, int]
) -> tuple[dict[Tensor, int], list[Tensor]]:
    """The ranks with which the most nodes convert, and the inputs for which others do as well."""

    def unconverted(ranks: Mapping[Tensor, int]) -> int:
        trials.check_time()
        graph = lower_part(index, _with_ranks(interface, ranks)).graph
        return sum(node.op.is_foreign for node in graph.all_nodes())

    every_rank = range(HIGHEST_RANK_TRIED + 1)
    ranks = preferred
    if len(preferred) > 1:  # Inputs that meet in one op may convert only if all of them fit.
        alike = (dict.fromkeys(preferred, rank) for rank in every_rank)
        ranks = min([preferred, *alike], key=unconverted)
    guessed = []
    for tensor in preferred:
        counts = [unconverted(ranks | {tensor: rank}) for rank in every_rank]
        best = [rank for rank in every_rank if counts[rank] == min(counts)]
        ranks = ranks | {tensor: min(best, key=lambda rank: abs(rank - ranks[tensor]))}
        if len(best) > 1:
            guessed.append(tensor)
    return ranks, guessed


def _sizes_that_weights_need(graph: Graph) -> dict[Dim, Dim]:
    """The channels that a filter takes, and the depth of a matrix product."""
    sizes: dict[Dim, Dim] = {}
    for node in graph.nodes:
        if node.op is ops.Conv and node["groups"] == 1:
            size, needed = node.inputs[0].shape[-1], node.inputs[1].shape[-2]
        elif node.op is ops.MatMul:
            size = node.inputs[0].shape[-2 if node["transpose_x"] else -1]
            needed = node.inputs[1].shape[-1 if node["transpose_y"] else -2]
        else:
            continue
        if not isinstance(size, int):
            sizes.setdefault(size, needed)
    return sizes
