"""Recipes that move data."""

import numpy as np
import tensorflow as tf

from tests.fuzz.recipes.draw import need, recipe

v1 = tf.compat.v1


def sizes(x):
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]


@recipe(3)
def transpose(d):
    x = d.tensor(2, 3, 4, 5)
    for _ in range(d.number(1, 2)):
        x = tf.transpose(d.tap(x), d.rng.permutation(x.shape.rank))
    return x


@recipe(4)
def reshape(d):
    x = d.tensor(1, 2, 3, 4)
    for _ in range(d.number(1, 2)):
        need(x.shape.rank)
        x, shape, axis = d.tap(x), sizes(x), d.number(0, x.shape.rank - 1)
        ones = [axis for axis, size in enumerate(x.shape) if size == 1]
        merged = [*shape[:axis], tf.reduce_prod(shape[axis : axis + 2]), *shape[axis + 2 :]]
        targets = [shape[0], -1], [-1, shape[-1]], merged, shape[::-1], [shape[0], -1, 1, shape[-1]]
        if ones and d.chance(0.4):
            x = tf.squeeze(x, ones[:1]) if d.chance() else tf.gather(x, 0, axis=ones[-1])
        else:
            x = tf.expand_dims(x, d.axis(x)) if d.chance(0.3) else tf.reshape(x, d.pick(*targets))
    return x


