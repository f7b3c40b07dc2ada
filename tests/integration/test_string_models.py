"""Strings through the files, the commands and the options."""

import re

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from circle_schema.v0_10.circle.Model import Model as CircleModel
from circle_schema.v0_10.circle.TensorType import TensorType as CircleTensorType

import canonical
from canonical.formats.npz import read_arrays
from canonical.ir import TensorType
from canonical.ir.strings import as_strings, as_text
from canonical.ir.types import STRING
from moco_py.verification.difference import difference
from moco_py.verification.samples import random_feeds, sample_types
from tests.support.command import fails, moco, succeeds
from tests.support.harness import assert_same, floats, ints, strings, trace, weights
from tests.support.reports import report_of
from tests.support.runtimes import deploy
from tests.support.saved import saved_function
from tests.support.strings import ANY_BYTES

BYTES = as_strings([*ANY_BYTES, '"\\', "\n}", "\ufeff", "\u2028", bytes(range(256))])


def written(model, folder):
    path = folder / "m.pb"
    path.write_bytes(model.data)
    return path


@pytest.mark.parametrize("suffix", ["canon", "txt", "tflite"])
def test_any_bytes_are_fed_stored_and_given_back(suffix):
    def build(x, i):
        short, same = tf.constant(BYTES[-5:]), tf.fill([40], b"\xff\0")
        return [x[::-1], x[i[0]], tf.gather(BYTES, i), short, same, tf.equal(x, BYTES)]

    model = trace(build, BYTES, np.arange(len(BYTES), dtype="int32")[::-1])
    run = deploy(model.convert().graph, suffix)
    assert_same(run(model.samples[0]), model.answers[0])


def test_a_separator_keeps_its_bytes_in_a_file():
    model = trace(lambda x: tf.strings.reduce_join(x, separator=b'\xff"\0\n'), BYTES)
    assert_same(deploy(model.convert().graph, "txt")(model.samples[0]), model.answers[0])


def test_a_custom_op_refuses_an_option_that_its_file_cannot_hold():
    options = (("model", as_text(b"\x0a\xff")),)
    with pytest.raises(canonical.Error, match="'model' is not UTF-8"):
        canonical.Builder().emit(
            canonical.ops.Custom, kind="Mine", dtype=np.dtype("int32"), shape=(), options=options
        )


def test_onnx_stores_any_bytes_but_its_python_api_takes_and_gives_only_utf8(tmp_path):
    model = trace(lambda x, i: [x, tf.gather(BYTES, i)], strings(2), ints(2, low=0))
    graph, feeds = model.convert("onnx").graph, model.samples[0]
    canonical.save(graph, tmp_path / "m.onnx")
    (stored,) = onnx.load(tmp_path / "m.onnx").graph.initializer
    assert list(stored.string_data) == BYTES.tolist()
    run = deploy(graph, "onnx")
    assert_same(run(feeds), model.answers[0])
    with pytest.raises(canonical.UsageError, match="takes only UTF-8, which 'x0:0' is not"):
        run(feeds | {"x0:0": BYTES[-2:]})
    with pytest.raises(canonical.RunError, match="gives only UTF-8"):
        run(feeds | {"x1:0": np.full(2, len(BYTES) - 1, "int32")})


@pytest.mark.parametrize(
    ("build", "opset"),
    [(tf.strings.lower, 18), (lambda x: tf.equal(x, "a"), 19), (lambda x: x + "a", 20)],
)
def test_the_opset_rises_to_what_the_ops_need_unless_it_is_given(build, opset, tmp_path):
    model, output = written(trace(build, strings(3)), tmp_path), tmp_path / "m.onnx"
    succeeds("convert", model, "-o", output)
    assert onnx.load(output).opset_import[0].version == opset
    if opset > 18:
        assert f"needs opset {opset}" in fails("convert", model, "-o", output, "--opset=18")


@pytest.mark.parametrize("name", ["opencv.onnx", "openvino.onnx", "micro.tflite", "gpu.tflite"])
def test_a_runtime_without_strings_refuses_them(name, tmp_path):
    def build(i, j):
        return tf.equal(tf.gather(["a", "b"], i), tf.gather(["b", "c"], j))

    model = written(trace(build, *[ints(3, low=0, high=1)] * 2), tmp_path)
    runtime = name.partition(".")[0]
    message = fails("convert", model, "-o", tmp_path / name, f"--runtime={runtime}")
    assert f"works on strings, which {runtime} lacks" in message


