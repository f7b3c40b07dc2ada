import numpy as np
import tensorflow as tf

from tests.support.harness import Cases, bools, floats, ints, trace
from tests.support.tables import compiled, i32, i64
from tests.support.xla import xla

cases = Cases()
X = floats(4, 5, 3)
STARTS = [[1, 2, 0], [-3, 9, 2], [4, -1, 1]]


def slices(x, starts):
    first, width = starts[0], tf.shape(x)[1]
    return [
        xla.dynamic_slice(x, starts, tf.constant([2, 3, 2], starts.dtype)),
        xla.dynamic_slice(x, tf.stack([first, 7, 0]), tf.cast([1, width, 3], starts.dtype)),
        xla.dynamic_slice(x, [-1, 9, 1], [2, 2, 1]),
    ]


def updates(x, starts):
    other = tf.reverse(x, [0, 1])
    return [
        xla.dynamic_update_slice(x, other[:2, :3, :2], starts),
        xla.dynamic_update_slice(x, other[:, :1], starts),
        xla.dynamic_update_slice(x, other[:2, :2], tf.stack([9, starts[1], 0])),
        xla.dynamic_update_slice(x, other[:1, :2], [0, 1, 0]),
        xla.dynamic_update_slice(x, other, starts),
        xla.dynamic_update_slice(x, other[:0], starts),
    ]


def pads(x, fill):
    extra = tf.shape(x)[0] - 5
    return [
        xla.pad(x, fill, [1, 0, 2], [0, 3, 1], [0, 0, 0]),
        xla.pad(x, fill, [-1, 2, 0], [1, -3, -1], [0, 0, 0]),
        xla.pad(x, fill, [-2, 1, 0], [-1, -2, 1], [2, 1, 3]),
        xla.pad(x, tf.zeros_like(fill), [0, 7, -4], [0, -8, 3], [1, 0, 0]),
        xla.pad(x, fill, [extra, 0, 0], [1, -extra, 0], [0, 0, 0]),
    ]


for name, build in {"slice": slices, "update": updates}.items():
    others = [(X, i32(starts)) for starts in STARTS[1:]]
    cases.add(name, compiled(build), X, i32(STARTS[0]), also=others)
    far = ints(6, 4, 3), i64([2**40, -(2**40), 1])
    cases.add(
        f"{name} of unknown sizes", compiled(build), ints(4, 5, 3), i64(STARTS[0]), also=[far]
    )
FILL = np.float32(1.5)
cases.add("pad", compiled(pads), X, FILL)
cases.add("pad of unknown sizes", compiled(pads), X, FILL, also=[(floats(7, 4, 3), -FILL)])
cases.add("pad a mask", compiled(pads), bools(4, 5, 3), np.True_)

test_matches_tensorflow = cases.test()


def test_a_slice_from_a_fed_start_has_a_known_shape():
    model = trace(compiled(slices), X, i32(STARTS[0]))
    shapes = [y.static_shape for y in model.convert().graph.outputs]
    assert shapes == [(2, 3, 2), (1, 5, 3), (2, 2, 1)]
