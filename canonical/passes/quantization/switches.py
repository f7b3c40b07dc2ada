"""The knobs that several passes of the pipeline consult."""

from __future__ import annotations

from collections.abc import Sequence

from canonical.rewrite import Knob, Pass, Phase, Rewriter

# Before FakeQuant is split, so that it is still one op to match.
EARLY = (Phase.RECOGNIZE, Phase.FOLD, Phase.RESTRUCTURE)

Quantized = Knob(
    "Quantized",
    "Stores a quantized model's weights as integers, and runs it on integer kernels. Lossy.",
    default=False,
)


def quantization_pass(
    name: str, help: str, phases: Sequence[Phase], *counterparts: str, lossy: bool = False
) -> Pass:
    return Pass(
        name,
        help,
        phases=phases,
        counterparts=counterparts,
        lossy=lossy,
        default=False,
        follows=Quantized,
    )


SplitFakeQuant = quantization_pass(
    "SplitFakeQuant",
    "Turns a FakeQuant into a Quantize to integers and a Dequantize.",
    [Phase.QUANTIZE],
    "FakeQuantizeDecompositionTransformation",
)


def wants_pairs(b: Rewriter) -> bool:
    """Whether the target finds integer kernels by the D before an op and the Q after it."""
    return b.knobs.target != "canon"


def wants_flatbuffer(b: Rewriter) -> bool:
    return b.knobs.target in ("tflite", "circle")
