"""Chooses the sizes that a graph's inputs leave unknown."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from canonical import Builder, Error, Graph, ops
from canonical.ir import Array, Dim, Node, TensorType, Trait, Value
from canonical.ir.dims import Atom, Expr

Sizes = dict[Dim, int]
Types = Mapping[str, TensorType]

# Unknown sizes take the first that the graph admits. The two rows give two different samples.
_BATCHES = ((1, 2, 4), (3, 2, 4))
_LENGTHS = ((32, 64, 128, 256, 8, 3, 1), (37, 48, 96, 192, 320, 12, 4, 2))
# A try applies the type rule of every node. The search may take the larger of these two.
MIN_TRIES, MAX_NODES_TRIED = 48, 100_000


def admitted_sizes(graph: Graph, variant: int) -> Sizes:
    """Sizes are tried for many unknowns at once, and for halves of them where that fails."""
    usual = _usual_sizes(graph, variant)
    firsts = {dim: options[0] for dim, options in usual.items()}
    if not usual or admits(graph, firsts):
        return firsts
    own = sorted({n for x in graph.values() for n in x.shape if isinstance(n, int) and n})
    alike: dict[tuple[int, ...], list[Dim]] = {}
    for dim, options in usual.items():
        alike.setdefault(options, []).append(dim)
    sizes: Sizes = {}
    pending = list(reversed(alike.values()))
    tries = max(MIN_TRIES, MAX_NODES_TRIED // (len(graph.nodes) + len(graph.inputs)))
    while pending and tries > 0:
        dims = pending.pop()
        for size in dict.fromkeys([*usual[dims[0]], *own]):
            tries -= 1
            if admits(graph, tried := sizes | dict.fromkeys(dims, size)):
                sizes = tried
                break
        else:
            half = len(dims) // 2
            pending += [dims[half:], dims[:half]] if half else []
    return firsts | sizes


def _usual_sizes(graph: Graph, variant: int) -> dict[Dim, tuple[int, ...]]:
    lengths, batches = _LENGTHS[variant], batch_dims(graph)
    usual: dict[Dim, tuple[int, ...]] = {}
    for x in graph.inputs:
        for axis, dim in enumerate(x.shape):
            if not isinstance(dim, int) and dim not in usual:
                is_batch = dim in batches and not axis
                usual[dim] = _BATCHES[variant] + lengths * (x.rank == 1) if is_batch else lengths
    return usual


def batch_dims(graph: Graph) -> set[Dim]:
    """A vector is a sequence, unless another input has a batch: then it is likely a feature."""
    open_ended = [x for x in graph.inputs if x.rank and not isinstance(x.shape[0], int)]
    return {x.shape[0] for x in open_ended} if any(x.rank > 1 for x in open_ended) else set()


def admits(graph: Graph, sizes: Mapping[Dim, int]) -> bool:
    """Whether the type rules hold at these sizes, without emptying an output."""
    b = Builder(folds=False)
    try:
        outputs = b.inline(graph, [b.graph.add_input(_sized(x, sizes)) for x in graph.inputs])
    except Error:
        return False
    return all(
        0 in old.shape or 0 not in new.shape
        for old, new in zip(graph.outputs, outputs, strict=True)
    )


def types_at(graph: Graph, sizes: Mapping[Dim, int]) -> dict[str, TensorType]:
    """Of the inputs that are no state."""
    return {name: _sized(x, sizes) for name, x in graph.ends().inputs.items()}


def types_of(feeds: Mapping[str, Array]) -> dict[str, TensorType]:
    return {name: TensorType(x.dtype, x.shape) for name, x in feeds.items()}


def _sized(x: Value, sizes: Mapping[Dim, int]) -> TensorType:
    return TensorType(x.dtype, tuple(sizes.get(dim, dim) for dim in x.shape))


def sizes_in(graph: Graph, types: Types) -> Sizes:
    """What inputs of these types make of the graph's unknowns."""
    return {
        dim: size
        for name, x in zip(graph.input_names, graph.inputs, strict=True)
        if name in types
        for dim, size in zip(x.shape, types[name].shape, strict=False)
        if not isinstance(dim, int) and isinstance(size, int)
    }


def size_at(dim: Dim, sizes: Mapping[Dim, int]) -> int | None:
    """None if it does not follow from the inputs' sizes."""
    if isinstance(dim, int):
        return dim

    def of_atom(atom: Atom) -> int | None:
        if not atom.numerator:
            return sizes.get(Expr((((atom,), 1),)))
        numerator = size_at(Expr(atom.numerator), sizes)
        return None if numerator is None else numerator // atom.divisor

    total = 0
    for atoms, factor in dim.terms:
        known = [size for size in map(of_atom, atoms) if size is not None]
        if len(known) < len(atoms):
            return None
        total += factor * math.prod(known)
    return total


def table_lengths(graph: Graph) -> Sizes:
    """For each unknown length that says how many rows of a table are read, all of its rows.

    Such is the length of a sequence that gets position embeddings.
    """
    unknowns = {dim for x in graph.inputs for dim in x.shape if not isinstance(dim, int)}
    lengths: Sizes = {}
    for node in graph.nodes:
        for dim, rows in _rows_read(node):
            if dim in unknowns and isinstance(rows, int):
                lengths[dim] = min(rows, lengths.get(dim, rows))
    return lengths


def _rows_read(node: Node) -> Sequence[tuple[Dim | None, Dim]]:
    if node.op not in (ops.Slice, ops.Gather) or node.inputs[0].data is None:
        return ()
    table = node.inputs[0]
    if node.op is ops.Slice:
        stops = [x.contents if isinstance(x, Value) else None for x in node["stops"]]
        pairs = zip(stops, table.shape, strict=True)
        return [(stop.item(), rows) for stop, rows in pairs if stop is not None]
    source = node.inputs[1].node
    while source and (source.op is ops.Cast or Trait.MOVES in source.op.traits):
        source = source.inputs[0].node
    is_counted = source is not None and source.op is ops.Iota
    return [(source.output.shape[0], table.shape[node["axis"]])] if source and is_counted else ()
