"""A file that is wrong for only some inputs must not pass."""

import numpy as np
import pytest
import tensorflow as tf

import canonical
import moco_py
from canonical import Builder
from canonical.ir import TensorType
from canonical.ir.dims import unknown
from canonical.ir.types import F32
from moco_py.verification.feeds import further_runs
from moco_py.verification.feeds.generator import FeedGenerator
from moco_py.verification.samples import random_feeds, sample_types
from tests.support.harness import floats, ints, strings, trace, v1, weights
from tests.support.twins import verdicts
from tests.support.work import counting_lines


def table(rows):
    return weights(rows, 2)


def drawn(build, *feeds, runs=40, **tracing):
    """For each input, the feeds of many runs along a new first axis."""
    graph = trace(build, *feeds, **tracing).convert(Optimize=False, ConstantFolding=True).graph
    generator, types, found = FeedGenerator(graph, 0), sample_types(graph), []
    for seed in range(runs):
        found.append(next(generator.candidates(types, seed)))
        generator.mark_last_draw_seen()
    return [np.stack([one[name] for one in found]) for name in types]


def summed_in_a_loop(ids):
    def step(n, total):
        return n + 1, total + tf.gather(table(50), ids[:, n])

    return tf.while_loop(lambda n, _: n < tf.shape(ids)[1], step, [0, tf.zeros([2, 2])])[1]


def in_a_branch(ids):
    return tf.cond(
        tf.shape(ids)[1] > 3, lambda: tf.gather(table(50), ids), lambda: tf.gather(table(60), ids)
    )


