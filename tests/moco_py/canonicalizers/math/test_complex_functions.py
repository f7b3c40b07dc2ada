import numpy as np
import tensorflow as tf

from tests.support.harness import Cases, floats, trace, weights
from tests.support.tables import call, f32

cases = Cases()

INVERSES = ("Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh")
WITH_CUTS = ("Sqrt", "Rsqrt", "Log", "Log1p", *INVERSES)
BOUNDED = ("Tan", "Tanh", "Sign")
GROWING = ("Exp", "Expm1", "Sin", "Cos", "Sinh", "Cosh", "Sigmoid")
GUARDED = ("MulNoNan", "DivNoNan", "Xdivy", "Xlogy", "Xlog1py", "Pow", "SquaredDifference")
GRADIENTS = ("ReciprocalGrad", "InvGrad", "SqrtGrad", "RsqrtGrad", "SigmoidGrad", "TanhGrad")


def on_parts(*names):
    """Each complex input is fed as two real ones. Both parts of a result share one tolerance."""

    def build(*parts):
        inputs = list(map(tf.complex, parts[::2], parts[1::2]))
        results = [call(name, *inputs) for name in names]
        return [tf.stack([tf.math.real(z), tf.math.imag(z)]) for z in results]

    return build


X, Y = floats(40), weights(40)
every_function = on_parts(*WITH_CUTS, *BOUNDED, *GROWING)
cases.add("functions", every_function, X, Y)
cases.add("complex128", every_function, X.astype(float), Y.astype(float), tolerance=1e-12)
cases.add("far out", on_parts(*INVERSES, *BOUNDED), X * 200, Y * 200)
cases.add("too large to square", on_parts("Sqrt", "Asin", "Acosh", "Sign"), X * 1e25, Y * 1e25)
cases.add("near zero", on_parts("Expm1", "Sinh", "Tanh", "Asin", "Atanh"), X * 1e-4, Y * 1e-4)

ON_AXIS, ZEROS = f32([-3, -0.5, 0.5, 3] * 2), f32([0.0] * 4 + [-0.0] * 4)
cases.add("both sides of the cuts", on_parts(*WITH_CUTS), ON_AXIS, ZEROS, also=[(ZEROS, ON_AXIS)])
cases.add("zero", on_parts("Sqrt", "Log1p", "Asin", "Atanh", *BOUNDED), ZEROS, ZEROS)

PAIRS = floats(3, 4), weights(3, 4), floats(4, seed=1), weights(4, seed=1)
cases.add("two operands", on_parts(*GUARDED), *PAIRS)
cases.add("gradients", on_parts(*GRADIENTS), X, Y, X[::-1], -Y[::-1])
cases.add(
    "zero first", on_parts("Xdivy", "Xlogy", "Xlog1py"), *f32([[0, 0], [0, 0], [0, -1], [0, 0]])
)
cases.add(
    "zero second", on_parts("MulNoNan", "DivNoNan"), *f32([[np.inf, 2], [1, 0], [0, 0], [0, 0]])
)
cases.add(
    "powers of zero",
    on_parts("Pow"),
    *f32([[0, 0, 3, 0], [0, 0, 1, 0], [2, 0.5, 0, 0], [0, 1, 0, 0]]),
)

test_matches_tensorflow = cases.test()


def test_log1p_keeps_the_digits_that_tensorflow_loses_near_zero():
    x, y = X * 1e-4, Y * 1e-4
    model, want = trace(on_parts("Log1p"), x, y), np.log1p(x.astype(float) + 1j * y)
    model.answers = [[f32([want.real, want.imag])]]
    model.check()
