import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.grappler import tf_optimizer

import canonical
import moco_py
from tests.moco_py.canonicalizers.core.test_control_flow import NO, YES, conds, loops, unconvertible
from tests.support.harness import floats, trace, v1, weights

raw = tf.raw_ops


def old(build, *feeds, **options):
    return trace(build, *feeds, v1_control_flow=True, **options)


def edited(model, edit):
    """The model changed by a tool, which must still give the answers of the original."""
    assert model.answers
    model.data = edit(model.graph_def, model.outputs).SerializeToString()
    return model


def by_grappler(graph_def, outputs):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
        for name in outputs:
            graph.add_to_collection("train_op", graph.get_tensor_by_name(name))
        config = v1.ConfigProto()
        config.graph_options.rewrite_options.min_graph_nodes = -1
        return tf_optimizer.OptimizeGraph(config, v1.train.export_meta_graph(graph=graph))


def without_identities(graph_def, outputs):
    kept = [name[:-2] for name in outputs]
    return v1.graph_util.extract_sub_graph(
        v1.graph_util.remove_training_nodes(graph_def, kept), kept
    )


def without_scopes(graph_def, outputs):
    for node in graph_def.node:
        node.name = node.name.replace("/", "_")
        node.input[:] = [name.replace("/", "_") for name in node.input]
        node.attr.pop("_class", None)
    return graph_def


def as_references(graph_def, outputs):
    for node in graph_def.node:
        if node.op in ("Switch", "Merge", "Enter", "Exit", "NextIteration"):
            node.op = f"Ref{node.op}"
    return graph_def


@pytest.mark.parametrize("edit", [by_grappler, without_identities, without_scopes, as_references])
def test_graphs_that_tools_have_changed(edit):
    def build(x, p, q, n):
        return conds(x, p, q), loops(x, n)

    runs = [
        (floats(3), p, q, np.int32(n)) for p, q, n in [(YES, NO, 4), (YES, YES, 0), (NO, NO, 9)]
    ]
    edited(old(build, *runs[0], also=runs[1:]), edit).compare()


def test_a_constant_that_lost_its_pivot():
    def without_controls(graph_def, outputs):
        for node in graph_def.node:
            node.input[:] = [name for name in node.input if name[0] != "^"]
        return graph_def

    def build(x, p):
        return tf.cond(p, lambda: tf.constant(weights(2)), lambda: x * 2)

    model = old(build, floats(2), YES, also=[(floats(2), NO)])
    assert edited(model, without_controls).compare().ops["If"] == 1


def test_constant_predicates_leave_no_branch():
    def build(x):
        phase = v1.placeholder_with_default(0, [], "keras_learning_phase")
        flag = v1.placeholder(tf.bool, [], "training")

        def step(i, y):
            return i + 1, tf.cond(flag, lambda: unconvertible(y), lambda: y * 2)

        y = tf.cond(~tf.cast(phase, tf.bool), lambda: x + 1, lambda: unconvertible(x))
        return tf.while_loop(lambda i, _: i < 3, step, [0, y])[1]

    model = old(build, floats(2), fix={"training:0": False})
    assert "If" not in model.compare(Optimize=False).ops


def test_one_cond_is_one_if_however_late_its_inputs_come():
    def build(x, p):
        late = tf.cond(p, lambda: x + 1, lambda: x - 1)

        def then():
            shared = tf.exp(x)
            return shared, shared * late

        return tf.cond(p, then, lambda: (x, x))

    ops = old(build, floats(2), YES, also=[(floats(2), NO)]).compare(Optimize=False).ops
    assert (ops["If"], ops["Exp"]) == (2, 1)


def test_raw_switches_and_the_value_index():
    def build(x, p, q):
        low, high = raw.Switch(data=x, pred=p)
        left, right = raw.Switch(data=high, pred=q)
        return raw.Merge(inputs=[right * 2, low - 1, tf.exp(left)])

    old(build, floats(2), YES, YES, also=[(floats(2), YES, NO), (floats(2), NO, YES)]).check()


def test_an_assert_leaves_no_branch():
    def build(x):
        with tf.control_dependencies([tf.Assert(x[0] < 9, [x])]):
            return x * 2

    model = old(build, floats(2))
    assert "Merge" in {node.op for node in model.graph_def.node}
    assert model.compare(Optimize=False).ops == {"Mul": 1}


def test_a_loops_switches_leave_no_node():
    def build(x, n):
        return tf.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, tf.tanh(y)), [0, x])[1]

    model = old(build, floats(2, 3), np.int32(3))
    graph = moco_py.import_graph(model.graph_def, outputs=model.outputs)
    (loop,) = [node for node in graph.nodes if node.regions]
    body = sorted(node.op.name for node in loop["body"].nodes)
    assert body == ["tf.AddV2", "tf.Const", "tf.Tanh"]


def test_a_race_is_refused():
    with pytest.raises(canonical.UnsupportedError, match="no Switch tells"):
        old(lambda x: raw.Merge(inputs=[x + 1, x - 1])[0], floats(2)).convert()


def test_an_output_in_an_untaken_branch_is_an_error():
    with pytest.raises(canonical.InvalidGraphError, match="never taken"):
        old(lambda x: raw.Switch(data=x, pred=False)[1], floats(2)).convert()


def test_an_output_inside_a_loop_is_refused():
    model = old(lambda x: tf.while_loop(lambda y: y < 9, lambda y: [tf.exp(y)], [x]), floats())
    model.outputs = ["while/Exp:0"]
    with pytest.raises(canonical.UnsupportedError, match="inside the loop"):
        model.convert()
