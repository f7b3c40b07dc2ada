"""Gives a graph's inputs and outputs the names that the user asks for."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Mapping

from canonical import Graph, UsageError
from canonical.analysis.integer_ends import integer_ends, note_integer_ends
from canonical.errors import suggestion
from moco_py.importer.examples import FEATURES_NOTE
from moco_py.sources.names import Names


def rename_ends(graphs: Collection[Graph], plain_names: bool, rename: Mapping[str, str]) -> None:
    """The note "renamed" maps each new name back, so that a file can still be verified."""
    for graph in graphs:
        name_features(graph)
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
        give_names(graph, plain | asked)


def name_features(graph: Graph) -> None:
    """Names the inputs that an Example held by their keys. A key that is taken gets a number."""
    keys = json.loads(graph.notes.get(FEATURES_NOTE, "{}"))
    names = Names([*graph.input_names, *graph.output_names])
    give_names(
        graph, {name: names.claim(keys[name]) for name in graph.input_names if keys.get(name)}
    )


def restore_model_names(graph: Graph) -> dict[str, str]:
    """Undoes all renaming. `give_names` makes it again from the result."""
    model_names: dict[str, str] = json.loads(graph.notes.get("renamed", "{}"))
    give_names(graph, model_names)
    graph.notes.pop("renamed", None)
    return {old: new for new, old in model_names.items()}


def give_names(graph: Graph, new_names: Mapping[str, str]) -> None:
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
    earlier = json.loads(graph.notes.get("renamed", "{}"))
    first_names = {name: earlier.get(old, old) for old, name in new.items()}
    if changed := {name: first for name, first in first_names.items() if name != first}:
        graph.notes["renamed"] = json.dumps(changed)
