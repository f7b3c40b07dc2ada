import tensorflow as tf

from tests.support.harness import Cases, floats, weights
from tests.support.tables import call, each, f32, i32, i64

cases = Cases()

SPARSE = i64([[0, 1], [0, 3], [2, 0], [2, 2]]), weights(4), i64([4, 5])
SMALLER = i64([[1, 2]]), weights(1), i64([3, 5])
SHUFFLED = i64([[2, 2], [0, 3], [2, 0], [0, 1]]), weights(4), i64([4, 5])


def add(name, build, *extra, sparse=SPARSE):
    cases.add(name, build, *sparse, *extra, also=[(*SMALLER, *extra)])


add("to dense", lambda at, x, shape: [call("SparseToDense", at, shape, y, -1.0) for y in (x, x[0])])
cases.add(
    "to a vector",
    lambda at: [call("SparseToDense", rows, [4], True, False) for rows in (at, at[0])],
    i32([1, 3]),
)
cases.add(
    "to dense with repeats",
    lambda at, x: call("SparseToDense", at, [3], x, 9.0, validate_indices=False),
    *(i32([2, 0, 2]), weights(3)),
)
cases.add("plus dense", each("SparseTensorDenseAdd"), *SPARSE, floats(4, 5))
add("with dense", each(*(f"SparseDenseCwise{name}" for name in ("Add", "Mul", "Div"))), weights(5))
cases.add(
    "products",
    lambda at, x, shape, y: [
        call("SparseTensorDenseMatMul", at, x, shape, y),
        call("SparseTensorDenseMatMul", at, x, shape, y[:4], adjoint_a=True),
        call("SparseTensorDenseMatMul", at, x, shape, tf.transpose(y), adjoint_b=True),
    ],
    *(*SPARSE, floats(5, 3)),
)
add(
    "reshape",
    lambda at, _, shape: [call("SparseReshape", at, shape, i64(new)) for new in ([-1], [5, 1, -1])],
)
cases.add(
    "reshape with a size of zero",
    lambda at, shape: call("SparseReshape", at, shape, tf.concat([shape, [1]], 0)),
    *SPARSE[::2],
    also=[(SPARSE[0][:0], i64(shape)) for shape in ([0, 5], [4, 0])],
)
cases.add(
    "reshape to the same shape keeps indices beyond it",
    lambda at, shape, new: call("SparseReshape", at, shape, new),
    *(SPARSE[0], i64([4, 2]), i64([-1, 2])),
    also=[(SPARSE[0], SPARSE[2], i64([5, 4]))],
)
add("softmax", each("SparseSoftmax"), sparse=SHUFFLED)
add(
    "sum",
    lambda *sparse: call(
        "SparseAdd", *sparse, [[0, 0], [0, 3], [2, 0]], [0.1, 9, 0], sparse[2], 3.0
    ),
)
add("reorder", each("SparseReorder"), sparse=SHUFFLED)
add("fill", each("SparseFillEmptyRows"), f32(9))
add("fill out of order", each("SparseFillEmptyRows"), f32(9), sparse=SHUFFLED)
add("slice", lambda *sparse: call("SparseSlice", *sparse, i64([0, 1]), i64([9, 2])))
add(
    "concat",
    lambda at, x, shape: [
        call("SparseConcat", [at, at], [x, -x], [shape, shape], concat_dim=axis) for axis in (0, -1)
    ],
)
add(
    "reductions",
    lambda *sparse: [
        each("SparseReduceSum", "SparseReduceMax", keep_dims=keep)(*sparse, axes)
        for axes, keep in ((0, False), (-1, True), ([0, 1], False))
    ],
)
add(
    "embedding",
    lambda at, x, shape: tf.nn.safe_embedding_lookup_sparse(
        tf.constant(weights(6, 2)), tf.SparseTensor(at, at[:, 1], shape), combiner="mean"
    ),
)

test_matches_tensorflow = cases.test()
