import importlib.util

import numpy as np
import pytest
import tensorflow as tf

import canonical
import moco_py
from canonical import ops
from canonical.rewrite.knobs import KNOBS
from moco_py.lowering.table import all_canonicalizers
from tests.support.command import DIGITS, fails, moco, succeeds
from tests.support.harness import floats, ints, trace, v1, weights


def network(x, seed=0):
    for name in ("first", "second", "third"):
        with tf.name_scope(name):
            kernel = weights(3, 3, 2, 2, seed=seed if name == "second" else 9) / 3
            x = tf.nn.conv2d(x, kernel, 1, "SAME") + weights(2)
            x = tf.nn.elu(x) if name == "second" else tf.tanh(x)
    return x


@pytest.fixture
def model(write):
    return write("m.pb", trace(network, floats(1, 5, 5, 2), also=[[floats(2, 6, 7, 2)]]).data)


def verdict(model, suffix="canon", *flags):
    succeeds("convert", model, "-o", model.with_suffix(f".{suffix}"), *flags)
    return moco_py.verify(model, model.with_suffix(f".{suffix}"))


@pytest.mark.parametrize("suffix", ["canon", "onnx", "tflite", "circle"])
def test_a_right_file_verifies_at_two_sizes(tmp_path, suffix):
    if suffix == "circle" and not importlib.util.find_spec("onert"):
        pytest.skip("onert has no build for this platform")
    succeeds("convert", DIGITS, "--outputs=probabilities,digit", "-o", tmp_path / f"m.{suffix}")
    text = succeeds("verify", DIGITS, tmp_path / f"m.{suffix}")
    assert "image:0[1,8,8,1]" in text
    assert "image:0[3,8,8,1]" in text
    assert "probabilities:0  ok  error" in text


@pytest.mark.parametrize(
    "flags",
    [["--inputs_as_nchw", "--outputs_as_nchw"], ["--batch=4"], ["--inputs=first/Tanh[1,4,?,2]"]],
)
def test_the_signature_comes_from_the_file(model, flags):
    found = verdict(model, "onnx", *flags)
    assert (found.matches, found.warnings) == (True, [])


@pytest.mark.parametrize("shape", [(1, 4, 5, 3), (1, 3, 4, 5)], ids=["last", "first"])
def test_reversed_channels_verify_in_either_layout(write, shape):
    model = write("m.pb", trace(lambda x: x * weights(*shape), floats(*shape)).data)
    assert verdict(model, "canon", "--reverse_input_channels").matches


def test_fixed_values_and_given_feeds_are_used(write, tmp_path):
    model = write(
        "m.pb", trace(lambda ids, k: tf.gather(weights(50), ids) * k, ints(3), floats()).data
    )
    np.savez(tmp_path / "in.npz", x0=[49, 0, 7])
    flags = "--fix=x1=2.5", "--verify", f"--feeds={tmp_path / 'in.npz'}"
    assert "verified" in moco("convert", model, "-o", tmp_path / "m.tflite", *flags).err


def test_outputs_that_ignore_the_inputs_prove_nothing(write):
    model = write("m.pb", trace(lambda x: [tf.sigmoid(x * x + 40), -x], floats(3)).data)
    (warning,) = verdict(model).warnings
    assert warning.startswith("'y0:0' hardly depends on the inputs")


def test_a_wrong_canonicalizer_is_found(model, monkeypatch):
    wrong = all_canonicalizers()["Elu"]._replace(build=lambda b, op: b.emit(ops.Relu, op.input(0)))
    monkeypatch.setitem(all_canonicalizers(), "Elu", wrong)
    assert verdict(model, "onnx").fault == ("lowering", "Elu 'second/Elu'", None, None)


def test_a_wrong_pass_is_found_with_the_flag_that_avoids_it(model, monkeypatch):
    def wrong(b, elu):
        conv = elu.inputs[0].produced_by(ops.Conv)
        return conv and b.emit(ops.Relu, conv.output)

    monkeypatch.setattr(KNOBS["FusePad"], "rules", [([ops.Elu], wrong)])
    assert verdict(model, "tflite").fault == ("pass", "Elu 'second/Elu'", "FusePad", "--nofuse_pad")
    assert verdict(model, "tflite", "--nofuse_pad").matches


def test_a_wrong_export_is_found_and_not_written(model, monkeypatch):
    from canonical.formats import onnx

    def write(graph, *arguments, right=onnx.write, **options):
        wrong = canonical.legalize(
            graph, "", lambda n: n.op is ops.Elu and "Elu", lambda b, n: b.emit(ops.Relu, *n.inputs)
        )
        right(wrong, *arguments, **options)

    monkeypatch.setattr(onnx, "write", write)
    output, report = model.with_suffix(".onnx"), model.with_suffix(".html")
    result = moco("convert", model, "-o", output, "--verify", f"--report={report}")
    assert result.status == 1
    assert "diverges is Elu 'second/Elu'\nthe export is at fault" in result.err
    assert (output.exists(), report.exists()) == (False, True)


@pytest.mark.parametrize("suffix", ["canon", "onnx", "tflite"])
def test_a_file_from_other_weights_is_traced_to_their_layer(model, write, suffix):
    other = write("other.pb", trace(lambda x: network(x, seed=1), floats(1, 5, 5, 2)).data)
    succeeds("convert", other, "-o", other.with_suffix(f".{suffix}"))
    result = moco("verify", model, other.with_suffix(f".{suffix}"))
    assert result.status == 1
    assert "diverges is 'second/" in result.out
    assert "the file is at fault" in result.out


def test_ops_that_touch_files_or_call_code_never_run(write, tmp_path):
    planted, calls = tmp_path / "planted", []

    def guarded(x):
        @tf.function
        def inner():
            tf.io.write_file(str(planted), "from a function")
            return 1.0

        effects = [tf.io.write_file(str(planted), "hi"), v1.py_func(calls.append, [x], []), inner()]
        with tf.control_dependencies(effects):
            return tf.tanh(x)

    model = write("m.pb", trace(guarded, floats(3)).data)
    assert verdict(model).matches
    on_path = trace(lambda x: v1.py_func(lambda x: calls.append(x) or x, [x], x.dtype), floats(3))
    assert "will not run PyFunc" in fails(
        "verify", write("p.pb", on_path.data), tmp_path / "m.canon"
    )
    assert (planted.exists(), calls) == (False, [])


def test_a_file_that_does_not_load_is_named(model, write):
    for suffix in ("onnx", "tflite", "canon"):
        assert f"junk.{suffix}" in fails("verify", model, write(f"junk.{suffix}", "junk"))


def test_a_result_that_turns_out_empty_verifies_in_litert(write):
    model = write("m.pb", trace(lambda x: [tf.where(x > 1e9), -x], floats(3)).data)
    assert verdict(model, "tflite").matches


def test_a_sample_rate_is_not_drawn_at_random(write):
    def cepstra(power, rate):
        return tf.raw_ops.Mfcc(spectrogram=power * power, sample_rate=rate)

    assert verdict(write("m.pb", trace(cepstra, floats(1, 2, 257), np.int32(1)).data)).matches
