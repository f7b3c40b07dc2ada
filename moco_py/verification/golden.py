"""Golden files: the canonical text of a model and its outputs on stored inputs."""

from __future__ import annotations

import difflib
import os
from pathlib import Path

import canonical
from canonical import Error, Graph, RunError
from canonical.analysis.effects import volatile_nodes
from canonical.formats.files import OutputFiles
from canonical.formats.npz import read_arrays, write_arrays
from canonical.formats.text.printer import print_graph
from canonical.ir import Array
from canonical.ir.mapping import unchanged_weights
from moco_py.reader.model import read_text
from moco_py.sources.location import SAVED_MODEL_FILES
from moco_py.verification.difference import difference
from moco_py.verification.samples import all_finite, random_feeds, sample_types

TEXT_SUFFIX, ARRAYS_SUFFIX = ".golden.txt", ".golden.npz"
MAX_DIFF_LINES = 60
_BESIDE_SAVED_MODEL = (
    *("fingerprint.pb", "keras_metadata.pb", "tfhub_module.pb"),
    *("assets", "assets.extra", "debug"),
)
_FEED, _OUTPUT = "input ", "output "
# Before the name of an output of the second call, in a model with state.
_AGAIN = "again: "


def find_models(folder: Path) -> list[Path]:
    found = folder.rglob("*.pb*") if os.path.isdir(folder) else ()
    models = sorted(path for path in found if path.suffix in (".pb", ".pbtxt"))
    saved = [path.parent for path in models if path.name in SAVED_MODEL_FILES]
    models = [path for path in models if not any(_is_part_of(one, path) for one in saved)]
    if not models:
        raise Error(f"there is no .pb or .pbtxt file in '{folder}'")
    return models


def _is_part_of(saved_model: Path, path: Path) -> bool:
    """Whether it is one of the files that exporters put beside a saved_model.pb."""
    if not path.is_relative_to(saved_model):
        return False
    first = path.relative_to(saved_model).parts[0]
    return first in _BESIDE_SAVED_MODEL


def orphans(folder: Path) -> list[Path]:
    """Golden files whose model is gone."""
    texts = sorted(folder.rglob(f"*{TEXT_SUFFIX}"))
    return [path for path in texts if not Path(str(path).removesuffix(TEXT_SUFFIX)).exists()]


def files_of(model: Path) -> tuple[Path, Path]:
    return Path(f"{model}{TEXT_SUFFIX}"), Path(f"{model}{ARRAYS_SUFFIX}")


def record(model: Path, graph: Graph, files: OutputFiles) -> None:
    feeds, outputs = ({}, {}) if volatile_nodes(graph) else _sample_run(graph)
    arrays = {_FEED + name: array for name, array in feeds.items()}
    arrays |= {_OUTPUT + name: array for name, array in outputs.items()}
    text_path, arrays_path = files_of(model)
    with unchanged_weights(graph):
        files.write_text(text_path, print_graph(graph)[0])
    write_arrays(arrays, arrays_path, files)


def check(model: Path, graph: Graph) -> list[str]:
    """Lines that say how the graph departs from the record; none if it does not."""
    text, arrays = files_of(model)
    if not text.exists() or not arrays.exists():
        return ["it has no golden files yet"]
    old, new = _migrated(_lines(read_text(text))), _lines(print_graph(graph)[0])
    diff = list(difflib.unified_diff(old, new, "recorded", "now", n=1, lineterm=""))
    if len(diff) > MAX_DIFF_LINES:
        diff[MAX_DIFF_LINES:] = [f"and {len(diff) - MAX_DIFF_LINES} more lines"]
    return diff + _changed_outputs(graph, read_arrays(arrays))


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def _migrated(lines: list[str]) -> list[str]:
    """Version 1 differs only in its heading. Goldens were always made for .canon."""
    return ["canon 2", "target canon", *lines[1:]] if lines[:1] == ["canon 1"] else lines


def _results(graph: Graph, feeds: dict[str, Array]) -> dict[str, Array]:
    """From the first state, and then from the state that this leaves."""
    results = canonical.run(graph, feeds)
    state = {name: results[one.output] for name, one in graph.state.items()}
    again = canonical.run(graph, feeds | state) if state else {}
    return results | {_AGAIN + name: array for name, array in again.items()}


def _sample_run(graph: Graph) -> tuple[dict[str, Array], dict[str, Array]]:
    runs, failure = [], None
    for feeds in random_feeds(graph, sample_types(graph)):
        try:
            runs.append((feeds, _results(graph, feeds)))
        except RunError as error:
            failure = error
            continue
        if all_finite(list(runs[-1][1].values())):
            return runs[-1]
    if not runs:
        raise RunError(
            f"it does not run on random inputs: {failure}", hint="give sizes by --inputs"
        )
    return runs[0]


def _changed_outputs(graph: Graph, stored: dict[str, Array]) -> list[str]:
    feeds, recorded = (
        {key.removeprefix(kind): array for key, array in stored.items() if key.startswith(kind)}
        for kind in (_FEED, _OUTPUT)
    )
    try:
        outputs = _results(graph, feeds) if recorded else {}
    except RunError as error:
        return [f"it does not run on the recorded inputs: {error.message}"]
    lines = [f"output '{name}' is gone" for name in recorded if name not in outputs]
    for name in [name for name in recorded if name in outputs]:
        if not (found := difference(outputs[name], recorded[name])).is_small:
            lines.append(f"output '{name}' changed: {found.text}")
    return lines
