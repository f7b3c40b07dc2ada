import numpy as np
import tensorflow as tf

from tests.support.harness import Cases, floats, trace, weights
from tests.support.stand_ins import assert_refused
from tests.support.tables import call

raw = tf.raw_ops
cases = Cases()

TABLE = weights(3, 3) + 1j * weights(3, 3, seed=1)


def on_complex(build):
    """Complex results come out as their parts."""

    def parts(x, y):
        results = tf.nest.flatten(build(tf.complex(x, y)))
        return [(tf.math.real(z), tf.math.imag(z)) if z.dtype.is_complex else z for z in results]

    return parts


def arithmetic(z):
    table = tf.constant(TABLE[0], z.dtype)
    return [
        *(z + table, z - table, z * table, table / z, -z, tf.square(z), tf.add_n([z, z])),
        *(tf.exp(z), tf.math.log(z), tf.sqrt(z), tf.math.reciprocal(z), tf.math.conj(z)),
        *(tf.abs(z), tf.math.angle(z), tf.equal(z, z[0]), tf.not_equal(z, z[0])),
        *(tf.reduce_sum(z, 0), tf.reduce_mean(z), tf.cumsum(z, 1)),
        *(raw.ZerosLike(x=z), raw.OnesLike(x=z)),
    ]


def products(z):
    return [
        tf.matmul(z, TABLE, transpose_b=True),
        tf.matmul(z[None], z[None], adjoint_a=True),
        tf.matmul(z[None], z[None], adjoint_b=True),
    ]


def layout(z):
    return [
        *(tf.reshape(z, [-1]), z[::-1, None, 1:], tf.transpose(z), tf.linalg.adjoint(z)),
        *(tf.concat([z, TABLE], 0), tf.stack([z, z], 1), tf.unstack(z, axis=1), tf.split(z, 3, 1)),
        *(tf.gather(z, [2, 0], axis=1), tf.tile(z, [2, 1]), tf.shape(z), tf.size(z)),
        tf.pad(z, [[1, 0], [0, 2]], constant_values=np.complex64(1 - 2j)),
        tf.where(tf.math.real(z) > 0, z, TABLE[0]),
        *(tf.linalg.diag(z), tf.linalg.set_diag(z, -tf.linalg.diag_part(z))),
        raw.DiagPart(input=raw.Diag(diagonal=z[0])),
        *(call(f"TensorScatter{how}", z, [[1]], z[:1]) for how in ("Update", "Add", "Sub")),
    ]


def casts(x):
    z = tf.cast(x, tf.complex64) * TABLE
    return [
        tf.cast(z, tf.float32),
        tf.math.imag(tf.complex(x[:1], x)),
        tf.math.imag(tf.complex(x, 2.0)),
        raw.ConjugateTranspose(x=x, perm=[1, 0]),
    ]


FEEDS = floats(2, 3), floats(2, 3, seed=1)
for build in (arithmetic, products, layout):
    cases.add(build.__name__, on_complex(build), *FEEDS, also=[(floats(4, 3), weights(4, 3))])
cases.add("complex128", on_complex(arithmetic), *(x.astype(float) for x in FEEDS), tolerance=1e-12)
cases.add(
    "through a loop",
    on_complex(lambda z: tf.while_loop(lambda n, _: n < 3, lambda n, w: (n + 1, w * z), (0, z))[1]),
    *FEEDS,
)
cases.add("casts", casts, floats(3, 3))
for scale in (0, 1e-30, 1e30):
    cases.add(f"magnitudes near {scale}", on_complex(tf.abs), *(x * scale for x in FEEDS))

test_matches_tensorflow = cases.test()


def test_a_complex_value_passes_through_identity():
    model = trace(lambda x, y: tf.math.imag(tf.identity(tf.complex(x, y))), *FEEDS)
    assert not model.compare().ops


def test_what_has_no_real_form_is_refused():
    assert_refused("reads a complex tensor", tf.complex, *FEEDS)
    assert_refused("Prod.*reads a complex tensor", on_complex(tf.reduce_prod), *FEEDS)
