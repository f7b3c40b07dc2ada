"""A loop is traced again when its state proves more general. Nesting must not multiply that."""

import contextlib

import pytest
import tensorflow as tf

import canonical
from tests.support.harness import floats, trace
from tests.support.work import counting_lines

ANY_LENGTH = tf.TensorShape([None])


def once(body, state, shape=None, goes_on=lambda i, state: i < 1):
    shapes = shape and [tf.TensorShape([]), shape]
    return tf.while_loop(goes_on, lambda i, state: (i + 1, body(state)), [0, state], shapes)[1]


def growing(depth, x):
    if not depth:
        return tf.concat([x, x[:1]], 0)
    return once(lambda y: growing(depth - 1, y), x[:2], ANY_LENGTH)


def mapped(depth, x):
    if not depth:
        return x * 1.5
    return tf.map_fn(lambda row: mapped(depth - 1, row), x[None])[0]


def appending(depth, x):
    if not depth:
        return x * 1.5
    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    rows = once(lambda rows: rows.write(rows.size(), appending(depth - 1, x)), rows)
    return rows.read(0)


def constant(depth, x):
    def count(depth, total):
        if not depth:
            return total + 1
        return once(lambda y: count(depth - 1, y), total, goes_on=lambda i, _: i < 2)

    return x + count(depth, tf.constant(0.0))


def written_in_branches(depth, x):
    def write(depth, rows):
        if not depth:
            return rows.write(0, x)
        return tf.cond(x[0] > -depth, lambda: rows.write(0, -x), lambda: write(depth - 1, rows))

    return write(depth, tf.TensorArray(tf.float32, 1)).stack()


def unconvertible(depth, x):
    if not depth:
        return tf.ensure_shape(tf.strings.to_number(tf.io.decode_base64("MQ")), []) * x
    return once(lambda y: unconvertible(depth - 1, y), x)


def model(nest, depth, v1_control_flow):
    return trace(lambda x: nest(depth, x), floats(2), v1_control_flow=v1_control_flow)


NESTS = [growing, mapped, appending, constant, written_in_branches]
each_style = pytest.mark.parametrize("v1_control_flow", [True, False], ids=["tf1", "tf2"])


@each_style
@pytest.mark.parametrize("nest", NESTS)
def test_results_are_tensorflows(nest, v1_control_flow):
    model(nest, 5, v1_control_flow).check()


@each_style
@pytest.mark.parametrize("nest", [*NESTS, unconvertible])
def test_work_is_polynomial_in_the_depth(nest, v1_control_flow):
    def work(depth):
        nested = model(nest, depth, v1_control_flow)
        expected = pytest.raises(canonical.UnsupportedError, match="DecodeBase64")
        outcome = expected if nest is unconvertible else contextlib.nullcontext()
        with outcome, counting_lines() as counted:
            nested.convert()
        return counted.lines

    # Doubling with each level would give 64.
    assert work(12) < 8 * work(6)
