"""What each format and its runtime have and prefer. Passes ask these records, never a name."""

from __future__ import annotations

from typing import NamedTuple

from canonical.errors import UsageError, suggestion
from canonical.operator_tables import (
    OPENCV_OPERATORS,
    OPENVINO_OPERATORS,
    TENSORRT_OPERATORS,
    OperatorTable,
)


class Target(NamedTuple):
    """The defaults describe the canonical dialect itself, which has every op."""

    # The format, and after a slash the runtime that the file is tailored to, as in "onnx/opencv".
    name: str

    # Ops

    # Without it a window takes only SAME or VALID, and other padding is an operator of its own.
    has_explicit_padding: bool = True
    has_hard_sigmoid: bool = True
    # LSTM, GRU and RNN.
    has_sequence_ops: bool = True
    # Whether a sequence op runs at all, as one operator or as a loop.
    runs_sequences: bool = True
    # Without it a loop is unrolled, or refused if its number of steps is not known.
    has_loops: bool = True
    # Whether a size may be left open until the model runs.
    has_dynamic_shapes: bool = True
    # Without it positions, such as an ArgMax's, are int32, and other int64 values are refused.
    has_int64: bool = True
    has_strings: bool = True
    # OpenVINO rewrites a graph as it loads it, and gets some patterns wrong. Only a file that is
    # tailored to it pays for avoiding those.
    avoids_openvino_rewrites: bool = False

    # TFLite

    # The module of formats/tflite/tailoring/runtimes that lists the only kernels that it has.
    kernel_list: str | None = None
    # Without them, state is passed in and out.
    has_variables: bool = True
    # Whether it can run any of a file's signatures, and not only the first.
    has_signatures: bool = True
    # TFLite_Detection_PostProcess. OpenCV reads it as a layer of its own, with other results.
    has_detection_postprocess: bool = True
    # Whether XNNPACK, whose sigmoid fails on huge numbers, may come to run the file.
    has_xnnpack: bool = False
    # Whether a nearest resize heeds half_pixel_centers, and DIV rounds integers toward zero.
    has_half_pixel_nearest: bool = True
    has_truncating_division: bool = True

    # ONNX

    # Whose faults the file avoids, by other operators with the same result. The plain file avoids
    # those of all three.
    avoids_onnx_runtime_faults: bool = False
    avoids_opencv_faults: bool = False
    avoids_openvino_faults: bool = False
    # Operators are added even where ONNX Runtime differs only on NaN, or by less than 10⁻⁶.
    guards_extremes: bool = False
    # LSTM, GRU and RNN also take peepholes, other activations and the reverse direction.
    has_every_cell: bool = False
    # Resize and PRelu take an image in any layout, and Shape a range of axes.
    has_every_axis: bool = False
    # Where one of these is None, the runtime has whatever ONNX Runtime has.
    onnx_operators: OperatorTable | None = None
    dtypes: frozenset[str] | None = None
    input_dtypes: frozenset[str] | None = None
    output_dtypes: frozenset[str] | None = None
    max_rank: int | None = None
    max_top_k: int | None = None
    # Only what OpenCV 4 loads: tensors of two axes or more, constant sizes and filters, and so on.
    needs_opencv_forms: bool = False
    has_empty_tensors: bool = True
    # Without it integers are divided in float32.
    has_integer_division: bool = True
    # It takes int64 tensors, but computes with their low 32 bits.
    truncates_int64: bool = False
    # A loop-carried value may change its shape, and a scan output have a length that is not fixed.
    has_growing_loops: bool = True
    # A loop-carried value that the body only writes may differ in shape from its initial value.
    loops_replace_shapes: bool = True
    # Of equal elements, TopK gives the first.
    has_stable_top_k: bool = True
    has_1d_pools: bool = True
    # Without them, QuantizeLinear and DequantizeLinear take only symmetric int8.
    has_zero_points: bool = True

    # Speed

    # A ReLU right after a convolution or a dense layer costs nothing.
    fuses_activations: bool = False
    has_fast_channel_gather: bool = True
    # A concatenation costs no more than the sum of its inputs.
    has_fast_concat: bool = False
    # Moving a 1×1 convolution before an upsampling pays, even if that leaves an operator behind.
    prefers_conv_before_resize: bool = False
    # The runtime keeps images in blocks of this many channels, through a batch norm but not an Add.
    channel_block: int | None = None

    # Quantization

    # The runtime finds its integer kernels by the Dequantize before an op and the Quantize after.
    fuses_qdq: bool = False
    prefers_int8: bool = False
    # Its int8 kernels take no filter with a zero point.
    needs_symmetric_filters: bool = False
    # Its integer convolutions and dense layers always have a bias.
    needs_integer_bias: bool = False
    # Its integer sigmoid, tanh and softmax give their results in one range each.
    has_fixed_ranges: bool = False
    # An integer matrix product can give floats, and so need not round its result.
    has_float_products: bool = False
    # The weights of a dense layer can have a zero point for each output channel.
    has_dense_zero_points: bool = False
    # A layer on int8 weights can quantize its float input as it runs.
    has_dynamic_range_kernels: bool = False
    # Without it, a DEQUANTIZE silently uses its first scale for every channel.
    dequantizes_by_channel: bool = True
    # Without it, filters with a zero point are rounded again for the int8 kernels.
    has_uint8_kernels: bool = True
    # Without these, a runtime of ONNX computes such a layer in floats between its quantizers.
    has_integer_conv_transpose: bool = True
    has_16_bit_kernels: bool = True

    def has_dtype(self, name: str) -> bool:
        return self.dtypes is None or name in self.dtypes

    def has_onnx_operator(self, name: str) -> bool:
        return self.onnx_operators is None or name in self.onnx_operators

    @property
    def format(self) -> str:
        return self.name.partition("/")[0]

    @property
    def runtime(self) -> str | None:
        return self.name.partition("/")[2] or None


