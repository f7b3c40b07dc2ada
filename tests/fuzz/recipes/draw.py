"""The random choices that recipes make while a graph grows."""

import contextlib

import numpy as np
import tensorflow as tf

RECIPES = {}
MAX_ELEMENTS = 20_000


class MisfitError(Exception):
    """The graph so far has no tensor that the recipe can use."""


def recipe(weight=1.0):
    """Registers a function from a Draw to a new tensor, to be chosen this often."""

    def register(function):
        RECIPES[function.__name__] = function, weight
        return function

    return register


def need(condition):
    if not condition:
        raise MisfitError


class Growth:
    """What all the steps of one graph share."""

    def __init__(self, inputs, landmarks, resources=None):
        self.inputs = inputs
        self.landmarks = landmarks
        # The variables and tables of a SavedModel, which its signatures share.
        self.resources = resources
        self.pool = list(inputs)
        self.extra_outputs = []
        self.constants = {}
        # Once this is computed, so is every access to a variable so far.
        self.last_access = inputs[0]

    def grow(self, steps):
        """Takes each step that fits, and gives the outputs."""
        for name, seed in steps:
            with contextlib.suppress(MisfitError, ValueError, TypeError, IndexError):
                y = RECIPES[name][0](Draw(self, seed))
                sizes = [8 if size is None else size for size in y.shape.as_list()]
                if 0 < np.prod(sizes) <= MAX_ELEMENTS and len(sizes) <= 5:
                    self.pool.append(y)
        unread = [y for y in self.pool[len(self.inputs) : -1] if not y.consumers()]
        return [self.pool[-1], *unread, *self.extra_outputs]


class Draw:
    """One step's choices. They come from its own seed, so other steps can be deleted."""

    def __init__(self, growth, seed):
        self.growth = growth
        self.rng = np.random.default_rng(seed)

    def chance(self, probability=0.5):
        return self.rng.random() < probability

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def number(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def tensor(self, *ranks, static=False, channels=False, dtypes=None):
        """Mostly the newest that fits, so that patterns follow one another."""
        fitting = [
            x
            for x in self.growth.pool
            if (x.shape.rank in ranks if ranks else x.shape.rank)
            and (not static or None not in x.shape[1:].as_list())
            and (not channels or x.shape[-1] is not None)
            and (dtypes is None or x.dtype in dtypes)
        ]
        need(fitting)
        return fitting[-1] if self.chance(0.75) else self.pick(*fitting)

    def image(self, static=False):
        return self.tensor(4, static=static, channels=True)

    def peer(self, x):
        """Another tensor of x's shape, or one made from x."""
        same = [
            y for y in self.growth.pool if y is not x and y.shape.as_list() == x.shape.as_list()
        ]
        return self.pick(*same) if same and self.chance(0.7) else tf.sin(x * self.scalar())

    def array(self, *shape, positive=False):
        """Of both signs and many sizes. An earlier constant is sometimes read again."""
        earlier = self.growth.constants.setdefault((shape, positive), [])
        if not earlier or self.chance(0.8):
            signs = 1 if positive else self.rng.choice([-1, 1], shape)
            earlier.append(tf.constant(signs * 10 ** self.rng.uniform(-1, 0.3, shape), tf.float32))
        return earlier[-1]

    def filter(self, *shape):
        """Scaled so that values keep their size from layer to layer."""
        values = self.rng.normal(0, np.prod(shape[:-1]) ** -0.5, shape)
        earlier = self.growth.constants.setdefault(shape, [])
        if not earlier or self.chance(0.8):
            earlier.append(tf.constant(values, tf.float32))
        return earlier[-1]

    def scalar(self):
        return float(self.pick(-1, 1) * 10 ** self.rng.uniform(-0.7, 0.3))

    def beside(self, x, positive=False):
        """A constant that broadcasts with x: by channel, along other axes, or enlarging it."""
        sizes = [size or 1 for size in x.shape]
        some = [self.pick(1, size) for size in sizes]
        enlarging = [1, *some] if x.shape.rank < 4 else some
        shape = self.pick(
            [], sizes[-1:], sizes[-1:], sizes[-1:], some, self.pick(some[1:], enlarging)
        )
        return self.array(*shape, positive=positive)

    def near(self, constant):
        """A pattern's constant, or now and then a near miss of it."""
        return constant * self.pick(1.01, 0.97, -1, 2) if self.chance(0.06) else constant

    def same(self, x):
        """Where a pattern reads x again, now and then something else."""
        return self.peer(x) if self.chance(0.06) else x

    def tap(self, x):
        """Now and then a value inside a pattern gains a second reader, or becomes an output."""
        if (
            x.graph is self.growth.inputs[0].graph
            and x.shape.rank is not None
            and self.chance(0.08)
        ):
            self.pick(self.growth.extra_outputs, self.growth.pool).append(x)
        return x

    def add(self, *terms):
        return self._combine(tf.add, terms)

    def mul(self, *factors):
        return self._combine(tf.multiply, factors)

    def max(self, *terms):
        return self._combine(tf.maximum, terms)

    def min(self, *terms):
        return self._combine(tf.minimum, terms)

    def axis(self, x):
        return self.number(-x.shape.rank, x.shape.rank - 1)

    def axes(self, x):
        count = self.number(1, max(x.shape.rank - 1, 1))
        return self.rng.permutation(x.shape.rank)[:count].tolist()

    def _combine(self, op, operands):
        """In any order and association."""
        left = list(operands)
        while len(left) > 1:
            x, y = (left.pop(self.rng.integers(len(left))) for _ in range(2))
            left.append(op(x, y) if not left else self.tap(op(x, y)))
        return left[0]
