"""tf.functions and concrete functions in memory."""

import numpy as np
import pytest
import tensorflow as tf

import canonical
import moco_py
from tests.support.saved import Saved

X = np.float32([[1, -2, 30], [-4, 0.5, 6]])


def compare(model, function, *feeds, **request):
    answer = [y.numpy() for y in tf.nest.flatten(function(*map(tf.constant, feeds)))]
    return Saved(model, [feeds], [answer], **request).compare()


def scaled(Image, gain=2):
    if tf.reduce_sum(Image) > 0:
        return Image * gain
    return -Image


def test_an_input_signature_gives_names_and_unknown_sizes():
    function = tf.function(scaled, input_signature=[tf.TensorSpec([None, 3])])
    graph = compare(function, scaled, X)
    assert (graph.input_names, graph.output_names) == (["Image:0"], ["y:0"])
    compare(function, scaled, -X[:1])


def test_sizes_trace_a_function_and_leave_it_untraced(tmp_path):
    function = tf.function(scaled)
    compare(function, scaled, X, inputs="Image[n,3]")
    assert function.experimental_get_tracing_count() == 0
    canonical.save(moco_py.convert(function, inputs="Image[n,3]"), tmp_path / "model.onnx")
    assert moco_py.verify(function, tmp_path / "model.onnx").matches


def test_the_only_trace_gives_dtypes_and_python_arguments():
    function, x = tf.function(scaled), X.astype(np.int32)
    function(tf.constant(x), gain=5)
    compare(function, lambda x: scaled(x, 5), x)
    compare(function, lambda x: scaled(x, 5), x[:1], inputs={"Image": [None, 3]})


def test_no_trace_or_several_need_a_choice():
    function = tf.function(scaled)
    with pytest.raises(canonical.UsageError, match="no input signature, and no traces"):
        moco_py.convert(function)
    function(X), function(X[0])
    with pytest.raises(canonical.UsageError, match="and 2 traces"):
        moco_py.convert(function, inputs="other[3]")
    compare(function.get_concrete_function(X), scaled, X)


def test_a_method_keeps_its_variables_and_they_become_state():
    class Summer(tf.Module):
        def __init__(self):
            self.total = tf.Variable(X[0], name="total")

        @tf.function
        def add(self, x):
            return {"total": self.total.assign_add(x)}

    summer = Summer()
    answers = [[X[0] + X[1]], [X[0] + 2 * X[1]]]
    graph = Saved(summer.add, [[X[1]]] * 2, answers, inputs="x[3]").check()
    assert graph.output_names[0] == "total:0"
    np.testing.assert_array_equal(summer.total, X[0])


def test_nested_and_sparse_arguments():
    @tf.function
    def product(pair, matrix):
        return [tf.sparse.sparse_dense_matmul(matrix, pair["a"] - pair["b"]), None, pair["a"]]

    dense, sparse = tf.constant(X), tf.sparse.from_dense(np.float32([[0, 2], [-3, 0]]))
    trace = product.get_concrete_function({"a": dense, "b": dense}, sparse)
    feeds = [X, X * X, sparse.indices.numpy(), sparse.values.numpy(), sparse.dense_shape.numpy()]
    answer = product({"a": dense, "b": dense * dense}, sparse)[0].numpy()
    graph = Saved(trace, [feeds], [[answer, X]], plain_names=True).compare()
    parts = ["matrix_indices", "matrix_values", "matrix_dense_shape"]
    assert graph.input_names == ["pair_a", "pair_b", *parts]
    assert graph.output_names == ["output_0", "output_2"]


def test_functions_of_a_loaded_model_and_of_a_tf1_graph(tmp_path):
    module = tf.Module()
    module.gain = tf.Variable(X)
    module.scale = tf.function(lambda x: x * module.gain, [tf.TensorSpec([3])], autograph=False)
    tf.saved_model.save(module, str(tmp_path), module.scale)
    loaded = tf.saved_model.load(str(tmp_path))
    wrapped = tf.compat.v1.wrap_function(lambda x: x * X, [tf.TensorSpec([3], name="x")])
    pruned = wrapped.prune("x:0", "mul:0")
    for function in (loaded.scale, loaded.signatures["serving_default"], wrapped, pruned):
        assert compare(function, module.scale, X[0]).input_names == ["x:0"]


def test_what_cannot_be_traced_is_explained():
    queue = tf.queue.FIFOQueue(1, tf.int32)
    for function, words in [
        (scaled, "a function is not a Keras model or a tf.function"),
        (tf.function(lambda x: x @ x, [tf.TensorSpec([2, 3])]), "cannot trace.*Dimensions must"),
        (tf.function(lambda x: None, [tf.TensorSpec([])]), "returns no tensor"),
        (tf.function(lambda: queue.size(), []), "a resource that is neither"),
    ]:
        with pytest.raises(canonical.Error, match=words):
            moco_py.convert(function)
