"""For each op, what it asks of its inputs, given what is asked of its result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from canonical import RunError, ops
from canonical.ir import Array, Dim, Node, OpKind, Trait, Value
from canonical.ir.evaluate import run_kernel
from moco_py.verification.feeds.demand import Demand, Interval

# A threshold beyond this is a stand-in for infinity.
MAX_THRESHOLD = 1e6
# The elements of a larger tensor are not told apart.
MAX_TRACED_ELEMENTS = 1 << 18
_UNIT = Demand(span=Interval.of(-1, 1))


class Facts(Protocol):
    def constant(self, x: Value) -> Array | None:
        """The elements, if they follow from constants and the inputs' sizes."""

    def size(self, dim: Dim) -> int | None: ...

    def causes(self, x: Value) -> int:
        """The inputs whose elements can change it, as bits."""


Asked = Iterator[tuple[Value, Demand]]
Rule = Callable[[Facts, Node, Demand], Asked]
_RULES: dict[OpKind, Rule] = {}


def _rule(*kinds: OpKind) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def has_rule(op: OpKind) -> bool:
    return op in _RULES or Trait.MOVES in op.traits


def asked_by(facts: Facts, node: Node, demands: list[Demand]) -> Asked:
    """`demands` are those on the node's results."""
    if Trait.MOVES in node.op.traits:
        return _moved(node, demands)
    return _RULES.get(node.op, _unknown)(facts, node, demands[0])


def unit_shape(x: Value) -> tuple[int, ...]:
    return tuple(dim if isinstance(dim, int) else 1 for dim in x.shape)


def _unknown(facts: Facts, node: Node, demand: Demand) -> Asked:
    """Layers and activations are made for floats of about 1."""
    return ((x, _UNIT) for x in node.inputs if x.dtype.kind == "f")


# Moving elements


def _moved(node: Node, demands: list[Demand]) -> Asked:
    """Runs the op on the numbers of the elements, to see where each of them goes."""
    sources = node.inputs[:1] if node.op is ops.Gather else node.inputs
    shapes = list(map(unit_shape, sources))
    edges = np.cumsum([0, *map(math.prod, shapes)]).tolist()
    is_uniform = all(demand.is_uniform for demand in demands)
    takes_all = node.op not in (ops.Slice, ops.Split, ops.Gather)
    places = None if is_uniform and takes_all else _places(node, shapes, edges)
    total = Demand()
    for position, demand in enumerate(demands):
        moved = (
            demand.pooled() if places is None else _scattered(demand, places[position], edges[-1])
        )
        total = total.merged(moved)
    for x, shape, start, stop in zip(sources, shapes, edges, edges[1:], strict=False):
        yield x, total if places is None else _cut(total, slice(start, stop), shape)


def _places(node: Node, shapes: list[tuple[int, ...]], edges: list[int]) -> list[Array] | None:
    results = list(map(unit_shape, node.outputs))
    if max(edges[-1], *map(math.prod, results)) > MAX_TRACED_ELEMENTS:
        return None
    numbers = [np.arange(*edges[n : n + 2]).reshape(shape) for n, shape in enumerate(shapes)]
    if Trait.RESHAPES in node.op.traits:
        return [numbers[0].reshape(results[0])] if edges[-1] == math.prod(results[0]) else None
    others = [x.data for x in node.inputs[len(shapes) :] if x.data is not None]
    if node.has_runtime_sizes or len(shapes) + len(others) < len(node.inputs):
        return None
    types = [y.type._replace(dtype=numbers[0].dtype) for y in node.outputs]
    try:
        places = run_kernel(node.op, numbers + others, node.attrs, [], types)
    except RunError:
        return None
    return places if [one.shape for one in places] == results else None


def _scattered(demand: Demand, places: Array, count: int) -> Demand:
    def scatter(end: Array, combine: np.ufunc) -> Array:
        result = np.full(count, np.nan)
        with np.errstate(invalid="ignore"):
            combine.at(result, places.ravel(), np.broadcast_to(end, places.shape).ravel())
        return result

    return demand.regrouped(scatter)


def _cut(demand: Demand, part: slice, shape: tuple[int, ...]) -> Demand:
    return demand.regrouped(lambda end, _: end[part].reshape(shape))


@_rule(ops.Pad, ops.Unique, ops.ReduceMax, ops.ReduceMin, ops.ReduceMean, ops.MaxPool, ops.AvgPool)
@_rule(ops.Resize, ops.CropAndResize, ops.AsString)
def _mixed(facts: Facts, node: Node, demand: Demand) -> Asked:
    """The result lies between the least and the largest element."""
    is_exact = node.op in (ops.Pad, ops.Unique, ops.ReduceMax, ops.ReduceMin)
    yield node.inputs[0], demand.pooled() if is_exact else Demand(span=demand.pooled().span)


@_rule(ops.Select)
def _select(facts: Facts, node: Node, demand: Demand) -> Asked:
    """A condition on the same inputs may be there to keep them within the limits."""
    condition, *choices = node.inputs
    for x in choices:
        yield x, demand.unlimited() if facts.causes(x) & facts.causes(condition) else demand


