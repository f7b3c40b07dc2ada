"""Builds a graph again in other element types, by a rule for each op."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError
from canonical.ir import Array, DType, Graph, Node, OpKind, Trait, Value
from canonical.ir.copy import copy_node
from canonical.ir.types import BOOL, F32, F64, I32, compact, dtype_name, highest, lowest

PrecisionRule: TypeAlias = Callable[["Retyping", Node], Value | Sequence[Value]]

RULES: dict[OpKind, PrecisionRule] = {}

# Beside the ops that move elements, those whose results are among the values that they read.
_SELECTING = (
    *(ops.Select, ops.Maximum, ops.Minimum, ops.Relu, ops.Clamp, ops.MaxPool, ops.Pad, ops.TopK),
    *(ops.Gather, ops.GatherND, ops.OneHot, ops.ReverseSequence, ops.Unique, ops.Resize),
    *(ops.SpaceToBatch, ops.If, ops.While),
)
_COMPARING = (ops.Maximum, ops.Minimum, ops.Less, ops.LessEqual)


def precision_rule(*kinds: OpKind) -> Callable[[PrecisionRule], PrecisionRule]:
    """Sets how these ops are retyped, in place of any earlier rule.

    A rule is called for a node that reads or gives a type being changed. It builds the node's
    results with `retyping.b`; one in another type is cast where it is read.
    """

    def register(rule: PrecisionRule) -> PrecisionRule:
        RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def only_selects(node: Node) -> bool:
    return Trait.MOVES in node.op.traits or node.op in _SELECTING


class Retyping:
    """Changes one graph in place. The nodes in `kept` compute as before, between casts.

    With `changes_interface`, the inputs and outputs change too, and so do the regions.
    """

    def __init__(
        self,
        graph: Graph,
        types: Mapping[DType, DType],
        kept: Collection[Node] = (),
        changes_interface: bool = True,
    ) -> None:
        self.b = Builder(graph, folds=False)
        self.types = types
        self._kept = kept
        self._changes_interface = changes_interface
        # Each old value in the dtypes that it has been made in, the first being how it is computed.
        self._forms: dict[Value, dict[DType, Value]] = {}
        self._count = 0

    def new_dtype(self, value: Value) -> DType:
        return self.types.get(value.dtype, value.dtype)

    def read(self, value: Value, dtype: DType | None = None) -> Value:
        """A value of the old graph in the new one, by default in its new dtype."""
        dtype = self.new_dtype(value) if dtype is None else dtype
        forms = self._forms.setdefault(value, {})
        if dtype not in forms:
            if value.data is None:
                forms[dtype] = self.b.cast(self.as_computed(value), dtype)
            else:
                forms[dtype] = self._constant(value, dtype)
        return forms[dtype]

    def as_computed(self, value: Value) -> Value:
        """A value of the old graph in the new one, before any cast."""
        if value.data is not None:
            return self.read(value, value.dtype)
        return next(iter(self._forms[value].values()))

    def rebuilt(self, node: Node, *inputs: Value, **changes: object) -> list[Value]:
        """The node on these leading inputs, and on the others in their new types."""
        b = self.b
        attrs = node.attributes
        for name in node.op.sizes:
            sizes = attrs[name] if isinstance(attrs[name], tuple) else (attrs[name],)
            new = tuple(self.read(n, I32) if isinstance(n, Value) else n for n in sizes)
            attrs[name] = new if isinstance(attrs[name], tuple) else new[0]
        if "dtype" in attrs:
            attrs["dtype"] = self.types.get(attrs["dtype"], attrs["dtype"])
        others = map(self.read, node.inputs[len(inputs) :])
        return b.emit_all(node.op, *inputs, *others, **attrs | changes)

    def unchanged(self, node: Node) -> list[Value]:
        """The node in its old types."""
        operands = [self.read(x, x.dtype) for x in node.operands]
        copy = copy_node(self.b.graph, node, operands, node.attrs)
        for old, new in zip(node.outputs, copy.outputs, strict=True):
            new.contents, new.data = old.contents, old.data
        return copy.outputs

    def wrapped(self, y: Value, dtype: DType) -> Value:
        """y as it would be had it been computed in a narrower, unsigned `dtype`."""
        is_widened = dtype.kind == "u" and y.dtype.itemsize > dtype.itemsize
        return y % (highest(dtype) + 1) if is_widened else y

    def region(self, graph: Graph, verdict: bool = False) -> None:
        """Retypes a region. With `verdict` its result stays bool, as a loop's condition must."""
        self._count += Retyping(graph, self.types).run(keeps_outputs=verdict)

    def run(self, keeps_outputs: bool = False) -> int:
        """Gives the number of nodes and inputs that changed."""
        b, graph = self.b, self.b.graph
        nodes, inputs, outputs = graph.nodes, graph.inputs, graph.outputs
        graph.inputs = []
        for x in inputs:
            dtype = self.new_dtype(x) if self._changes_interface else x.dtype
            self._forms[x] = {dtype: graph.add_input(x.type._replace(dtype=dtype))}
            self._count += dtype != x.dtype
        for node in nodes:
            if node.op is not ops.Const:
                b.origin = node.origin
                for old, new in zip(node.outputs, self._retyped(node), strict=True):
                    self._forms[old] = {new.dtype: b.assume(new, old.shape)}
        changes = self._changes_interface and not keeps_outputs
        graph.set_outputs([self.read(y, None if changes else y.dtype) for y in outputs])
        return self._count

    def _retyped(self, node: Node) -> Sequence[Value]:
        is_affected = any(x.dtype in self.types for x in (*node.inputs, *node.outputs))
        needs_change = self._changes_interface if node.op.regions else is_affected
        if node in self._kept or not needs_change:
            return self.unchanged(node)
        self._count += is_affected
        results = RULES.get(node.op, _by_default)(self, node)
        return [results] if isinstance(results, Value) else results

    def _constant(self, value: Value, dtype: DType) -> Value:
        assert value.node is not None and value.data is not None
        data = compact(value.data)
        if dtype.kind in "iu" and not np.can_cast(data.dtype, dtype):
            data = _saturated(value, dtype)
        elif (data.dtype, dtype) == (F64, F32):
            data = _kept_from_zero(_saturated(value, dtype))
        origin, self.b.origin = self.b.origin, value.node.origin
        result = self.b.const(np.broadcast_to(data.astype(dtype, copy=False), value.data.shape))
        self.b.origin = origin
        return result


