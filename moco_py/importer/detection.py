"""Guesses a graph's inputs, outputs and training flags."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from canonical.ir import DType
from moco_py.importer.dialect import output_count
from moco_py.importer.index import NodeIndex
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
    sources = {name: [tensor.node for tensor in inputs] for name, inputs in index.inputs.items()}
    return reachable((source for tensor in tensors for source in sources[tensor.node]), sources)


def likely_inputs(
    index: NodeIndex, outputs: Sequence[Tensor], fixed: Container[Tensor]
) -> list[Tensor]:
    """The placeholders, batches and decoded files that the outputs need, in the file's order.

    What a loop reads or decodes differs from step to step, so no input can stand for it.
    """
    in_loops = functools.cache(lambda: _nodes_in_loops(index))
    # The nodes at which the search stops, each with its place in the file.
    feeds = _with_ops(index.ops, lambda op: op in PLACEHOLDERS or op.startswith(_FEEDERS))
    places = {name: place for place, name in enumerate(feeds)}
    found: set[Tensor] = set()
    seen: set[str] = set()
    pending = list(outputs)
    while pending:
        name, _ = tensor = pending.pop()
        if name in seen or tensor in fixed:
            continue
        if name in places and (index.ops[name] in PLACEHOLDERS or name not in in_loops()):
            found.add(tensor)
        else:
            seen.add(name)
            pending += index.inputs.get(name, ())
    return sorted(found, key=lambda tensor: (places[tensor.node], tensor.port))


def _with_ops(ops: Mapping[str, str], is_wanted: Callable[[str], object]) -> list[str]:
    """The nodes whose op is wanted, which is asked once for each op."""
    wanted = set(filter(is_wanted, set(ops.values())))
    return [name for name, op in ops.items() if op in wanted] if wanted else []


class Outputs(NamedTuple):
    chosen: list[Tensor]
    # Where the choice is a guess, the results that it passed over.
    others: Sequence[Tensor] = ()


def likely_outputs(index: NodeIndex) -> Outputs:
    """The results that the model does not itself use. Prefers those that depend on an input."""
    ops = _without_bookkeeping(index)
    read = {tensor.node for name in ops for tensor in index.inputs[name]}
    awaited = {node for name, nodes in index.controls.items() if name in ops for node in nodes}
    for name in _with_ops(index.ops, lambda op: op == "Assert"):
        awaited.update(condition.node for condition in index.inputs[name][:1])
    stored = {x.node for name in _with_ops(index.ops, is_write) for x in index.inputs[name]}
    ends = [name for name in ops if name not in read and name not in awaited]
    ends = [name for name in ends if not _is_dead_end(index, name)]
    readers = functools.cache(lambda: _readers(index, ops))
    if len(ends) > 1 and not _LOOP_ENTRIES.isdisjoint(ops.values()):
        in_loops = _inside_loops(ops, readers())
        ends = [name for name in ends if name not in in_loops]
    ends = [name for name in ends if name not in stored] or ends

    if index.model.variables:
        from moco_py.importer.predictions import find_predictions

        feeds = likely_inputs(index, list(map(Tensor, index.node_defs)), ())
        guess = find_predictions(index, ends, ops.keys(), set(feeds))
        if guess.predictions:
            return Outputs(*([t for name in part for t in _results(index, name)] for part in guess))

    chosen = [name for name in ends if not ops[name].startswith("Placeholder")] or ends
    if len(chosen) > 1:
        feeders = _with_ops(ops, lambda op: op.startswith(("Placeholder", *_FEEDERS)))
        fed = reachable(feeders, readers())
        chosen = [name for name in chosen if name in fed] or chosen
    return Outputs([tensor for name in chosen for tensor in _results(index, name)])


def _without_bookkeeping(index: NodeIndex) -> dict[str, str]:
    """The op of each node that may compute a result of the model."""
    is_bookkeeping_op = re.compile(_BOOKKEEPING_OPS).match
    in_bookkeeping_scope = re.compile(_BOOKKEEPING_SCOPES).match
    left_out = {op for op in set(index.ops.values()) if is_write(op) or is_bookkeeping_op(op)}
    return {
        name: op
        for name, op in index.ops.items()
        if op not in left_out and not ("/" in name and in_bookkeeping_scope(name))
    }


def _readers(index: NodeIndex, names: Iterable[str]) -> dict[str, list[str]]:
    """For each node, those of `names` that read its results."""
    readers: dict[str, list[str]] = {}
    for name in names:
        for tensor in index.inputs[name]:
            readers.setdefault(tensor.node, []).append(name)
    return readers


def training_flags(index: NodeIndex, names: Collection[str]) -> dict[str, Any]:
    """Those of the nodes that look like switches for training, with their values for inference."""
    flags: dict[str, Any] = {}
    for name in names:
        if not index.node_defs[name].op.startswith("Placeholder"):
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


def _is_dead_end(index: NodeIndex, name: str) -> bool:
    """Control flow leaves unread pivots and loop counters behind."""
    node_def = index.node_defs[name]
    if node_def.op == "Identity" and node_def.input:
        source = index.node_defs.get(Tensor.parse(node_def.input[0]).node)
        return source is not None and source.op == "Switch"
    return bool(node_def.op == "Switch") or bool(re.search(r"/Exit(_\d+)?$", name))


def _nodes_in_loops(index: NodeIndex) -> set[str]:
    readers = _readers(index, index.ops)
    for name, controls in index.controls.items():
        for source in controls:
            readers.setdefault(source, []).append(name)
    return _inside_loops(index.ops, readers)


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
