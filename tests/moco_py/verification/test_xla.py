import pytest
import tensorflow as tf

import canonical
import moco_py
from moco_py.verification.reference.harmless_ops import harmless_ops
from tests.support.harness import weights
from tests.support.tables import INF
from tests.support.xla import conv, dot, reduce_window


class Classifier(tf.Module):
    """It counts its calls, so that the ops which hold a function meet state."""

    def __init__(self):
        self.filters = tf.Variable(weights(2, 2, 3, 4))
        self.calls = tf.Variable(0.0)

    def __call__(self, x):
        x = conv(x, self.filters) * self.calls.assign_add(1)
        x = reduce_window(x, -INF, tf.maximum, [1, 2, 2, 1])
        return {"y": dot(x, weights(4, 2), ([3], [0]))}


@pytest.mark.parametrize("jit_compile", [True, False])
def test_a_saved_model_of_xla_ops_verifies(jit_compile, tmp_path):
    model, path = Classifier(), tmp_path / "model.onnx"
    serve = tf.function(model.__call__, [tf.TensorSpec([None, 4, 4, 3])], jit_compile=jit_compile)
    tf.saved_model.save(model, tmp_path / "saved", serve)
    canonical.save(moco_py.convert(tmp_path / "saved", target="onnx"), path)
    assert moco_py.verify(tmp_path / "saved", path).matches


def test_xla_ops_that_call_code_or_other_devices_are_not_run():
    others = {"XlaCallModule", "XlaCustomCall", "XlaCustomCallV2", "XlaSend", "XlaAllReduce"}
    assert others.isdisjoint(harmless_ops(with_variables=True))
