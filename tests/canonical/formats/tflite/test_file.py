"""The file as a whole: its interface, buffers, versions and notes."""

import io
import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers

import canonical
from canonical import ops
from canonical.formats.tflite.file import versions
from canonical.formats.tflite.file.encoding import model_table
from canonical.formats.tflite.file.flatbuffer import write_flatbuffer
from canonical.formats.tflite.file.model import Operator, Quantization, Subgraph, Tensor
from canonical.formats.tflite.file.releases import RELEASES
from canonical.formats.tflite.file.schema import BUILTINS, TFLITE
from canonical.ir.dims import named
from canonical.ir.types import DTYPES, F32, I8, I32
from tests.canonical.formats.tflite.files import (
    BUILTIN_NAMES,
    operator_counts,
    parsed,
    tflite,
    written,
)
from tests.canonical.formats.tflite.ops.op_cases import CASES
from tests.support.harness import assert_same, floats, ints, weights
from tests.support.runtimes import deploy


def dense_layers(*matrices):
    b = canonical.Builder()
    x = b.input("x", F32, [1, len(matrices[0])])
    for matrix in matrices:
        x = b.matmul(x, b.const(matrix))
    return b.finish({"y": x})


@pytest.mark.parametrize("batch", [3, named("batch")])
def test_the_interface_keeps_its_names_and_order(batch):
    b = canonical.Builder()
    b.input("unread:0", I32, [2])
    x = b.input("é/x:0", F32, [batch, 2])
    y, empty = x * 2, b.const(np.zeros((0, 2), F32))
    outputs = {"z": y, "a": x, "again": y, "list": b.const([1, 2], I32), "one": b.const(1, F32)}
    graph = b.finish(outputs | {"empty": empty, "later": y + 1})
    interpreter = Interpreter(model_content=written(graph))
    assert [x["name"] for x in interpreter.get_input_details()] == graph.input_names
    assert [y["name"] for y in interpreter.get_output_details()] == graph.output_names
    signature = list(interpreter.get_input_details()[1]["shape_signature"])
    assert signature == [3 if batch == 3 else -1, 2]

    feeds = {"unread:0": ints(2), "é/x:0": floats(3, 2)}
    got, want = interpreter.get_signature_runner()(**feeds), canonical.run(graph, feeds)
    assert_same([got[name] for name in want], list(want.values()))


def test_buffers_are_aligned_and_shared():
    square = weights(9, 9)
    content = written(dense_layers(weights(3, 5), weights(5, 9), square, square))
    model, start = tflite.Model.GetRootAs(content), np.frombuffer(content, np.uint8).ctypes.data
    buffers = [model.Buffers(number).DataAsNumpy() for number in range(1, model.BuffersLength())]
    assert [len(buffer) for buffer in buffers] == [60, 180, 324, 16]  # The last is metadata.
    assert [(buffer.ctypes.data - start) % 16 for buffer in buffers] == [0] * 4


def test_weights_are_streamed(tmp_path):
    graph = dense_layers(weights(1500, 2000))
    canonical.save(dense_layers(weights(2, 2)), tmp_path / "warm.tflite")
    tracemalloc.start()
    canonical.save(graph, tmp_path / "model.tflite")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1500 * 2000 * 4 / 3
    feeds = {"x": floats(1, 1500)}
    assert_same(deploy(graph, "tflite")(feeds), list(canonical.run(graph, feeds).values()))


@pytest.mark.parametrize("stored", [(), (1000,)])
def test_a_large_repeated_constant_is_built_at_run_time(stored):
    graph = dense_layers(np.broadcast_to(weights(*stored), (1000, 1000)))
    assert len(written(graph)) < 6000
    feeds = {"x": floats(1, 1000)}
    assert_same(deploy(graph, "tflite")(feeds), list(canonical.run(graph, feeds).values()))


