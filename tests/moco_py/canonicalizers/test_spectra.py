import numpy as np
import tensorflow as tf

from tests.harness import Cases, floats
from tests.stand_ins import add_retired, assert_refused

cases = Cases()


def singular(x):
    return tf.linalg.svd(x, compute_uv=False)


def both(x):
    return singular(x), tf.linalg.eigvalsh(x), tf.linalg.svd(x)[0]


cases.add("square", both, floats(2, 7, 7))
cases.add("oblong", lambda x: [singular(x), singular(x[:2])], floats(9, 4) * 1e25)
cases.add("unknown sizes", singular, floats(2, 5, 3), also=[(floats(1, 1, 4),)])
cases.add("float64", both, floats(6, 6, dtype="float64"), tolerance=1e-12)
cases.add("repeated values", both, np.float32([np.eye(3), np.ones((3, 3)), np.zeros((3, 3))]))
add_retired(cases, "retired", {"Svd", "SelfAdjointEigV2"}, both, floats(3, 3))

test_matches_tensorflow = cases.test()


def test_vectors_are_refused():
    assert_refused("output 1", tf.linalg.eigh, floats(3, 3))
