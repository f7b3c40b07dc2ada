import pytest
import tensorflow as tf

import canonical
from tests.support.harness import TARGETS, Cases, bools, floats, ints, trace, v1
from tests.support.runtimes import deploy
from tests.support.tables import call, each, edited, i32, i64

cases = Cases()

BANDS = (0, 1, -2, [1, 1], [-1, 1], [-2, -1], [1, 2], [-2, 2])
ALIGNMENTS = ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")


def round_trips(version, bands, **attrs):
    def build(x):
        results = []
        for k in bands:
            band = call(f"MatrixDiagPart{version}", x, k, 9.0, **attrs)
            rows, columns = tf.unstack(tf.shape(x))[-2:]
            # TensorFlow's shape check rejects a band when the matrix's sizes are unknown.
            unchecked = v1.placeholder_with_default(-band, None)
            results += [band, call(f"MatrixSetDiag{version}", x, unchecked, k, **attrs)]
            for sizes in ((-1, -1), (rows, columns), (rows, -1), (-1, columns)):
                results.append(call(f"MatrixDiag{version}", band, k, *sizes, 7.0, **attrs))
        return results

    return build


def main_diagonal(x):
    part = call("MatrixDiagPart", x)
    return [part, call("MatrixDiag", part), call("MatrixSetDiag", x, part[..., ::-1])]


def bands(x):
    counts = ((0, 0), (-1, 0), (0, -1), (1, 2), (-1, -1), (3, 3))
    return [call("MatrixBandPart", x, *i64(pair)) for pair in counts]


cases.add("wide", round_trips("V2", BANDS), floats(2, 3, 5))
for align in ALIGNMENTS:
    cases.add(align, round_trips("V3", BANDS[3:], align=align), floats(4, 3))
cases.add(
    "unknown sizes", round_trips("V3", [0, -1, [-1, 2]]), floats(2, 3, 5), also=[(floats(1, 4, 3),)]
)
for name, x in {"tall": floats(2, 4, 3), "integers": ints(3, 4), "flags": bools(3, 3)}.items():
    cases.add(name, lambda x: main_diagonal(x) + bands(x), x)
cases.add("one element", main_diagonal, floats(1, 1, dtype="float64"), refused={})
cases.add("no matrices", main_diagonal, floats(0, 2, 3))
cases.add("no rows", main_diagonal, floats(0, 3))
cases.add("bands of unknown sizes", bands, floats(3, 4), also=[(floats(5, 3),)])
cases.add(
    "fed counts",
    each("MatrixBandPart"),
    *(floats(4, 4), i32(1), i32(-1)),
    also=[(floats(4, 4), i32(-1), i32(0))],
)
cases.add(
    "tensors", lambda x: [call("Diag", x), call("Diag", x[0])], floats(2, 3), also=[(floats(1, 2),)]
)
cases.add(
    "parts of tensors", lambda x: [call("DiagPart", y) for y in (x, x[0, :, 1])], ints(2, 3, 2, 3)
)
cases.add("eye", lambda n: [tf.eye(n), tf.eye(n, 3, [2])], i32(2), also=[(i32(4),)])


def with_fed_k(x, k):
    return round_trips("V3", [k], align="RIGHT_LEFT")(x)


def add_fed_k(name, build, xs, ks):
    first, *others = [(x, i32(k)) for x in xs for k in ks]
    cases.add(name, build, *first, also=others)


def with_equal_bounds(x, k):
    pair = tf.stack([k[0], k[1]])
    return call("MatrixSetDiagV3", x, x[:, 0, :3], pair), call(
        "MatrixDiagV3", x[0, 0], k, -1, -1, 7.0
    )


add_fed_k("fed diagonal", with_fed_k, [floats(2, 3, 5)], [0, 1, 4, -2])
add_fed_k("fed diagonal of unknown sizes", with_fed_k, [floats(4, 3), floats(3, 5)], [[2], [-1]])
add_fed_k("fed band", with_fed_k, [floats(2, 4, 3)], [[-1, 1], [-3, -1], [1, 2], [-3, 2]])
add_fed_k("fed band of unknown sizes", with_fed_k, [floats(4, 3), floats(3, 5)], [[-2, 1], [1, 2]])
add_fed_k("fed equal bounds", with_equal_bounds, [floats(2, 3, 5)], [[0, 0], [2, 2]])


def with_batch_prefix(node):
    if node.op.startswith("Matrix"):
        node.op = f"Batch{node.op}"
        node.attr.pop("Tindex", None)


cases.entries["retired names"] = edited(
    lambda x: main_diagonal(x) + bands(x), floats(2, 3, 3), edit=with_batch_prefix
)

test_matches_tensorflow = cases.test()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("settings", [("MatrixDiagPartV3", 0.0), ("MatrixDiagV3", -1, -1, 0.0)])
def test_fed_bounds_that_would_change_the_rank_fail(settings, target):
    op, *others = settings
    model = trace(lambda x, k: call(op, x, k, *others), floats(3, 3), i32([-1, 1]))
    run = deploy(model.compare(target).graph, target)
    with pytest.raises(canonical.RunError):
        run(model.samples[0] | {"x1:0": i32([1, 1])})
