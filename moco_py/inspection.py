"""Answers a newcomer's questions about a model or a converted file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from canonical import Graph, Value, ops
from canonical.analysis.integer_ends import Quantization, integer_ends
from canonical.formats.exported import Signature, read_exported, reading
from canonical.ir import TensorType
from canonical.ir.dims import format_dim
from moco_py.importer import to_dialect
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface, settle_interface, unfixed_training_flags
from moco_py.inference import infer_dtypes
from moco_py.input_shapes import with_found_shapes
from moco_py.lowering.driver import trial_lowering
from moco_py.reader import dtypes
from moco_py.reader.model import ModelSignature, TensorSpec
from moco_py.renaming import name_features

Facts = dict[str, Any]


def describe_graph(graph: Graph) -> Facts:
    nodes = graph.all_nodes()
    return {
        **_ends(graph),
        "ops": _counted([node.op.name for node in nodes if node.op is not ops.Const]),
        "parameters": sum(n.output.data.size for n in nodes if n.output.data is not None),
        "notes": graph.notes,
    }


def describe_exported(path: Path, signature: str | None) -> Facts:
    """An ONNX, TFLite or Circle file, of any converter's making."""
    file = read_exported(path)
    chosen = file.signatures[file.chosen_key(signature)]
    with reading(path):
        state = {name: chosen.inputs[name] for name in chosen.state} | file.variables()
        return {
            "format": file.format,
            "producer": file.producer,
            "versions": file.versions,
            **_exported_ends(chosen),
            "state": _tensors(state),
            "signatures": {key: _exported_ends(one) for key, one in file.signatures.items() if key},
            "ops": _counted(list(file.operators().elements())),
            "parameters": file.parameters(),
            "notes": chosen.notes,
        }


def _exported_ends(signature: Signature) -> Facts:
    state = signature.state
    inputs = {name: type for name, type in signature.inputs.items() if name not in state}
    outputs = {name: type for name, type in signature.outputs.items() if name not in state.values()}
    return {
        "inputs": _tensors(inputs, signature.quantization),
        "outputs": _tensors(outputs, signature.quantization),
    }


def describe_model(index: NodeIndex, interface: Interface) -> Facts:
    """Describes the model with its training flags fixed at their values for inference."""
    flags = unfixed_training_flags(index, interface)
    fix = {str(tensor): array.tolist() for tensor, (_, array) in interface.fixed.items()} | flags
    fixed = settle_interface(index, [], list(map(str, interface.outputs)), fix).fixed
    inputs = {tensor: type for tensor, type in interface.inputs.items() if tensor not in fixed}
    interface = with_found_shapes(index, interface._replace(inputs=inputs, fixed=fixed))

    source = to_dialect(index, interface)
    infer_dtypes(source)
    lowering = trial_lowering(source)
    leftovers = lowering.leftovers()
    name_features(lowering.graph)
    originals = source.ends().outputs
    results = {
        name: result if result.ranked else originals[name]
        for name, result in lowering.graph.ends().outputs.items()
    }
    return {
        **_ends(lowering.graph, results),
        "other_outputs": list(map(str, interface.passed_over)),
        "signatures": {key: _signature(one) for key, one in index.model.signatures.items()},
        "ops": _counted(index.model.ops()),
        "training_flags": flags,
        "unconvertible": [{"op": x.op, "name": x.name, "reason": x.reason} for x in leftovers],
    }


def _ends(graph: Graph, outputs: Mapping[str, Value] | None = None) -> Facts:
    """The state is listed by itself, and not among the inputs and outputs."""
    ends, scaled = graph.ends(), integer_ends(graph.notes)
    return {
        "inputs": _tensors({name: x.type for name, x in ends.inputs.items()}, scaled),
        "outputs": _tensors({n: y.type for n, y in (outputs or ends.outputs).items()}, scaled),
        "state": _tensors({name: value.type for name, value, _ in graph.state_values()}),
    }


def _signature(signature: ModelSignature) -> Facts:
    def described(name: str, spec: TensorSpec) -> Facts:
        shape = None if spec.shape is None else ["?" if n < 0 else n for n in spec.shape]
        return {"name": name, "key": spec.key, "dtype": dtypes.spoken(spec.dtype), "shape": shape}

    return {
        "inputs": [described(*pair) for pair in signature.inputs.items()],
        "outputs": [described(*pair) for pair in signature.outputs.items()],
    }


def _tensors(
    types: Mapping[str, TensorType], scaled: Mapping[str, Quantization] | None = None
) -> list[Facts]:
    described = []
    for name, type in types.items():
        shape = [dim if isinstance(dim, int) else format_dim(dim) for dim in type.shape]
        facts = {"name": name, "dtype": dtypes.spoken(type.dtype)}
        quantization = scaled[name]._asdict() if scaled and name in scaled else {}
        described.append({**facts, "shape": shape if type.ranked else None, **quantization})
    return described


def _counted(names: list[str]) -> dict[str, int]:
    return dict(Counter(sorted(names)).most_common())
