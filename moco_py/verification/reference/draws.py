"""Replaces TensorFlow's random ops by what they give if every uniform draw is the same number."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

from moco_py.reader.registry import op_defs
from moco_py.verification.reference.bodies import add_function, bodies, dtype_number

_NORMAL = NormalDist()
# TruncatedNormal keeps what lies within this many standard deviations.
_TRUNCATION = 2

# It takes TensorFlow, the draw, the result's dtype, and some of the op's inputs.
_StandIn = Callable[..., Any]


def _uniform(tf: Any, draw: float, dtype: Any, shape: Any) -> Any:
    return tf.fill(shape, tf.constant(draw, dtype))


def _normal(tf: Any, draw: float, dtype: Any, shape: Any) -> Any:
    return _uniform(tf, _NORMAL.inv_cdf(draw), dtype, shape)


def _truncated_normal(tf: Any, draw: float, dtype: Any, shape: Any) -> Any:
    low, high = _NORMAL.cdf(-_TRUNCATION), _NORMAL.cdf(_TRUNCATION)
    return _normal(tf, low + draw * (high - low), dtype, shape)


def _integers(tf: Any, draw: float, dtype: Any, shape: Any, low: Any, high: Any) -> Any:
    outcomes = tf.cast(high, tf.float64) - tf.cast(low, tf.float64)
    return tf.fill(shape, low + tf.cast(outcomes * draw, dtype))


def _classes(tf: Any, draw: float, dtype: Any, logits: Any, count: Any) -> Any:
    """The draw counts from the last class, as in a converted file."""
    edges = tf.cumsum(tf.nn.softmax(tf.cast(logits, tf.float64)), axis=1)
    chosen = tf.reduce_sum(tf.cast(edges < (1 - draw) * edges[:, -1:], dtype), 1, keepdims=True)
    return tf.tile(chosen, [1, count])


def _shuffled(tf: Any, draw: float, dtype: Any, value: Any) -> Any:
    """Sorting by equal keys moves nothing."""
    return tf.identity(value)


# The ops, their stand-in, and the names of the inputs that it takes.
_STAND_INS: list[tuple[str, _StandIn, tuple[str, ...]]] = [
    (r"(Stateless)?RandomUniform(V2)?|StatefulUniform", _uniform, ("shape",)),
    (
        r"RandomStandardNormal|StatelessRandomNormal(V2)?|StatefulStandardNormalV2",
        _normal,
        ("shape",),
    ),
    (r"(Stateless|Stateful)?TruncatedNormal(V2)?", _truncated_normal, ("shape",)),
    (
        r"(Stateless)?RandomUniformInt(V2)?|StatefulUniformInt",
        _integers,
        ("shape", "minval", "maxval"),
    ),
    (r"(Stateless)?Multinomial", _classes, ("logits", "num_samples")),
    (r"(Random|Stateless)Shuffle", _shuffled, ("value",)),
]


def pin_draws(tf: Any, graph_def: Any, draw: float) -> None:
    @functools.cache
    def function(stand_in: _StandIn, result: int, *inputs: int) -> str:
        name = "_".join(["moco_draw", stand_in.__name__, *map(str, (result, *inputs))])
        dtype = tf.as_dtype(result)
        add_function(tf, graph_def, name, lambda *xs: stand_in(tf, draw, dtype, *xs), inputs)
        return name

    for node in [node for body in bodies(graph_def) for node in body.nodes.values()]:
        if (found := _stand_in(node.op)) is None:
            continue
        stand_in, taken = found
        declared = op_defs()[node.op]
        places = [[one.name for one in declared.input_arg].index(name) for name in taken]
        arguments = [declared.output_arg[0], *(declared.input_arg[place] for place in places)]
        name = function(stand_in, *(dtype_number(node, one) for one in arguments))
        controls = [source for source in node.input if source.startswith("^")]
        node.input[:] = [*(node.input[place] for place in places), *controls]
        node.op = name
        node.attr.clear()


@functools.cache
def _stand_in(op: str) -> tuple[_StandIn, tuple[str, ...]] | None:
    return next(((build, taken) for ops, build, taken in _STAND_INS if re.fullmatch(ops, op)), None)
