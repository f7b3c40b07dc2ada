"""State in each format, driven as a user of its runtime would drive it."""

import json

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import canonical
from canonical import Builder, Knobs, ops
from canonical.ir import State, dims
from tests.support.command import TESTDATA
from tests.support.harness import assert_same, floats, weights
from tests.support.runtimes import deploy

FIRST = weights(2, 20)
CALLS = [floats(2, 20, seed=seed) for seed in range(3)]


def running_sum(rows=2):
    b = Builder()
    x, total = b.input("x", "float32", [rows, 20]), b.input("total", "float32", [2, 20])
    graph = b.finish({"y": b.emit(ops.Tanh, x + total), "next": x * 0.5 + total})
    graph.state = {"total": State("next", FIRST)}
    return graph


def assert_streams(run):
    total = FIRST
    for x in CALLS:
        assert_same(run({"x": x}), [np.tanh(x + total)])
        total = x * 0.5 + total


@pytest.mark.parametrize("rows", [2, dims.named("n")])
@pytest.mark.parametrize(
    ("target", "options"),
    [("canon", {}), ("txt", {}), ("onnx", {}), ("tflite", {}), ("tflite", {"state": "io"})],
)
def test_each_call_goes_on_from_the_last(target, options, rows):
    assert_streams(deploy(running_sum(rows), target, **options))


def test_circle_gets_inputs_and_outputs():
    pytest.importorskip("onert")
    assert_streams(deploy(running_sum(), "circle"))


def test_a_file_of_version_2_keeps_its_state():
    assert_streams(deploy(canonical.load(TESTDATA / "formats" / "version2_state.canon"), "canon"))


def test_onnx_names_its_state_and_stores_the_first_values(tmp_path):
    canonical.save(running_sum(), tmp_path / "m.onnx")
    metadata = onnxruntime.InferenceSession(tmp_path / "m.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(metadata["state"]) == {"total": "next"}
    assert_same([np.load(tmp_path / "m.onnx.state.npz")["total"]], [FIRST], tolerance=0)


def test_tflite_hides_its_state_unless_asked(tmp_path):
    def inputs_and_metadata():
        data = (tmp_path / "m.tflite").read_bytes()
        inputs = [one["name"] for one in Interpreter(model_content=data).get_input_details()]
        model = schema.ModelT.InitFromPackedBuf(data, 0)
        return inputs, {e.name: bytes(model.buffers[e.buffer].data) for e in model.metadata or ()}

    canonical.save(running_sum(), tmp_path / "m.tflite")
    assert inputs_and_metadata() == (["x"], {b"min_runtime_version": b"2.6.0".ljust(16, b"\0")})
    assert not (tmp_path / "m.tflite.state.npz").exists()

    canonical.save(running_sum(), tmp_path / "m.tflite", state="io")
    inputs, metadata = inputs_and_metadata()
    assert (inputs, json.loads(metadata[b"state"])) == (["x", "total"], {"total": "next"})
    assert list(np.load(tmp_path / "m.tflite.state.npz")) == ["total"]


@pytest.mark.parametrize("target", ["onnx", "tflite"])
def test_state_may_be_swapped_passed_on_and_returned(target):
    b = Builder()
    x, first, second, third = (b.input(name, "float32", [20]) for name in "xabc")
    graph = b.finish({"y": first, "z": third * 2, "a+": second, "b+": x, "c+": first})
    graph.state = {name: State(f"{name}+", weights(20, seed=ord(name))) for name in "abc"}
    run, reference = deploy(graph, target), deploy(graph, "canon")
    for seed in range(5):
        feeds = {"x": floats(20, seed=seed)}
        assert_same(run(feeds), reference(feeds))


@pytest.mark.parametrize("suffix", ["onnx", "circle"])
def test_a_format_without_variables_cannot_keep_state_inside(tmp_path, suffix):
    with pytest.raises(canonical.UsageError, match="can only be io"):
        canonical.save(running_sum(), tmp_path / f"m.{suffix}", state="inside")


def test_state_follows_a_change_of_precision():
    def counter(first):
        b = Builder()
        n = b.input("n", "int64", [])
        graph = b.finish({"y": n * 2, "next": n + 1})
        graph.state = {"n": State("next", np.array(first, "int64"))}
        return canonical.optimize(graph, Knobs({"ConvertPrecision": "i64:i32"}))

    run = deploy(counter(5), "tflite")
    assert_same([*run({}), *run({})], [np.int32(10), np.int32(12)])
    with pytest.raises(canonical.UnsupportedError, match="the state 'n' cannot be converted"):
        counter(2**40)


def test_the_batch_of_a_graph_with_state_cannot_change():
    with pytest.raises(canonical.UnsupportedError, match="'total' is state"):
        canonical.optimize(running_sum(), Knobs({"Batch": 4}))


def test_state_that_does_not_fit_is_refused():
    text = canonical.to_text(running_sum())
    with pytest.raises(canonical.InvalidGraphError, match="needs an input and an output"):
        canonical.from_text(text.replace('from "next"', 'from "other"'))
    with pytest.raises(canonical.InvalidGraphError, match="'total' changes its type"):
        canonical.from_text(text.replace("= f32[2,20]@0", "= f32[40]@0"))
