"""Recipes for branches, loops and recurrent cells."""

import tensorflow as tf

from tests.fuzz.recipes.draw import need, recipe


def step(d, x):
    """A function that keeps x's shape, and may read other tensors of the graph around it."""
    other, scale = d.peer(x), d.scalar()
    return d.pick(
        lambda y: tf.tanh(y * scale + other),
        lambda y: tf.nn.relu(y) * scale - 0.25,
        lambda y: y + tf.sigmoid(other) * 0.5,
        lambda y: y,
        lambda y: other,
    )


def predicate(d):
    first = tf.reshape(d.growth.inputs[0], [-1])[d.number(0, 1)]
    settled = tf.random.uniform([]) >= 0 if d.chance(0.3) else tf.constant(d.chance())
    return d.pick(first > 0, first > 0, settled, tf.shape(d.tensor())[0] > 1)


@recipe(2)
def branch(d):
    x = d.tensor()
    a, b, c = (step(d, x) for _ in "abc")
    outer, inner = predicate(d), predicate(d)
    nested = (lambda: tf.cond(inner, lambda: b(x), lambda: c(x))) if d.chance() else lambda: b(x)
    return tf.cond(outer, lambda: a(x), nested)


@recipe(2)
def loop(d):
    x = d.tensor()
    a, b, condition = step(d, x), step(d, x), predicate(d)
    count = d.pick(d.number(0, 3), tf.minimum(tf.shape(x)[0], 3))
    body = d.pick(
        a,
        lambda y: tf.cond(condition, lambda: a(y), lambda: b(y)),
        lambda y: tf.while_loop(lambda j, _: j < 2, lambda j, z: (j + 1, b(z)), (0, a(y)))[1],
    )
    results = tf.while_loop(
        lambda i, *_: i < count, lambda i, y, z: (i + 1, body(z), y), (0, x, -x)
    )
    return results[d.number(1, 2)]


@recipe()
def scan(d):
    x = d.tensor(2, 3, 4)
    scale = d.scalar()
    if d.chance():
        return tf.map_fn(lambda row: tf.tanh(row * scale), x)
    return tf.scan(lambda total, row: tf.tanh(total * scale + row), x, reverse=d.chance())


@recipe()
def guarded_window(d):
    """The branch that is not taken may be impossible at these sizes."""
    x, size = d.image(), d.number(3, 7)
    return tf.cond(
        tf.shape(x)[1] >= size,
        lambda: tf.nn.max_pool2d(x, [size, 1], 1, "VALID") + x[:, size - 1 :],
        lambda: tf.tanh(x),
    )


@recipe()
def growing_loop(d):
    x = d.tensor(2, 3)
    loose, body = tf.TensorShape([None, *x.shape[1:]]), lambda y: tf.tanh(y[-1:] * 1.5)
    count = d.pick(d.number(0, 3), tf.shape(x)[0])
    return tf.while_loop(
        lambda i, _: i < count,
        lambda i, y: (i + 1, tf.concat([y, body(y)], 0)),
        (0, x),
        shape_invariants=(tf.TensorShape([]), loose),
    )[1]


def lstm_cell(d, channels):
    kernel, bias = d.filter(channels + 3, 12), d.array(12)
    order, forget_bias = d.rng.permutation(4), d.pick(0.0, 1.0)
    squash = d.pick(*[tf.tanh] * 5, tf.nn.softsign)

    def cell(x, h, c):
        parts = tf.split(tf.concat([x, h], 1) @ kernel + bias, 4, 1)
        i, f, g, o = (parts[position] for position in order)
        c = tf.sigmoid(f + forget_bias) * c + tf.sigmoid(i) * tf.tanh(g)
        return tf.sigmoid(o) * squash(c), c

    return cell


def gru_cell(d, channels):
    kernel, recurrent, bias = d.filter(channels, 9), d.filter(3, 9), d.array(9)
    resets_after, swapped = d.chance(), d.chance(0.15)

    def cell(x, h, c):
        (xz, xr, xn), (hz, hr, hn) = (
            tf.split(x @ kernel + bias, 3, 1),
            tf.split(h @ recurrent, 3, 1),
        )
        z, r = tf.sigmoid(xz + hz), tf.sigmoid(xr + hr)
        fresh = tf.tanh(xn + (r * hn if resets_after else (r * h) @ recurrent[:, 6:]))
        return (z * fresh + (1 - z) * h if swapped else z * h + (1 - z) * fresh), c

    return cell


@recipe(3)
def recurrent(d):
    x = d.tensor(3, channels=True)
    cell = d.pick(lstm_cell, gru_cell)(d, x.shape[-1])
    h = c = tf.fill([tf.shape(x)[0], 3], d.pick(0.0, 0.0, 0.3))
    steps = tf.transpose(x[:, ::-1] if d.chance(0.2) else x, [1, 0, 2])
    if d.chance(0.4):
        need(x.shape[1] and x.shape[1] <= 5)
        states = []
        for row in tf.unstack(steps):
            h, c = cell(row, d.tap(h), c)
            states.append(h)
        return d.pick(h, c, tf.stack(states, 1))
    count = tf.shape(steps)[0]
    rows = tf.TensorArray(tf.float32, count).unstack(steps)

    def body(i, h, c, states):
        h, c = cell(rows.read(i), h, c)
        return i + 1, h, c, states.write(i, h)

    start = (d.pick(0, 0, 0, 1), h, c, tf.TensorArray(tf.float32, count, element_shape=h.shape))
    _, h, c, states = tf.while_loop(lambda i, *_: i < count, body, start)
    return d.pick(h, c, h if start[0] else tf.transpose(states.stack(), [1, 0, 2]))


@recipe()
def lone_cell(d):
    x = d.tensor(2, channels=True)
    h, c = (tf.tanh(x @ d.filter(x.shape[-1], 3)) for _ in "hc")
    return d.pick(lstm_cell, gru_cell)(d, x.shape[-1])(x, h, c)[0]


@recipe()
def two_ways(d):
    x, kind = d.tensor(3, channels=True), d.pick(lstm_cell, gru_cell)
    zeros = tf.zeros([tf.shape(x)[0], 3])

    def along(steps):
        cell = kind(d, x.shape[-1])
        return tf.scan(lambda state, row: cell(row, *state), steps, (zeros, zeros))[0]

    steps = tf.transpose(x, [1, 0, 2])
    backward = d.tap(along(steps[::-1]))
    return tf.concat([along(steps), backward[::-1] if d.chance(0.85) else backward], 2)
