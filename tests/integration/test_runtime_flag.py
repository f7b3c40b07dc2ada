"""--runtime from end to end: the targets, fixed sizes, unrolled loops, and where --verify runs."""

import pytest
import tensorflow as tf

import canonical
import moco_py
from canonical import runtimes
from tests.support.command import DIGITS, fails, moco, succeeds
from tests.support.harness import assert_same, floats, ints, trace, weights
from tests.support.runtimes import load


def converted(model, runtime, target="tflite"):
    progress = canonical.Progress()
    given = {"inputs": model.inputs, "outputs": model.outputs, "progress": progress}
    return moco_py.convert(model.data, target=target, runtime=runtime, **given), progress.rewrites


def results(graph, path, model):
    canonical.save(graph, path)
    return load(path).run(model.samples[0])


@pytest.mark.parametrize(
    ("file", "runtime", "title"),
    [
        ("m.onnx", "onnxruntime", "ONNX Runtime"),
        ("m.onnx", "opencv", "OpenCV"),
        ("m.onnx", "openvino", "OpenVINO"),
        ("m.tflite", "openvino", "OpenVINO"),
        ("m.tflite", "micro", "TFLite Micro"),
    ],
)
def test_verify_runs_in_the_files_own_runtime(tmp_path, file, runtime, title):
    if reason := runtimes.why_unavailable(runtime):
        pytest.skip(reason)
    said = moco("convert", DIGITS, "-o", tmp_path / file, f"--runtime={runtime}", "--verify").err
    assert f"verified: {title} gives" in said


def test_verify_says_when_another_runtime_stood_in(tmp_path):
    said = moco("convert", DIGITS, "-o", tmp_path / "m.onnx", "--runtime=tensorrt", "--verify").err
    assert "cannot run a file in tensorrt, so the file was run in ONNX Runtime" in said


def test_a_plain_file_is_verified_in_the_runtime_that_is_named(tmp_path):
    succeeds("convert", DIGITS, "-o", tmp_path / "m.onnx")
    assert "OpenVINO gives" in succeeds("verify", DIGITS, tmp_path / "m.onnx", "--runtime=openvino")
    for runtime, message in ("tensorrt", "cannot run a file"), ("micro", "does not load a .onnx"):
        assert message in fails(
            "verify", DIGITS, tmp_path / "m.onnx", f"--runtime={runtime}", status=2
        )


@pytest.mark.parametrize(
    ("file", "runtime", "message"),
    [
        ("m.onnx", "opncv", "opencv"),
        ("m.onnx", "micro", "write .tflite for it"),
        ("m.canon", "opencv", "does not load a .canon file"),
    ],
)
def test_a_runtime_must_load_the_format(tmp_path, file, runtime, message):
    assert message in fails(
        "convert", DIGITS, "-o", tmp_path / file, f"--runtime={runtime}", status=2
    )


def test_an_unknown_batch_becomes_one_only_where_sizes_must_be_fixed(tmp_path):
    def build(x):
        return tf.reshape(x, [tf.shape(x)[0], -1]) @ weights(6, 4)

    model = trace(build, floats(1, 2, 3), also=[[floats(5, 2, 3)]])
    graph, rewrites = converted(model, "micro")
    assert rewrites["FixUnknownBatch"] and graph.outputs[0].shape == (1, 4)
    assert_same(results(graph, tmp_path / "m.tflite", model), model.answers[0])
    assert load(tmp_path / "m.tflite").notes["runtime"] == "micro"

    assert not converted(model, "openvino")[1]["FixUnknownBatch"]
    assert not converted(trace(build, floats(5, 2, 3)), "micro")[1]["FixUnknownBatch"]


def test_any_other_unknown_size_is_refused_by_name(tmp_path):
    model = trace(tf.tanh, floats(1, 2), also=[[floats(1, 3)]])
    with pytest.raises(canonical.UnsupportedError, match="x0:0"):
        canonical.save(converted(model, "micro")[0], tmp_path / "m.tflite")


def test_a_counted_loop_is_unrolled_and_any_other_is_refused(tmp_path):
    def repeated(x, steps):
        def body(i, y):
            return i + 1, tf.tanh(y @ weights(3, 3))

        return tf.while_loop(lambda i, y: i < steps, body, [0, x])[1]

    model = trace(lambda x: repeated(x, 40), floats(2, 3))
    graph, _ = converted(model, "opencv", "onnx")
    assert_same(results(graph, tmp_path / "m.onnx", model), model.answers[0], 1e-3)
    graph, _ = converted(trace(repeated, floats(2, 3), ints(low=2)), "opencv", "onnx")
    with pytest.raises(canonical.UnsupportedError, match="cannot be unrolled"):
        canonical.save(graph, tmp_path / "m.onnx")


def test_several_signatures_are_not_verified_by_the_first_alone(tmp_path):
    graph, _ = converted(trace(tf.tanh, floats(1, 2)), None)
    canonical.save({"a": graph, "b": graph}, tmp_path / "m.tflite")
    with pytest.raises(canonical.Error, match="only the first signature"):
        runtimes.load_signatures(tmp_path / "m.tflite", runtime="openvino")
