"""Shrunk plans on which the fuzzer once found a fault, each with the target that showed it."""

import pytest

from tests.fuzz import engine

QUANTIZED = {
    "Quantized": True,
    **dict.fromkeys(["RoundAverages", "AlignQuantRanges", "RoundForIntegerKernels"], False),
}
INT8_ENDS = {"IoType": "int8"}
UINT8_ENDS = {"IoType": "uint8"}
KEPT_TRANSPOSES = {"SimplifyMatMulLayout": False, "ReplaceTransposeByReshape": False}
UNFOLDED_WEIGHTS = {
    "SplitFakeQuant": True,
    "SinkDequantThroughMonotone": True,
    "ConstantFolding": False,
}
REQUANTIZED = {
    "FoldQuantConstants": True,
    "SinkDequantThroughLayout": True,
    "SimplifyMatMulLayout": False,
}
SINKING = dict.fromkeys(
    ["SplitFakeQuant", "SinkDequantThroughLayout", "SinkDequantThroughMonotone"], True
)
SINKING_FURTHER = dict.fromkeys(
    ["SinkDequantThroughMonotone", "SinkDequantThroughAverages", "SinkDequantThroughEltwise"], True
)


def found(target, seed, kind="runtimes", knobs=(), **steps):
    plan = engine.Plan(seed, tuple(steps.items()), tuple(dict(knobs).items()), kind)
    return pytest.param(plan, target, id=f"{target}-{seed}")