def test_over_two_gibibytes_is_refused_and_harms_no_file(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_text("earlier")
    with pytest.raises(canonical.UnsupportedError, match=r"2\.3 GiB.*at most 2 GiB"):
        canonical.save(dense_layers(np.empty((25000, 25000), F32)), path)  # Never touched.
    assert path.read_text() == "earlier"


def test_notes_are_kept():
    graph = dense_layers(weights(2, 2))
    graph.notes = {"source": "modèle.pb", "knobs": ""}
    model = parsed(graph)
    assert json.loads(metadata(model)["moco_notes"]) == graph.notes


def metadata(model):
    return {
        entry.name.decode(): bytes(model.buffers[entry.buffer].data) for entry in model.metadata
    }


@pytest.mark.parametrize(
    ("name", "release"),
    [("dense", "1.5.0"), ("Conv grouped", "2.9.0"), ("Transpose in six axes", "2.12.0")],
)
def test_the_first_release_that_runs_it_is_named(name, release):
    entry = metadata(parsed(CASES[name].graph(F32)))["min_runtime_version"]
    assert entry == release.encode().ljust(16, b"\0")


def test_every_builtin_has_a_release_for_each_version():
    for builtin in BUILTINS:
        assert len(RELEASES[builtin].split()) >= max(
            versions.BY_DTYPE.get(builtin, {}).values(), default=1
        )


@pytest.mark.parametrize("name", ["While nests 3", "Conv explicit", "Erf"])
def test_no_two_tensors_share_a_name(name):
    model = parsed(CASES[name].graph(F32, dynamic=True))
    names = [tensor.name for subgraph in model.subgraphs for tensor in subgraph.tensors]
    assert all(names) and len(set(names)) == len(names)


def test_an_output_that_is_named_as_an_input_is_so_only_in_the_signature():
    b = canonical.Builder()
    x = b.input("x", F32, [2])
    graph = b.finish({"x": x, "x_1": -x})
    interpreter = Interpreter(model_content=written(graph))
    assert [y["name"] for y in interpreter.get_output_details()] == ["x_2", "x_1"]
    assert interpreter.get_signature_list()["serving_default"]["outputs"] == ["x", "x_1"]
    assert_same(deploy(graph, "tflite")({"x": floats(2)}), [floats(2), -floats(2)])


@pytest.mark.parametrize("suffix", [".tflite", ".circle"])
def test_equal_graphs_give_equal_bytes_and_stay_as_they_are(suffix):
    graphs = [CASES["While nests 3"].graph(F32, dynamic=True) for _ in range(2)]
    graphs += [CASES["Conv explicit"].graph(F32) for _ in range(2)]
    texts = list(map(canonical.to_text, graphs))
    first, second, third, fourth = (written(graph, suffix) for graph in graphs)
    assert first == second and third == fourth
    assert first[4:8] == {".tflite": b"TFL3", ".circle": b"CIR0"}[suffix]
    assert list(map(canonical.to_text, graphs)) == texts


@pytest.mark.parametrize(
    ("name", "dtype", "builtin", "version"),
    [
        ("Conv same", "f32", "CONV_2D", 1),
        ("Conv grouped", "f32", "CONV_2D", 6),
        ("Conv depthwise", "f32", "DEPTHWISE_CONV_2D", 1),
        ("Conv depthwise dilated", "f32", "DEPTHWISE_CONV_2D", 2),
        ("dense", "f32", "FULLY_CONNECTED", 1),
        ("dense of a batch", "f32", "FULLY_CONNECTED", 5),
        ("Add", "i64", "ADD", 4),
        ("Add", "f16", "CAST", 5),
        ("Split", "i32", "SPLIT", 3),
        ("Broadcast", "f32", "BROADCAST_TO", 2),
        ("Resize linear asymmetric", "f32", "RESIZE_BILINEAR", 1),
        ("Resize linear half_pixel", "f32", "RESIZE_BILINEAR", 3),
        ("Transpose in six axes", "f32", "TRANSPOSE", 6),
    ],
)
def test_the_lowest_version_that_serves(name, dtype, builtin, version):
    codes = parsed(CASES[name].graph(DTYPES[dtype])).operatorCodes
    assert [c.version for c in codes if BUILTIN_NAMES[c.builtinCode] == builtin] == [version]
    assert all(code.deprecatedBuiltinCode == min(code.builtinCode, 127) for code in codes)


def quantized_tensor(*scales):
    tensor = Tensor(I8, (2, 2))
    tensor.quantization = Quantization(scales, [0] * len(scales))
    return tensor


@pytest.mark.parametrize(
    ("builtin", "scales", "expected"),
    [("FULLY_CONNECTED", (0.5, 2), 4), ("MUL", (0.5,), 2), ("MUL", (2,), 3)],
)
def test_the_versions_of_integer_kernels(builtin, scales, expected):
    inputs = [quantized_tensor(1), quantized_tensor(*scales)]
    assert versions.version(Operator(builtin, inputs, [quantized_tensor(1)], {})) == expected


def custom_call():
    b = canonical.Builder()
    options = (("gain", 0.5), ("mode", "fast"), ("taps", 3))
    x = b.input("x", F32, [2])
    return b.finish({"y": b.emit(ops.Custom, x, kind="My", dtype=I32, shape=(4,), options=options)})


def test_a_custom_op_carries_its_options():
    assert operator_counts(custom_call()) == {"CUSTOM": 1}
    model = parsed(custom_call())
    options = bytes(model.subgraphs[0].operators[0].customOptions)
    assert model.operatorCodes[0].customCode == b"My"
    assert flexbuffers.Loads(options) == {"gain": 0.5, "mode": "fast", "taps": 3}


def test_quantization_parameters_reach_the_runtime():
    stored, real = Tensor(I8, (2, 3), "stored"), Tensor(F32, (2, 3), "real")
    stored.quantization = Quantization([0.5, 2, 4], [0, 0, 0], axis=1)
    subgraph = Subgraph("main", [stored], [real], [Operator("DEQUANTIZE", [stored], [real], {})])
    file = io.BytesIO()
    write_flatbuffer(
        model_table([subgraph], {"serving_default": {}}, TFLITE), TFLITE.identifier, file
    )
    x = ints(2, 3, dtype=I8)
    got = Interpreter(model_content=file.getvalue()).get_signature_runner()(stored=x)
    np.testing.assert_array_equal(got["real"], x * [0.5, 2, 4])


def test_writing_loads_no_schema_or_runtime(tmp_path):
    canonical.save(dense_layers(weights(2, 2)), tmp_path / "model.txt")
    script = """
import sys, canonical
for suffix in ".tflite", ".circle":
    canonical.save(canonical.load(sys.argv[1] + ".txt"), sys.argv[1] + suffix)
print({"ai_edge_litert", "circle_schema", "flatbuffers"} & sys.modules.keys())
"""
    command = [sys.executable, "-c", script, tmp_path / "model"]
    assert subprocess.check_output(command, text=True) == "set()\n"
