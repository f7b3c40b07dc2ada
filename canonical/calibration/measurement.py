"""Measures a quantized model against the float one, on samples that did not calibrate it."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from canonical import formats, ops, runtimes
from canonical.analysis.calibration_figures import Accuracy, draw
from canonical.calibration.assembly import layer_errors
from canonical.calibration.comparison import Run, Tally, compare, decibels
from canonical.calibration.plan import Plan
from canonical.calibration.samples import Sample, Samples, spooled
from canonical.errors import RunError
from canonical.formats.files import OutputFiles
from canonical.ir import Graph, Node, Value, copy_graph
from canonical.ops.linear import LAYERS
from canonical.passes.quantization.float_ends import restore_float_ends
from canonical.runtimes import packages
from canonical.runtimes.isolated import ENGINES
from canonical.runtimes.probe import Probe
from canonical.targets import CANON, Target

MAX_LAYERS_SHOWN = 5
SIMULATION = "a simulation"


def runner(lowered: Graph, simulated: Graph) -> tuple[str, Run]:
    """The file's own runtime, if that is installed; else FakeQuant, which rounds alike."""
    target = lowered.target or CANON
    graph = copy_graph(lowered)
    graph.state = {}  # The samples hold it.
    if _loads_as_file(target):
        return _run_as_file(graph, target)
    if target.format == "onnx":
        restore_float_ends(graph)
        if (probe := Probe(graph, graph.outputs)).is_in_onnx_runtime:
            return "ONNX Runtime", probe.run
    return SIMULATION, Probe(simulated, simulated.outputs).run


def _loads_as_file(target: Target) -> bool:
    """ONNX Runtime is left to a probe, which needs no `onnx` package."""
    if target.format == "tflite":
        return packages.is_installed("ai_edge_litert")
    engine = ENGINES.get(target.runtime or "")
    return engine is not None and all(
        map(packages.is_installed, (engine.module, "onnx", "onnxruntime"))
    )


def _run_as_file(graph: Graph, target: Target) -> tuple[str, Run]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"model.{target.format}")
        with OutputFiles() as files:
            formats.write(graph, path, files, runtime=target.runtime)
        session = runtimes.load(path)
    names = graph.input_names
    return session.runtime, lambda sample: session.run(dict(zip(names, sample, strict=True)))


def accuracy(y: Value, tally: Tally, scores: Sequence[Tally]) -> Accuracy:
    """`scores` are the tensors that decide y, if that is no float."""
    judged = [tally] if y.dtype.kind == "f" else scores
    judged = [one for one in judged if one.same_shapes]
    snr = min((round(one.snr, 2) for one in judged), default=None)
    least = min((round(one.least_snr, 2) for one in judged), default=None)
    decides = tally.decisions and (y.dtype.kind != "f" or _has_classes(y))
    agreement = tally.same_decisions / tally.decisions if decides else None
    return Accuracy(snr, least, agreement, tally.same_shapes / tally.samples)


def _has_classes(y: Value) -> bool:
    """Probabilities, or the logits of a dense layer."""
    while node := y.produced_by(ops.Reshape, ops.Squeeze):
        if node.inputs[0].shape[-1:] != y.shape[-1:]:
            return False
        y = node.inputs[0]
    if softmax := y.produced_by(ops.Softmax, ops.LogSoftmax):
        return bool(softmax["axis"] == y.rank - 1)
    is_one_pixel = all(size == 1 for size in y.shape[1:-1])
    return bool(y.produced_by(*LAYERS)) and is_one_pixel


def worst_layers(plan: Plan, layers: Collection[Node], samples: Samples) -> list[tuple[str, float]]:
    layers = [layer for layer in layers if layer.op in LAYERS]
    if not layers:
        return []
    graph = layer_errors(plan, layers)
    # Equalization must not make a channel count for more than it did.
    weights = [np.square(plan.divisors(layer.output)) for layer in layers for _ in range(2)]
    powers = np.zeros(len(weights))
    for results in map(Probe(graph, graph.outputs).run, samples):
        powers += [np.sum(x * weight) for x, weight in zip(results, weights, strict=True)]
    snrs = [round(decibels(*pair), 2) for pair in powers.reshape(-1, 2)]
    named = sorted(zip((layer.name for layer in layers), snrs, strict=True), key=lambda one: one[1])
    return named[:MAX_LAYERS_SHOWN]


def input_ranges(graph: Graph, samples: Samples) -> dict[str, tuple[float, float]]:
    ranges: dict[str, tuple[float, float]] = {}
    for sample in samples:
        for name, x in zip(graph.input_names, sample, strict=True):
            if x.dtype.kind in "fiub" and x.size and name not in graph.state:
                low, high = ranges.get(name, (np.inf, -np.inf))
                ranges[name] = min(low, float(x.min())), max(high, float(x.max()))
    return ranges


def on_random_inputs(
    graph: Graph, exact: Run, run: Run, ranges: dict[str, tuple[float, float]], like: Samples
) -> list[Tally]:
    """Nothing, if the model refuses such inputs, as one that takes lengths may."""

    def drawn() -> Iterator[Sample]:
        random = np.random.default_rng(0)
        for sample in like:
            pairs = zip(graph.input_names, sample, strict=True)
            yield [
                draw(random, ranges[n], x.dtype, x.shape) if n in ranges else x for n, x in pairs
            ]

    samples = spooled(drawn())
    try:
        return compare(run, samples, map(exact, samples))
    except RunError:
        return []
