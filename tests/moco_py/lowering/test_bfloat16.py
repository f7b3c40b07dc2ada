import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import canonical
import moco_py
from tests.support.command import moco
from tests.support.harness import TARGETS, assert_same, floats, freeze, ints, trace, weights
from tests.support.runtimes import deploy
from tests.support.stand_ins import assert_refused

# TensorFlow rounds to 8 bits after every op.
TOLERANCE = 0.03


def narrow(x):
    return tf.cast(x, tf.bfloat16)


def wide(x):
    return tf.cast(x, tf.float32)


def hard_to_round():
    """Ties, their neighbours and both sides of each power of two, at many magnitudes."""
    fractions = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0x18000, 0x7F7FFF, 0x7F8000, 0x7FFFFF])
    exponents = np.array([8, 9, 60, 126, 127, 128, 135, 200, 251])
    sizes = (exponents[:, None] << 23 | fractions).astype("uint32").view("float32").ravel()
    return np.concatenate([sizes, -sizes, weights(200), [0, np.inf, -np.inf, np.nan]], dtype="f4")


def test_a_cast_there_and_back_rounds_as_tensorflow_does():
    values = hard_to_round()
    constants = values, np.float32(1.01), np.float64(-3.3), np.arange(250, 270)
    model = trace(lambda x: [wide(narrow(y)) for y in (x, *constants)], values)
    for target in TARGETS:
        graph = model.convert(target).graph
        assert "lossy" not in graph.notes
        for got, want in zip(
            deploy(graph, target)(model.samples[0]), model.answers[0], strict=True
        ):
            np.testing.assert_array_equal(got, want, target)


def test_stored_weights_lose_nothing():
    def build(x):
        stored = tf.constant(weights(4, 3), tf.bfloat16)
        return x * wide(stored[:3]) + wide(tf.gather(stored, [3]))

    assert "lossy" not in trace(build, floats(3, 3)).check().graph.notes


def test_arithmetic_is_float32_and_is_noted_as_lossy():
    def build(x, counts):
        x = narrow(x)
        looped = tf.while_loop(lambda n, _: n < 3, lambda n, y: (n + 1, tf.tanh(y) + x), (0, x))[1]
        rows = tf.map_fn(lambda row: row * narrow(counts), x)
        chosen = tf.cond(counts[0] > 0, lambda: -x, lambda: tf.ones_like(x))
        integers = tf.raw_ops.QuantizeV2(input=wide(x), min_range=-2, max_range=2, T=tf.quint8)
        restored = tf.quantization.dequantize(*integers, dtype=tf.bfloat16)
        real = tf.math.real(tf.cast(x, tf.complex64))
        return list(
            map(wide, [looped, rows, chosen, restored, real, narrow(tf.complex(real, 1.0))])
        )

    graph = trace(build, floats(2, 3), ints(3)).check(tolerance=TOLERANCE).graph
    assert graph.notes["lossy"] == "bfloat16"


@pytest.mark.parametrize("library", [tf_keras, keras], ids=["keras2", "keras3"])
@pytest.mark.parametrize("policy", ["mixed_bfloat16", "bfloat16"])
def test_a_keras_model_fuses_as_in_float32(library, policy, tmp_path):
    def network(dtype):
        layers = library.layers
        model = library.Sequential(
            [
                library.Input((6, 6, 2), batch_size=2),
                layers.Conv2D(4, 3, dtype=dtype),
                layers.BatchNormalization(dtype=dtype),
                layers.ReLU(dtype=dtype),
                layers.GlobalAveragePooling2D(dtype=dtype),
                layers.Dense(3, dtype=dtype),
            ]
        )
        for seed, variable in enumerate(model.weights):
            value = weights(*variable.shape, seed=seed)
            value = abs(value) if "variance" in variable.name else value
            variable.assign(tf.cast(value, variable.dtype))
        return model

    model, x = network(policy), floats(2, 6, 6, 2)
    for target in TARGETS:
        graph = moco_py.convert(model, target=target)
        got = deploy(graph, target)({graph.input_names[0]: x})
        assert_same(got, [wide(model(x)).numpy()], TOLERANCE)
    in_float32 = freeze(network("float32"), x).convert("tflite").graph
    assert [node.op for node in graph.nodes] == [node.op for node in in_float32.nodes]


def test_inputs_outputs_and_state_are_float32(tmp_path):
    module = tf.Module()
    module.total = tf.Variable(narrow(weights(3)))

    @tf.function(input_signature=[tf.TensorSpec([3], tf.bfloat16, "x")], autograph=False)
    def serve(x):
        return module.total.assign_add(x * x)

    tf.saved_model.save(module, str(tmp_path / "saved"), serve)
    result = moco("convert", tmp_path / "saved", "-o", tmp_path / "m.onnx", "--verify")
    assert "bfloat16 is computed in float32" in result.err
    assert result.status == 0, result.out


def test_what_depends_on_its_bits_is_refused():
    def truncated(x):
        return wide(tf.raw_ops.Cast(x=x, DstT=tf.bfloat16, Truncate=True))

    assert_refused("Cast.*Truncate", truncated, floats(2))
    assert_refused("Bitcast.*bfloat16", lambda x: tf.bitcast(narrow(x), tf.int16), floats(2))
    bits = ints(2, dtype="int16")
    assert_refused("Bitcast.*bfloat16", lambda x: wide(tf.bitcast(x, tf.bfloat16)), bits)


def test_a_custom_op_is_not_handed_float32_in_its_place(write):
    conf = """custom_op { name: "Neg" op: "Neg"
        attr { key: "dtype" value { type: DT_BFLOAT16 } }
        attr { key: "output_shape" value { shape { dim { size: 2 } } } } }"""
    model = trace(lambda x: wide(-narrow(x)), floats(2))
    with pytest.raises(canonical.UnsupportedError, match="does not support bfloat16"):
        moco_py.convert(model.data, customop=write("customop.conf", conf))
