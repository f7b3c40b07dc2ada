"""Gives a quantized model integer inputs and outputs."""

from __future__ import annotations

import numpy as np

from canonical import ops
from canonical.analysis.integer_ends import Quantization, note_integer_ends
from canonical.analysis.quantization import QuantizedValue, dequantized, quantized
from canonical.errors import UnsupportedError, UsageError
from canonical.ir import DType, Graph, Value
from canonical.ir.types import F32, I8, U8, lowest
from canonical.rewrite import Knobs, Pass, Phase, Rewriter


def _integer_type(text: str) -> str:
    if text.strip() not in ("int8", "uint8"):
        raise ValueError("it must be int8 or uint8")
    return text.strip()


IoType = Pass(
    "IoType",
    "Makes the float inputs and outputs of a quantized model int8 or uint8.",
    phases=[Phase.PRECISION],
    lossy=True,
    parse=_integer_type,
)
QuantizeEveryTensor = Pass(
    "QuantizeEveryTensor",
    "Quantizes each tensor that a quantized model still has in floats, or refuses the op.",
    phases=[Phase.QUANTIZE],
    lossy=True,
    follows=IoType,
)


@QuantizeEveryTensor.transform
def quantize_every_tensor(graph: Graph, knobs: Knobs) -> int:
    """
    Before: f(FQ(x))
    After:  FQ(f(FQ(x)))

    A softmax, sigmoid or tanh gets the range that TFLite's kernel requires. Any other op gets what
    it can reach from its inputs' ranges, or what the quantizers after it keep, whichever is finer.
    """
    # Imported here to keep start-up short: few conversions need it.
    from canonical.passes.quantization import full_integer

    _require_quantization(knobs)
    count = full_integer.quantize_every_tensor(Rewriter(graph, knobs))
    graph.set_outputs(graph.outputs)
    return count


@IoType.transform
def make_ends_integers(graph: Graph, knobs: Knobs) -> int:
    """
    Before: D(model(Q(x)))
    After:  model(q)

    The note `io_quantization` has each scale and zero point. Where the kernels use the other kind
    of byte, one op at each end converts to it.
    """
    _require_quantization(knobs)
    b, dtype = Rewriter(graph, knobs), np.dtype(knobs[IoType])
    ends = {}
    for position, name in enumerate(graph.input_names):
        if graph.inputs[position].dtype == F32:
            ends[name] = _retype_input(b, position, dtype)
    for cast in [node for node in graph.nodes if node.op is ops.Cast]:
        _read_bytes_as_quantized(b, cast.output)
    outputs = list(graph.outputs)
    for position, name in enumerate(graph.output_names):
        if outputs[position].dtype == F32:
            ends[name] = _retyped_output(b, name, outputs[position], dtype)
            outputs[position] = ends[name].q
    graph.set_outputs(outputs)
    noted = {n: Quantization(float(np.float32(x.scale)), int(x.zero)) for n, x in ends.items()}
    note_integer_ends(graph, noted)
    return len(ends)


def _require_quantization(knobs: Knobs) -> None:
    if not knobs.is_on("SplitFakeQuant"):
        raise UsageError(
            "--io_type needs --calibrate=SAMPLES, or --quantized for a quantization-aware model",
            hint="for a float model that takes bytes, use --uint8_input",
        )


def _in_dtype(x: QuantizedValue, q: Value) -> QuantizedValue:
    """The same real numbers, held by a q of either kind of byte."""
    return QuantizedValue(q, x.scale, x.zero + (lowest(q.dtype) - lowest(x.q.dtype)))


def _retype_input(b: Rewriter, position: int, dtype: DType) -> QuantizedValue:
    x, name = b.graph.inputs[position], b.graph.input_names[position]
    own = quantized(x.only_user)
    if x.users and not (own and own.is_plain):
        raise _lacks_range("input", name)
    q = b.graph.inputs[position] = Value(b.graph, None, x.type._replace(dtype=dtype))
    if own is None:
        return QuantizedValue(q, np.ones(()), np.zeros(()))
    result = _in_dtype(own, q)
    _feed_quantizer(b, x, result)
    return result


def _read_bytes_as_quantized(b: Rewriter, y: Value) -> None:
    """Q(cast(q)) → Q(D(q)), with a scale of 1."""
    assert y.node is not None
    (q,) = y.node.inputs
    if q.dtype in (I8, U8) and y.dtype == F32 and quantized(y.only_user):
        _feed_quantizer(b, y, QuantizedValue(q, np.ones(()), np.zeros(())))


def _feed_quantizer(b: Rewriter, x: Value, source: QuantizedValue) -> None:
    """Puts `source` in the place of x, which one Q reads. That goes too, if it changes nothing."""
    (quantizer,) = x.users
    result = quantized(quantizer)
    if result and result.has_parameters_of(source):
        b.graph.redirect(result.q, source.q, list(result.q.users))
    else:
        b.origin = quantizer.origin
        b.graph.redirect(x, source.real(b), [quantizer])


def _retyped_output(b: Rewriter, name: str, y: Value, dtype: DType) -> QuantizedValue:
    own = dequantized(y)
    if own is None or y.node is None or not own.is_plain:
        raise _lacks_range("output", name)
    if own.q.dtype == dtype:
        return own
    b.origin = y.node.origin
    zero = own.zero + (lowest(dtype) - lowest(own.q.dtype))
    q = b.emit(ops.Quantize, y, own.scale, zero, dtype=dtype, rounding="any", inverted=False)
    return _in_dtype(own, q)


def _lacks_range(role: str, name: str) -> UnsupportedError:
    return UnsupportedError(f"--io_type needs a range of eight bits for the {role} '{name}'")
