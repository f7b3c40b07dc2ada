"""Dissolves shape arithmetic, and keeps what is left of it out of the way of fusions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Hashable

from canonical import ops
from canonical.ir import Dim, Expr, Node, Size, Trait, Value
from canonical.ir.dims import Atom, may_wrap
from canonical.ir.types import I32
from canonical.rewrite import Pass, Phase, Rewriter, only_with

_CROSSED = (ops.Transpose, ops.Conv)

SimplifySizes = Pass(
    "SimplifySizes",
    "Reads each unknown size once, from a tensor that is needed anyway.",
    phases=[Phase.EDIT, Phase.RECOGNIZE, Phase.FOLD, Phase.RESTRUCTURE],
)


@SimplifySizes.sweep
@only_with(ops.SizeOf)
def simplify_sizes(b: Rewriter) -> None:
    """
    Before: (shape(y)[1]·4 + 2) // 4
    After:  shape(x)[1], where x has the same size as y

    Any integer arithmetic whose result is some tensor's size is replaced. The size is read from a
    graph input if possible, and otherwise from a tensor that no fusion is likely to absorb. A
    tensor that is needed only for its size is not computed if the sizes of the inputs give it.
    """
    if any(node.op is ops.SizeOf for node in b.graph.nodes):
        _SizeSweep(b).run()


class _SizeSweep:
    def __init__(self, b: Rewriter) -> None:
        self.b = b
        # For each unknown size, the first tensor that has it.
        self.holders: dict[Dim, Value] = {}
        # The first value with each symbolic contents.
        self.computed: dict[Hashable, Value] = {}

    def run(self) -> None:
        for x in self.b.graph.inputs:
            self.note_sizes(x)
        for node in self.b.graph.nodes:
            for value in list(node.outputs):
                self.visit(node, value)

    def note_sizes(self, x: Value) -> None:
        for dim in x.shape:
            if isinstance(dim, Expr) and not _is_alive(self.holders.get(dim)):
                self.holders[dim] = x

    def visit(self, node: Node, value: Value) -> None:
        if node.is_erased or not value.users:
            return
        self.note_sizes(value)
        dims = _symbolic_contents(node, value)
        if dims is None:
            return
        self.b.origin = node.origin
        key = value.dtype, value.shape, dims
        best = self.computed.get(key)
        if best is None or not _is_alive(best):
            is_scalar = value.dtype == I32 and not value.rank
            better = self.better_scalar(node, dims[0]) if is_scalar else None
            best = better or value
            self.computed[key] = best
        if best is not value:
            self.b.replace({value: best})

    def better_scalar(self, node: Node, dim: Dim) -> Value | None:
        """The same size read from a better tensor, or None if the node is as good as any."""
        holder = self.holders.get(dim)
        if holder is None or not _is_alive(holder):
            return None
        holder = _past_pointwise_readers(holder, dim)
        if holder.node is not None and not _data_readers(holder):
            from_inputs = self.from_inputs(dim) if node.op is ops.SizeOf else None
            return None if from_inputs is None else self.b.scalar(from_inputs)
        if node.op is ops.SizeOf and node.inputs[0] is holder:
            return None
        return self.b.scalar(self.b.size(holder, holder.shape.index(dim)))

    def from_inputs(self, dim: Dim) -> Size | None:
        """The size as arithmetic on the sizes of the graph's inputs."""
        if isinstance(dim, int):
            return dim
        terms = []
        for atoms, factor in dim.terms:
            sizes = [size for atom in atoms if (size := self.atom_from_inputs(atom)) is not None]
            if len(sizes) < len(atoms):
                return None
            terms.append(self.b.product([factor, *sizes]))
        return functools.reduce(operator.add, terms)

    def atom_from_inputs(self, atom: Atom) -> Size | None:
        if atom.numerator:
            numerator = self.from_inputs(Expr(atom.numerator))
            return None if numerator is None else numerator // atom.divisor
        dim = Expr((((atom,), 1),))
        holder = self.holders.get(dim)
        if holder is None or holder.node is not None:
            return None
        return self.b.size(holder, holder.shape.index(dim))


def _is_alive(value: Value | None) -> bool:
    return value is not None and (value.node is None or not value.node.is_erased)


def _symbolic_contents(node: Node, value: Value) -> tuple[Dim, ...] | None:
    if node.op is ops.SizeOf:
        dim = node.inputs[0].shape[node["axis"]]
        return (dim,) if isinstance(dim, Expr) else None
    if value.contents is None or not value.contents.dtype.hasobject:
        return None
    dims = tuple(value.contents.flat)
    # An i64 may have wrapped as an i32 before it was cast, unlike another with the same contents.
    if None in dims or (value.dtype != I32 and any(map(may_wrap, dims))):
        return None
    return dims


def _data_readers(x: Value) -> list[Node]:
    return [user for user in x.users if user.op is not ops.SizeOf]


def _past_pointwise_readers(x: Value, dim: Dim) -> Value:
    """The end of the run of biases, activations and reshapes that follows x and keeps `dim`."""
    while x.node is not None and len(readers := _data_readers(x)) == 1:
        (reader,) = readers
        traits = reader.op.traits
        if not (Trait.ELEMENTWISE in traits or Trait.RESHAPES in traits or reader.op in _CROSSED):
            break
        if any(other is not x and other.data is None for other in reader.operands):
            break
        if dim not in reader.output.shape:
            break
        x = reader.output
    return x
