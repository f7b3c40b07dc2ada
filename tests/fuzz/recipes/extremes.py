"""Recipes for constants of very different sizes, and for masks."""

import numpy as np
import tensorflow as tf

from tests.fuzz.recipes.draw import recipe
from tests.fuzz.recipes.formulas import ACTIVATIONS
from tests.fuzz.recipes.layers import linear_map

MASKS = (-1e4, -1e9, -1e30, float(np.finfo(np.float32).min), -np.inf)


def operand(d):
    """Often an input: only an exact value survives a cancellation."""
    return d.pick(*d.growth.inputs) if d.chance(0.6) else d.tensor()


def epsilon(d):
    return 10.0 ** d.number(-12, -4)


def wide_step(d, x):
    landmark, large = d.pick(*d.growth.landmarks), 10 ** d.rng.uniform(2, 6)
    return d.pick(
        lambda: d.pick(x - landmark, landmark - x),
        lambda: d.pick(x - landmark, landmark - x, x + large),
        lambda: d.add(x, epsilon(d)),
        lambda: d.add(x, tf.abs(d.beside(x)) * epsilon(d)),
        lambda: d.pick(d.mul, tf.divide)(x, d.pick(d.scalar(), d.beside(x))),
        lambda: d.mul(x, d.pick(d.scalar(), large, epsilon(d))),
    )()


@recipe(3)
def wide_arithmetic(d):
    """Offsets, epsilons and scales in any order, and then what magnifies a small number."""
    x = operand(d)
    for _ in range(d.number(2, 4)):
        x = d.tap(wide_step(d, x))
    size = tf.abs(x) if d.chance() else x
    return d.pick(
        lambda: x,
        lambda: d.pick(tf.math.log, tf.math.log, tf.math.rsqrt, tf.sqrt)(size),
        lambda: d.pick(1.0, d.peer(x)) / x,
        lambda: linear_map(d, x),
    )()


@recipe(2)
def masked(d):
    x, fill = d.tensor(channels=True), d.pick(*MASKS)
    fixed = d.rng.random(x.shape[-1]) < 0.6
    keep = d.pick(fixed, fixed, d.pick(*d.growth.inputs) > d.pick(*d.growth.landmarks))
    share = tf.cast(keep, tf.float32)
    y = d.pick(
        lambda: d.add(x, tf.where(keep, 0.0, fill)),
        lambda: tf.where(keep, x, fill),
        lambda: d.add(x, d.mul(1 - share, fill)),
        lambda: d.add(d.mul(x, share), d.mul(share - 1, -fill)),
    )()
    # Left bare, it meets the formulas that later steps spell out.
    return d.pick(*ACTIVATIONS, tf.exp, tf.math.log_sigmoid)(d.tap(y)) if d.chance(0.7) else y
