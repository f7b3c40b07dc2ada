import tensorflow as tf

from tests.canonical.passes.spellings import each
from tests.support.harness import floats, trace


def test_merges_nested_slices():
    conversion = each(
        lambda x: x[:, 1:][:, :, ::2],
        lambda x: x[:, :, ::-1][:, :, 1::2],
        lambda x: tf.slice(x, [0, 0, 1], [-1, -1, 5])[..., ::-2],
        lambda x: x[:, :, 2][1:],
        shape=(2, 3, 7),
        also=(4, 3, 7),
    ).fires("SimplifySlices")
    assert conversion.ops == {"Slice": 4, "Reshape": 1}


def test_gates_become_one_split():
    model = each(lambda x: [tf.tanh(x[..., 1:3]), x[..., :1] * x[..., 3:]], also=(3, 5, 4))
    assert model.fires("SimplifySlices").ops == {"Split": 1, "Tanh": 1, "Mul": 1}


def test_slices_that_stay():
    each(
        lambda x: x[1:][:-1],
        lambda x: [y := x[:, 1:], y[..., 1:]],
        lambda x: [x[..., :3], x[..., 2:]],
        lambda x: [x[..., :1], x[..., 2:]],
        lambda x: [x[..., ::2], x[..., 1::2]],
        shape=(3, 3, 4),
        also=(4, 3, 4),
    ).holds_back("SimplifySlices")


def test_pieces_joined_again_are_a_transpose():
    conversion = each(
        lambda x: tf.stack(tf.unstack(x, axis=1), 2),
        lambda x: tf.concat(tf.unstack(x, axis=2), 0),
        lambda x: tf.concat(tf.split(x, 3, 1), 2),
        lambda x: tf.concat(tf.split(x, [1, 3], 2), 2),
        also=(5, 3, 4),
    ).fires("FuseSplitConcat")
    assert conversion.ops == {"Transpose": 2, "Reshape": 2}


def test_pieces_that_stay_apart():
    each(
        lambda x: tf.stack(tf.unstack(x, axis=1)[::-1], 2),
        lambda x: tf.stack(tf.unstack(x, axis=1)[:2], 2),
        lambda x: tf.concat(tf.split(x, 2, 2), 0),
        lambda x: [pieces := tf.split(x, 3, 1), tf.concat(pieces, 0)],
    ).holds_back("FuseSplitConcat")


def test_two_reversals_of_an_unknown_axis_cancel():
    def traced(build):
        return trace(build, floats(3, 4), also=[[floats(5, 4)]])

    assert traced(lambda x: tf.tanh(x[::-1][::-1])).fires("SimplifySlices").ops == {"Tanh": 1}
    traced(lambda x: x[::-1][::-2]).holds_back("SimplifySlices")
    traced(lambda x: [once := x[::-1], once[::-1]]).holds_back("SimplifySlices")
