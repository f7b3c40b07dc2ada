"""Unrolls the loops that the file would not keep, so that their layers can be quantized."""

from __future__ import annotations

from canonical import ops
from canonical.analysis.unrolling import unrolled
from canonical.formats.onnx.backend import BACKEND
from canonical.ir import Graph, Node
from canonical.ops.linear import LAYERS
from canonical.passes.simplify.cse import ShareDuplicates
from canonical.rewrite import Knobs, Progress, Replacement, Rewriter
from canonical.rewrite.driver import run_passes
from canonical.targets import CANON, Target


def unroll_as_written(graph: Graph) -> set[Node]:
    """Gives the new nodes between the layers, whose errors would pile up in integers."""
    target = graph.target or CANON
    b, before = Rewriter(graph, Knobs(target=target.name)), list(graph.nodes)
    loops = [node for node in before if node.op is ops.While or issubclass(node.op, ops.Recurrent)]
    for node in loops:
        b.origin = node.origin
        if isinstance(steps := _steps(b, node, target), list):
            b.replace(dict(zip(node.outputs, steps, strict=True)))
        b.discard()
    if b.replaced:  # Each step has a copy of the weights.
        run_passes(graph, [ShareDuplicates], Knobs({ShareDuplicates.name: True}), Progress())
    return {node for node in set(graph.nodes).difference(before) if node.op not in LAYERS}


def _steps(b: Rewriter, node: Node, target: Target) -> Replacement:
    if node.op is ops.While:
        return None if target.has_loops else unrolled(b, node)
    if target.format != "onnx":
        return None
    backend, opset = BACKEND.for_target(target), BACKEND.default_opset(b.graph)
    return backend.adapt(b, node, opset) if backend.obstacle(node, opset) else None
