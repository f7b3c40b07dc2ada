"""Each model is refused, then converted with the flags that it was given."""

import numpy as np
import pytest
import tensorflow as tf

from tests.moco_py.hints.refused import Frozen, convolution, dense, jpeg, mystery, python, suggested
from tests.support.harness import floats, v1, weights

JPEGS = [jpeg(0), jpeg(1)]
CASES = {}


def case(flags, *said, v1_control_flow=True):
    def register(build):
        CASES[build.__name__] = build, flags.split(), said, v1_control_flow
        return build

    return register


def vectors(name="x", dtype="float32"):
    return v1.placeholder(dtype, [None, 4], name)


@case("--outputs=scores:0", "stop before it", "after the file has run, you must run the Python")
def python_at_the_end():
    x = vectors()
    tf.identity(python(dense(x, 3, "scores")), "y")
    return {x: floats(2, 4)}


@case("--inputs=python:0[?,4]", "start after it", "before the file runs, you must run the Python")
def python_at_the_start():
    x = vectors()
    cleaned = python(x)
    cleaned.set_shape(x.shape)
    dense(cleaned, 3, "y")
    return {x: floats(2, 4)}


@case("--outputs=b:0", "compute Mystery", "2 of the model's 3 layers", "write a --plugin")
def most_layers_come_first():
    x = vectors()
    dense(mystery(dense(dense(x, 5, "a"), 5, "b")), 2, "y")
    return {x: floats(2, 4)}


@case("--inputs=mystery:0[?,5]", "2 of the model's 3 layers")
def most_layers_come_last_though_most_nodes_come_first():
    x = hidden = vectors()
    for _ in range(20):
        hidden = tf.cos(hidden)
    dense(dense(mystery(dense(hidden, 5, "a")), 5, "b"), 2, "y")
    return {x: floats(2, 4)}


@case("--inputs=mystery:0[?,4] --outputs=b:0", "keep what lies between", "before", "after")
def faults_at_both_ends():
    x = vectors()
    tf.identity(python(dense(dense(mystery(x), 5, "a"), 5, "b")), "y")
    return {x: floats(2, 4)}


@case("--inputs=x:0[?,4],mystery:0[?,?] --outputs=y:0,b:0", "axes of 'mystery:0' is a guess")
def one_branch_starts_with_a_fault_and_another_ends_in_one():
    x, mask = vectors(), vectors("mask")
    a = dense(x, 4, "a")
    tf.multiply(dense(a, 4, "c"), mystery(mask), "y")
    tf.identity(python(dense(a, 2, "b")), "z")
    return {x: floats(2, 4), mask: floats(2, 4, seed=1)}


@case("--outputs=b:0,a:0")
def a_skip_connection_passes_the_fault():
    x = vectors()
    a = dense(x, 4, "a")
    tf.add(mystery(dense(a, 4, "b")), a, "y")
    return {x: floats(2, 4)}


@case("--inputs=mystery:0[?,4],a:0[?,4]", "2 of the model's 3 layers")
def the_file_repeats_no_layer_for_a_skip_connection():
    x = vectors()
    a = dense(x, 4, "a")
    dense(dense(mystery(a), 4, "b") + a, 3, "y")
    return {x: floats(2, 4)}


@case("--inputs=x:0[?,4] --outputs=scores:0")
def an_input_serves_only_the_fault():
    x, names = vectors(), v1.placeholder(tf.string, [None], "names")
    scores = dense(x, 3, "scores")
    tf.identity(v1.py_func(lambda s, n: s, [scores, names], tf.float32), "y")
    return {x: floats(2, 4), names: ["a", "b"]}


@case("--inputs=image:0[?,6,5,3]", "run the Python function")
def a_reshape_says_the_shape():
    x = v1.placeholder(tf.float32, [None, 90], "x")
    convolution(tf.reshape(python(x), [-1, 6, 5, 3], "image"), 2, "y")
    return {x: floats(2, 90)}


@case("--inputs=decoded:0[?,?,3]", "decode the image")
def an_image_is_decoded():
    encoded = v1.placeholder(tf.string, [], "encoded")
    image = tf.raw_ops.DecodeImage(
        contents=encoded, channels=3, expand_animations=False, name="decoded"
    )
    convolution(tf.cast(image, tf.float32)[None] / 255, 2, "y")
    return {encoded: JPEGS[0]}


def images_decoded_in_a_loop():
    def decode(one):
        return tf.image.resize(tf.io.decode_jpeg(one, channels=3), [4, 4]) / 255

    encoded = v1.placeholder(tf.string, [None], "encoded")
    convolution(tf.map_fn(decode, encoded, fn_output_signature=tf.float32), 2, "y")
    return {encoded: JPEGS}


