"""Removes the unused arguments and results of Ifs and Whiles, with what computes them."""

from __future__ import annotations

from collections.abc import Sequence

from canonical import ops
from canonical.ir import Graph, Node, Value
from canonical.ir.evaluate import SHORT
from canonical.ir.strings import elements_key
from canonical.rewrite import EVERY_PHASE, Pass, Rewriter

RemoveDeadNodes = Pass(
    "RemoveDeadNodes",
    "Drops the loop variables, branch results and region inputs that nothing needs.",
    phases=EVERY_PHASE,
    aliases=("RemoveDeadNode",),
)


@RemoveDeadNodes.rule(ops.While)
def trim_loop(b: Rewriter, loop: Node) -> dict[Value, Value] | None:
    """
    Before: a loop with the variables (used, unused, unchanged)
    After:  a loop with the variable (used)

    The body reads the unchanged value from outside the loop.
    """
    condition, body = loop["condition"], loop["body"]
    changing = [
        place
        for place, result in enumerate(body.outputs)
        if result is not body.inputs[place] and not _are_same(result, loop.inputs[place])
    ]
    # A variable is needed if its final value or the condition reads it, or if a needed one does.
    wanted = [body.outputs[place] for place in changing if loop.outputs[place].users]
    read = _inputs_read(condition, condition.outputs, {})
    wanted += [body.outputs[place] for place in changing if place in read]
    read |= _inputs_read(body, wanted, {place: body.outputs[place] for place in changing})
    state = [place for place in changing if place in read or loop.outputs[place].users]
    invariants = sorted(read.difference(changing))
    if len(state) == len(body.outputs) and _are_tidy(loop.inputs, invariants, len(state)):
        return None

    replacements = dict(zip(loop.outputs, loop.inputs, strict=False))
    if any(loop.outputs[place].users for place in state):
        body.set_outputs([body.outputs[place] for place in state])
        inputs = _keep_inputs(b, loop.regions, loop.inputs, state, invariants)
        results = b.emit_all(ops.While, *inputs, **loop.attrs)
        replacements |= {loop.outputs[p]: x for p, x in zip(state, results, strict=True)}
    return {old: new for old, new in replacements.items() if old.users}


@RemoveDeadNodes.rule(ops.If)
def trim_conditional(b: Rewriter, node: Node) -> dict[Value, Value] | None:
    """
    Before: a, unused, y = cond(p, f, g)
    After:  a = cond(p, f, g)

    Unused arguments go too. A result such as y, which both branches pass on unchanged, is taken
    from outside.
    """
    condition, *arguments = node.inputs
    replacements, kept = {}, []
    for place, output in enumerate(node.outputs):
        then, otherwise = (_outside(region, place, arguments) for region in node.regions)
        if output.users and _are_same(then, otherwise):
            replacements[output] = b.local(then)
        elif output.users:
            kept.append(place)
    results = {region: [region.outputs[place] for place in kept] for region in node.regions}
    read = sorted({p for region in results for p in _inputs_read(region, results[region], {})})
    if len(kept) == len(node.outputs) and _are_tidy(arguments, read, 0):
        return None

    if kept:
        for region, outputs in results.items():
            region.set_outputs(outputs)
        inputs = _keep_inputs(b, node.regions, arguments, [], read)
        built = b.emit_all(ops.If, condition, *inputs, **node.attrs)
        replacements |= {node.outputs[p]: x for p, x in zip(kept, built, strict=True)}
    return replacements


def _outside(region: Graph, place: int, arguments: Sequence[Value]) -> Value:
    """A result of the region; or, if it only passes an argument on, that argument."""
    result = region.outputs[place]
    return result if result.node else arguments[region.inputs.index(result)]


def _are_same(x: Value, y: Value) -> bool:
    if x.data is None or y.data is None or x.type != y.type or x.data.size > SHORT:
        return x is y
    return elements_key(x.data) == elements_key(y.data)


def _inputs_read(region: Graph, values: Sequence[Value], feedback: dict[int, Value]) -> set[int]:
    """The places of the inputs that `values` need. One in `feedback` needs that value too."""
    places = {value: place for place, value in enumerate(region.inputs)}
    read: set[int] = set()
    seen: set[Node] = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        if value.node is None and (place := places[value]) not in read:
            read.add(place)
            if place in feedback:
                pending.append(feedback[place])
        elif value.node is not None and value.node not in seen:
            seen.add(value.node)
            pending += value.node.operands
    return read


def _are_tidy(arguments: Sequence[Value], read: Sequence[int], first: int) -> bool:
    """Whether each argument from `first` on is read, passed once, and not a constant."""
    distinct = {arguments[place] for place in read if arguments[place].data is None}
    return len(distinct) == len(arguments) - first


def _keep_inputs(
    b: Rewriter,
    regions: Sequence[Graph],
    arguments: Sequence[Value],
    state: Sequence[int],
    invariants: Sequence[int],
) -> list[Value]:
    """Cuts the regions down to these inputs, and gives their arguments. Constants move inside."""
    places: dict[Value, int] = {}
    for place in invariants:
        if arguments[place].data is None:
            places.setdefault(arguments[place], place)
    kept = [*state, *places.values()]
    for region in regions:
        inner, old = Rewriter(region, b.knobs), region.inputs
        replacements = {}
        for place in invariants:
            if old[place].users:
                x = arguments[place]
                replacements[old[place]] = old[places[x]] if x in places else inner.const(x.data)
        inner.replace(replacements)
        region.inputs = [old[place] for place in kept]
    return [arguments[place] for place in kept]