def _saturated(value: Value, dtype: DType) -> Array:
    """The constant clipped to a narrower type, if that keeps its meaning.

    It does for a bound in a comparison, and for the lowest or highest number of the old type.
    """
    assert value.node is not None and value.data is not None
    data = compact(value.data)
    old, new = (np.finfo(one) if one.kind == "f" else np.iinfo(one) for one in (data.dtype, dtype))
    is_finite = np.isfinite(data)
    fitted = np.where(is_finite, np.clip(data, max(new.min, old.min), new.max), data)
    is_extreme = (data == old.min) | (data == old.max)
    lost = data[(fitted != data) & is_finite & ~is_extreme]
    if lost.size and any(user.op not in _COMPARING for user in value.users):
        raise UnsupportedError(
            f"the constant '{value.node.name}' holds {lost[0]}, which {dtype_name(dtype)} cannot",
            hint=f"leave {dtype_name(data.dtype)} out of --convert_precision",
        )
    return fitted


def _kept_from_zero(numbers: Array | float) -> Array:
    """Raises what float32 would lose, since it may be all that guards a division or a logarithm."""
    smallest = float(np.finfo(F32).tiny)
    return np.where(np.abs(numbers) < smallest, np.sign(numbers) * smallest, numbers)


def _by_default(retyping: Retyping, node: Node) -> list[Value]:
    results = retyping.rebuilt(node)
    if only_selects(node):
        return results
    return [retyping.wrapped(y, old.dtype) for y, old in zip(results, node.outputs, strict=True)]


@precision_rule(ops.Custom, ops.FakeQuant, ops.Quantize, ops.Dequantize, ops.UnpackSigns)
@precision_rule(ops.DetectionPostProcess)
def _with_fixed_types(retyping: Retyping, node: Node) -> list[Value]:
    return retyping.unchanged(node)


@precision_rule(ops.StringHash)
def _hash(retyping: Retyping, node: Node) -> Value:
    hint = "leave i64 out of --convert_precision"
    raise UnsupportedError(f"the hash '{node.name}' needs all its 64 bits", hint=hint)


@precision_rule(ops.Cast, ops.Widen)
def _cast(retyping: Retyping, node: Node) -> Value | list[Value]:
    x, dtype = node.inputs[0], retyping.new_dtype(node.output)
    if node.op is ops.Widen and x.dtype != dtype:
        return retyping.b.emit(ops.Widen, retyping.read(x, x.dtype), dtype=dtype)
    source = retyping.as_computed(x)
    if node.output.dtype == BOOL:
        return retyping.b.cast(source, BOOL)
    y = retyping.b.cast(source, dtype)
    return y if np.can_cast(x.dtype, node.output.dtype) else retyping.wrapped(y, node.output.dtype)


@precision_rule(ops.Clamp)
def _clamp(retyping: Retyping, node: Node) -> list[Value]:
    dtype = retyping.new_dtype(node.output)
    bounds = {end: min(max(node[end], lowest(dtype)), highest(dtype)) for end in ("low", "high")}
    if dtype.kind == "f":
        with np.errstate(over="ignore"):  # A bound beyond the new type becomes infinite.
            bounds = {end: float(dtype.type(bound)) for end, bound in bounds.items()}
    return retyping.rebuilt(node, **bounds)


@precision_rule(ops.Normalize, ops.L2Normalize)
def _normalization(retyping: Retyping, node: Node) -> list[Value]:
    return retyping.rebuilt(node, epsilon=float(_kept_from_zero(node["epsilon"])))


@precision_rule(ops.Select, ops.If)
def _choice(retyping: Retyping, node: Node) -> list[Value]:
    for region in node.regions:
        retyping.region(region)
    return retyping.rebuilt(node, retyping.read(node.inputs[0], BOOL))


@precision_rule(ops.While)
def _loop(retyping: Retyping, node: Node) -> list[Value]:
    retyping.region(node["condition"], verdict=True)
    retyping.region(node["body"])
    return retyping.rebuilt(node)


@precision_rule(ops.And, ops.Or, ops.Xor, ops.Not, ops.ReduceAny, ops.ReduceAll)
def _logic(retyping: Retyping, node: Node) -> Value | list[Value]:
    """On 0 and 1, logic is minima and maxima, for which every target has kernels."""
    if node.output.dtype != BOOL:
        return _by_default(retyping, node)
    b, (x, *others) = retyping.b, map(retyping.read, node.inputs)
    if node.op is ops.Not:
        return 1 - x
    if others:
        low, high = b.minimum(x, *others), b.maximum(x, *others)
        if node.op is ops.Xor:
            return high - low
        return low if node.op is ops.And else high
    y = b.emit(ops.ReduceMax if node.op is ops.ReduceAny else ops.ReduceMin, x, **node.attrs)
    may_be_empty = not all(isinstance(x.shape[a], int) and x.shape[a] for a in node["axes"])
    return b.emit(ops.Clamp, y, low=0, high=1) if may_be_empty else y