CANON = Target("canon")
# Without VNNI, ONNX Runtime's u8 × i8 kernels saturate on full-range weights, so it gets u8.
ONNX = Target(
    "onnx",
    avoids_onnx_runtime_faults=True,
    avoids_opencv_faults=True,
    avoids_openvino_faults=True,
    fuses_activations=True,
    has_fast_concat=True,
    prefers_conv_before_resize=True,
    channel_block=8,
    fuses_qdq=True,
    has_float_products=True,
    has_dense_zero_points=True,
    has_integer_conv_transpose=False,
    has_16_bit_kernels=False,
    has_dynamic_range_kernels=True,
)
TFLITE = Target(
    "tflite",
    has_explicit_padding=False,
    has_hard_sigmoid=False,
    has_sequence_ops=False,
    has_xnnpack=True,
    has_half_pixel_nearest=False,
    has_truncating_division=False,
    fuses_activations=True,
    has_fast_channel_gather=False,
    has_fast_concat=True,
    fuses_qdq=True,
    prefers_int8=True,
    needs_symmetric_filters=True,
    needs_integer_bias=True,
    has_fixed_ranges=True,
    has_dynamic_range_kernels=True,
)
# onert has few int8 kernels, and lacks the DYNAMIC_UPDATE_SLICE that a sequence's loop needs.
CIRCLE = TFLITE._replace(
    name="circle",
    runs_sequences=False,
    has_variables=False,
    has_detection_postprocess=False,
    has_xnnpack=False,
    has_fast_concat=False,
    prefers_int8=False,
    has_dynamic_range_kernels=False,
    dequantizes_by_channel=False,
)

