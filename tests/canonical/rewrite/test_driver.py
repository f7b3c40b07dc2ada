import numpy as np
import pytest

import canonical
from canonical import Builder, Knobs, Progress, ops
from canonical.ir import dims
from canonical.ir.types import F32
from canonical.rewrite import only_with
from canonical.rewrite.driver import Driver
from tests.support.harness import op_counts


def rewrite(graph, **rules):
    progress = Progress()
    Driver([(name, [op], rule) for name, (op, rule) in rules.items()], [], Knobs(), progress).run(
        graph
    )
    canonical.verify(graph)
    return progress.rewrites


def chain(*kinds):
    b = Builder()
    x = b.input("x", F32, [2])
    for number, kind in enumerate(kinds):
        b.origin = f"n{number}"
        x = b.emit(kind, x)
    return b.finish({"y": x})


def cancel_negations(b, node):
    inner = node.inputs[0].produced_only_for_me(ops.Neg)
    return inner and inner.inputs[0]


def test_rules_reach_a_fixed_point_on_a_chain_too_deep_for_recursion():
    graph = chain(*[ops.Neg] * 5001)
    assert rewrite(graph, Cancel=(ops.Neg, cancel_negations)) == {"Cancel": 2500}
    assert op_counts(graph) == {"Neg": 1}


def test_a_graph_output_counts_as_a_reader():
    graph = chain(ops.Neg, ops.Neg)
    graph.set_outputs([node.output for node in graph.nodes], ["a", "b"])
    assert rewrite(graph, Cancel=(ops.Neg, cancel_negations)) == {}


def test_rules_run_inside_regions():
    b = Builder()
    x, flag = b.input("x", F32, [2]), b.input("flag", "bool", [])
    graph = b.finish({"y": b.cond(flag, lambda: [b.emit(ops.Neg, -x)], lambda: [-x])[0]})
    rewrite(graph, Cancel=(ops.Neg, cancel_negations))
    assert op_counts(graph) == {"If": 1, "Neg": 1}


def test_what_a_rule_builds_in_vain_leaves_no_trace():
    graph = chain(ops.Exp)
    rewrite(graph, Dither=(ops.Exp, lambda b, node: (node.inputs[0] * 2 + 1) and None))
    assert graph.inputs[0].only_user is graph.nodes[0]


def test_a_fused_node_lists_every_origin():
    def fuse(b, node):
        return b.emit(ops.Tanh, node.inputs[0].node.inputs[0])

    graph = chain(ops.Abs, ops.Exp, ops.Log)
    rewrite(graph, Fuse=(ops.Log, fuse))
    assert [node.origins for node in graph.nodes] == [["n0"], ["n1", "n2"]]


def test_a_replacement_of_another_type_is_a_bug():
    with pytest.raises(AssertionError, match="cannot replace"):
        rewrite(chain(ops.Exp), Wrong=(ops.Exp, lambda b, node: b.const(np.zeros(3, F32))))


def test_rules_that_undo_each_other_are_named():
    there = ops.Sin, lambda b, node: b.emit(ops.Cos, *node.inputs)
    back = ops.Cos, lambda b, node: b.emit(ops.Sin, *node.inputs)
    with pytest.raises(RuntimeError, match="undo each other: Back, There"):
        rewrite(chain(ops.Sin), There=there, Back=back)


def test_sizes_that_a_rewrite_makes_known_reach_the_nodes_after_it():
    b = Builder()
    x = b.input("x", F32, [dims.named("n")])
    graph = b.finish({"y": b.concat([b.emit(ops.Exp, x)] * 2, 0)})
    rewrite(graph, Known=(ops.Exp, lambda b, node: b.const(np.ones(3, F32))))
    assert graph.outputs[0].shape == (6,)


def test_obstacles_that_come_from_one_node_are_listed_once():
    b = Builder()
    b.origin = ("hash",)
    graph = b.finish({"y": b.emit(ops.Sin, b.emit(ops.Sin, b.input("x", F32, [2])))})
    with pytest.raises(canonical.UnsupportedError, match=r"^1 op .*\n  Sin  'hash'  is absent$"):
        canonical.legalize(graph, "Tiny", lambda node: "is absent")


def test_legalizing_leaves_the_graph_alone_and_reports_every_obstacle():
    graph = chain(ops.Softsign, ops.Sin, ops.Cos)
    legal = canonical.legalize(graph, "Tiny", lambda node: "is absent" * (node.op is ops.Softsign))
    assert ("Softsign" in op_counts(graph), "Softsign" in op_counts(legal)) == (True, False)
    with pytest.raises(
        canonical.UnsupportedError, match="2 ops cannot be written as Tiny\n  Sin  'n1'"
    ):
        canonical.legalize(
            graph, "Tiny", lambda node: "is absent" * (node.op in (ops.Sin, ops.Cos))
        )


def test_a_rule_is_not_tried_in_a_graph_that_lacks_its_other_op():
    tried = []

    @only_with(ops.Abs)
    def spy(b, node):
        tried.append(node.name)

    rewrite(chain(ops.Neg, ops.Exp), Spy=(ops.Exp, spy))
    assert not tried
    rewrite(chain(ops.Abs, ops.Exp), Spy=(ops.Exp, spy))
    assert tried == ["n1"]


def test_a_rule_is_tried_as_soon_as_another_builds_the_op_that_it_lacked():
    @only_with(ops.Neg)
    def drop_negation(b, node):
        inner = node.inputs[0].produced_by(ops.Neg)
        return inner and b.like(node, *inner.inputs)

    graph = chain(ops.Exp, ops.Abs)
    rewrite(graph, Drop=(ops.Abs, drop_negation), Negate=(ops.Exp, lambda b, n: -n.inputs[0]))
    assert op_counts(graph) == {"Abs": 1}
