"""The inputs of a random graph, for each kind of plan."""

from typing import NamedTuple

import numpy as np

from tests.support.harness import strings

CALLS = 5
CALIBRATION_SAMPLES = 16
# Feeds and tables draw from these, so that most keys are found and some are not.
WORDS = ["", "a", "A", "b", "a\0", "two words", " Pad\t", "naïve", "東京", "a,b,,c", "12", "-3"]
INTEGERS = ("int8", "uint8", "int16", "int32", "int32", "int64", "int64")


class Feeds(NamedTuple):
    # A list of arrays for each run.
    runs: list
    # The numbers that the elements lie at or near.
    landmarks: tuple = ()


def ordinary(rng):
    shapes, count = _two_shapes(rng), rng.integers(1, 3)
    return Feeds(_runs(shapes, count, lambda shape: _moderate(rng, shape)))


def parts_of_a_batch(rng):
    """Runs of one shape, which the converted graph takes all at once."""
    shape = [rng.choice([1, 1, 1, 2]), *_shape(rng)[1:]]
    shapes, count = [shape] * rng.integers(2, 4), rng.integers(1, 3)
    return Feeds(_runs(shapes, count, lambda shape: _moderate(rng, shape)))


def at_landmarks(rng):
    """Probabilities, numbers of both signs, or readings near a large offset. Many are exact."""
    offset = float(np.round(10 ** rng.uniform(2, 5)))
    spread = 10 ** rng.uniform(-2.5, 0)
    low, high, landmarks = [
        (0, 1, (0.0, 1.0)),
        (-2, 2, (-1.0, 0.0, 1.0)),
        (offset - spread, offset + spread, (offset,)),
    ][rng.choice(3, p=[0.4, 0.3, 0.3])]

    def draw(shape):
        between = rng.uniform(low, high, shape)
        return _mixed(rng, np.array(landmarks, np.float32), between.astype(np.float32))

    return Feeds(_runs(_two_shapes(rng), rng.integers(1, 3), draw), landmarks)


def float_ends(rng):
    """TensorFlow flushes subnormals to zero and runtimes need not, so there are none."""
    limits = np.finfo(np.float32)
    sizes = np.float32([0, limits.tiny, limits.eps, 1, 2**24, 2**31, limits.max])
    ends = np.concatenate([sizes, -sizes])
    return Feeds(_runs(_two_shapes(rng), 2, lambda shape: _mixed(rng, ends, _moderate(rng, shape))))


def integer_ends(rng):
    """The ends of the type, and those of the narrower types that a runtime might work in."""
    dtype = np.dtype(rng.choice(INTEGERS))
    limits = np.iinfo(dtype)
    centres = [0, *(sign * 2**bits for sign in (-1, 1) for bits in (7, 8, 15, 24, 31, 32, 53, 63))]
    near = (centre + step for centre in centres for step in (-1, 0, 1))
    ends = np.array([n for n in near if limits.min <= n <= limits.max], dtype)

    def draw(shape):
        return _mixed(rng, ends, rng.integers(max(limits.min, -9), 10, shape).astype(dtype))

    return Feeds(_runs(_two_shapes(rng), 2, draw), tuple(ends.tolist()))


def calibration_samples(rng):
    """Centred or not, and with channels that may differ much in size. Only the batch varies."""
    shape, count = _shape(rng), rng.integers(1, 3)
    centre = rng.choice([0, 0, 0, 2, -3])
    scales = 10 ** rng.uniform(-1.5, 0.5, shape[-1]) if rng.random() < 0.3 else 1

    def draw(shape):
        return ((rng.uniform(-2, 2, shape) + centre) * scales).astype(np.float32)

    return Feeds(_runs(_batches(rng, shape, CALIBRATION_SAMPLES), count, draw))


def calls(rng):
    """For a model with state, which meets them one after another."""
    return Feeds(_runs(_batches(rng, _shape(rng), CALLS), 1, lambda shape: _moderate(rng, shape)))


def words_and_keys(rng):
    """The keys lie close together, far apart, or at the ends of their type."""
    dtype = np.dtype(rng.choice(["int32", "int64", "int64"]))
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    keys = [
        np.arange(12) + rng.choice([0, 0, -5, 1000, low, high - 11]),
        rng.integers(-2000, 2000, 12),
        rng.integers(low, high, 12),
        [low, low + 1, -1, 0, 1, high - 1, high, high // 2, low // 2, 2**24 + 1],
    ][rng.integers(4)]
    keys = np.unique(np.array(keys, dtype))
    runs = [
        [strings(*shape, words=WORDS, seed=int(rng.integers(1 << 30))), rng.choice(keys, shape)]
        for shape in _batches(rng, rng.integers(1, 5, rng.integers(1, 4)).tolist(), 3)
    ]
    return Feeds(runs, tuple(keys.tolist()))


def _batches(rng, shape, count):
    varies = rng.random() < 0.3
    return [[shape[0] + varies * (number % 2), *shape[1:]] for number in range(count)]


def _shape(rng):
    middle = rng.integers(3, 8, rng.choice([0, 1, 2, 2, 2]))
    return [rng.integers(1, 4), *middle, rng.integers(2, 5)]


def _two_shapes(rng):
    """The sizes in which they differ are unknown to the converter."""
    shape = _shape(rng)
    unknown = [[], [], [0], range(len(shape) - 1)][rng.integers(4)]
    return shape, [size + rng.integers(1, 4) * (axis in unknown) for axis, size in enumerate(shape)]


def _runs(shapes, count, draw):
    return [[draw(shape) for _ in range(count)] for shape in shapes]


def _moderate(rng, shape):
    return rng.uniform(-2, 2, shape).astype(np.float32)


def _mixed(rng, special, usual):
    return np.where(rng.random(usual.shape) < 0.5, rng.choice(special, usual.shape), usual)
