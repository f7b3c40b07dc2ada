"""Each message that a heading of docs/troubleshooting.md quotes is one that is really printed."""

import re
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

from canonical.runtimes import packages
from moco_py.cli import convert
from tests.docs.shown_output import is_shown
from tests.support.command import DIGITS, ROOT, const, moco, node, placeholder

QUOTED = re.findall(r"^### `(.+)`$", (ROOT / "docs/troubleshooting.md").read_text("utf-8"), re.M)
FLOAT, DOUBLE = "type: DT_FLOAT", "type: DT_DOUBLE"
X = placeholder("x", 2)


def converted(model, *flags):
    return moco("convert", model, "-o", "model.tflite", *flags)


def from_text(text, *flags):
    Path("model.pbtxt").write_text(text)
    return converted("model.pbtxt", *flags)


def calibrated(shape, *flags):
    np.save("samples.npy", np.random.default_rng(0).uniform(0, 16, shape).astype("float32"))
    return converted(DIGITS, "--calibrate=samples.npy", *flags)


def lfs_pointer():
    return from_text("version https://git-lfs.github.com/spec/v1\noid sha256:aa\nsize 12\n")


def truncated():
    Path("cut.pb").write_bytes(DIGITS.read_bytes()[:5000])
    return converted("cut.pb")


def checkpoint_alone():
    return converted(tf.train.Checkpoint(weight=tf.Variable(1.0)).write("./weights"))


def weights_alone():
    keras.Sequential([keras.Input([2]), keras.layers.Dense(1)]).save_weights("model.weights.h5")
    return converted("model.weights.h5")


def lambda_layer():
    keras.Sequential([keras.Input([2]), keras.layers.Lambda(lambda x: x + 1)]).save("model.keras")
    return converted("model.keras")


def no_signature():
    tf.saved_model.save(tf.Module(), "saved")
    return converted("saved")


def missing_package():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packages, "is_installed", lambda module: module != "tensorflow")
        return converted(DIGITS, "--verify")


def random_op():
    noise = node("y", "RandomUniform", "shape", T="type: DT_INT32", dtype=FLOAT)
    return from_text(const("shape", [1], "int_val: 2", "DT_INT32") + noise)


def float64():
    return from_text(placeholder("x", 2, dtype="DT_DOUBLE") + node("y", "Exp", "x", T=DOUBLE))


def unfrozen():
    weights = node("w", "VariableV2", dtype=FLOAT, shape="shape { dim { size: 2 } }")
    return from_text(X + weights + node("y", "Mul", "x", "w", T=FLOAT))


def file_of_another_model():
    from_text(X + node("y", "Sin", "x", T=FLOAT))
    Path("other.pbtxt").write_text(X + node("y", "Cos", "x", T=FLOAT))
    return moco("verify", "other.pbtxt", "model.tflite")


def fed_by_a_plain_name():
    moco("convert", DIGITS, "-o", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    with pytest.raises(ValueError) as refusal:
        session.run(None, {"image": np.zeros([1, 8, 8, 1], "float32")})
    return SimpleNamespace(out="", err=str(refusal.value))


def bug():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(convert, "main", lambda arguments: 1 / 0)
        return converted(DIGITS)


CAUSES = {
    "Git LFS": lfs_pointer,
    "truncated": truncated,
    "is a folder": lambda: converted("."),
    ".meta": checkpoint_alone,
    "only weights": weights_alone,
    "Lambda": lambda_layer,
    "no signature": no_signature,
    "pip install": missing_package,
    "not in the graph": lambda: converted(DIGITS, "--outputs=scores"),
    "the input …": lambda: converted(DIGITS, "--inputs=image[1,28,28,1]"),
    "unknown rank": lambda: from_text(
        node("x", "Placeholder", dtype=FLOAT) + node("y", "Relu", "x", T=FLOAT)
    ),
    "neither an input": lambda: from_text(
        X + placeholder("k") + node("y", "Mul", "x", "k", T=FLOAT), "--inputs=x"
    ),
    "random numbers": random_op,
    "no canonicalizer": lambda: from_text(X + node("y", "BesselJ0", "x", T=FLOAT)),
    "not a TensorFlow op": lambda: from_text(X + node("y", "MyOp", "x")),
    "variable without": unfrozen,
    "f64": float64,
    "lacks": lambda: converted(DIGITS, "--runtime=opencv"),
    "--io_type": lambda: converted(DIGITS, "--io_type=int8"),
    "batch axis": lambda: calibrated([40, 28, 28]),
    "too few": lambda: calibrated([10, 8, 8, 1]),
    "dB": lambda: calibrated([32, 8, 8, 1], "--outputs=probabilities", "--min_snr=500"),
    "input feed": fed_by_a_plain_name,
    "differs": file_of_another_model,
    "a bug": bug,
}


def test_every_cause_has_its_entry():
    assert len(QUOTED) == len(CAUSES)


@pytest.mark.parametrize("message", QUOTED)
def test_the_message_is_printed(message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (provoke,) = [cause for words, cause in CAUSES.items() if words in message]
    result = provoke()
    printed = result.out + result.err
    assert is_shown(printed, f"…{message}…"), printed
