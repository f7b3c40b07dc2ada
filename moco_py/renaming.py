"""Gives a graph's inputs and outputs the names that the user asks for."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Mapping

from canonical import Graph, UsageError
from canonical.analysis.integer_ends import integer_ends, note_integer_ends
from canonical.errors import suggestion


def rename_ends(graphs: Collection[Graph], plain_names: bool, rename: Mapping[str, str]) -> None:
    """The note "renamed" maps each new name back, so that a file can still be verified."""
    present = {name for graph in graphs for name in (*graph.input_names, *graph.output_names)}
    asked = {}
    for old, new in rename.items():
        full = old if old in present else f"{old}:0"
        if full not in present:
            hint = suggestion(old, present) or f"the names are: {', '.join(sorted(present))}"
            raise UsageError(f"cannot rename '{old}', which is no input or output", hint=hint)
        if not new or not new.isprintable() or full in asked:
            raise UsageError(f"'{old}' needs one new name, of printable characters")
        asked[full] = new
    plain = {name: name.removesuffix(":0") for name in present} if plain_names else {}
    for graph in graphs:
        _apply(graph, plain | asked)


def _apply(graph: Graph, new_names: Mapping[str, str]) -> None:
    new = {old: new_names.get(old, old) for old in (*graph.input_names, *graph.output_names)}
    for name, count in Counter(new.values()).items():
        if count > 1:
            raise UsageError(f"two inputs or outputs would be named '{name}'")
    graph.input_names = [new[name] for name in graph.input_names]
    graph.output_names = [new[name] for name in graph.output_names]
    graph.state = {
        new[name]: state._replace(output=new[state.output]) for name, state in graph.state.items()
    }
    if ends := integer_ends(graph.notes):
        note_integer_ends(graph, {new[name]: end for name, end in ends.items()})
    if changed := {name: old for old, name in new.items() if name != old}:
        graph.notes["renamed"] = json.dumps(changed)