IN_A_LOOP = "decode the image and compute ResizeBilinear and RealDiv"
CASES["tf1_map_fn"] = (
    images_decoded_in_a_loop,
    ["--inputs=map/TensorArrayStack/TensorArrayGatherV3:0[?,4,4,3]"],
    [IN_A_LOOP],
    True,
)
CASES["tf2_map_fn"] = (
    images_decoded_in_a_loop,
    ["--inputs=map/TensorArrayV2Stack/TensorListStack:0[?,4,4,3]", "--outputs=y:0"],
    [IN_A_LOOP],
    False,
)


def python_in_a_loop_at_the_end():
    x = vectors()
    tf.identity(tf.map_fn(python, dense(x, 3, "scores")), "y")
    return {x: floats(2, 4)}


for version in (1, 2):
    CASES[f"tf{version}_loop_at_the_end"] = (
        python_in_a_loop_at_the_end,
        ["--outputs=scores:0"],
        ["run the Python function"],
        version == 1,
    )


def steps(body, start):
    return tf.while_loop(lambda n, _: n < 3, lambda n, h: (n + 1, body(h)), (0, start))[1]


@case("--outputs=while/Exit_1:0")
def the_fault_reads_a_tf1_loop():
    x = vectors()
    mystery(steps(lambda h: dense(h, 4, "cell"), x))
    return {x: floats(2, 4)}


@case("--inputs=while/Exit_1:0[?,4]")
def a_layer_reads_a_tf1_loop_with_a_fault():
    x = vectors()
    dense(steps(mystery, x), 3, "y")
    return {x: floats(2, 4)}


@case("--inputs=tokens:0[?,?]", "tokenize the text and run the Python function")
def a_fault_between_a_tokenizer_and_its_dense_tokens():
    text = v1.placeholder(tf.string, [None], "text")
    words = tf.raw_ops.StringSplitV2(input=text, sep=" ")
    ids = v1.py_func(lambda w: np.int64([len(one) for one in w]), [words.values], tf.int64)
    ids.set_shape([None])
    tokens = tf.raw_ops.SparseToDense(
        sparse_indices=words.indices,
        output_shape=words.shape,
        sparse_values=ids,
        default_value=np.int64(0),
        name="tokens",
    )
    dense(tf.reduce_mean(tf.gather(weights(9, 4), tokens), 1), 3, "y")
    return {text: ["a cat sat", "no"]}


COLUMNS = 20
ROWS = [",".join(map(str, row)) for row in floats(2, COLUMNS)]


@case(f"--inputs=features:0[?,{COLUMNS}]", "you must parse the CSV")
def a_csv_of_many_columns():
    rows = v1.placeholder(tf.string, [None], "rows")
    columns = tf.io.decode_csv(rows, [0.0] * COLUMNS)
    dense(tf.stack(columns, 1, "features"), 3, "y")
    return {rows: ROWS}


@case("--inputs=" + ",".join(f"python{n}:0[?,?]" for n in range(COLUMNS)))
def a_fault_in_each_of_many_features():
    features = [vectors(f"x{n}") for n in range(COLUMNS)]
    cleaned = [python(x, f"python{n}") for n, x in enumerate(features)]
    tf.matmul(tf.concat(cleaned, 1), weights(4 * COLUMNS, 3), name="y")
    return {x: floats(2, 4, seed=n) for n, x in enumerate(features)}


@case("--inputs=counts:0[?,4]")
def only_the_weights_tell_a_size():
    x = vectors()
    counts = tf.ensure_shape(python(x), [None, None], "counts")
    tf.matmul(counts, weights(4, 3), name="y")
    return {x: floats(2, 4)}


@case("--inputs=cond/Merge:0[?,4]")
def a_fault_in_a_branch():
    x = vectors()
    chosen = tf.cond(tf.reduce_sum(x) > 0, lambda: mystery(x), lambda: -x)
    dense(chosen, 3, "y")
    return {x: floats(2, 4)}


@case("--outputs=logits:0,lengths:0", "run the beam search")
def beam_search():
    x = v1.placeholder(tf.float32, [None, None, 4], "x")
    logits = tf.transpose(dense(x, 5, "scores"), [1, 0, 2], name="logits")
    lengths = tf.fill(tf.shape(x)[:1], tf.shape(x)[1], "lengths")
    (best,), _ = tf.nn.ctc_beam_search_decoder(logits, lengths, beam_width=3)
    tf.sparse.to_dense(best, name="y")
    return {x: floats(2, 6, 4)}


