"""Has TensorFlow round differently in each run, as another sound runtime might.

The feeds, the weights of each layer, and the result of each op that rounds move by a few units in
their last place. What depends on no feed's values, such as a size, stays as it is.
"""

from __future__ import annotations

import functools
import re
import zlib
from typing import Any

import numpy as np

from canonical.ir.types import F32
from moco_py.reader import dtypes
from moco_py.reader.registry import op_defs
from moco_py.verification.reference.bodies import Body, add_function, bodies, producer

# By dtype, the largest share of itself by which a value moves. Long sums err by several units, and
# the jitter must exceed that. Sums of 16-bit floats are kept in 32 bits, and round only once.
MOVES = {
    "float16": 2.0**-10,
    "bfloat16": 2.0**-7,
    "float32": 32 * float(np.finfo(np.float32).eps),
    "float64": 32 * float(np.finfo(np.float64).eps),
}
# A multiple of this is taken to be exact: it may be an id, a count or a mask.
EXACT_STEP = {"float16": 1.0, "bfloat16": 1.0, "float32": 1 / 16, "float64": 1 / 16}
# Calls with one seed share their kernel. One for each call would take long to set up.
SEEDS = 61

_LAYERS = re.compile(
    r"(Batch)?MatMul(V\d)?|Einsum|Conv([23]D(BackpropInput(V2)?)?)?|DepthwiseConv2dNative"
    r"|Xla(Conv|Dot)(V2)?"
)
# These are exact in any runtime if their result is a round number.
_ARITHMETIC = re.compile(
    rf"{_LAYERS.pattern}|Placeholder|Add(V2|N)?|BiasAdd(V1)?|Sub|Mul(NoNan)?|(Real)?Div|DivNoNan"
    r"|Square|SquaredDifference|Sqrt|LeakyRelu|Sum|Prod|Cum(sum|prod)|\w*SegmentSum|Cast"
    r"|FakeQuantWithMinMax(Args|Vars(PerChannel)?)|QuantizeAndDequantize(V\d)?|Dequantize"
)
# These may miss even a round number.
_APPROXIMATIONS = re.compile(
    r"Exp(m1)?|Log(1p)?|Pow|Rsqrt|Reciprocal|Inv|Erfc?|(A?(sin|cos|tan)|Sin|Cos|Tan)h?|Atan2|Sigmoid"
    r"|Elu|Selu|Softplus|Softsign|(Log)?Softmax|Mean|\w*Segment(Mean|SqrtN)|AvgPool(3D)?|LRN"
    r"|Resize(Bilinear|Bicubic|Area)|CropAndResize|ScaleAndTranslate|ImageProjectiveTransformV\d"
    r"|FusedBatchNorm(V\d)?|BatchNormWithGlobalNormalization|AudioSpectrogram|Mfcc|ComplexAbs"
    r"|RGBToHSV|HSVToRGB|Adjust(Hue|Saturation|Contrastv2)|BlockLSTM(V2)?|(LSTM|GRU)BlockCell"
)
# The second input has the scores. Runtimes take boxes with equal scores in different orders.
_SUPPRESSIONS = re.compile(r"NonMaxSuppression(V\d)?|CombinedNonMaxSuppression")
_READS_NO_VALUES = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")


def add_jitter(tf: Any, graph_def: Any, least_move: float) -> None:
    """`least_move` raises the `MOVES` that are smaller, to stand for coarser rounding."""
    jitter = _Jitter(tf, graph_def, least_move)
    for body in bodies(graph_def):
        feeds = [name for name, node in body.nodes.items() if node.op == "Placeholder"]
        fed = body.fed_by([*feeds, *body.arguments], _READS_NO_VALUES)
        nodes = [node for name, node in body.nodes.items() if name in fed and node.op in op_defs()]
        rounding = {node.name: node for node in nodes if _rounds(node)}
        replacements = {
            result: jitter.moved(body, result, dtype, _ARITHMETIC.fullmatch(node.op) is not None)
            for node in rounding.values()
            for result, dtype in body.results(node).items()
        }
        for node in nodes:
            dtype = node.attr["T"].type if "T" in node.attr else dtypes.to_number(F32)
            if _SUPPRESSIONS.fullmatch(node.op):
                node.input[1] = jitter.moved(body, node.input[1], dtype, spares_round=False)
            for position in _weights(node):
                if producer(source := node.input[position]) not in rounding:
                    node.input[position] = jitter.moved(body, source, dtype, spares_round=True)
        body.redirect(replacements)


def _rounds(node: Any) -> bool:
    if node.op == "Cast":
        return _kind(node.attr["DstT"].type) in ("float16", "bfloat16")
    return bool(_ARITHMETIC.fullmatch(node.op) or _APPROXIMATIONS.fullmatch(node.op))


def _weights(node: Any) -> tuple[int, ...]:
    """The inputs of a layer that may be its weights."""
    if not _LAYERS.fullmatch(node.op) or "T" not in node.attr:
        return ()
    return (0, 1) if "MatMul" in node.op else (1,) if len(node.input) > 1 else ()


def _kind(dtype: int) -> str:
    return dtypes.spoken(dtypes.from_number(dtype))


class _Jitter:
    def __init__(self, tf: Any, graph_def: Any, least_move: float) -> None:
        self._tf, self._graph_def, self._least_move = tf, graph_def, least_move
        self._function = functools.cache(self._add_function)

    def moved(self, body: Body, tensor: str, dtype: int, spares_round: bool) -> str:
        """The tensor itself, unless it has floats."""
        if _kind(dtype) not in MOVES:
            return tensor
        seed = zlib.crc32(f"{body.name}/{tensor}".encode()) % SEEDS
        return body.add_call(self._function(dtype, spares_round), [tensor], seed=seed)

    def _add_function(self, dtype: int, spares_round: bool) -> str:
        tf, kind = self._tf, _kind(dtype)
        share = max(MOVES[kind], self._least_move)

        def move(x: Any) -> Any:
            wide = tf.cast(x, tf.float64 if x.dtype == tf.float64 else tf.float32)
            noise = tf.raw_ops.RandomUniform(shape=tf.shape(x), dtype=wide.dtype, seed=1, seed2=1)
            moved = tf.cast(wide * (noise * (2 * share) + (1 - share)), x.dtype)
            if not spares_round:
                return moved
            steps = wide / EXACT_STEP[kind]
            return tf.where(tf.equal(steps, tf.floor(steps)), x, moved)

        name = f"moco_jitter_{kind}{'_sparing' * spares_round}"
        function = add_function(tf, self._graph_def, name, move, [dtype])
        function.signature.attr.add(name="seed", type="int").default_value.i = 0
        (noise,) = (node for node in function.node_def if node.op == "RandomUniform")
        noise.attr["seed2"].placeholder = "seed"
        return name
