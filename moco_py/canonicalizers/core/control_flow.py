"""Calls, conditionals and loops. The importer has put a region in place of each function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from canonical.builder import Builder
from canonical.errors import InvalidGraphError, UnsupportedError, require
from canonical.ir import Graph, Value, known
from canonical.ir.types import BOOL
from moco_py.importer.dialect import behind_identities, tf_name
from moco_py.importer.regions import CALLS, CASES, IFS, WHILES
from moco_py.lowering.region_arguments import CarriedValues, RetraceError
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import BlockedError, Bundle, Lowered, TFOp, tensors_of

# A loop that a While cannot hold is unrolled, if it ends within this many steps.
MAX_FORCED_STEPS = 256
# So is a short loop over constants alone, since its results may be axes or shapes.
MAX_CONSTANT_STEPS = 16
# Steps multiply with each level, so only the innermost loops count as short.
MAX_CONSTANT_DEPTH = 3


class _Unread(Bundle):
    """A result of a conditional that nothing reads."""

    def parts(self) -> Sequence[Value]:
        return ()


def _call(op: TFOp, region: Graph, arguments: Sequence[Lowered], count: int) -> list[Lowered]:
    if (len(region.inputs), len(region.outputs)) != (len(arguments), count):
        has = f"{len(region.inputs)} inputs and {len(region.outputs)} outputs"
        raise InvalidGraphError(f"calls a function with {has}, not {len(arguments)} and {count}")
    return op.caller.call(region, arguments)


@canonicalizer(*CALLS, ignores=["config", "config_proto", "executor_type"])
def call(b: Builder, op: TFOp) -> list[Lowered]:
    return _call(op, op["f"], op.arguments, len(op.node.outputs))


def _truth(b: Builder, x: Lowered) -> Value:
    """A scalar is true unless it is zero, and any other tensor unless it is empty."""
    if not isinstance(x, Value):
        raise UnsupportedError(f"tests {x.noun}")
    if not x.ranked:
        raise BlockedError([x])
    return b.less(0, b.scalar(b.count(x, range(x.rank)))) if x.rank else b.cast(x, BOOL)


@canonicalizer("ToBool")
def to_bool(b: Builder, op: TFOp) -> Value:
    return _truth(b, op.input(0))


@canonicalizer("Merge")
def merge(b: Builder, op: TFOp) -> Value:
    """The importer leaves only those that it cannot make an If of."""
    hint = "if a flag chooses between its inputs, give the flag's value with --fix"
    raise UnsupportedError("no Switch tells which of its inputs it gives", hint=hint)


@canonicalizer(*IFS, ignores=["output_shapes"])
def conditional(b: Builder, op: TFOp) -> list[Lowered]:
    condition = _truth(b, op.input(0))
    return _choose(b, op, [op["then_branch"], op["else_branch"]], lambda _: condition)


@canonicalizer(*CASES, ignores=["output_shapes"])
def case(b: Builder, op: TFOp) -> list[Lowered]:
    """An index out of range, on either side, takes the last branch."""
    index, branches = b.scalar(op.size(0)), op["branches"]
    require(branches, "has no branches")
    index = b.select(b.less(index, 0), len(branches), index)
    return _choose(b, op, branches, lambda limit: b.less(index, limit))


def _choose(
    b: Builder, op: TFOp, branches: Sequence[Graph], is_before: Callable[[int], Value]
) -> list[Lowered]:
    """Halves the branches with each If. `is_before(n)` says if one of the first n is taken."""
    count, carried = len(op.node.outputs), CarriedValues(b, op)

    def one_of(first: int, end: int) -> list[Value]:
        if end - first == 1:
            results = _call(op, branches[first], op.arguments[1:], count)
            return carried.flatten(
                {i: x for i, x in enumerate(results) if op.node.outputs[i].users}
            )
        middle = (first + end) // 2
        halves = functools.partial(one_of, first, middle), functools.partial(one_of, middle, end)
        return b.cond(is_before(middle), *halves)

    verdicts = [known(is_before(n)) for n in range(1, len(branches))]
    if all(verdict is not None for verdict in verdicts):
        return _call(op, branches[sum(not v for v in verdicts)], op.arguments[1:], count)
    while True:
        try:
            results = carried.restore(one_of(0, len(branches)))
            return [results.get(place, _Unread()) for place in range(count)]
        except RetraceError:
            carried.reopen()


@canonicalizer(*WHILES, ignores=["output_shapes", "parallel_iterations"])
def while_loop(b: Builder, op: TFOp) -> list[Lowered]:
    test, step = op["cond"], op["body"]

    def goes_on(values: Sequence[Lowered]) -> Value:
        return _truth(b, _call(op, test, values, 1)[0])

    def advance(values: Sequence[Lowered]) -> list[Lowered]:
        return _call(op, step, values, len(values))

    def unrolled(max_steps: int) -> list[Lowered] | None:
        values = op.arguments
        for taken in range(max_steps + 1):
            verdict = known(goes_on(values))
            if verdict is None or not verdict:
                return None if verdict is None else values
            values = advance(values) if taken < max_steps else values
        return None

    findings = op.caller.findings.of(op.node, tensors_of(op.arguments))
    if findings.is_unrolled and (forced := unrolled(MAX_FORCED_STEPS)):
        return forced
    if findings.is_unrolled is False:
        return _loop(b, op, goes_on, advance)

    is_constant = all(known(part) is not None for part in tensors_of(op.arguments))
    is_short = is_constant and not _nests_loops(step, MAX_CONSTANT_DEPTH)
    if settled := unrolled(MAX_CONSTANT_STEPS if is_short else 0):
        return settled
    findings.is_unrolled = False
    try:
        results = _loop(b, op, goes_on, advance)
    except UnsupportedError:  # A variable may change its rank, for one.
        if forced := unrolled(MAX_FORCED_STEPS):
            findings.is_unrolled = True
            return forced
        raise
    if _is_blocked(op, results):  # An op in the body may need the counter to be constant.
        forced = unrolled(MAX_FORCED_STEPS)
        if forced and not _is_blocked(op, forced):
            findings.is_unrolled = True
            return forced
    return results


def _nests_loops(region: Graph, depth: int) -> bool:
    """Whether the region holds loops that are nested this deep."""
    return not depth or any(
        _nests_loops(inner, depth - (tf_name(node) in WHILES))
        for node in region.nodes
        for inner in node.regions
    )


def _is_blocked(op: TFOp, results: Sequence[Lowered]) -> bool:
    read = [x for x, output in zip(results, op.node.outputs, strict=True) if output.users]
    return not all(part.ranked for part in tensors_of(read))


def _loop(
    b: Builder,
    op: TFOp,
    goes_on: Callable[[Sequence[Lowered]], Value],
    advance: Callable[[Sequence[Lowered]], list[Lowered]],
) -> list[Lowered]:
    step, carried = op["body"], CarriedValues(b, op)
    pairs = zip(step.inputs, step.outputs, op.arguments, strict=False)
    initial = {i: x for i, (old, new, x) in enumerate(pairs) if behind_identities(new) is not old}

    def arguments(state: Sequence[Value]) -> list[Lowered]:
        restored = carried.restore(state)
        return [restored.get(place, x) for place, x in enumerate(op.arguments)]

    def condition(*state: Value) -> Value:
        return goes_on(arguments(state))

    def body(*state: Value) -> list[Value]:
        results = advance(arguments(state))
        return carried.flatten({place: results[place] for place in initial})

    while True:
        try:
            state = carried.flatten(initial)
            return arguments(state and b.loop(condition, body, state, carried.findings.varying))
        except RetraceError:
            carried.reopen()
        except BlockedError as blocked:
            raise BlockedError([*blocked.values, *carried.blocked.values()]) from None
