"""Guesses a graph's inputs, outputs and training flags."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Container, Iterable, Sequence
from typing import Any, NamedTuple

from canonical.ir import DType
from moco_py.importer.dialect import output_count
from moco_py.importer.index import IndexedNode, NodeIndex
from moco_py.importer.reach import reachable
from moco_py.importer.specs import Tensor
from moco_py.importer.variables.side_effects import is_write
from moco_py.reader import dtypes

PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
IMAGE_DECODERS = ("DecodeJpeg", "DecodePng", "DecodeBmp")
# Where an input pipeline hands its batches to the model, or a file's bytes become numbers.
_FEEDERS = ("IteratorGetNext", "QueueDequeue", "DecodeWav", *IMAGE_DECODERS)
# These only train, save or observe the model, so to be read by one is not to be used.
_BOOKKEEPING_OPS = (
    r"(?:Resource)?(?:Sparse)?Apply|Assign|Save|Restore|Merge(?:V2Check|Summary)|NoOp|Assert|Print"
    r"|.*Summary|.*IsInitialized|IsVariableInitialized"
)
_BOOKKEEPING_SCOPES = r"(?:.*/)?(?:gradients|save|report_uninitialized_\w+?)(?:_\d+)?/"
_LOOP_ENTRIES = {"Enter", "RefEnter"}
_TRAINING_FLAG = r"(?i).*(?:train|learning_phase|phase)"
_DROPOUT_FLAGS = {r"(?i).*keep_?(?:prob|rate)": 1.0, r"(?i).*drop(?:out)?_?(?:rate|prob)": 0.0}


def detected_inputs(
    index: NodeIndex, outputs: Sequence[Tensor], fixed: Container[Tensor]
) -> list[Tensor]:
    """Those of the model's signature, and any others that the outputs need.

    A decoded file takes the place of the input that held its bytes, unless more reads that input.
    """
    needed = likely_inputs(index, outputs, fixed)
    declared = [Tensor.parse(name) for name in index.model.inputs or ()]
    unneeded = set(declared) - set(needed)
    replaced = _nodes_before(index, needed) if unneeded else set()
    kept = [tensor for tensor in declared if tensor not in unneeded or tensor.node not in replaced]
    return [tensor for tensor in dict.fromkeys([*kept, *needed]) if tensor not in fixed]


def _nodes_before(index: NodeIndex, tensors: Sequence[Tensor]) -> set[str]:
    sources = {name: [tensor.node for tensor in node.inputs] for name, node in index.nodes.items()}
    return reachable((source for tensor in tensors for source in sources[tensor.node]), sources)


def likely_inputs(
    index: NodeIndex, outputs: Sequence[Tensor], fixed: Container[Tensor]
) -> list[Tensor]:
    """The placeholders, batches and decoded files that the outputs need, in the file's order.

    What a loop reads or decodes differs from step to step, so no input can stand for it.
    """
    in_loops = functools.cache(lambda: _nodes_in_loops(index))
    feeding_ops = {op for op in index.all_ops if op in PLACEHOLDERS or op.startswith(_FEEDERS)}
    found: set[Tensor] = set()
    seen: set[IndexedNode] = set()
    pending = list(outputs)
    while pending:
        tensor = pending.pop()
        node = index.nodes.get(tensor.node)
        if node is None or node in seen or tensor in fixed:
            continue
        if node.op in feeding_ops and (node.op in PLACEHOLDERS or node.name not in in_loops()):
            found.add(tensor)
        else:
            seen.add(node)
            pending += node.inputs
    return sorted(found, key=lambda tensor: (index.nodes[tensor.node].position, tensor.port))


class Outputs(NamedTuple):
    chosen: list[Tensor]
    # Where the choice is a guess, the results that it passed over.
    others: Sequence[Tensor] = ()


def likely_outputs(index: NodeIndex) -> Outputs:
    """The results that the model does not itself use. Prefers those that depend on an input."""
    nodes = _without_bookkeeping(index)
    used = {tensor.node for node in nodes for tensor in node.inputs}
    used |= {name for node in nodes for name in node.controls}
    used |= {tensor.node for node in _with_ops(index, {"Assert"}) for tensor in node.inputs[:1]}
    writes = _with_ops(index, set(filter(is_write, index.all_ops)))
    stored = {tensor.node for write in writes for tensor in write.inputs}
    ends = [node.name for node in nodes if node.name not in used and not _is_dead_end(index, node)]
    readers = functools.cache(lambda: _readers(nodes))
    if len(ends) > 1 and index.all_ops & _LOOP_ENTRIES:
        in_loops = _inside_loops({node.name: node.op for node in nodes}, readers())
        ends = [name for name in ends if name not in in_loops]
    ends = [name for name in ends if name not in stored] or ends

    if index.model.variables:
        from moco_py.importer.predictions import find_predictions

        feeds = likely_inputs(index, list(map(Tensor, index.nodes)), ())
        guess = find_predictions(index, ends, {node.name for node in nodes}, set(feeds))
        if guess.predictions:
            return Outputs(*([t for name in part for t in _results(index, name)] for part in guess))

    chosen = [name for name in ends if not index.nodes[name].op.startswith("Placeholder")] or ends
    if len(chosen) > 1:
        feeders = [node.name for node in nodes if node.op.startswith(("Placeholder", *_FEEDERS))]
        fed = reachable(feeders, readers())
        chosen = [name for name in chosen if name in fed] or chosen
    return Outputs([tensor for name in chosen for tensor in _results(index, name)])


def _without_bookkeeping(index: NodeIndex) -> list[IndexedNode]:
    """The nodes that may compute a result of the model."""
    is_bookkeeping_op = re.compile(_BOOKKEEPING_OPS).match
    in_bookkeeping_scope = re.compile(_BOOKKEEPING_SCOPES).match
    left_out = {op for op in index.all_ops if is_write(op) or is_bookkeeping_op(op)}
    return [
        node
        for name, node in index.nodes.items()
        if node.op not in left_out and not ("/" in name and in_bookkeeping_scope(name))
    ]


def _with_ops(index: NodeIndex, ops: set[str]) -> list[IndexedNode]:
    return [node for node in index.nodes.values() if node.op in ops] if ops & index.all_ops else []


def _readers(nodes: Iterable[IndexedNode]) -> dict[str, list[str]]:
    """By the name of each node, those of `nodes` that read its results."""
    readers: dict[str, list[str]] = {}
    for node in nodes:
        for tensor in node.inputs:
            readers.setdefault(tensor.node, []).append(node.name)
    return readers


def training_flags(index: NodeIndex, names: Collection[str]) -> dict[str, Any]:
    """Those of the nodes that look like switches for training, with their values for inference."""
    flags: dict[str, Any] = {}
    for name in names:
        if not index.nodes[name].op.startswith("Placeholder"):
            continue
        attrs = index.read(name).attrs
        if attrs.get("shape") or attrs.get("dtype") is None:
            continue
        if (value := value_for_inference(name, attrs["dtype"])) is not None:
            flags[name] = value
    return flags


def value_for_inference(name: str, dtype: DType) -> bool | float | None:
    """For a placeholder that is named like a switch for training."""
    if dtype.kind == "b" and re.match(_TRAINING_FLAG, name):
        return False
    values = (value for pattern, value in _DROPOUT_FLAGS.items() if re.match(pattern, name))
    return next(values, None) if dtype.kind == "f" else None


def _is_dead_end(index: NodeIndex, node: IndexedNode) -> bool:
    """Control flow leaves unread pivots and loop counters behind."""
    if node.op == "Identity" and node.inputs:
        source = index.nodes.get(node.inputs[0].node)
        return source is not None and source.op == "Switch"
    return node.op == "Switch" or bool(re.search(r"/Exit(_\d+)?$", node.name))


def _nodes_in_loops(index: NodeIndex) -> set[str]:
    readers = _readers(index.nodes.values())
    for name, node in index.nodes.items():
        for source in node.controls:
            readers.setdefault(source, []).append(name)
    return _inside_loops({name: node.op for name, node in index.nodes.items()}, readers)


def _inside_loops(ops: dict[str, str], readers: dict[str, list[str]]) -> set[str]:
    """The nodes after an Enter and before its Exits."""
    steps = {"Enter": 1, "RefEnter": 1, "Exit": -1, "RefExit": -1}
    entries = [name for name, op in ops.items() if op in _LOOP_ENTRIES]
    inner = reachable((reader for name in entries for reader in readers.get(name, ())), readers)
    depths: dict[str, int] = {}
    pending = [(name, 0) for name in entries if name not in inner]
    while pending:
        name, depth = pending.pop()
        if name not in depths:
            depths[name] = depth + steps.get(ops[name], 0)
            pending += [(reader, depths[name]) for reader in readers.get(name, ())]
    return {name for name, depth in depths.items() if depth > 0}


def _results(index: NodeIndex, name: str) -> list[Tensor]:
    """All of a node's outputs, but for the by-products of batch norms and merges."""
    spec = index.read(name)
    if spec.attrs.get("dtype") == dtypes.STRING:
        return []
    count = output_count(spec)
    if count is None or spec.op.startswith(("FusedBatchNorm", "Merge")):
        count = 1
    return [Tensor(name, port) for port in range(count)]
