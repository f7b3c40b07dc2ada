"""The table of a back end, as a third party fills it."""

import numpy as np
import pytest

import canonical
from canonical import ops
from tests.support.harness import assert_same, floats


def graph_of(build, dtype="float32", shape=(2, 3)):
    b = canonical.Builder()
    return b.finish({"y": build(b, b.input("x", dtype, shape))})


def relu(dtype="float32", shape=(2, 3)):
    return graph_of(lambda b, x: b.emit(ops.Relu, x), dtype, shape)


def op_names(graph):
    return [node.op.name for node in graph.nodes if node.op is not ops.Const]


def name_of(out, node):
    return f"{out}{node.op.name}"


@pytest.fixture
def backend():
    made = canonical.Backend("Toy", promotions={"float16": ["float32", "float64"]})
    made.writes(ops.Cast, ops.Maximum, ops.Minimum, ops.Neg)(name_of)
    return made


def by_minimum(b, node):
    return -b.minimum(-node.inputs[0], 0)


def test_a_legal_graph_is_written_as_it_is(backend):
    backend.writes(ops.Relu)(name_of)
    graph = relu()
    assert backend.legalize(graph) is graph
    assert [backend.write("toy.", node) for node in graph.nodes] == ["toy.Relu"]


@pytest.mark.parametrize(
    "limits",
    [{"dtypes": ["int32"]}, {"max_rank": 1}, {"unless": lambda node: "is odd"}, {"variants": [2]}],
)
def test_a_node_beyond_its_writer_is_expanded(backend, limits):
    backend.writes(ops.Relu, **limits)(name_of)
    assert op_names(backend.legalize(relu(), variant=1)) == ["Maximum"]


def test_the_first_fallback_that_answers_comes_before_the_expansion(backend):
    backend.fallback(ops.Relu)(lambda b, node: None)
    backend.fallback(ops.Relu)(by_minimum)
    graph, feeds = relu(), {"x": floats(2, 3)}
    legal = backend.legalize(graph)
    assert (op_names(graph), op_names(legal)) == (["Relu"], ["Neg", "Minimum", "Neg"])
    assert_same([canonical.run(legal, feeds)["y"]], [np.maximum(feeds["x"], 0)])


@pytest.mark.parametrize(
    ("shape", "variant", "applies"), [((2,), 1, True), ((2,), 2, False), ((2, 3), 1, False)]
)
def test_a_legalization_comes_before_the_writer(backend, shape, variant, applies):
    backend.writes(ops.Relu)(name_of)
    backend.legalizes(ops.Relu, when=lambda node: node.output.rank == 1, variants=[1])(by_minimum)
    assert ("Relu" not in op_names(backend.legalize(relu(shape=shape), variant))) == applies


def test_promotion_takes_the_first_dtype_that_the_writer_has(backend):
    backend.writes(ops.Relu, dtypes=["float64"])(name_of)
    backend.fallback(ops.Relu)(by_minimum)
    legal = backend.legalize(relu("float16"))
    assert op_names(legal) == ["Cast", "Relu", "Cast"]
    assert [node.output.dtype for node in legal.nodes] == ["float64", "float64", "float16"]


def test_positions_are_not_promoted():
    backend = canonical.Backend("Toy", promotions={"int32": ["int64"]})
    backend.writes(ops.Cast)(name_of)
    backend.writes(ops.Gather, dtypes=["int64"])(name_of)
    legal = backend.legalize(graph_of(lambda b, x: b.gather(x, x, 0), "int32", [3]))
    (gather,) = [node for node in legal.nodes if node.op is ops.Gather]
    assert [x.dtype for x in gather.inputs] == ["int64", "int32"]


def test_a_cast_is_refused_and_not_promoted_for_ever():
    backend = canonical.Backend("Toy", promotions={"float16": ["float32"]})
    backend.writes(ops.Cast, dtypes=["float32"])(name_of)
    with pytest.raises(canonical.UnsupportedError, match=r"Cast .* has no kernel for f16"):
        backend.legalize(graph_of(lambda b, x: b.cast(x, np.dtype("int32")), "float16"))


def test_what_is_left_is_reported_together(backend):
    backend.refuses(ops.Neg, when=lambda node: True, reason="is out of stock")
    with pytest.raises(canonical.UnsupportedError) as caught:
        backend.legalize(graph_of(lambda b, x: b.emit(ops.Tanh, -x)))
    heading, first, second = str(caught.value).splitlines()
    assert heading == "2 ops cannot be written as Toy"
    assert first.endswith("is out of stock") and second.endswith("has no kernel for f32")


def test_an_op_has_one_writer(backend):
    with pytest.raises(canonical.UsageError, match="Toy already has a writer for Neg"):
        backend.writes(ops.Neg)(name_of)


def test_an_attribute_that_overflows_its_field_is_refused(tmp_path):
    attributes = {"radius": 2**40, "alpha": 0.3, "beta": 0.5, "bias": 1.5}
    graph = graph_of(
        lambda b, x: b.emit(ops.LocalResponseNorm, x, **attributes), shape=(1, 2, 2, 7)
    )
    with pytest.raises(canonical.UnsupportedError, match=r"too large for a \.tflite file"):
        canonical.save(graph, tmp_path / "model.tflite")
