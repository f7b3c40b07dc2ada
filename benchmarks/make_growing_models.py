"""SavedModels with any number of one thing: python -m benchmarks.make_growing_models FOLDER...

A folder's name says what to make, as in variables_3000.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

WIDTH = 64
ROW = tf.TensorSpec([1, WIDTH], name="x")


def weights(seed, *shape):
    return np.random.default_rng(seed).normal(0, WIDTH**-0.5, shape).astype(np.float32)


class Layer(tf.Module):
    def __init__(self, seed):
        self.kernel = tf.Variable(weights(seed, WIDTH, WIDTH))
        self.bias = tf.Variable(weights(seed, WIDTH))

    def __call__(self, x):
        return tf.nn.relu(tf.nn.bias_add(tf.matmul(x, self.kernel), self.bias))


def _module(layer_count):
    module = tf.Module()
    module.layers = [Layer(seed) for seed in range(layer_count)]
    return module


def _traced(*steps):
    def chain(x):
        for step in steps:
            x = step(x)
        return x

    return tf.function(chain, input_signature=[ROW], autograph=False)


def _save(module, folder, signatures):
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(folder), signatures, options)


def variables(folder, count):
    module = _module(count // 2)
    _save(module, folder, _traced(*module.layers))


def functions(folder, count):
    """Each has constants of its own, so that the variables stay few."""
    module = _module(1)
    steps = [_traced(lambda x, n=n: tf.tanh(x * weights(n, WIDTH))) for n in range(count)]
    _save(module, folder, _traced(*module.layers, *steps))


def signatures(folder, count):
    """Heads on one trunk. Each counts its calls, so it has state too."""
    module = _module(count + 1)
    module.calls = [tf.Variable(0.0) for _ in range(count)]
    *heads, trunk = module.layers
    traced = {
        f"head{n}": _traced(trunk, heads[n], lambda x, n=n: x * module.calls[n].assign_add(1))
        for n in range(count)
    }
    _save(module, folder, traced)


def tf1_signatures(folder, count):
    """The same, where all signatures lie in one graph."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, ROW.shape, "x")
        trunk = Layer(count)(x)
        heads = [Layer(n)(trunk) * tf.Variable(0.0).assign_add(1) for n in range(count)]
        define = v1.saved_model.predict_signature_def
        defined = {f"head{n}": define({"x": x}, {"y": y}) for n, y in enumerate(heads)}
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["serve"], defined)
        builder.save()


def samples(folder, count):
    """A small image classifier, with samples.npy beside it."""
    module, shape = tf.Module(), [1, 32, 32, 3]
    module.filters = [tf.Variable(weights(n, 3, 3, n, 16)) for n in (3, 16, 16)]

    @tf.function(input_signature=[tf.TensorSpec(shape)], autograph=False)
    def classify(x):
        for one in module.filters:
            x = tf.nn.relu(tf.nn.conv2d(x, one, 2, "SAME"))
        return tf.reduce_mean(x, [1, 2])

    _save(module, folder, classify)
    np.save(folder / "samples.npy", weights(0, count, *shape[1:]))


MAKERS = {one.__name__: one for one in (variables, functions, signatures, tf1_signatures, samples)}


def main(folders):
    for folder in folders:
        kind, _, count = folder.name.rpartition("_")
        draft = folder.with_name(f"unfinished_{folder.name}")
        shutil.rmtree(draft, ignore_errors=True)
        MAKERS[kind](draft, int(count))
        draft.rename(folder)


if __name__ == "__main__":
    main(map(Path, sys.argv[1:]))
