"""What import did with the nodes of the model's file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from canonical.ir import Graph
from canonical.report.operators import INPUT_MARKER, MARKERS, is_operator, op_name
from canonical.report.picture import Picture

IMPORT = "Import"

_CONTROL_FLOW_OPS = ("Switch", "_SwitchN", "Merge", "Enter", "Exit", "NextIteration", "LoopCond")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")


class FileNode(NamedTuple):
    op: str
    # The names of the nodes whose data it reads.
    reads: Sequence[str]


def import_counts(file_node_count: int, source: Graph) -> list[tuple[str, int]]:
    """The file's number of nodes, and the changes that lead from it to the number of operators."""
    uncounted: Counter[str] = Counter()
    imported_count = 0
    for node in source.all_nodes():
        if node.op.name == INPUT_MARKER:
            uncounted["Inputs"] += 1
        elif node.op.name in MARKERS:
            continue
        elif not is_operator(node):
            uncounted["Identity of a constant" if node.inputs else "Constants"] += 1
        imported_count += 1
    changes = [(label, -count) for label, count in uncounted.most_common()]
    return [("All nodes", file_node_count), (IMPORT, imported_count - file_node_count), *changes]


def note_changed_ops(file_nodes: Mapping[str, FileNode], before: Picture) -> None:
    """Import gives what it builds, such as a While, the name of a node that had another op."""
    for node, number in before.operators.items():
        original = file_nodes.get(node.name)
        if original is not None and original.op != op_name(node):
            step = [IMPORT, f"put it in place of the file's {original.op}"]
            before.nodes[number].setdefault("steps", []).insert(0, step)


def left_out(
    file_nodes: Mapping[str, FileNode], source: Graph, before: Picture
) -> list[dict[str, Any]]:
    """The nodes of the file that import did not keep, so that a search finds them too."""
    imported = {node.name for node in source.all_nodes()}
    missing = {name: node for name, node in file_nodes.items() if name not in imported}
    readers = _drawn_readers(file_nodes, missing, before)
    # For each name scope, the last operator in it, and the last loop or conditional.
    last_operator: dict[str, int] = {}
    last_control: dict[str, int] = {}
    for node, number in before.operators.items():
        last_operator |= dict.fromkeys(_scopes_of(node.name), number)
        if node.regions:
            last_control |= dict.fromkeys(_scopes_of(node.name), number)

    entries = []
    for name, (op, _) in missing.items():
        control = next((last_control[s] for s in _scopes_of(name) if s in last_control), None)
        if op in _CONTROL_FLOW_OPS and control is not None:
            fate, heir, deed = "kept", control, "made it part of a loop or a conditional"
        elif op in _CALLS and name in last_operator:
            fate, heir, deed = "kept", last_operator[name], "put the function's nodes in its place"
        elif name not in readers:
            fate, heir, deed = "dead", None, "removed it, since no output needs data from it"
        elif op == "Identity":
            fate, heir, deed = "absorbed", readers[name], "removed it, since it changes nothing"
        else:  # Most are in a branch that is never taken, or chose between the branches.
            fate = "absorbed" if op in _CONTROL_FLOW_OPS else "dead"
            heir, deed = readers[name], "removed it, since the outputs can be computed without it"
        steps = [[IMPORT, deed]]
        entries.append({"name": name, "op": op, "steps": steps, "fate": fate, "heir": heir})
    return entries


def _drawn_readers(
    file_nodes: Mapping[str, FileNode], missing: Mapping[str, FileNode], before: Picture
) -> dict[str, int]:
    """For each missing node whose data reaches a drawn node in the file, the first such node."""
    drawn = [(node.name, number) for node, number in before.operators.items()]
    drawn += [
        (name.rpartition(":")[0], number)
        for name, number in before.outputs.items()
        if name not in before.inputs
    ]
    readers: dict[str, int] = {}
    for name, number in drawn:
        pending = list(file_nodes[name].reads) if name in file_nodes else []
        while pending:
            source = pending.pop()
            if source in missing and source not in readers:
                readers[source] = number
                pending += missing[source].reads
    return readers


def _scopes_of(name: str) -> list[str]:
    """The innermost comes first."""
    parts = name.split("/")
    return ["/".join(parts[:length]) for length in range(len(parts) - 1, 0, -1)]
