import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops

from tests.support.harness import Cases, floats
from tests.support.tables import compiled
from tests.support.xla import assert_refused, xla

cases = Cases()


def annotated(x, y):
    return [
        gen_xla_ops.xla_sharding(x, sharding=b""),
        xla.optimization_barrier(x, y),
        xla.reduce_precision(x, 8, 23),
        xla.add(x, y, broadcast_dims=[1]),
        xla.sub(y, x, broadcast_dims=[1]),
        xla.mul(x, y[0]),
    ]


def loop(x):
    def traced(function):
        return tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(x.shape))

    return xla.while_loop([x], traced(lambda x: tf.norm(x) < 50), traced(lambda x: 2 * x))


cases.add("annotations", compiled(annotated), floats(2, 3, 4), floats(3))
cases.add("loop", compiled(loop), floats(3), also=[[floats(3) * 9]])

test_matches_tensorflow = cases.test()


def test_lower_precision_is_refused():
    assert_refused("mantissa_bits=7", lambda x: xla.reduce_precision(x, 8, 7), floats(3))


def test_a_stablehlo_module_is_refused_with_how_to_avoid_it():
    def build(x):
        result = {"Sout": [x.shape], "Tout": [x.dtype]}
        return gen_xla_ops.xla_call_module([x], version=9, module=b"ML\xefR", **result)

    assert_refused("native_serialization=False", build, floats(3))