ID_RANGES = {
    "plain": (lambda i: tf.gather(table(300), i), 0, 299),
    "cast": (lambda i: tf.gather(table(300), tf.cast(tf.reshape(i, [-1]), tf.int64)), 0, 299),
    "offset": (lambda i: tf.gather(table(100), i - 1000), 1000, 1099),
    "reversed": (lambda i: tf.gather(table(100), 120 - i), 21, 120),
    "divided": (lambda i: tf.gather(table(30), i // 4), 0, 119),
    "mod": (lambda i: tf.gather(table(97), i % 97), 0, 96),
    "clipped": (lambda i: tf.gather(table(80), tf.clip_by_value(i, 0, 79)), 0, 79),
    "one hot": (lambda i: tf.one_hot(i, 70), 0, 69),
    "two tables": (lambda i: [tf.gather(table(300), i), tf.gather(table(40), i)], 0, 39),
    "unique": (lambda i: tf.gather(table(90), tf.unique(tf.reshape(i, [-1]))[0]), 0, 89),
    "masked": (lambda i: tf.gather(table(90), tf.boolean_mask(i, i > 0)), 0, 89),
    "along another axis": (lambda i: tf.gather(weights(2, 55), i, axis=1), 0, 54),
    "batched": (lambda i: tf.gather(weights(2, 33), i, batch_dims=1), 0, 32),
    "loop": (summed_in_a_loop, 0, 49),
    "branch": (in_a_branch, 0, 49),
}


@pytest.mark.parametrize("name", ID_RANGES)
def test_ids_reach_every_row_and_no_further(name):
    build, low, high = ID_RANGES[name]
    (ids,) = drawn(build, ints(2, 3), also=[[ints(2, 5)]])
    assert np.unique(ids).tolist() == list(range(low, high + 1))


@pytest.mark.parametrize(
    "build",
    [
        lambda x: [tf.gather(table(n), x[:, column]) for column, n in enumerate((3, 30, 20))],
        lambda x: list(map(tf.gather, map(table, (3, 30, 20)), tf.unstack(x, axis=1))),
        lambda x: tf.gather(table(53), tf.add(x, [0, 3, 33])),
        lambda x: tf.gather_nd(weights(3, 30, 20), x),
    ],
    ids=["sliced", "unstacked", "one table", "coordinates"],
)
def test_each_column_has_its_own_range(build):
    (ids,) = drawn(build, ints(1, 3), also=[[ints(2, 3)]])
    assert [len(np.unique(ids[..., column])) for column in range(3)] == [3, 30, 20]
    assert ids.max((0, 1)).tolist() == [2, 29, 19]


def test_tokens_types_masks_and_lengths_are_told_apart():
    def encoder(ids, types, mask, lengths):
        x = tf.gather(table(500), ids) + tf.one_hot(types, 2)
        scores = x[..., 0] + (1 - tf.cast(mask, tf.float32)) * -1e4
        return tf.nn.softmax(scores) * tf.sequence_mask(lengths, 20, tf.float32)

    found = drawn(encoder, *[ints(4, 20)] * 3, ints(4))
    assert [(x.min(), x.max()) for x in found] == [(0, 499), (0, 1), (0, 1), (0, 20)]


def test_float_ids_are_whole_and_padding_is_common():
    def embedded(x):
        mask = tf.cast(tf.not_equal(x, 0), tf.float32)
        return tf.gather(weights(200), tf.cast(x, tf.int32)) * mask

    (ids,) = drawn(embedded, floats(1, 20))
    assert np.unique(ids).tolist() == list(range(200))
    assert 0.05 < (ids == 0).mean() < 0.3


@pytest.mark.parametrize(
    ("shape", "dtype", "low", "high"),
    [
        ((1, 8, 8, 3), "uint8", 0, 255),
        ((1, 8, 8, 3), "int32", 0, 255),
        ((1, 400), "int16", -32768, 32767),
    ],
)
def test_pixels_and_audio_fill_their_range(shape, dtype, low, high):
    (x,) = drawn(lambda x: tf.tanh(tf.cast(x, tf.float32) / high), np.zeros(shape, dtype))
    assert low <= x.min() <= low + high / 100 and 0.99 * high <= x.max() <= high


def with_row_changed(rows, row, wrong):
    changed = table(rows).copy()
    changed[row] += wrong
    return changed


def looked_up(keys, values, x):
    return tf.gather(values, tf.argmax(tf.cast(tf.equal(x[..., None], keys), tf.int32), -1))


WORDS = [f"word{n}" for n in range(150)]
# Each makes the right model for 0, and for 1 one that differs on few inputs.
NEARLY_RIGHT = {
    "one row": (lambda w: lambda i: tf.gather(with_row_changed(300, 217, w), i), [ints(1, 8)]),
    "one row of many": (
        lambda w: lambda i: tf.gather(with_row_changed(50000, 31007, w), i),
        [ints(1, 8)],
        [ints(2, 8)],
    ),
    "a late position": (
        lambda w: lambda x: x + tf.constant(with_row_changed(300, 290, w))[: tf.shape(x)[1]],
        [floats(1, 3, 2)],
        [floats(1, 4, 2)],
    ),
    "one word": (
        lambda w: lambda x: looked_up(WORDS, with_row_changed(150, 77, w), x),
        [strings(40)],
    ),
    "the modulus": (lambda w: lambda i: tf.gather(table(41), i % (41 - w)), [ints(4)]),
    "the cap": (lambda w: lambda x: tf.minimum(x @ weights(4, 4) / 4, 6.0 + w), [floats(2, 4)]),
    "a far clip": (lambda w: lambda x: tf.minimum(x, 900.0 + 50 * w), [floats(20)]),
    "bright pixels": (
        lambda w: (
            lambda x: tf.minimum(tf.nn.conv2d(x / 255, np.ones([1, 1, 3, 1]), 1, "SAME"), 2.0 + w)
        ),
        [floats(1, 8, 8, 3)],
    ),
    "a column of large numbers": (
        lambda w: lambda x: tf.tanh((x - [0, 5e4]) / [1, 1e3] * [1, 1 + w]),
        [floats(2, 2)],
    ),
    "a saturated softmax": (
        lambda w: lambda x: tf.nn.softmax(x @ (weights(30, 2) * 200) + [0, w]),
        [floats(1, 30)],
        [floats(2, 30)],
    ),
    "negative integers": (
        lambda w: lambda i: (tf.truncatediv if w else tf.math.floordiv)(i, 3),
        [ints(6)],
    ),
}


@pytest.mark.parametrize("name", NEARLY_RIGHT)
def test_a_file_that_is_wrong_for_few_inputs_fails(name, tmp_path):
    make, feeds, *also = NEARLY_RIGHT[name]
    right, wrong = verdicts(tmp_path, make, *feeds, also=also)
    assert (right.matches, wrong.matches) == (True, False)


def test_rows_that_were_never_read_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(further_runs, "MAX_SWEEPS", 5)
    right, _ = verdicts(tmp_path, lambda w: lambda i: tf.gather(weights(5000), i), ints(1))
    (warning,) = right.warnings
    assert f"({5000 - len(right.runs)} of 5000 for 'x0:0')" in warning
    assert f"the worst of {len(right.runs) - 4} more runs:" in str(right)


def test_ids_that_tensorflow_refuses_give_way_to_tamer_ones(tmp_path):
    def make(wrong):
        def checked(ids):
            with tf.control_dependencies([v1.assert_less(ids, 12)]):
                return tf.gather(table(300) + wrong, ids)

        return checked

    right, wrong = verdicts(tmp_path, make, ints(8))
    assert (right.matches, wrong.matches) == (True, False)
    assert "300 of 300 for 'x0:0'" in right.warnings[0]


def test_a_sparse_input_gets_positions_within_its_shape(tmp_path):
    def make(wrong):
        return lambda *parts: tf.sparse.to_dense(tf.SparseTensor(*parts)) * (2.0 + wrong)

    parts = ints(1, 4, dtype="int64"), floats(1), ints(4, dtype="int64")
    right, wrong = verdicts(tmp_path, make, *parts)
    assert (right.matches, wrong.matches) == (True, False)


def test_an_input_that_sets_a_size_stays_small():
    (count,) = drawn(lambda n: tf.range(tf.minimum(n, 500_000)), np.int32(1))
    assert count.max() <= 9


def test_a_result_that_has_died_away_is_not_compared(tmp_path):
    def make(wrong):
        return lambda x: tf.sigmoid(wrong - tf.reduce_sum(tf.abs(x), 1) / 8)

    right, wrong = verdicts(tmp_path, make, floats(1, 8))
    assert (right.matches, wrong.matches) == (True, False)


def wide_graph(count):
    """Every second input admits none of the first sizes that are tried."""
    b = Builder()
    inputs = [
        b.graph.add_input(TensorType(F32, (unknown(), unknown())), f"x{n}") for n in range(count)
    ]
    results = [x + b.const(weights(5)) if n % 2 else -x for n, x in enumerate(inputs)]
    b.graph.set_outputs(results, [f"y{n}" for n in range(count)])
    return b.graph


def test_sizes_are_found_for_inputs_that_differ():
    types = sample_types(wide_graph(6))
    assert all(types[f"x{n}"].shape[1] in (1, 5) for n in (1, 3, 5))
    assert set(next(random_feeds(wide_graph(6), types))) == set(types)


def test_the_work_grows_as_the_number_of_inputs(tmp_path):
    def lines(count):
        def build(*xs):
            return tf.add_n([tf.gather(table(4), x) if x.dtype.is_integer else x for x in xs])

        feeds = [[floats(n, 2), ints(n)] * (count // 2) for n in (1, 2)]
        model, file = tmp_path / f"{count}.pb", tmp_path / f"{count}.onnx"
        model.write_bytes(trace(build, *feeds[0], also=feeds[1:]).data)
        canonical.save(moco_py.convert(model, target="onnx"), file)
        moco_py.verify(model, file)
        with counting_lines() as work:
            verdict = moco_py.verify(model, file)
        assert verdict.matches
        return work.lines / len(verdict.runs)

    assert lines(48) < 4.3 * lines(12)
