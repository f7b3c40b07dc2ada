"""What became of each TF node, and which ones each canonical node came from."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from canonical.ir import Node
from canonical.report.file_nodes import IMPORT
from canonical.report.history import FOLDING, LOWERING, History, sources_of
from canonical.report.picture import Picture


def add_fates(history: History, before: Picture, after: Picture) -> None:
    """Gives the nodes of each picture their `counterparts` in the other, and their `steps`.

    A TF node's `fate` says how to read its counterparts. It is "kept" if they came from it,
    "bypassed" if they give its readers the same value, and "absorbed" if they are only the
    nearest nodes after it that are left. It is "dead" if its result goes nowhere.
    """
    successors: dict[int, list[int]] = defaultdict(list)
    for number, origins in _origins(before, after).items():
        after.nodes[number]["counterparts"] = origins
        for origin in origins:
            successors[origin].append(number)
    for node, number in after.operators.items():
        after.nodes[number]["steps"] = [[history.authors.get(node, IMPORT), "built it"]]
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
            entry = before.nodes[number]
            if "fate" not in entry or node in history.never_run:
                entry["fate"] = "dead"
            entry["steps"] = _steps(node, history, entry["fate"])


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


def _steps(node: Node, history: History, fate: str) -> list[list[str]]:
    if node in history.folded:
        return [[FOLDING, "made a constant of it"]]
    if node not in history.lowered_to:
        return [[LOWERING, f"removed it, since {_why_not_lowered(node, history, fate)}"]]
    steps = [[LOWERING, "made " + ", ".join(dict.fromkeys(history.lowered_to[node]))]]
    passes, is_kept = history.steps[node], fate == "kept"
    rewriters = dict.fromkeys(passes if is_kept else passes[:-1])
    steps += [[name, "rewrote it"] for name in rewriters]
    return steps if is_kept else [*steps, *([name, "removed it"] for name in passes[-1:])]


def _why_not_lowered(node: Node, history: History, fate: str) -> str:
    if node in history.never_run:
        return "a constant condition keeps it from running"
    if fate == "dead":
        return "no output needs it"
    if node in history.decided:
        return "its condition is constant"
    return "it changes nothing" if node in history.bypassed_to else "it needs no operator"