# OpenVINO can gather strings, but not compare them.
_TAILORED_ONNX = ONNX._replace(
    has_strings=False,
    avoids_onnx_runtime_faults=False,
    avoids_opencv_faults=False,
    avoids_openvino_faults=False,
    has_dynamic_range_kernels=False,
)
ONNX_RUNTIME = _TAILORED_ONNX._replace(
    name="onnx/onnxruntime",
    has_strings=True,
    avoids_onnx_runtime_faults=True,
    guards_extremes=True,
    has_every_cell=True,
    has_every_axis=True,
    has_dynamic_range_kernels=True,
)
_WIDE = frozenset({"float32", "int32", "int64"})
_NARROW = frozenset({"bool", "float16", "int8", "int16", "uint8", "uint16"})
# One file serves both OpenCV 4.11 and 5.
OPENCV = _TAILORED_ONNX._replace(
    name="onnx/opencv",
    has_loops=False,
    has_dynamic_shapes=False,
    avoids_opencv_faults=True,
    onnx_operators=OPENCV_OPERATORS,
    dtypes=_WIDE | {"bool"},
    input_dtypes=_WIDE | {"float16", "int8", "uint8"},
    output_dtypes=_WIDE | _NARROW,
    max_rank=8,
    needs_opencv_forms=True,
    has_empty_tensors=False,
    has_integer_division=False,
    has_1d_pools=False,
    channel_block=None,
)
_OPENVINO_DTYPES = _WIDE | _NARROW | {"uint32", "uint64"}
OPENVINO = _TAILORED_ONNX._replace(
    name="onnx/openvino",
    truncates_int64=True,
    avoids_openvino_rewrites=True,
    avoids_openvino_faults=True,
    onnx_operators=OPENVINO_OPERATORS,
    dtypes=_OPENVINO_DTYPES,
    input_dtypes=_OPENVINO_DTYPES,
    output_dtypes=_OPENVINO_DTYPES,
    loops_replace_shapes=False,
    has_stable_top_k=False,
    has_integer_division=False,
)
_TENSORRT_DTYPES = _WIDE | {"bool", "float16"}
TENSORRT = _TAILORED_ONNX._replace(
    name="onnx/tensorrt",
    onnx_operators=TENSORRT_OPERATORS,
    dtypes=_TENSORRT_DTYPES,
    input_dtypes=_TENSORRT_DTYPES | {"uint8"},
    output_dtypes=_TENSORRT_DTYPES | {"uint8"},
    max_rank=8,
    max_top_k=3839,
    has_growing_loops=False,
    has_1d_pools=False,
    has_zero_points=False,
    has_dense_zero_points=False,
    has_integer_conv_transpose=True,
    prefers_int8=True,
    channel_block=None,
)

_TAILORED_TFLITE = TFLITE._replace(has_strings=False, has_dynamic_range_kernels=False)
MICRO = _TAILORED_TFLITE._replace(
    name="tflite/micro",
    kernel_list="micro",
    has_signatures=False,
    has_dynamic_shapes=False,
    has_int64=False,
    has_xnnpack=False,
    has_half_pixel_nearest=True,
    has_truncating_division=True,
    dequantizes_by_channel=False,
    has_uint8_kernels=False,
)
# Where a phone has no GPU that the delegate can use, apps run the same file in XNNPACK.
GPU = _TAILORED_TFLITE._replace(
    name="tflite/gpu",
    kernel_list="gpu",
    has_variables=False,
    has_loops=False,
    has_dynamic_shapes=False,
    has_int64=False,
    has_half_pixel_nearest=True,
)
OPENCV_TFLITE = _TAILORED_TFLITE._replace(
    name="tflite/opencv",
    kernel_list="opencv",
    has_detection_postprocess=False,
    has_variables=False,
    has_signatures=False,
    has_loops=False,
    has_dynamic_shapes=False,
    has_xnnpack=False,
)
OPENVINO_TFLITE = _TAILORED_TFLITE._replace(
    name="tflite/openvino",
    kernel_list="openvino",
    avoids_openvino_rewrites=True,
    has_detection_postprocess=False,
    has_variables=False,
    has_signatures=False,
    has_xnnpack=False,
)

# The plain file of each format.
TARGETS = {target.name: target for target in (CANON, ONNX, TFLITE, CIRCLE)}
RUNTIME_TARGETS = {
    target.name: target
    for target in (
        *(ONNX_RUNTIME, OPENCV, OPENVINO, TENSORRT),
        *(MICRO, GPU, OPENCV_TFLITE, OPENVINO_TFLITE),
    )
}
RUNTIMES = list(dict.fromkeys(name.partition("/")[2] for name in RUNTIME_TARGETS))


def find_target(name: str) -> Target | None:
    return TARGETS.get(name) or RUNTIME_TARGETS.get(name)


def target_named(name: str, runtime: str | None = None) -> Target:
    """The target of that name; or, given `runtime`, that runtime's for the same format."""
    target = find_target(name)
    if target is None:
        raise UsageError(f"unknown target '{name}'", hint=f"use {', '.join(TARGETS)}")
    return target if runtime is None else _tailored(target.format, runtime)


def _tailored(format: str, runtime: str) -> Target:
    by_format = {one.format: one for one in RUNTIME_TARGETS.values() if one.runtime == runtime}
    if not by_format:
        choices = f"use {', '.join(RUNTIMES)}; LiteRT and other runtimes need no --runtime"
        hint = suggestion(runtime, RUNTIMES) or choices
        raise UsageError(f"unknown runtime '{runtime}'", hint=hint)
    if format not in by_format:
        hint = f"write {' or '.join(f'.{name}' for name in by_format)} for it"
        raise UsageError(f"the runtime {runtime} does not load a .{format} file", hint=hint)
    return by_format[format]
