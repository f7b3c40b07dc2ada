"""The data-movement passes together, on seeded random graphs."""

import random

import numpy as np
import pytest

import canonical
from canonical import Builder, Knobs, ops
from canonical.ir.dims import named
from canonical.passes.pipeline import built_in_passes
from tests.fuzz.plans import INTERFACE_EDITS
from tests.support.harness import floats, op_counts, weights


def repeat(b, x, axis):
    copies, sizes = b.stack([x, x], axis + 1), b.sizes(x)
    return b.reshape(copies, [*sizes[:axis], sizes[axis] * 2, *sizes[axis + 1 :]])


def random_step(b, rng, values):
    x = rng.choice(values[-4:])
    axis, perm = rng.randrange(x.rank), rng.sample(range(x.rank), x.rank)
    twin = rng.choice([y for y in values if y.shape == x.shape])
    row = [dim if isinstance(dim, int) and rng.random() < 0.5 else 1 for dim in x.shape[axis:]]
    sizes = b.sizes(x)
    steps = [
        *[lambda: b.transpose(x, perm)] * 5,
        *[lambda: x + twin] * 2,
        lambda: x * b.const(weights(*row)),
        lambda: b.emit(ops.Tanh, x),
        lambda: b.emit(ops.Softmax, x, axis=axis),
        lambda: b.emit(ops.Normalize, x, axes=(axis,), epsilon=0.5, epsilon_inside=True),
        lambda: b.concat([x, twin], axis),
        lambda: b.stack([x, twin], axis),
        lambda: b.slice(x, axis, None, None, rng.choice([-1, 2])),
        lambda: b.pad(x, [(a == axis, 0) for a in range(x.rank)]),
        lambda: b.reduce(ops.ReduceMean, x, [axis], rng.random() < 0.5),
        lambda: x - b.reduce(ops.ReduceMax, x, [axis], keep_dims=axis > 0),
        lambda: b.unsqueeze(x, [axis]),
        lambda: b.slice(x, axis, 1 if x.shape[axis] in (2, 3) else None, 3),
        lambda: repeat(b, x, axis),
        lambda: b.squeeze(x, [a for a, dim in enumerate(x.shape) if dim == 1]),
        lambda: b.reshape(x, [*sizes[:axis], -1, *sizes[axis + 2 :]]),
        lambda: b.reshape(x, [sizes[a] for a in perm]),
    ]
    if isinstance(length := x.shape[axis], int) and length < 7:
        steps.append(lambda: b.stack(b.split(x, axis, [1] * length), perm[0]))
    if isinstance(depth := x.shape[-1], int) and x.rank > 1:
        steps += [lambda: b.matmul(x, b.const(weights(depth, 2) / 2))] * 2
    if x.rank > 1:
        steps.append(lambda: b.matmul(x, b.emit(ops.Tanh, twin), transpose_y=True))
    return rng.choice(steps)()


def random_graph(seed):
    rng, b = random.Random(seed), Builder()
    shape = [rng.choice([1, 2, 2, 3]) for _ in range(rng.choice([3, 4]))]
    dims = [named(f"n{a}") if rng.random() < 0.2 else size for a, size in enumerate(shape)]
    values = [b.input("x", "float32", dims)]
    while len(values) < 16:
        y = random_step(b, rng, values)
        if 0 < y.rank < 6:
            values.append(y)
    outputs = {f"y{i}": y for i, y in enumerate([values[-1], *rng.sample(values, 1)])}
    return b.finish(outputs), {"x": floats(*shape)}


SWITCHES = [one.name for one in built_in_passes() if not one.lossy and one.parse is None]
EXACT = [name for name in SWITCHES if name not in INTERFACE_EDITS]
CHOICES = {
    "defaults": lambda rng: {},
    "all": lambda rng: dict.fromkeys(EXACT, True),
    "some": lambda rng: {name: rng.random() < 0.7 for name in EXACT},
}


def check_seed(seed, choice):
    graph, feeds = random_graph(seed)
    want = list(canonical.run(graph, feeds).values())
    canonical.verify(canonical.optimize(graph, Knobs(CHOICES[choice](random.Random(seed)))))
    # A mean of normalized values is rounding noise, so the tolerance has a floor.
    for got, wanted in zip(canonical.run(graph, feeds).values(), want, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-3, 1e-4, err_msg=f"seed {seed}", strict=True)


@pytest.mark.parametrize("choice", CHOICES)
def test_the_passes_settle_and_keep_the_results(choice):
    for seed in range(80):
        check_seed(seed, choice)


def test_random_graphs_never_gain_transposes():
    for seed in range(120):
        graph, _ = random_graph(seed)
        before = op_counts(graph)["Transpose"]
        canonical.optimize(graph, Knobs({"Optimize": False, "SinkTranspose": True}))
        assert op_counts(graph)["Transpose"] <= before, seed