def test_circle_holds_strings_as_tflite_does(tmp_path):
    """onert loads no strings, so only the schema's own reader can check them."""
    graph = trace(lambda i: tf.gather(["a", "é\0"], i), ints(3, low=0, high=1)).convert().graph
    canonical.save(graph, tmp_path / "m.circle")
    model = CircleModel.GetRootAs((tmp_path / "m.circle").read_bytes())
    main = model.Subgraphs(0)
    labels = main.Tensors(main.Operators(0).Inputs(0))
    assert labels.Type() == CircleTensorType.STRING
    count_and_offsets = np.array([2, 16, 17, 20], "<i4").tobytes()
    stored = model.Buffers(labels.Buffer()).DataAsNumpy().tobytes()
    assert stored == count_and_offsets + "aé\0".encode()


def test_run_takes_text_or_bytes_and_loses_no_byte(tmp_path):
    model = written(trace(lambda x, y: [x + y, x + "\0"], strings(2), strings()), tmp_path)
    converted, feeds, output = (tmp_path / name for name in ("m.canon", "x.npz", "y.npz"))
    succeeds("convert", model, "-o", converted)
    np.savez(feeds, x0=np.array(["é", "\x1b[0m"]), x1=np.array(b"\xff"))
    shown = succeeds("run", converted, "--feeds", feeds)
    assert "y0:0 string[2]\n['é\\udcff' '\\x1b[0m\\udcff']" in shown
    succeeds("run", converted, "--feeds", feeds, "-o", output)
    assert np.load(output)["y0:0"].tolist() == [b"\xc3\xa9\xff", b"\x1b[0m\xff"]
    assert read_arrays(output).keys() == {"y0:0", "y1:0"}
    assert read_arrays(output)["y1:0"].tolist() == [b"\xc3\xa9\0", b"\x1b[0m\0"]

    np.savez(feeds, x0=np.array(["a", "b"], object), x1="c")
    assert 'numpy.array(["a"])' in fails("run", converted, "--feeds", feeds)
    np.savez(feeds, x0=[1, 2], x1="c")
    assert "1 is not a string" in fails("run", converted, "--feeds", feeds)


def tagger(text, count):
    """Only a text with the right words and separators, and a count that is a number, tell much."""
    words = tf.strings.split(tf.strings.lower(text), "|").to_tensor(shape=[None, 4])
    hits = tf.cast(tf.equal(words[..., None], ["red", "green", "blue"]), tf.float32)
    scores = tf.reduce_sum(hits * weights(4, 3), 1) * tf.strings.to_number(count)
    return scores, tf.gather(["<b>R</b>", "G\0", "ß"], tf.argmax(scores, 1))


TAGGER_FEEDS = (as_strings(["Red|blue"] * 2), as_strings("2"))


def test_random_strings_reach_the_models_words_and_separators():
    graph = trace(tagger, *TAGGER_FEEDS, also=[[strings(1), as_strings("1")]]).convert().graph
    feeds = next(random_feeds(graph, sample_types(graph)))
    words = {word for text in feeds["x0:0"] for word in text.split(b"|")[1:]}
    assert {b"red", b"Green", b"blue", "東京".encode()} <= words
    assert len(set(canonical.run(graph, feeds)["y1:0"])) == 3


def test_verify_draws_strings_and_finds_a_wrong_label(tmp_path):
    model = trace(tagger, *TAGGER_FEEDS, also=[[strings(1), as_strings("1")]])
    path, output = written(model, tmp_path), tmp_path / "m.onnx"
    succeeds("convert", path, "-o", output, '--fix=x1="3"')
    shown = succeeds("verify", path, output)
    assert "verified" in shown and "warning" not in shown
    output.write_bytes(output.read_bytes().replace(b"G\0", b"G!"))
    result = moco("verify", path, output)
    assert result.status and re.search(r"y1:0 +DIFFERS", result.out + result.err)