# Reading at positions


def _positions(facts: Facts, table: Value, dims: list[Dim]) -> Demand:
    """With a count for each element of the last axis, or one for all."""
    sizes = np.squeeze([np.nan if (n := facts.size(dim)) is None else n for dim in dims])
    valid = Interval.of(0, sizes - 1)
    return Demand(valid, span=valid) if facts.causes(table) else Demand(valid, rows=valid)


@_rule(ops.Gather)
def _gather(facts: Facts, node: Node, demand: Demand) -> Asked:
    table, positions = node.inputs
    yield positions, _positions(facts, table, [table.shape[node["axis"]]])
    if facts.causes(table):
        yield from _moved(node, [demand])


@_rule(ops.GatherND, ops.ScatterND)
def _gather_nd(facts: Facts, node: Node, demand: Demand) -> Asked:
    table, positions, *updates = node.inputs
    depth = positions.shape[-1]
    assert isinstance(depth, int)
    asked = _positions(facts, table, list(table.shape[:depth]))
    yield positions, Demand(asked.limits, span=asked.limits) if updates else asked
    yield from ((x, demand.pooled()) for x in (table, *updates))


@_rule(ops.OneHot)
def _one_hot(facts: Facts, node: Node, demand: Demand) -> Asked:
    if depth := facts.size(node.output.shape[node["axis"]]):
        yield node.inputs[0], Demand(rows=Interval.of(0, depth - 1))


@_rule(ops.ReverseSequence)
def _reverse_sequence(facts: Facts, node: Node, demand: Demand) -> Asked:
    x, lengths = node.inputs
    yield x, demand.pooled()
    if steps := facts.size(x.shape[node["axis"]]):
        yield lengths, Demand(Interval.of(0, steps), span=Interval.of(0, steps))


@_rule(ops.Lookup)
def _lookup(facts: Facts, node: Node, demand: Demand) -> Asked:
    x, keys, _ = node.inputs
    yield x, Demand(keys=(keys,))


@_rule(ops.StringHash)
def _hash(facts: Facts, node: Node, demand: Demand) -> Asked:
    """Integers that are hashed as text must be many, to fall into every bucket."""
    yield node.inputs[0], Demand(span=Interval.of(0, MAX_THRESHOLD))


# Arithmetic


@_rule(ops.Cast)
def _cast(facts: Facts, node: Node, demand: Demand) -> Asked:
    x, to = node.inputs[0], node.output.dtype
    if to.kind == "b":
        yield x, Demand(points=(0,))
    elif x.dtype.kind == "f" and to.kind != "f":
        held = Interval.of(np.iinfo(to).min, np.iinfo(to).max)
        span = held if to.itemsize == 1 else Interval.of(0, 9)
        demand = demand._replace(span=demand.span.hull(span))
        yield x, demand.merged(Demand(held))
    else:
        yield x, demand


@_rule(ops.Floor, ops.Ceil, ops.Round, ops.Abs)
def _rounded(facts: Facts, node: Node, demand: Demand) -> Asked:
    yield node.inputs[0], demand


def _constant_and_other(facts: Facts, node: Node) -> tuple[Array, Value] | None:
    for fixed, other in (node.inputs[::-1], node.inputs):
        if fixed.dtype.kind in "iuf" and (array := facts.constant(fixed)) is not None:
            return (array.astype(float), other) if array.size else None
    return None


def _before_affine(demand: Demand, x: Value, scale: Array | float, shift: Array | float) -> Demand:
    """On x, given the demand on scale·x + shift."""
    divisor = np.where(scale == 0, np.nan, scale)

    def solved(interval: Interval) -> Interval:
        low, high = ((end - shift) / divisor for end in interval)
        return Interval(np.where(divisor > 0, low, high), np.where(divisor > 0, high, low))

    before = demand.mapped(solved)
    if x.dtype.kind == "f":  # No float is sure to land on a row's number any more.
        return Demand(before.limits, span=before.span.hull(before.rows))
    if np.size(scale) == np.size(shift) == 1:
        points = ((np.array(demand.points) - shift) / divisor).ravel()
        return before._replace(points=tuple(points[np.isfinite(points)].tolist()), keys=demand.keys)
    return before


@_rule(ops.Neg)
def _negated(facts: Facts, node: Node, demand: Demand) -> Asked:
    yield node.inputs[0], _before_affine(demand, node.inputs[0], -1, 0)


