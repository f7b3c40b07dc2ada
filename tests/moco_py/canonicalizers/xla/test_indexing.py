from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf

from tests.support.harness import Cases, floats, ints, trace, weights
from tests.support.tables import compiled, i32
from tests.support.xla import assert_refused, messages, on_scalars, xla

cases = Cases()


def gather(x, indices, lengths, offsets, collapsed, indexed, vector_axis=None, batching=((), ())):
    numbers = messages.GatherDimensionNumbers(
        offset_dims=offsets,
        collapsed_slice_dims=collapsed,
        start_index_map=indexed,
        index_vector_dim=len(indices.shape) - 1 if vector_axis is None else vector_axis,
        operand_batching_dims=batching[0],
        start_indices_batching_dims=batching[1],
    )
    return xla.gather(x, indices, numbers, tf.cast(lengths, indices.dtype))


def scatter(
    x, indices, updates, update, offsets, inserted, indexed, vector_axis=None, batching=((), ())
):
    numbers = messages.ScatterDimensionNumbers(
        update_window_dims=offsets,
        inserted_window_dims=inserted,
        scatter_dims_to_operand_dims=indexed,
        index_vector_dim=len(indices.shape) - 1 if vector_axis is None else vector_axis,
        input_batching_dims=batching[0],
        scatter_indices_batching_dims=batching[1],
    )
    return xla.scatter(x, indices, updates, on_scalars(update, x.dtype, x.dtype), numbers)


def as_numpy_indexes(x, ids):
    """x[ids], x[:, ids], x[ids, ids], x[:, -1] and patches, with indices out of range too."""
    rows, columns = tf.shape(x)[0], tf.shape(x)[1]
    column, pairs = ids[:, None], tf.stack([ids, ids[::-1]], -1)
    return [
        gather(x, column, [1, columns], [1], [0], [0]),
        gather(x, ids, [rows, 1], [0], [1], [1], vector_axis=1),
        gather(x, pairs, [1, 1], [], [0, 1], [0, 1]),
        gather(x, tf.cast([columns - 1], ids.dtype), [rows, 1], [0], [1], [1]),
        gather(x, pairs, [2, 3], [0, 2], [], [1, 0]),
    ]


def as_numpy_updates(x, ids):
    """x.at[ids].add(…) and the like. Each update that replaces has a position of its own."""
    column, pairs = ids[:, None], tf.stack([ids, ids[::-1]], -1)
    values = tf.cast(ids, x.dtype) - 1.5
    rows = values[:, None] * x[:1]
    return [
        scatter(x, column, rows, tf.add, [1], [0], [0]),
        scatter(x, column, rows[:, :2], tf.multiply, [1], [0], [0]),
        scatter(x, pairs, values, tf.maximum, [], [0, 1], [0, 1]),
        scatter(x, pairs, values, lambda old, new: tf.minimum(new, old), [], [0, 1], [1, 0]),
        scatter(x, column[:2], rows[:2], lambda old, new: new, [1], [0], [0]),
        scatter(x, ids[:1], -x[:, :2], lambda old, new: new, [0, 1], [], [1]),
    ]


FEEDS = floats(4, 5), i32([2, 0, 2, -1, 7])
OTHERS = [(floats(3, 6), i32([5, 1, 1]))]
cases.add("gather", compiled(as_numpy_indexes), *FEEDS, also=OTHERS)
cases.add("gather by i64", compiled(as_numpy_indexes), ints(4, 5), np.int64([2**40, -(2**33), 1]))
cases.add("scatter", compiled(as_numpy_updates), *FEEDS, also=OTHERS)

test_matches_tensorflow = cases.test()


class Windows(NamedTuple):
    indices: np.ndarray
    lengths: list
    # The arguments of `gather` and `scatter` from `offsets` on.
    numbers: tuple


def random_windows(rng, shape):
    axes = rng.permutation(len(shape)).tolist()
    batching = [axes.pop()] if rng.random() < 0.3 else []
    indexed = axes[: rng.integers(1, len(axes) + 1)]
    collapsed = sorted(axis for axis in axes if rng.random() < 0.4)
    lengths = [int(rng.choice([size, rng.integers(1, size + 1)])) for size in shape]
    lengths = [1 if axis in collapsed + batching else n for axis, n in enumerate(lengths)]
    batch = [shape[axis] for axis in batching] + rng.integers(1, 4, rng.integers(0, 2)).tolist()
    vector_axis = int(rng.integers(len(batch) + 1))
    indices = rng.integers(-1, 4, [*batch[:vector_axis], len(indexed), *batch[vector_axis:]])
    kept = len(axes) - len(collapsed)
    offsets = sorted(rng.permutation(kept + len(batch))[:kept].tolist())
    paired = batching, [int(vector_axis == 0)] * len(batching)
    return Windows(i32(indices), lengths, (offsets, collapsed, indexed, vector_axis, paired))


@pytest.mark.parametrize("seed", range(2))
def test_random_dimension_numbers(seed):
    rng, x = np.random.default_rng(seed), floats(3, 4, 2, 5)
    drawn = [random_windows(rng, x.shape) for _ in range(6)]

    def build(x, *all_indices):
        for indices, windows in zip(all_indices, drawn, strict=True):
            read = gather(x, indices, windows.lengths, *windows.numbers)
            yield read
            yield scatter(x, indices, read * read, tf.add, *windows.numbers)

    trace(compiled(lambda *xs: list(build(*xs))), x, *(one.indices for one in drawn)).check()


def test_an_embedding_is_one_gather_of_clamped_ids():
    def embed(ids):
        return gather(weights(9, 4), ids[..., None], [1, 4], [2], [0], [0])

    ops = trace(compiled(embed), ints(2, 3, low=-2, high=12)).compare().ops
    assert ops == {"Maximum": 1, "Minimum": 1, "Gather": 1}


def test_another_update_is_refused():
    def build(x, ids):
        return scatter(x, ids[:, None], x[:2], tf.subtract, [1], [0], [0])

    assert_refused("its update_computation must", build, floats(3, 2), i32([0, 2]))
