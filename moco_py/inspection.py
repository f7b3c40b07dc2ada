"""Answers a newcomer's questions about a model or a canonical file."""

from __future__ import annotations

import json
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from canonical import Error, Graph, Value, ops
from canonical.ir import TensorType
from canonical.ir.dims import format_dim
from moco_py.importer import to_dialect
from moco_py.importer.detection import training_flags
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface, settle_interface
from moco_py.inference import infer_dtypes
from moco_py.input_shapes import with_found_shapes
from moco_py.lowering.driver import trial_lowering
from moco_py.lowering.leftovers import Leftover, find_cut
from moco_py.options.request import Request
from moco_py.options.tensor_names import InputRequest
from moco_py.reader import dtypes
from moco_py.reader.model import ModelSignature, TensorSpec

Facts = dict[str, Any]


def describe_graph(graph: Graph) -> Facts:
    nodes = graph.all_nodes()
    return {
        **_ends(graph),
        "ops": _counted([node.op.name for node in nodes if node.op is not ops.Const]),
        "parameters": sum(n.output.data.size for n in nodes if n.output.data is not None),
        "notes": graph.notes,
    }


def describe_model(index: NodeIndex, interface: Interface, request: Request, path: str) -> Facts:
    """Describes the model with its training flags fixed at their values for inference."""
    graph_def = index.model.graph_def
    functions = [node for function in graph_def.library.function for node in function.node_def]
    needed = index.needed_by(interface.outputs, {*interface.inputs, *interface.fixed})
    flags = training_flags(index, [*(tensor.node for tensor in interface.inputs), *needed])
    fix = {str(tensor): array.tolist() for tensor, (_, array) in interface.fixed.items()} | flags
    fixed = settle_interface(index, [], list(map(str, interface.outputs)), fix).fixed
    inputs = {tensor: type for tensor, type in interface.inputs.items() if tensor not in fixed}
    interface = with_found_shapes(index, interface._replace(inputs=inputs, fixed=fixed))

    source = to_dialect(index, interface)
    infer_dtypes(source)
    lowering = trial_lowering(source)
    leftovers = lowering.leftovers()
    originals = source.ends().outputs
    results = {
        name: result if result.ranked else originals[name]
        for name, result in lowering.graph.ends().outputs.items()
    }
    facts = {
        **_ends(lowering.graph, results),
        "other_outputs": list(map(str, interface.passed_over)),
        "signatures": {key: _signature(one) for key, one in index.model.signatures.items()},
        "ops": _counted([node.op for node in (*graph_def.node, *functions)]),
        "training_flags": flags,
        "unconvertible": [{"op": x.op, "name": x.name, "reason": x.reason} for x in leftovers],
        "hints": list(dict.fromkeys(x.hint for x in leftovers if x.hint)),
    }
    inputs_flag, outputs_flag = _flags_around(leftovers, source, index, fix)
    words = ["moco", "convert", path, "-o", "model.onnx"]
    if request.tags is not None:
        words.append(f"--tags={','.join(request.tags)}")
    if len(index.model.signatures) > 1:
        words.append(f"--signature={index.model.signature}")
    if inputs_flag:
        words.append(f"--inputs={','.join(inputs_flag)}")
    words.append(f"--outputs={','.join(outputs_flag)}")
    words += [f"--fix={name}={json.dumps(value)}" for name, value in fix.items()]
    return facts | {"command": shlex.join(words)}


def _flags_around(
    leftovers: Sequence[Leftover], source: Graph, index: NodeIndex, fix: Facts
) -> tuple[list[str], list[str]]:
    """Inputs and outputs that keep the larger part of the graph clear of the leftovers."""
    inputs = {name: value.type for name, value in source.ends().inputs.items()}
    outputs = list(source.ends().outputs)
    cut = find_cut([left for left in leftovers if not left.hint], source)
    if cut is not None and cut.flag == "outputs":
        outputs = cut.tensors
    elif cut is not None:
        kept = [name for name, type in inputs.items() if not dtypes.storage(type.dtype).names]
        requests = [InputRequest(name) for name in dict.fromkeys([*cut.tensors, *kept])]
        try:
            after = with_found_shapes(index, settle_interface(index, requests, outputs, fix))
            named = to_dialect(index, after).ends().inputs
            inputs = {name: x.type for name, x in named.items() if x.users}
        except Error:
            pass  # The uncut command then shows what is at fault.
    return [f"{name}[{_sizes_for_flag(type)}]" for name, type in inputs.items()], outputs


def _sizes_for_flag(type: TensorType) -> str:
    if not type.ranked:
        return "SIZES"
    return ",".join(str(size) if isinstance(size, int) else "?" for size in type.shape)


def _ends(graph: Graph, outputs: Mapping[str, Value] | None = None) -> Facts:
    """The state is listed by itself, and not among the inputs and outputs."""
    ends = graph.ends()
    return {
        "inputs": [_tensor(name, value) for name, value in ends.inputs.items()],
        "outputs": [_tensor(name, value) for name, value in (outputs or ends.outputs).items()],
        "state": [_tensor(name, value) for name, value, _ in graph.state_values()],
    }


def _signature(signature: ModelSignature) -> Facts:
    def described(name: str, spec: TensorSpec) -> Facts:
        shape = None if spec.shape is None else ["?" if n < 0 else n for n in spec.shape]
        return {"name": name, "key": spec.key, "dtype": dtypes.spoken(spec.dtype), "shape": shape}

    return {
        "inputs": [described(*pair) for pair in signature.inputs.items()],
        "outputs": [described(*pair) for pair in signature.outputs.items()],
    }


def _tensor(name: str, value: Value) -> Facts:
    shape = [dim if isinstance(dim, int) else format_dim(dim) for dim in value.shape]
    return {
        "name": name,
        "dtype": dtypes.spoken(value.dtype),
        "shape": shape if value.ranked else None,
    }


def _counted(names: list[str]) -> dict[str, int]:
    return dict(Counter(sorted(names)).most_common())
