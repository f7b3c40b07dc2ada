"""What became of each TF node, and which ones each canonical node came from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from canonical.ir import Graph, Node
from canonical.report.history import FOLDING, LOWERING, History, sources_of
from canonical.report.picture import Picture

_CONTROL_FLOW_OPS = ("Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")


def add_fates(history: History, before: Picture, after: Picture) -> None:
    """Gives the nodes of each picture their `counterparts` in the other, and their `steps`.

    A TF node's `fate` says how to read its counterparts. It is "kept" if they came from it,
    "bypassed" if they give its readers the same value, and "absorbed" if they are only the
    nearest nodes after it that are left.
    """
    successors: dict[int, list[int]] = defaultdict(list)
    for number, origins in _origins(before, after).items():
        after.nodes[number]["counterparts"] = origins
        for origin in origins:
            successors[origin].append(number)
    for node, number in after.operators.items():
        after.nodes[number]["steps"] = [[history.authors.get(node, "Import"), "built it"]]
    if after.operators and not any(node.name for node in after.operators):
        return  # With TrackOrigins off, every TF node would seem to be gone.

    for number, numbers in successors.items():
        before.nodes[number] |= {"fate": "kept", "counterparts": numbers}
    for node, number in before.operators.items():
        if number not in successors and (stand_in := _stand_in(node, history, before, successors)):
            before.nodes[number] |= {"fate": "bypassed", "counterparts": stand_in}
    _hand_down_to_readers(before.nodes)
    if history.is_lowered:
        for node, number in before.operators.items():
            before.nodes[number]["steps"] = _steps(node, history, before.nodes[number].get("fate"))


def _origins(before: Picture, after: Picture) -> dict[int, list[int]]:
    origins = {}
    for node, number in after.operators.items():
        sources = [before.operators.get(source) for source in sources_of(node)]
        origins[number] = sorted(source for source in sources if source is not None)
    for old, new in ((before.inputs, after.inputs), (before.outputs, after.outputs)):
        # Renaming keeps the order, and dropping a state keeps the names.
        for (name, number), peer in zip(new.items(), old.values(), strict=False):
            origins[number] = [peer if len(old) == len(new) else old.get(name, peer)]
    return dict(sorted(origins.items()))


def _stand_in(
    node: Node, history: History, before: Picture, successors: dict[int, list[int]]
) -> list[int] | None:
    """The canonical node that gives what a bypassed TF node gave."""
    seen = set()
    while node in history.bypassed_to and node not in seen:
        seen.add(node)
        node = history.bypassed_to[node]
        if (number := before.number_of(node)) in successors:
            return successors[number][-1:]
    return None


def _hand_down_to_readers(nodes: list[dict[str, Any]]) -> None:
    for reader in reversed(nodes):
        for source in (nodes[number] for number in reader["reads"]):
            if source.get("fate", "absorbed") == "absorbed" and reader.get("counterparts"):
                source |= {"fate": "absorbed", "counterparts": reader["counterparts"][:1]}


def _steps(node: Node, history: History, fate: str | None) -> list[list[str]]:
    if node in history.folded:
        return [[FOLDING, "made a constant of it"]]
    if node not in history.lowered_to:
        reason = "it changes nothing" if node in history.bypassed_to else "it needs no operator"
        return [[LOWERING, f"removed it, since {reason if fate else 'no output needs it'}"]]
    steps = [[LOWERING, "made " + ", ".join(dict.fromkeys(history.lowered_to[node]))]]
    passes, is_kept = history.steps[node], fate == "kept"
    rewriters = dict.fromkeys(passes if is_kept else passes[:-1])
    steps += [[name, "rewrote it"] for name in rewriters]
    return steps if is_kept else [*steps, *([name, "removed it"] for name in passes[-1:])]


def left_out(
    file_nodes: Iterable[tuple[str, str]], source: Graph, before: Picture
) -> list[dict[str, Any]]:
    """The nodes of the file that import did not keep, so that a search finds them too."""
    imported = {node.name for node in source.all_nodes()}
    # For each name scope, the last operator in it, and the last loop or conditional.
    last_operator: dict[str, int] = {}
    last_control: dict[str, int] = {}
    for node, number in before.operators.items():
        last_operator |= dict.fromkeys(_scopes_of(node.name), number)
        if node.regions:
            last_control |= dict.fromkeys(_scopes_of(node.name), number)

    entries = []
    for name, op in file_nodes:
        if name in imported or op == "Const":
            continue
        if op in _CONTROL_FLOW_OPS:
            heir = next((last_control[s] for s in _scopes_of(name) if s in last_control), None)
            deed = "removed it" if heir is None else "made it part of a loop or a conditional"
        elif op in _CALLS and name in last_operator:
            heir, deed = last_operator[name], "put the function's nodes in its place"
        else:
            heir, deed = None, "removed it, since no output needs data from it"
        entries.append({"name": name, "op": op, "steps": [["Import", deed]], "heir": heir})
    return entries


def _scopes_of(name: str) -> list[str]:
    """The innermost comes first."""
    parts = name.split("/")
    return ["/".join(parts[:length]) for length in range(len(parts) - 1, 0, -1)]