PLANS = [
    found("onnx/openvino", 25, branch=844964251),
    found("onnx/openvino", 95, gelu=980656425),
    found("onnx/openvino", 143, knobs=QUANTIZED, quantized_layer=478349606),
    found("onnx/openvino", 317, decide=984286225),
    found("onnx/openvino", 596, join=352160921, affine_chain=1036304254, resize=794861454),
    found("onnx/openvino", 739, layer=248639229),
    found("tflite/openvino", 64, knobs={"RemoveCastBeforeWhere": False}, decide=807711831),
    found("tflite/openvino", 153, unary=584167598, resize=681431070),
    found("tflite/openvino", 304, transpose=738508766, pad_or_repeat=354328351),
    found("tflite/openvino", 1298, knobs={"FusePRelu": False}, rectifier=59277351),
    found("tflite/openvino", 1502, layer_norm_before_layers=1026545699),
    found("tflite/openvino", 1527, padded_window=407698047),
    found("onnx/openvino", 1569, pruned_layers=228826477),
    found("onnx/openvino", 1879, branch=287452215, pruned_layers=320853871, reshape=539029281),
    found("tflite/openvino", 1884, binary=324211164, gather=650829492, reversed_channels=305642570),
    found("tflite/openvino", 902508, pointwise_beside_resampling=146783528, gelu=680334743),
    found("tflite/openvino", 1005072, split_and_join=149154494),
    found("onnx/openvino", 1007723, binary=889566440, dilated_conv=1025263076),
    found("onnx/openvino", 1100115, shuffle=671803355, layer=209262323),
    found("tflite/openvino", 1101126, cut=1065742401),
    found("onnx/openvino", 1101434, cut=342253320, layer=403466198),
    found("tflite/openvino", 1102235, lone_cell=160862977),
    found("onnx/opencv5", 1100125, smooth_gate=500587406),
    found("onnx/openvino", 2008562, through_the_batch=395991650, transposed_conv=1030673322),
    found(
        "tflite/openvino",
        3029456,
        knobs={"Quantized": True},
        quantized_layer=145420722,
        unusual_window=847720330,
    ),
    found("onnx/openvino", 3036548, batch_statistics=940926533, layer=694781066),
    found("onnx/openvino", 3041114, sequence_window=21616963),
    found("onnx/opencv4", 316, computed_sizes=58165243),
    found("onnx/opencv4", 634, knobs={"ExpandPadToConv": True}, blocks=950845313),
    found(
        "onnx/opencv4",
        2011753,
        two_ways=516503929,
        pad_or_repeat=1055112536,
        transposed_conv=9077898,
    ),
    found("onnx/opencv5", 184, quantized_layer=626696443, gates=296045453),
    found("onnx/tensorrt", 861, knobs=QUANTIZED, quantized_layer=823855994),
    found("canon", 1007637, "ordinary", SINKING, after_quantizer=370730477, clamp=654368452),
    found("canon", 2009022, "extremes", wide_arithmetic=1705316),
    found(
        "onnx",
        3020207,
        "calibrated",
        layer=986093801,
        pointwise_beside_resampling=434083356,
        transposed_conv=773534492,
        recurrent=452839935,
    ),
    found("onnx/openvino", 3014323, "calibrated", INT8_ENDS, layer=309473335, join=844609611),
    found("onnx/openvino", 3053587, "calibrated", layer=473052685, padded_window=346702095),
    found("tflite/openvino", 3051576, knobs={"Quantized": True}, after_quantizer=975597853),
    found("onnx", 3046758, "ordinary", REQUANTIZED, quantized_layer=655304197),
    found("tflite", 3054438, "calibrated", layer=626132340, pruned_layers=1726859),
    found("onnx/openvino", 2000420, "calibrated", UINT8_ENDS, layer=1065632413, blocks=283133947),
    found(
        "onnx/openvino",
        3033656,
        "calibrated",
        layer=915124558,
        reduce=805605722,
        padded_window=1039412686,
    ),
    found(
        "tflite",
        4016285,
        "calibrated",
        {"ActivationBits": 16},
        layer=922904123,
        pad_or_repeat=885089843,
        pruned_layers=935563229,
    ),
    found("onnx", 7006407, "calibrated", INT8_ENDS, layer=852568766, unusual_window=276851876),
    found("tflite/openvino", 3034189, through_the_batch=239839474, unusual_window=47671531),
    found("tflite/openvino", 7004555, through_the_batch=868207490, transpose=94265472),
    found("tflite/openvino", 7041576, split_and_join=612287953),
    found(
        "onnx/openvino",
        7047890,
        "calibrated",
        {"ActivationBits": 16},
        downsampling=773605148,
        transposed_conv=743603597,
    ),
    found("tflite/openvino", 7068223, sequence_window=833382294),
    found("tflite/openvino", 7072677, product=951796286, unary=586705913),
    found(
        "canon",
        7006293,
        "ordinary",
        SINKING_FURTHER,
        after_quantizer=825482735,
        gelu=287955913,
        l2_normalize=414478103,
    ),
    found("tflite/openvino", 7091156, gates=873533542, pre_activation_blocks=87582251),
    found(
        "onnx/openvino", 7099736, split_and_join=739779118, layer=507255435, downsampling=809476181
    ),
    found(
        "onnx", 7048866, "ordinary", reshape=42672421, through_the_batch=544615047, resize=406350538
    ),
    found("onnx/openvino", 3054029, product=587226548),
    found("tflite/openvino", 1100526, knobs=UNFOLDED_WEIGHTS, quantized_layer=866844008),
    found("onnx/opencv4", 7017590, knobs={"ConstantFolding": False}, scan=684527651),
    found("canon", 4001982, knobs=KEPT_TRANSPOSES, product=802645568),
    found("tflite/openvino", 4011429, "state", called_accesses=774767215),
    found("onnx/openvino", 5001269, "state", accesses=118578398, conditional_accesses=293156534),
    found("canon", 3035690, "state", repeated_accesses=569226564),
    found("canon", 126, "state", accesses=1011205068, loop=48334090),
    (engine.make_plan(12, "calibrated")._replace(knobs=()), "canon"),
]


@pytest.mark.parametrize(("plan", "target"), PLANS)
def test_it_is_right_now(plan, target):
    outcome = engine.judge(plan, [target])
    assert (outcome.verdict, outcome.detail) == ("right", "")


def test_a_logarithm_beyond_litert_is_still_compared_in_the_other_formats():
    steps = ("masked", 98630622), ("wide_arithmetic", 435993722)
    outcome = engine.judge(engine.Plan(501274, steps, (), "extremes"))
    assert outcome.verdict == "right"
    assert {"canon", "onnx"} <= set(outcome.targets)