@_rule(ops.Add, ops.Sub)
def _sum(facts: Facts, node: Node, demand: Demand) -> Asked:
    if (found := _constant_and_other(facts, node)) is None:
        # Neither term may take all the room, if their sum picks a row.
        shared = demand.mapped(lambda one: Interval(one.low, np.floor(one.high / 2)))
        is_id = node.op is ops.Add and demand.rows.is_set
        yield from (
            (x, shared.unlimited() if is_id else Demand(span=demand.span)) for x in node.inputs
        )
        return
    constant, x = found
    if node.op is ops.Sub:
        sign = 1 if x is node.inputs[0] else -1
        yield x, _before_affine(demand, x, sign, -sign * constant)
        return
    if demand.rows.is_set and (starts := np.unique(constant)).size > 1:
        # Fields share one table, and each has the rows up to the next one's first.
        ends = np.append(starts[1:] - 1, np.nan)[np.searchsorted(starts, constant)]
        demand = demand._replace(rows=demand.rows.within(Interval(constant, ends)))
    yield x, _before_affine(demand, x, 1, constant)


@_rule(ops.Mul)
def _product(facts: Facts, node: Node, demand: Demand) -> Asked:
    if found := _constant_and_other(facts, node):
        yield found[1], _before_affine(demand, found[1], found[0], 0)
    elif demand.rows.is_set:  # Ids times a mask.
        for x in node.inputs:
            is_mask = (
                x.node is not None and x.node.op is ops.Cast and x.node.inputs[0].dtype == bool
            )
            yield x, Demand() if is_mask else demand.unlimited()
    else:
        yield from _unknown(facts, node, demand)


@_rule(ops.Div, ops.FloorDiv)
def _quotient(facts: Facts, node: Node, demand: Demand) -> Asked:
    x, divisor = node.inputs[0], facts.constant(node.inputs[1])
    if divisor is None or not divisor.size or not (divisor > 0).all():
        yield from _unknown(facts, node, demand)
    elif x.dtype.kind == "f":
        yield x, _before_affine(demand, x, 1 / divisor.astype(float), 0)
    else:
        yield (
            x,
            demand.mapped(lambda one: Interval(one.low * divisor, (one.high + 1) * divisor - 1)),
        )


@_rule(ops.FloorMod, ops.Rem)
def _remainder(facts: Facts, node: Node, demand: Demand) -> Asked:
    x, divisor = node.inputs[0], facts.constant(node.inputs[1])
    if divisor is None or not divisor.size:
        yield from _unknown(facts, node, demand)
        return
    period = np.abs(divisor.astype(float))
    rows = Interval.of(0, period - 1) if demand.rows.is_set else Interval()
    limits = Interval.of(0, np.nan) if node.op is ops.Rem and demand.limits.is_set else Interval()
    yield x, Demand(limits, rows, Interval.of(0, np.minimum(2 * period, MAX_THRESHOLD)))


# Thresholds


def _around(threshold: Array, x: Value) -> Demand:
    """Values on both sides."""
    threshold = np.where(np.abs(threshold) <= MAX_THRESHOLD, threshold, np.nan)
    if x.dtype.kind == "f":
        margin = np.abs(threshold) / 2
        return Demand(span=Interval(threshold - margin, threshold + margin))
    return Demand(span=Interval(np.minimum(threshold, 0), threshold))


def _before_clip(demand: Demand, x: Value, low: Array, high: Array) -> Demand:
    """A limit that the clip enforces is none for x."""
    least, most = demand.limits
    limits = Interval(np.where(low >= least, np.nan, least), np.where(high <= most, np.nan, most))
    rows = demand.rows.within(Interval(low, high)) if demand.rows.is_set else demand.rows
    rows = Interval(*(np.where(np.isnan(demand.rows.high), np.nan, end) for end in rows))
    return (
        demand._replace(limits=limits, rows=rows).merged(_around(low, x)).merged(_around(high, x))
    )


@_rule(ops.Clamp, ops.Relu)
def _clamp(facts: Facts, node: Node, demand: Demand) -> Asked:
    ends = (node["low"], node["high"]) if node.op is ops.Clamp else (0, np.nan)
    yield node.inputs[0], _before_clip(demand, node.inputs[0], *Interval.of(*ends))


@_rule(ops.Minimum, ops.Maximum)
def _extreme(facts: Facts, node: Node, demand: Demand) -> Asked:
    if (found := _constant_and_other(facts, node)) is None:
        yield from ((x, demand) for x in node.inputs)
        return
    bound, x = found
    ends = Interval(low=bound) if node.op is ops.Maximum else Interval(high=bound)
    yield x, _before_clip(demand, x, *ends)


@_rule(ops.Equal, ops.NotEqual, ops.Less, ops.LessEqual)
def _comparison(facts: Facts, node: Node, demand: Demand) -> Asked:
    if (found := _constant_and_other(facts, node)) is None:
        return
    thresholds, x = found
    points = np.unique(thresholds[np.abs(thresholds) <= MAX_THRESHOLD])
    is_order = node.op in (ops.Less, ops.LessEqual)
    if x.dtype.kind == "f":
        yield x, _around(thresholds, x)._replace(points=tuple(points.tolist()))
    elif points.size > 1:  # Such as the steps that a length is compared with.
        yield x, _around(thresholds + is_order, x)
    else:
        beside = (-1, 0, 1) if is_order else (0,)
        yield x, Demand(points=tuple(point + n for point in points.tolist() for n in beside))
