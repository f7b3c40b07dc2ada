"""Says in words what a suggestion does, and what it leaves to the user."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from canonical.ir import Node
from moco_py.hints.cuts import Cut
from moco_py.hints.layers import is_plumbing, with_inner_nodes
from moco_py.hints.repairs import Repair
from moco_py.importer.dialect import tf_name
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface
from moco_py.importer.specs import Tensor
from moco_py.reader.dtypes import spoken

MAX_NAMES_LISTED = 4
_FRACTIONAL = re.compile("float|complex")
TOKENIZE, PROCESS_TEXT = "tokenize the text", "process the text"
# The first pattern that an op matches says what the user must do in its place.
CHORES = {
    r"^ReadFile": "read the file",
    r"^Decode(AndCrop)?(Jpeg|Png|Bmp|Gif|WebP|Image)": "decode the image",
    r"^DecodeWav": "decode the audio",
    r"^Decode(Base64|Compressed|(Padded)?Raw)|^ParseTensor": "decode the bytes",
    r"^DecodeCSV": "parse the CSV",
    r"^Parse\w*Example": "parse the examples",
    r"^Encode(Jpeg|Png)": "encode the image",
    r"^EncodeWav": "encode the audio",
    r"Detokenize": "make text of the tokens",
    r"^StringSplit|Tokenize|RegexSplit": TOKENIZE,
    r"^StringToHashBucket": "hash the strings",
    r"^LookupTableFind": "look up the vocabulary",
    r"^String|Regex|^Unicode|^Substr|^AsString|^ReduceJoin|UTF8": PROCESS_TEXT,
    r"^CTCBeamSearchDecoder": "run the beam search",
    r"^TFLite_Detection": "decode the boxes and suppress those that overlap",
    r"PyFunc": "run the Python function",
}


def _listed(names: Sequence[str]) -> str:
    shown = list(names)
    if len(shown) > MAX_NAMES_LISTED + 1:
        shown[MAX_NAMES_LISTED:] = [f"{len(shown) - MAX_NAMES_LISTED} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def what_a_repair_assumes(repair: Repair) -> tuple[str, ...]:
    def names(tensors: Collection[Tensor]) -> str:
        return _listed([f"'{tensor}'" for tensor in sorted(tensors)])

    notes = []
    if guessed := repair.guessed_ranks:
        notes.append(f"the number of axes of {names(guessed)} is a guess; correct it if need be")
    if sized := repair.example_sizes:
        notes.append(f"the model leaves sizes of {names(sized)} open; put in those that you need")
    if repair.lowers_precision:
        notes.append("the file then takes, computes and gives float32 where the model has float64")
    return tuple(notes)


def what_a_cut_does(cut: Cut, fault_count: int) -> str:
    them = "it" if fault_count == 1 else "them"
    refused = set(cut.refused)
    stops_early = any(not refused.isdisjoint(with_inner_nodes(node)) for node in cut.after)
    if cut.new_inputs and stops_early:
        return "keep what lies between them"
    return f"start after {them}" if cut.new_inputs else f"stop before {them}"


def what_a_cut_leaves(cut: Cut) -> tuple[str, ...]:
    notes = []
    if chores := _chores(cut.before, cut.refused):
        notes.append(f"before the file runs, you must {chores} yourself")
    if chores := _chores(cut.after, cut.refused):
        notes.append(f"after the file has run, you must {chores} yourself")
    if cut.layers_kept < cut.layers_in_all:
        notes.append(f"the file has {cut.layers_kept} of the model's {cut.layers_in_all} layers")
    return tuple(notes)


def what_inputs_leave(index: NodeIndex, interface: Interface) -> tuple[str, ...]:
    """An input may be the result of an op, as a decoded image is, though nothing was refused."""
    ops = [index.node_defs[x.node].op for x in interface.inputs if x not in index.features]
    chores = list(dict.fromkeys(filter(None, map(_chore_of, ops))))
    return (f"before the file runs, you must {_listed(chores)} yourself",) if chores else ()


def _chore_of(op: str) -> str | None:
    return next((chore for pattern, chore in CHORES.items() if re.search(pattern, op)), None)


def _chores(nodes: Sequence[Node], refused: Sequence[Node]) -> str | None:
    """Arithmetic on integers is passed over: it counts steps and sizes."""
    chores: dict[str, None] = {}
    other_ops: dict[str, None] = {}
    for node in (inner for outer in nodes for inner in with_inner_nodes(outer)):
        op = tf_name(node)
        kinds = [spoken(result.dtype) for result in node.outputs]
        is_arithmetic = not is_plumbing(node) and any(map(_FRACTIONAL.search, kinds))
        if chore := _chore_of(op):
            chores[chore] = None
        elif is_arithmetic or (node in refused and _is_work(node)):
            other_ops[op] = None
    if TOKENIZE in chores:
        chores.pop(PROCESS_TEXT, None)
    if other_ops:
        chores[f"compute {_listed(list(other_ops))}"] = None
    return _listed(list(chores)) if chores else None


def _is_work(node: Node) -> bool:
    """The marks of inputs and outputs are none, nor is the handle of a table."""
    return bool(node.inputs) and tf_name(node) not in ("TFPull", "TFPush")
