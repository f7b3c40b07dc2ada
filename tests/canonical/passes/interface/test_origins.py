import tensorflow as tf

from tests.support.harness import floats, trace, weights


def layer(x):
    return tf.add(tf.matmul(x, weights(3, 2), name="product"), weights(2), name="bias")


def names(conversion):
    return [node.name for node in conversion.graph.nodes if node.op.name != "Const"]


def test_a_fused_node_lists_all_that_it_came_from():
    graph = trace(layer, floats(2, 3)).convert().graph
    assert set(graph.outputs[0].node.origins) == {"product", "bias"}


def test_a_node_is_named_after_the_value_that_it_computes():
    def build(x):
        pooled = tf.reduce_mean(tf.multiply(x, weights(3), name="scale"), 1, name="mean")
        return layer(pooled)

    assert names(trace(build, floats(2, 4, 3)).convert()) == ["mean", "bias"]


def test_arithmetic_that_is_fused_across_a_view_is_listed_by_the_layer():
    def build(x):
        product = tf.matmul(x, weights(3, 2), name="product")
        return tf.add(tf.transpose(product, name="view"), weights(2, 1), name="bias")

    graph = trace(build, floats(4, 3)).convert(SimplifyMatMulLayout=False).graph
    origins = {node.op.name: set(node.origins) for node in graph.nodes}
    assert (origins["MatMul"], origins["Transpose"]) == ({"product", "bias"}, {"view", "bias"})


def test_origins_stay_without_optimization_and_go_on_request():
    model = trace(layer, floats(2, 3))
    assert names(model.convert(Optimize=False)) == ["product", "bias"]
    assert not any(node.origins for node in model.check(TrackOrigins=False).graph.nodes)
