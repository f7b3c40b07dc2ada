import pytest
import tensorflow as tf

from tests.support.harness import floats, trace, weights

IMAGE = floats(2, 8, 7, 3)


def conv(x, size=1, stride=1, seed=0):
    return tf.nn.conv2d(x, weights(size, size, 3, 3, seed=seed), stride, "SAME")


@pytest.mark.parametrize("also", [(), [(floats(1, 5, 10, 3),)]])
def test_a_stride_rises_through_a_residual_block(also):
    def build(x):
        y = tf.nn.relu(x + conv(tf.nn.relu(conv(x, 3))) * weights(3))
        return [conv(y, stride=2, seed=1), conv(y, stride=2, seed=2)]

    graph = trace(build, IMAGE, also=also).fires("PropagateStrides").graph
    strided = [node for node in graph.nodes if node.attrs.get("strides") == (2, 2)]
    assert sorted(node.op.name for node in strided) == ["Conv", "MaxPool"]
    assert all(node.inputs[0] is graph.inputs[0] for node in strided)


def test_each_layer_that_a_stride_passes_keeps_its_own_origin():
    def build(x):
        y = tf.nn.relu(tf.add(x, conv(x, 3), "sum"), "relu")
        return [conv(y, stride=2, seed=1), conv(y, stride=2, seed=2)]

    conversion = trace(build, IMAGE).convert()
    assert conversion.rewrites["PropagateStrides"]
    nodes = [node for node in conversion.graph.nodes if node.op.name not in ("Const", "MaxPool")]
    origins = sorted(node.origins for node in nodes)
    assert origins == [["Conv2D"], ["Conv2D_1"], ["Conv2D_2"], ["relu"], ["sum"]]


def test_a_stride_stays_where_other_pixels_are_needed():
    def build(x):
        a, b, c, d = (tf.nn.relu(conv(x, 3, seed=seed)) for seed in range(4))
        return [
            *(conv(a, stride=2), a),
            *(conv(b, stride=2), conv(b, stride=3)),
            conv(c, 3, stride=2),
            conv(d + weights(7, 1), stride=2),
            conv(tf.tanh(x), stride=2),
        ]

    trace(build, IMAGE).holds_back("PropagateStrides")


@pytest.mark.parametrize(("side", "window"), [(8, 4), (7, 3)])
def test_a_lifted_stride_keeps_the_padding_same_for_tflite(side, window):
    model = trace(lambda x: conv(tf.nn.relu(conv(x, 3)), stride=2), floats(2, side, side, 3))
    for target, size in {"tflite": window, "onnx": 3}.items():
        first = next(n for n in model.compare(target).graph.nodes if n.op.name == "Conv")
        assert (first["strides"], first.inputs[1].shape[:2]) == ((2, 2), (size, size))