@case("--outputs=picture:0", "encode the image")
def an_image_is_encoded():
    x = v1.placeholder(tf.float32, [1, 6, 5, 3], "x")
    picture = tf.identity(tf.cast(tf.sigmoid(convolution(x, 3, "a"))[0] * 9, tf.uint8), "picture")
    tf.identity(tf.raw_ops.EncodePng(image=picture), "y")
    return {x: floats(1, 6, 5, 3)}


@case("--outputs=real:0,imaginary:0", "compute Complex")
def an_output_that_no_file_holds():
    x = vectors()
    tf.identity(tf.complex(dense(x, 3, "real"), dense(x, 3, "imaginary")), "y")
    return {x: floats(2, 4)}


@case("--inputs=magnitude:0[?,4]", "compute ComplexAbs")
def an_input_that_no_file_holds():
    x = vectors(dtype="complex64")
    dense(tf.abs(x, "magnitude"), 3, "y")
    return {x: floats(2, 4) + 1j * floats(2, 4, seed=1)}


@case("--inputs=mystery:0[?,4] --outputs=b:0")
def one_fault_hides_another():
    x = vectors()
    hidden = dense(dense(mystery(x), 5, "a"), 5, "b")
    tf.raw_ops.Cast(x=hidden, DstT=tf.half, Truncate=True, name="y")
    return {x: floats(2, 4)}


@case("--outputs=a:0")
def a_model_without_layers():
    x = vectors()
    python(tf.exp(x, "a"))
    return {x: floats(2, 4)}


@pytest.mark.parametrize("suffix", ["onnx", "tflite"])
@pytest.mark.parametrize("name", CASES)
def test_the_suggested_cut_converts(tmp_path, name, suffix):
    build, flags, said, v1_control_flow = CASES[name]
    found = Frozen(tmp_path, build, v1_control_flow).follow_hint(suffix=suffix)
    assert found.flags == flags
    assert [words for words in said if words not in found] == []


def recurrent_core():
    """What is refused lies in the loop, between an embedding and a small head."""
    ids = v1.placeholder(tf.int32, [None, 2], "ids")
    words = tf.nn.embedding_lookup(weights(500, 4), ids)
    last = tf.foldl(lambda h, x: mystery(dense(h + x, 4, "cell")), words, tf.zeros([2, 4]))
    dense(last, 1, "y")


def nothing_but_the_fault():
    python(tf.transpose(tf.cast(vectors(dtype="int32"), tf.float32)))


def a_fault_after_every_layer():
    hidden = vectors()
    for number in range(6):
        hidden = mystery(dense(hidden, 4, f"layer{number}"))


def a_fault_in_every_weight():
    hidden = vectors()
    for number in range(COLUMNS):
        hidden = tf.matmul(hidden, mystery(weights(4, 4, seed=number)))


@pytest.mark.parametrize(
    "build",
    [recurrent_core, nothing_but_the_fault, a_fault_after_every_layer, a_fault_in_every_weight],
)
def test_no_cut_is_suggested_that_loses_the_model(tmp_path, build):
    found = suggested(Frozen(tmp_path, build).path, tmp_path / "m.onnx")
    assert found.flags == []
    assert found.hints[-1].startswith("no cut with --inputs and --outputs works")


def test_a_cut_is_made_for_the_format_that_refuses(tmp_path):
    def build():
        x = vectors()
        counts = tf.abs(dense(x, 3, "scores") * 9, "counts")
        tf.cumsum(tf.cast(counts, tf.uint64), name="y")
        return {x: floats(2, 4)}

    found = Frozen(tmp_path, build).follow_hint(suffix="tflite")
    assert found.flags == ["--outputs=counts:0"]


def test_an_exporter_refuses_what_the_first_cut_left(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [1, 4], "x")
        scores = dense(dense(mystery(x), 4, "a"), 3, "scores")
        tf.where(tf.greater(scores, 0, "chosen"), name="y")
        return {x: floats(1, 4)}

    model = Frozen(tmp_path, build)
    assert model.follow_hint().flags == ["--inputs=mystery:0[?,4]"]
    found = model.follow_hint("--runtime=opencv")
    assert found.flags == ["--inputs=mystery:0[?,4]", "--outputs=chosen:0"]


def test_an_unfrozen_graph_is_not_cut(tmp_path):
    def build():
        kernel = v1.get_variable("kernel", initializer=np.ones((3, 2), "float32"))
        tf.matmul(dense(dense(vectors(), 3, "a"), 3, "b"), kernel, name="y")

    found = suggested(Frozen(tmp_path, build).path, tmp_path / "m.onnx", "--outputs=y")
    assert found.flags == []
    assert "not frozen" in found
