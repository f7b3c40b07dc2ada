import numpy as np
import pytest
import tensorflow as tf

import canonical
from tests.support.harness import Cases, floats, freeze, ints, trace, v1, weights

raw = tf.raw_ops
cases = Cases()
YES, NO = np.bool_(True), np.bool_(False)


def both(name, build, *feeds, **options):
    cases.add(f"{name}, TF1", build, *feeds, v1_control_flow=True, **options)
    cases.add(f"{name}, TF2", build, *feeds, **options)


def function(build, *examples):
    specs = [tf.TensorSpec(x.shape, x.dtype) for x in examples]
    return tf.function(build, autograph=False).get_concrete_function(*specs)


def conds(x, p, q):
    def inner():
        return tf.cond(q, lambda: (x + 1, x[:1]), lambda: (tf.constant(weights(3)), x[1:]))

    first, ragged = tf.cond(p, inner, lambda: (tf.cond(p, lambda: x, lambda: -x), x))
    again = tf.cond(p, lambda: first * 2, lambda: first - 3)
    constants = tf.cond(~q, lambda: tf.constant(1), lambda: tf.constant(2))
    return ragged, again, constants, tf.cond(q, lambda: x, lambda: x)


both(
    "conds", conds, floats(3), YES, YES, also=[(floats(3), p, q) for p, q in [(YES, NO), (NO, NO)]]
)


def known_results(x, p):
    return tf.cond(p, lambda: (x * 2, tf.size(x), 1), lambda: (x + 1, tf.size(x) + 1, 2))


cases.add("constants and sizes as results", known_results, floats(2), YES, also=[(floats(3), NO)])


def switches(x, index):
    branches = [lambda: x + 1, lambda: x * 2, lambda: tf.tanh(x), lambda: -x, lambda: x]
    pairs = [(tf.equal(index, k), branch) for k, branch in enumerate(branches[:3])]
    return v1.case(pairs, branches[3], exclusive=True), tf.switch_case(index, branches)


both(
    "cases",
    switches,
    floats(2),
    np.int32(0),
    also=[(floats(2), np.int32(k)) for k in (-1, 1, 2, 3, 9)],
)


def loops(x, n):
    def outer(i, y, unused):
        def inner(j, z):
            return j + 1, tf.cond(j % 2 > 0, lambda: z * 0.5, lambda: z + x)

        return i + 1, tf.while_loop(lambda j, _: j < i, inner, [0, y])[1] - 1, unused + 1

    def nested():
        return tf.while_loop(lambda i, *_: i < n, outer, [0, x, 0.0])[1]

    capped = tf.while_loop(lambda y: y[0] < 1e9, lambda y: [y + 1], [x], maximum_iterations=n)
    swapped = tf.while_loop(lambda i, *_: i < n, lambda i, a, b: (i + 1, b, a), [0, x, -x])
    return tf.cond(n < 9, nested, lambda: x), capped, swapped


both("loops", loops, floats(2), np.int32(4), also=[(floats(3), np.int32(n)) for n in (0, 9)])


def growing(x, n):
    shapes = [tf.TensorShape([]), tf.TensorShape([None, 2])]

    def step(i, y):
        return (i + 1, tf.concat([y, y[-1:] * 2], 0))

    return tf.while_loop(lambda i, _: i < n, step, [0, x], shapes)


both("a growing variable", growing, floats(1, 2), np.int32(3), also=[(floats(1, 2), np.int32(0))])


def only_unrolled(x):
    shapes = [tf.TensorShape([]), tf.TensorShape(None)]
    deeper = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y[None]), [0, x], shapes)

    def step(i, y):
        return (i + 1, y + tf.reduce_sum(y, i, keepdims=True))

    return deeper[1], tf.while_loop(lambda i, _: i < 2, step, [0, x])[1]


both("loops that must be unrolled", only_unrolled, floats(2, 3))


def unconvertible(x):
    return tf.strings.to_number(tf.io.decode_base64(tf.io.encode_base64(tf.as_string(x))))


def unneeded_work(x, n):
    def step(i, y, z):
        return (i + 1, y * 2, unconvertible(z))

    return (
        tf.while_loop(lambda i, *_: i < n, step, [0, x, x])[1],
        tf.while_loop(lambda i, *_: i < 0, step, [0, x, x])[2],
        tf.cond(n > 1, lambda: (x, unconvertible(x)), lambda: (-x, x))[0],
        tf.cond(tf.size(tf.identity(x)) > 0, lambda: x + 1, lambda: unconvertible(x)),
    )


both("unneeded work", unneeded_work, floats(2), np.int32(2))


def truthiness(x, number, vector):
    then, otherwise = function(lambda x: x + 1, x), function(lambda x: x - 1, x)
    branches = {"input": [x], "Tout": [x.dtype], "then_branch": then, "else_branch": otherwise}
    test, step = (function(f, number, x) for f in (lambda n, y: n, lambda n, y: (n - 1, y * 2)))
    return (
        raw.If(cond=number, **branches),
        raw.StatelessIf(cond=vector, **branches),
        raw.While(input=[number, x], cond=test, body=step),
        raw.ToBool(input=vector),
        raw.ToBool(input=x[0]),
        raw.Case(branch_index=number, input=[x], Tout=[x.dtype], branches=[then, otherwise]),
    )


cases.add("truthiness", truthiness, floats(2), np.int32(3), np.zeros(1, "float32"))
cases.add("falsehood", lambda x, n: truthiness(x, n, x[:0]), np.zeros(2, "float32"), np.int32(0))


def calls(x):
    inner = function(lambda x: tf.split(x * weights(4), 2), x)
    outer = tf.function(lambda x: tf.concat(inner(x)[::-1], 0), autograph=False)
    stateful = raw.StatefulPartitionedCall(args=[x], Tout=[x.dtype] * 2, f=inner)
    return outer(outer(x)), stateful


cases.add("calls", calls, floats(4))

test_matches_tensorflow = cases.test()


@pytest.mark.parametrize("build", [conds, switches, loops])
def test_control_flow_lowered_by_freezing(build):
    make, _ = cases.entries[{conds: "conds", switches: "cases", loops: "loops"}[build] + ", TF2"]
    model = freeze(build, *make.args[1:], **make.keywords, lower_control_flow=True)
    assert "Merge" in {node.op for node in model.graph_def.node}
    model.check()


@pytest.mark.parametrize("old", [True, False])
def test_a_needed_op_inside_a_loop_is_reported_by_name(old):
    def build(x, n):
        def step(i, y, z):
            return (i + 1, y + z, raw.MatrixSquareRoot(input=unconvertible(z)))

        return tf.while_loop(lambda i, *_: i < n, step, [0, x, x])[1]

    with pytest.raises(canonical.UnsupportedError, match="EncodeBase64"):
        trace(build, floats(2, 2), ints(), v1_control_flow=old).convert()


def test_branches_of_different_ranks_are_refused():
    model = trace(lambda x, p: tf.cond(p, lambda: x, lambda: x[0]), floats(2), YES)
    with pytest.raises(canonical.UnsupportedError, match="one branch gives"):
        model.convert()


def test_a_loop_keeps_the_sizes_that_do_not_change():
    model = trace(growing, floats(1, 2), np.int32(3), v1_control_flow=True)
    assert str(model.convert().graph.outputs[1].type) == "f32[?,2]"
