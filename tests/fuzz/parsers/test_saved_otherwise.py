"""The text files that users give us, as editors and other systems save them."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf

import canonical
import moco_py
from tests.fuzz.parsers.inputs import copy_of
from tests.support.command import TESTDATA, fails, succeeds

SAME_TEXT = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last newline": lambda text: text.rstrip("\n"),
    "blank first line": lambda text: "\n" + text,
    "blank last lines": lambda text: text + "  \n\n",
    "trailing spaces": lambda text: text.replace("\n", " \n"),
}
each_way = pytest.mark.parametrize("resave", SAME_TEXT.values(), ids=SAME_TEXT)


@each_way
def test_the_checkpoint_file_names_the_latest(tmp_path, resave):
    folder = copy_of("two_checkpoints", tmp_path)
    (folder / "m-9.meta").write_bytes(b"")
    (folder / "checkpoint").write_bytes(resave((folder / "checkpoint").read_text()).encode())
    want = succeeds("convert", folder / "m-10", "--outputs=y")
    for path in (folder, folder / "checkpoint"):
        assert succeeds("convert", path, "--outputs=y") == want


def test_a_checkpoint_file_that_cannot_be_read(tmp_path):
    folder = copy_of("two_checkpoints", tmp_path)
    (folder / "checkpoint").write_text('model_checkpoint_path: "m-10"', "utf-16")
    assert "checkpoint' is UTF-16 text" in fails("convert", folder)
    (folder / "checkpoint").write_text("model_checkpoint_path: m-10")
    assert re.search(r"(?s)line 1: .*name a checkpoint's \.meta file", fails("convert", folder))


FLAGS = "# Für Handys\n--outputs=y\n--rename=y=café\n"


@each_way
def test_a_flag_file(write, resave):
    model, flags = TESTDATA / "parsers" / "partitioned", write("flags", resave(FLAGS))
    want = succeeds("convert", model, "--outputs=y", "--rename=y=café")
    assert succeeds("convert", model, f"--flagfile={flags}") == want


def test_only_the_comments_of_a_flag_file_may_be_in_another_encoding(write):
    model, flags = TESTDATA / "parsers" / "partitioned", write("flags", FLAGS.encode("latin-1"))
    assert "is not text in UTF-8" in fails("convert", model, f"--flagfile={flags}", status=2)
    write("flags", FLAGS.replace("é", "e").encode("latin-1"))
    assert '"cafe"' in succeeds("convert", model, f"--flagfile={flags}")


def tfjs_model(folder, edit):
    path = copy_of("tfjs_quantized", folder) / "model.json"
    text = json.dumps(json.loads(path.read_bytes()), indent=1, sort_keys=True) + "\n"
    path.write_bytes(edit(text).encode())
    return path


def with_points(text):
    return re.sub(r"(?m)^( +\d+)(,?)$", r"\1.0\2", text)


@pytest.mark.parametrize("resave", [*SAME_TEXT.values(), with_points], ids=[*SAME_TEXT, "3.0"])
def test_a_manifest(tmp_path, resave):
    want = succeeds("convert", TESTDATA / "parsers" / "tfjs_quantized")
    assert succeeds("convert", tfjs_model(tmp_path, resave)) == want


@pytest.mark.parametrize("number", ["NaN", "-Infinity", "null", '"n/a"'])
def test_a_manifest_with_a_minimum_that_is_no_number(tmp_path, number):
    path = tfjs_model(tmp_path, lambda text: text.replace('"min": -2.0', f'"min": {number}'))
    assert f"the weight 'matmul/b' has the min {json.loads(number)!r}" in fails("convert", path)


WORDS = "the\ncafé\nnew york\n"
VOCABULARIES = {name: resave(WORDS).encode() for name, resave in SAME_TEXT.items()} | {
    "latin-1": WORDS.encode("latin-1"),
    "utf-16": WORDS.encode("utf-16"),
    "markup": b"<html>\n" + WORDS.encode(),
    "repeated": WORDS.encode() + b"the\n",
}
REFUSED = {
    "blank first line": "words.txt' has nothing in line 1",
    "blank last lines": "words.txt' has nothing in line 5",
    "repeated": "two values for the key b'the', in lines 1 and 4 of 'words.txt'",
}


@pytest.mark.parametrize("name", VOCABULARIES)
def test_a_vocabulary_gives_the_ids_that_tensorflow_gives(tmp_path, name):
    folder, data = copy_of("tables", tmp_path), VOCABULARIES[name]
    (folder / "assets" / "words.txt").write_bytes(data)
    lines = [*WORDS.encode().split(b"\n"), *data.split(b"\n"), *data.splitlines()]
    words = np.array([*lines, data.rstrip()], object)
    # TensorFlow shares the tables of one name, so each case has a session of its own.
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        if name in REFUSED:
            with pytest.raises(tf.errors.OpError):
                tf.compat.v1.saved_model.load(session, ["serve"], str(folder))
            assert REFUSED[name] in fails("convert", folder)
            return
        meta_graph = tf.compat.v1.saved_model.load(session, ["serve"], str(folder))
        signature = meta_graph.signature_def["serving_default"]
        want = session.run(signature.outputs["output_0"].name, {signature.inputs["x"].name: words})
    [got] = canonical.run(moco_py.convert(folder), {"x": words}).values()
    assert want.max() >= 0
    np.testing.assert_array_equal(got, want)
