"""Inputs lie at or near where rounding flips, and results must still be TensorFlow's."""

import numpy as np
import pytest
import tensorflow as tf

import canonical
import moco_py
from tests.support.harness import Cases, Model, floats, ints, trace, weights

raw = tf.raw_ops
cases = Cases()

# Eighths are halves of the ranges with a step of ¼; tenths are near halves of the others.
X = np.concatenate([np.arange(-60, 60) / 8, np.arange(-60, 60) / 10], dtype="float32")
X = X.reshape(20, 4, 3)
RANGES = [(-6, 6), (0, 6), (-1, 1), (-1.3, 2.9), (0.5, 4), (-5, -1), (-2, 1.75), (-32, 31.75)]
LOWS, HIGHS = np.float32([-6, 0, -1.3]), np.float32([6, 3, 0.4])


def fake_quants(x, **attrs):
    results = [raw.FakeQuantWithMinMaxArgs(inputs=x, min=a, max=b, **attrs) for a, b in RANGES]
    for low, high in [*RANGES, (0, 0)]:
        results.append(raw.FakeQuantWithMinMaxVars(inputs=x, min=low, max=high, **attrs))
    for low, high in [(LOWS, HIGHS), ([-1, 0, -2], [1, 0, 1.75])]:
        results.append(raw.FakeQuantWithMinMaxVarsPerChannel(inputs=x, min=low, max=high, **attrs))
    return results


for bits, narrow in [(8, False), (8, True), (4, False), (2, True), (16, False)]:
    attrs = {"num_bits": bits, "narrow_range": narrow}
    cases.add(f"FakeQuant {attrs}", lambda x, a=attrs: fake_quants(x, **a), X, tolerance=1e-6)
cases.add(
    "FakeQuant with a fed range",
    lambda x, low, high: [
        raw.FakeQuantWithMinMaxVarsPerChannel(inputs=x, min=low, max=high),
        raw.FakeQuantWithMinMaxVars(inputs=x, min=low[2], max=high[2], num_bits=5),
    ],
    *(X, LOWS, HIGHS),
    also=[(X[:3], LOWS * 0, HIGHS * 0)],
)
cases.add(
    "FakeQuant of weights",
    lambda x: x @ raw.FakeQuantWithMinMaxVars(inputs=weights(3, 30), min=-1.5, max=2),
    floats(2, 3),
)


def round_trips(x, **attrs):
    results = []
    for low, high in [(-6, 6), (-32, 31.75), (-1, 4), (-4, 1)]:
        ends = {"input": x, "input_min": float(low), "input_max": float(high)} | attrs
        results += [
            raw.QuantizeAndDequantizeV2(**ends),
            raw.QuantizeAndDequantizeV2(**ends, round_mode="HALF_UP", num_bits=4),
            raw.QuantizeAndDequantizeV3(**ends, num_bits=3, narrow_range=True),
            raw.QuantizeAndDequantizeV4(**ends, num_bits=1),
        ]
    channels = {"input_min": LOWS, "input_max": HIGHS, "axis": 1, "num_bits": 8} | attrs
    return [*results, raw.QuantizeAndDequantizeV3(input=tf.transpose(x, [0, 2, 1]), **channels)]


for signed in (False, True):
    for given in (False, True):
        attrs = {"signed_input": signed, "range_given": given}
        cases.add(f"QuantizeAndDequantize {attrs}", lambda x, a=attrs: round_trips(x, **a), X)


def first_version():
    """TensorFlow runs QuantizeAndDequantize only in a graph from before its removal."""
    model = trace(lambda x: [tf.negative(x), tf.negative(x)], X)
    graph_def = model.graph_def
    graph_def.versions.producer = 21
    for given, node in enumerate(node for node in graph_def.node if node.op == "Neg"):
        node.op, node.attr["range_given"].b = "QuantizeAndDequantize", bool(given)
        node.attr["input_min"].f, node.attr["input_max"].f = -32, 31.75
    return Model(graph_def, model.samples, model.outputs)


cases.entries["QuantizeAndDequantize"] = first_version, {}


def quantized(x, **attrs):
    results = []
    variants = [{"min_range": float(a), "max_range": float(b)} for a, b in [*RANGES, (0, 0)]]
    if attrs["mode"] != "MIN_FIRST":
        variants.append({"min_range": LOWS, "max_range": HIGHS, "axis": 2})
    if attrs["mode"] == "SCALED":
        variants.append(variants[-3] | {"round_mode": "HALF_TO_EVEN", "narrow_range": True})
    for variant in variants:
        integers, low, high = raw.QuantizeV2(input=x, **variant, **attrs)
        shared = {name: variant[name] for name in ("axis", "narrow_range") if name in variant}
        real = raw.Dequantize(
            input=integers, min_range=low, max_range=high, mode=attrs["mode"], **shared
        )
        results += [integers, low, high, real]
    return results


def dequantized(mode):
    integers = tf.constant(ints(9, low=-(2**31), high=2**31 - 1), tf.qint32)
    return [
        raw.Dequantize(input=integers, min_range=low, max_range=high, mode=mode)
        for low, high in [(-6.0, 6.0), (-1.0, 30.0), (2.0, 2.0)]
    ]


for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED"):
    for dtype in (tf.quint8, tf.qint8, tf.qint16):
        attrs = {"mode": mode, "T": dtype}
        cases.add(f"QuantizeV2 {mode} {dtype.name}", lambda x, a=attrs: quantized(x, **a), X)
    cases.add(f"Dequantize {mode} qint32", lambda _, m=mode: dequantized(m), floats())


def uniform(x):
    results = []
    for scales, zeros, axis, low in [(0.25, 3, -1, -128), ([0.1, 0.25, 0.02], [0, -9, 4], 2, -20)]:
        parameters = {"scales": scales, "zero_points": zeros, "quantization_axis": axis}
        parameters |= {"quantization_min_val": low, "quantization_max_val": 127}
        integers = raw.UniformQuantize(input=x, Tout=tf.qint8, **parameters)
        results += [integers, raw.UniformDequantize(input=integers, Tout=tf.float32, **parameters)]
    return results


cases.add("UniformQuantize", uniform, X)

test_matches_tensorflow = cases.test()


def test_quantized_weights_fold_to_floats():
    integers = ints(3, 40, low=0, high=255, dtype="uint8")

    def build(x):
        stored = raw.Dequantize(input=tf.constant(integers, tf.quint8), min_range=-1, max_range=2)
        return x @ stored @ raw.FakeQuantWithMinMaxArgs(inputs=weights(40, 2))

    assert trace(build, floats(2, 3)).check().ops.keys() == {"MatMul"}


def test_an_unknown_round_mode_is_refused_by_name():
    model = trace(lambda x: tf.quantization.quantize_and_dequantize_v2(x, -1, 1), floats(3))
    graph_def = model.graph_def
    (node,) = (node for node in graph_def.node if node.op == "QuantizeAndDequantizeV4")
    node.attr["round_mode"].s = b"HALF_DOWN"
    with pytest.raises(canonical.UnsupportedError, match="round_mode='HALF_DOWN'"):
        moco_py.convert(graph_def)