def test_verify_suits_a_recommender_that_takes_known_users_beside_a_batch(tmp_path):
    users = keras.layers.StringLookup(vocabulary=["ann", "bo"], num_oov_indices=0)

    def rank(user, context):
        mask = tf.cast(tf.not_equal(user, ""), tf.float32)[:, None]
        embedded = tf.gather(weights(2, 2), users(user)) * mask
        return tf.concat([tf.reshape(embedded, [tf.size(user), 2]), context], 1) @ weights(5, 1)

    calls = [(as_strings(names), floats(len(names), 3)) for names in (["bo"], ["ann", "bo"])]
    saved = saved_function(tmp_path / "saved", rank, [users], *calls)
    succeeds("convert", saved.path, "-o", tmp_path / "m.onnx")
    shown = succeeds("verify", saved.path, tmp_path / "m.onnx")
    assert "x0:0[3], x1:0[3,3]" in shown and "verified" in shown
    graph = saved.convert()
    *_, tamest = random_feeds(graph, {"x0:0": TensorType(STRING, (50,))})
    assert set(tamest["x0:0"]) == {b"ann", b"bo"}


def test_verify_does_not_blame_an_onnx_file_for_a_feed_that_is_not_utf8(tmp_path):
    model, output = written(trace(tf.strings.lower, strings(1)), tmp_path), tmp_path / "m.onnx"
    succeeds("convert", model, "-o", output)
    np.savez(tmp_path / "x.npz", x0=["café".encode("latin-1")])
    message = fails("verify", model, output, "--feeds", tmp_path / "x.npz", status=2)
    assert "takes only UTF-8" in message and "at fault" not in message


def test_strings_differ_by_a_trailing_nul():
    assert not difference(as_strings(["a"]), as_strings(["a\0"])).is_small


def test_goldens_hold_strings(tmp_path):
    written(trace(tagger, *TAGGER_FEEDS), tmp_path)
    succeeds("golden", "record", tmp_path)
    succeeds("golden", "check", tmp_path)


def test_the_report_keeps_strings_as_text(tmp_path):
    hostile = b"</script><img src=x>\xff"
    model = trace(lambda x: tf.strings.reduce_join(x, separator=hostile), strings(2))
    page = report_of(model, tmp_path).read_bytes()
    assert b"<img" not in page and rb"\u003cimg src=x>\udcff" in page


def test_a_string_is_state_too(tmp_path):
    last = tf.Variable(["none\0", "é"])

    def swap(x):
        before = last.read_value()
        with tf.control_dependencies([before]):
            last.assign(x)
        return before

    saved = saved_function(tmp_path, swap, [last], *(strings(2, seed=n) for n in range(3)))
    graph = saved.check(targets=["canon", "onnx"])
    with pytest.raises(canonical.UnsupportedError, match="which LiteRT's variables cannot"):
        deploy(graph, "tflite")
    run = deploy(graph, "tflite", state="io")
    for (x,), answers in zip(saved.calls, saved.answers, strict=True):
        assert_same(run({"x0:0": x}), answers)


@pytest.mark.parametrize("knobs", [{"Batch": 3}, {"ConvertPrecision": "i64:i32,bool:u8"}])
def test_interface_edits_leave_strings_alone(knobs):
    def build(x, scores):
        label = tf.gather(["a", "b\0"], tf.argmax(scores, 1))
        return tf.where(tf.equal(x, ""), label, tf.strings.upper(x))

    feeds = strings(3, words=["", "c"], seed=2), floats(3, 2)
    full = trace(build, *feeds)
    model = trace(build, *(x[:1] for x in feeds)) if "Batch" in knobs else full
    run = deploy(model.convert("onnx", **knobs).graph, "onnx")
    assert_same(run(full.samples[0]), full.answers[0])


def test_half_precision_does_not_round_what_becomes_text_or_comes_from_it():
    def build(x, text):
        return tf.as_string(x), tf.cast(tf.strings.to_number(text), tf.int32)

    trace(build, floats(3), as_strings(["70001"])).compare(ComputeInHalf=True)


def test_a_hash_is_not_narrowed():
    model = trace(lambda x: tf.strings.to_hash_bucket_fast(x, 8), strings(2))
    with pytest.raises(canonical.UnsupportedError, match="needs all its 64 bits"):
        model.convert(ConvertPrecision="i64:i32")