@recipe(3)
def cut(d):
    x = d.tensor()

    def piece():
        bounds = [d.pick(None, None, d.number(-3, 3)) for _ in "ab"]
        return d.pick(slice(None), slice(None), slice(*bounds, d.pick(1, 1, 2, -1)), d.pick(0, -1))

    y = x[tuple(piece() for _ in x.shape)]
    return d.pick(
        lambda: y,
        lambda: d.tap(y)[..., d.pick(None, slice(1, None), slice(None, None, 2))],
        lambda: tf.slice(x, [0] * (x.shape.rank - 1) + [1], [-1] * x.shape.rank),
        lambda: tf.reverse(x, d.axes(x)),
        lambda: x[..., : tf.shape(x)[-1] // 2 + 1],
    )()


@recipe(2)
def gates(d):
    x = d.tensor(channels=True)
    half = x.shape[-1] // 2
    need(half)
    first, second = x[..., :half], x[..., d.pick(half, half, half - 1) :][..., :half]
    return d.mul(tf.tanh(first), tf.sigmoid(second))


@recipe(3)
def join(d):
    x = d.tensor(1, 2, 3, 4)
    parts = [x, *(d.peer(x) for _ in range(d.number(1, 2)))]
    if d.chance():
        parts = [d.tap(d.pick(*[tf.nn.relu] * 5, tf.tanh)(part)) for part in parts]
    axis = d.axis(x)
    if d.chance(0.25):
        return tf.concat([d.tap(tf.concat(parts, axis)), x], axis)
    return d.pick(tf.concat, tf.concat, tf.stack)(parts, axis)


@recipe(2)
def split_and_join(d):
    x = d.tensor(2, 3, 4)
    axis = d.axis(x)
    need(x.shape[axis] and x.shape[axis] <= 6)
    parts = tf.unstack(x, axis=axis) if d.chance() else tf.split(x, x.shape[axis], axis)
    parts = d.pick(
        parts, parts, parts[::-1], parts[1:], [p for p in parts for _ in "ab"], parts * 2
    )
    need(parts)
    return tf.concat([d.tap(parts[0]), *parts[1:]], d.axis(parts[0]))


@recipe(2)
def gather(d):
    x = d.tensor()
    axis = d.axis(x)
    length = x.shape[axis] or 1

    def some(*shape):
        return tf.gather(x, d.rng.integers(0, length, shape), axis=axis)

    return d.pick(
        lambda: some(*d.pick([], [3], [2, 2])),
        lambda: tf.expand_dims(d.tap(some()), axis),
        lambda: tf.concat([d.tap(some(2)), some(1)], axis),
        lambda: tf.gather(x, d.pick(np.arange(length), np.arange(length)[::-1]), axis=axis),
        lambda: tf.gather(tf.expand_dims(x, 1), 0, axis=1),
    )()


@recipe()
def scatter(d):
    x = d.tensor(2, static=True)
    need(x.shape[0] and x.shape[0] > 1)
    rows = d.rng.permutation(x.shape[0])[:2]
    combine = d.pick(tf.tensor_scatter_nd_update, tf.tensor_scatter_nd_add)
    grid = np.stack(np.meshgrid(rows, np.arange(x.shape[1]), indexing="ij"), -1)
    return combine(x, d.pick(grid, grid[:, ::-1], rows[:, None]), tf.tanh(x[:2]))


@recipe(2)
def pad_or_repeat(d):
    x = d.tensor(1, 2, 3, 4)
    amounts = d.rng.integers(0, 2, (x.shape.rank, 2))
    return d.pick(
        lambda: tf.pad(x, amounts, d.pick("CONSTANT", "REFLECT", "SYMMETRIC")),
        lambda: tf.tile(x, amounts[:, 0] + 1),
        lambda: tf.broadcast_to(x, [2, *sizes(x)]),
        lambda: tf.roll(x, d.number(-2, 2), d.axis(x)),
    )()


@recipe(2)
def shuffle(d):
    x = d.image()
    x = tf.concat([x * factor for factor in (1.0, -0.5, 0.7, 2.0)], 3)
    n, h, w, c = sizes(x)
    split, perm, merged = d.pick(
        ([n, h, w, 2, 2, c // 4], [0, 1, 3, 2, 4, 5], [n, h * 2, w * 2, c // 4]),
        ([n, h, w, c // 4, 2, 2], [0, 1, 4, 2, 5, 3], [n, h * 2, w * 2, c // 4]),
        ([n, h, w, 2, 2, c // 4], [0, 1, 4, 2, 3, 5], [n, h * 2, w * 2, c // 4]),
        ([n, h, w, 2, c // 2], [0, 1, 2, 4, 3], [n, h, w, c]),
    )
    return tf.reshape(d.tap(tf.transpose(d.tap(tf.reshape(x, split)), perm)), merged)


@recipe(2)
def blocks(d):
    x = d.image(static=True)
    amounts = [[size % 2, d.pick(0, 2)] for size in x.shape[1:3]]
    padded = tf.pad(x, [[0, 0], *amounts, [0, 0]])

    def swapped(x):
        return d.tap(tf.transpose(x, [3, 1, 2, 0]))

    return d.pick(
        lambda: tf.nn.space_to_depth(padded, 2),
        lambda: tf.nn.depth_to_space(tf.tanh(tf.nn.space_to_depth(padded, 2)), 2),
        lambda: tf.batch_to_space(tf.tanh(tf.space_to_batch(x, [2, 2], amounts)), [2, 2], amounts),
        lambda: swapped(tf.nn.space_to_depth(tf.pad(swapped(x), [[0, 0], *amounts, [0, 0]]), 2)),
    )()


@recipe(2)
def through_the_batch(d):
    """Either half of the pair that `blocks` makes, or halves that do not match."""
    x, block = d.image(static=True), d.pick([2, 2], [1, 2], [3, 1])
    if d.chance(0.7):
        amounts = [[-size % step, 0] for size, step in zip(x.shape[1:3], block, strict=True)]
        x = d.tap(tf.space_to_batch(x, block, amounts))
    else:
        x = tf.reshape(tf.tile(x, [1, 1, 1, np.prod(block)]), [-1, *x.shape[1:]])
    return tf.batch_to_space(x, d.pick(block, block[::-1]), [[0, 0]] * 2) if d.chance() else x


@recipe(3)
def resize(d):
    x = d.image()
    n, h, w, c = sizes(x)
    method = d.pick(v1.image.resize_bilinear, v1.image.resize_nearest_neighbor)
    mode = d.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    spread = d.tap(tf.reshape(x, [n, h, 1, w, 1, c]))
    return d.pick(
        lambda: method(x, [d.number(1, 9), d.number(1, 9)], **mode),
        lambda: method(x, tf.shape(x)[1:3] * 2, **mode),
        lambda: method(d.tap(method(x, [7, w], **mode)), [d.pick(7, 7, 5), 6], **mode),
        lambda: tf.reshape(tf.tile(spread, [1, 1, 2, 1, 2, 1]), [n, h * 2, w * 2, c]),
        lambda: tf.reshape(spread * tf.ones([2, 1, 3, 1]), [n, h * 2, w * 3, c]),
        lambda: tf.repeat(tf.transpose(x, [0, 3, 1, 2]), 2, 3),
        lambda: tf.repeat(tf.repeat(x, 2, 1), 2, d.pick(2, 2, 3)),
    )()
