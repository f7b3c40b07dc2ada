"""TensorFlow 2 lacks GatherTree, so the answers are those of a plain walk through each beam."""

import functools

import numpy as np
import tensorflow as tf

from tests.support.harness import Cases, ints, trace

cases = Cases()

END = 0


def walked(tokens, parents, lengths):
    beams = np.full_like(tokens, END)
    for row, beam in np.ndindex(tokens.shape[1:]):
        path, place = [], beam
        for time in reversed(range(min(lengths[row], len(tokens)))):
            path.insert(0, tokens[time, row, place])
            place = parents[time, row, place]
        path = path[: path.index(END)] if END in path else path
        beams[: len(path), row, beam] = path
    return beams


def feeds(steps, width):
    lengths = np.array([steps, steps + 2, steps - 1, steps // 2, 1, 0, -1], "int32")
    parents = ints(steps, len(lengths), width, low=0, high=width - 1)
    parents[0] = -1
    parents[np.arange(steps)[:, None] >= lengths] = 99
    return ints(steps, len(lengths), width, low=0, high=14), parents, lengths


def model_of(op, sizes):
    def stand_in(*inputs):
        return tf.identity_n([*inputs, tf.constant(END)], name="tree")[0]

    runs = [feeds(*size) for size in sizes]
    model = trace(stand_in, *runs[0], also=runs[1:])
    graph_def = model.graph_def
    (node,) = [node for node in graph_def.node if node.name == "tree"]
    node.op, node.attr["T"].type = op, tf.int32.as_datatype_enum
    model.data, model.answers = graph_def.SerializeToString(), [[walked(*run)] for run in runs]
    return model


for name, op, sizes in [
    ("one step", "GatherTree", [(1, 2)]),
    ("known sizes", "GatherTree", [(6, 3)]),
    ("unknown sizes", "Addons>GatherTree", [(10, 4), (2, 1), (1, 3), (5, 2)]),
]:
    cases.entries[name] = functools.partial(model_of, op, sizes), {}

test_each_beam_is_followed_back = cases.test()
