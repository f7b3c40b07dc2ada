"""The interface of the file, its options and its encoding."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import canonical
from canonical import ops, runtimes
from canonical.formats.onnx.file import encoding, schema
from canonical.ir.dims import named, unknown
from canonical.ir.types import DTYPES, F32
from tests.canonical.formats.onnx.support import (
    assert_runs_alike,
    exported,
    graph_of,
    operators,
    sample,
)
from tests.support.harness import floats, weights
from tests.support.runtimes import load

IMAGE = floats(2, 5, 6, 3)


def convolution():
    return graph_of(lambda b, x: b.conv(x, b.const(weights(3, 3, 3, 40)), padding="same"), IMAGE)


def dims(info):
    return [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim]


def test_the_interface_is_kept():
    b = canonical.Builder()
    b.input("unread:0", "int16", [])
    x = b.input("x:0", F32, [named("batch"), unknown(), 2])
    b.origin = "x"
    y = b.emit(ops.Tanh, -x)
    graph = b.finish({"y:0": y, "again:0": y, "x:0": x, "copy:0": x, "größe:1": b.const([1, 2])})
    graph.notes["source"] = "modèle.pb"
    model = exported(graph)
    assert [one.name for one in model.graph.input] == graph.input_names
    assert [one.name for one in model.graph.output] == graph.output_names
    assert dims(model.graph.input[1]) == dims(model.graph.output[0]) == ["batch", "unk__1", 2]
    assert {entry.key: entry.value for entry in model.metadata_props} == graph.notes
    assert [node.name for node in model.graph.node] == ["x", "x_1", "again", "copy", "größe"]
    assert_runs_alike(graph, {"unread:0": np.array(1, "int16"), "x:0": floats(3, 4, 2)})


def test_an_output_may_be_listed_twice(tmp_path):
    graph, feeds = graph_of(lambda b, x: -x, IMAGE)
    graph.set_outputs(graph.outputs * 2, ["y:0", "y:0"])
    canonical.save(graph, tmp_path / "m.onnx")
    session = runtimes.load(tmp_path / "m.onnx")
    np.testing.assert_array_equal(session.native.run(None, feeds), [-IMAGE, -IMAGE])
    np.testing.assert_array_equal(session.run(feeds), [-IMAGE])


def test_channels_first_interface(tmp_path):
    graph, feeds = convolution()
    options = {"inputs_as_nchw": ["x0"], "outputs_as_nchw": ["y0:0"]}
    assert operators(graph, **options) == {"Conv": 1}
    notes = {one.key: json.loads(one.value) for one in exported(graph, **options).metadata_props}
    assert notes == {"inputs_as_nchw": ["x0:0"], "outputs_as_nchw": ["y0:0"]}
    canonical.save(graph, path := tmp_path / "m.onnx", **options)
    (result,) = load(path).native.run(None, {"x0:0": IMAGE.transpose(0, 3, 1, 2)})
    want = canonical.run(graph, feeds)["y0:0"]
    np.testing.assert_allclose(result.transpose(0, 2, 3, 1), want, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opset": 12}, "13 to 21"),
        ({"opset": 22}, "cannot write opset 22"),
        ({"inputs_as_nchw": ["x1"]}, "'x1', which is no input"),
        ({"outputs_as_nchw": ["y0"]}, r"needs rank 4, but 'y0:0' is f32\[3\]"),
    ],
)
def test_wrong_options(tmp_path, options, message):
    graph, _ = graph_of(lambda b, x: -x, floats(3))
    with pytest.raises(canonical.UsageError, match=message):
        canonical.save(graph, tmp_path / "model.onnx", **options)
    assert not list(tmp_path.iterdir())


def test_one_name_cannot_have_two_layouts():
    b = canonical.Builder()
    graph = b.finish({"x:0": b.input("x:0", F32, IMAGE.shape)})
    with pytest.raises(canonical.UnsupportedError, match="both"):
        exported(graph, inputs_as_nchw=["x"])


@pytest.mark.parametrize("opset", schema.IR_VERSIONS)
def test_the_ir_version_is_that_of_the_opset(opset):
    model = exported(convolution()[0], opset=opset)
    assert model.opset_import[0].version == opset
    assert model.ir_version == onnx.helper.find_min_ir_version_for(model.opset_import)


def test_custom_ops_have_their_own_domain():
    attrs = {"kind": "MyOp", "dtype": F32, "shape": (2,), "options": (("n", -3), ("f", 0.5))}
    model = exported(graph_of(lambda b, x: -b.emit(ops.Custom, x, **attrs), IMAGE)[0])
    onnx.checker.check_model(model, full_check=True)
    node = model.graph.node[0]
    assert (node.op_type, node.domain) == ("MyOp", "moco.custom")
    assert {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute} == {
        "n": -3,
        "f": 0.5,
    }
    assert dims(model.graph.value_info[0]) == [2]


def test_the_library_finds_no_stray_bytes(tmp_path):
    canonical.save(convolution()[0], tmp_path / "model.onnx")
    ours = (tmp_path / "model.onnx").read_bytes()
    model = onnx.load_from_string(ours)
    model.DiscardUnknownFields()
    assert model.ByteSize() == len(ours)


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_views_are_written_in_row_major_order(monkeypatch, dtype):
    monkeypatch.setattr("canonical.formats.streaming.PIECE_BYTES", 64)
    array = sample(dtype, (3, 1, 5, 40), "extreme")
    unaligned = np.frombuffer(b"." + array.tobytes(), dtype, offset=1)
    views = [array, array.transpose(3, 2, 0, 1), array[::-1, 0, ::2], array[:0], unaligned]
    model = exported(
        graph_of(lambda b: [b.const(view) for view in views])[0], runtime="onnxruntime"
    )
    for stored, view in zip(model.graph.initializer, views, strict=True):
        np.testing.assert_array_equal(onnx.numpy_helper.to_array(stored), view, strict=True)


def test_splats_and_shared_weights_are_stored_once():
    shared, row = weights(300, 300), np.broadcast_to(weights(300), (300, 300))

    def build(b, x):
        return [x + np.broadcast_to(np.float32(2), (300, 300)), x * row, x - shared, x / shared]

    graph, feeds = graph_of(build, floats(300, 300))
    assert exported(graph).ByteSize() < shared.nbytes + 3000
    assert_runs_alike(graph, feeds)


def test_large_models_keep_their_weights_beside_them(tmp_path, monkeypatch):
    def build(b, x):
        first = b.conv(x, b.const(weights(3, 3, 3, 41)), b.const(weights(41)))
        return b.matmul(b.reshape(first, [2, -1]), b.const(weights(492, 3)))

    monkeypatch.setattr(encoding, "MAX_FILE_BYTES", 5000)
    graph, feeds = graph_of(build, IMAGE)
    canonical.save(graph, tmp_path / "big.onnx")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["big.onnx", "big.onnx.data"]
    assert (tmp_path / "big.onnx").stat().st_size < 2000
    (result,) = load(tmp_path / "big.onnx").run(feeds)
    np.testing.assert_allclose(result, canonical.run(graph, feeds)["y0:0"], rtol=1e-4)


def test_another_process_writes_the_same_bytes_without_importing_onnx(tmp_path):
    def build(b, x):
        return b.conv(x // 3, b.const(weights(3, 3, 3, 4)), strides=(4, 4), padding="same")

    graph, _ = graph_of(build, IMAGE, unknown_axes=[0, 1, 2])
    canonical.save(graph, tmp_path / "model.canon")
    canonical.save(canonical.load(tmp_path / "model.canon"), tmp_path / "here.onnx")
    script = (
        "import sys, canonical; canonical.save(canonical.load(sys.argv[1]), sys.argv[2]);"
        "assert 'onnx' not in sys.modules"
    )
    root = Path(canonical.__file__).parents[1]
    paths = [tmp_path / "model.canon", tmp_path / "there.onnx"]
    subprocess.run([sys.executable, "-c", script, *paths], check=True, cwd=root)
    assert (tmp_path / "here.onnx").read_bytes() == (tmp_path / "there.onnx").read_bytes()
