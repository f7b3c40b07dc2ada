"""The steps of a calibration, in order."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from canonical import ops
from canonical.analysis.calibration_figures import NOTE, Figures
from canonical.calibration import measurement, search
from canonical.calibration.candidate import Candidate, Examiner
from canonical.calibration.float_layers import float_layers
from canonical.calibration.placement import Placement, is_quantizable_layer
from canonical.calibration.preparation import prepared
from canonical.calibration.ranges import Scheme
from canonical.calibration.samples import Source, gather, held_out_count
from canonical.calibration.standardization import standardize_ends
from canonical.calibration.unrolling import unroll_as_written
from canonical.errors import Error, UnsupportedError, UsageError, suggestion
from canonical.ir import Graph, Node
from canonical.ir.mapping import reads_weights
from canonical.ir.types import F32, F64, dtype_name
from canonical.ops.linear import LAYERS
from canonical.passes.precision.convert_precision import ConvertPrecision
from canonical.passes.quantization.io_type import IoType
from canonical.passes.quantization.switches import Quantized
from canonical.rewrite import Knobs, Pass, Phase, Progress
from canonical.rewrite.knobs import Knob
from canonical.targets import CANON, Target

# Enough to tell the worst layers, and the noise on random inputs, at a small cost.
FEW_SAMPLES = 4


class Options(NamedTuple):
    """As the flags of the same names."""

    activation_bits: int = 8
    min_snr: float | None = None
    keep_float: Sequence[str] = ()

    def check(self, knobs: Knobs, stop_after: str | None) -> None:
        if stop_after:
            raise UsageError(
                "--calibrate needs a finished graph, so it does not go with --stop_after"
            )
        if self.activation_bits not in (8, 16):
            raise UsageError(
                f"activations cannot have {self.activation_bits} bits", hint="use 8 or 16"
            )
        if self.min_snr is not None and not math.isfinite(self.min_snr):
            raise UsageError(f"--min_snr cannot be {self.min_snr}")
        if self.activation_bits == 16 and (
            refusal := _refusal_of_16_bits(knobs.target_record, bool(knobs[IoType]))
        ):
            raise refusal
        if knobs[IoType] and self.keep_float:
            raise UsageError(
                "--io_type allows no float tensor, so it does not go with --keep_float"
            )


def _refusal_of_16_bits(target: Target, integer_ends: bool) -> UsageError | None:
    if target.format == "circle":
        return UsageError("onert has no 16-bit kernels", hint="write a .tflite file")
    if not target.has_dtype("int16"):
        return UsageError(f"{target.runtime} has no 16-bit integers", hint="leave --runtime out")
    if integer_ends:
        return UsageError("--io_type has eight bits, so it does not go with --activation_bits=16")
    return None


def _other_remedy(options: Options, target: Target, integer_ends: bool) -> str:
    """The end of a hint for a model that loses too much. It names no flag that would be refused."""
    if integer_ends:
        return ", or leave --io_type out"
    if options.activation_bits == 8 and not _refusal_of_16_bits(target, integer_ends):
        return ", or try --activation_bits=16"
    return ""


def split_knobs(knobs: Knobs) -> tuple[Knobs, dict[str, Any]]:
    """Those that make the float graph, and those that must wait until it is quantized."""
    late = {one.name: knobs.written[one.name] for one in knobs.given if _needs_ranges(one)}
    early = {name: value for name, value in knobs.written.items() if name not in late}
    return Knobs(early, knobs.target), late


def _needs_ranges(knob: Knob) -> bool:
    changes_types = isinstance(knob, Pass) and list(knob.phases) == [Phase.PRECISION]
    is_quantization = knob is Quantized or knob.follows in (Quantized, IoType)
    return is_quantization or (changes_types and knob is not ConvertPrecision)


@reads_weights
def calibrate(
    graph: Graph, source: Source, options: Options, knobs: Mapping[str, Any], progress: Progress
) -> Graph:
    """A quantized copy of an optimized float graph. `knobs` are the late ones of `split_knobs`."""
    integer_ends = bool(Knobs(knobs)[IoType])
    model = prepared(graph, progress)
    between_steps = set() if integer_ends else unroll_as_written(model)
    layers = _layers(model, _named_nodes(model, options.keep_float))
    if not layers:
        raise _nothing_to_quantize(model)
    every_sample = gather(graph, source, progress)
    samples, held_out = every_sample.split(held_out_count(len(every_sample)))

    if not integer_ends:
        standardize_ends(model, layers, search.affordable(model, samples))
    floats = _named_nodes(model, options.keep_float) | between_steps
    placement = Placement(model, _layers(model, floats), floats, integer_ends)
    has_zero_points = options.activation_bits == 8 and (graph.target or CANON).has_zero_points
    scheme = Scheme(options.activation_bits, is_symmetric=not has_zero_points)
    plan = search.best_plan(model, placement, scheme, samples, progress)

    examiner = Examiner(graph, plan, held_out or samples, knobs)
    candidate = examiner.candidate(plan.study.layers)
    other_remedy = _other_remedy(options, graph.target or CANON, integer_ends)
    if options.min_snr is not None and candidate.least_snr < options.min_snr:
        shortfall = (
            f"the quantized model gives {candidate.least_snr:.1f} dB, not {options.min_snr:g}"
        )
        hint = f"lower --min_snr{other_remedy}"
        if integer_ends:
            raise Error(f"{shortfall}, and --io_type allows no layer in floats", hint=hint)
        judge = search.Judge(model, search.affordable(model, samples))
        better = _reaching(options.min_snr, examiner, judge, progress)
        if better is None:
            reason = "no single layer can be quantized without losing more"
            raise Error(f"{shortfall}, and {reason}", hint=hint)
        candidate = better

    few = (held_out or samples).spread(FEW_SAMPLES)
    ranges = measurement.input_ranges(graph, samples)
    figures = Figures(
        activation_bits=options.activation_bits,
        samples=len(samples),
        held_out=len(held_out),
        measured_in=candidate.measured_in,
        outputs=candidate.accuracies,
        layers=measurement.worst_layers(plan, candidate.layers, few),
        float_layers=float_layers(plan.study, candidate),
        input_ranges=ranges,
        random_outputs=examiner.on_random_inputs(candidate, ranges, few),
    )
    for name, count in candidate.rewrites.items():
        progress.rewrote(name, "", count)
    candidate.graph.notes[NOTE] = json.dumps(figures.as_json())
    if poor := [f"'{name}' ({one})" for name, one in figures.outputs.items() if one.is_poor]:
        keep_floats = "" if integer_ends else ", then try --min_snr=20"
        progress.warn(
            f"THE QUANTIZED MODEL IS POOR at {', '.join(poor)}; check that the samples are "
            f"like its real inputs{keep_floats}{other_remedy}"
        )
    return candidate.graph


def _layers(model: Graph, floats: Collection[Node]) -> list[Node]:
    return [node for node in model.nodes if is_quantizable_layer(node) and node not in floats]


def _named_nodes(model: Graph, names: Sequence[str]) -> set[Node]:
    """Those that came from a TensorFlow node of that name, or from any in a scope of that name."""
    origins = {node: node.origins for node in model.nodes if node.op is not ops.Const}
    found = set()
    for name in names:
        bare = name.strip().removesuffix(":0").rstrip("/")
        matches = {
            node
            for node, own in origins.items()
            if bare in own or any(f"/{bare}/" in f"/{one}/" for one in own)
        }
        if not matches:
            known = [one for own in origins.values() for one in own]
            message = f"--keep_float names '{name}', which is no node of the converted model"
            raise UsageError(message, hint=suggestion(name, known))
        found |= matches
    # A rectifier is written as part of its layer.
    rectifiers = [node for node in found if node.op in (ops.Relu, ops.Clamp)]
    fused = (node.inputs[0].produced_only_for_me(*LAYERS) for node in rectifiers)
    return found | set(filter(None, fused))


def _nothing_to_quantize(model: Graph) -> Error:
    dtypes = {node.output.dtype for node in model.nodes if node.op in LAYERS}
    if any(map(is_quantizable_layer, model.nodes)):
        return UsageError("--keep_float names every layer, so nothing is left to quantize")
    if floats := [dtype for dtype in dtypes if dtype.kind == "f" and dtype != F32]:
        name = dtype_name(F64 if F64 in floats else floats[0])
        hint = f"add --convert_precision={name}:f32"
        return UnsupportedError(
            f"only f32 layers can be calibrated, and these are {name}", hint=hint
        )
    message = "the model has no convolution or dense layer outside loops and recurrent layers"
    return UnsupportedError(message, hint="--quantize_weights stores any large weights as int8")


def _reaching(
    min_snr: float, examiner: Examiner, judge: search.Judge, progress: Progress
) -> Candidate | None:
    """The samples choose the layers, and those that were held out must then agree."""
    ranked = search.by_harm(examiner.plan, judge, progress)
    floats = search.fewest_floats(examiner.plan, judge, ranked, min_snr, progress)
    layers = [layer for layer in ranked if layer not in floats]
    if not floats:
        layers = layers[1:]
    while layers:
        candidate = examiner.candidate(layers)
        if candidate.least_snr >= min_snr:
            return candidate
        layers = layers[1:]
    return None
