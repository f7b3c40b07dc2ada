"""Saves a graph in the format that a path names, and loads it again."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from canonical.errors import Error, UsageError, unreadable
from canonical.formats import FORMATS, format_of, write
from canonical.formats.files import OutputFiles
from canonical.ir import Graph
from canonical.passes import retarget
from canonical.targets import CANON, target_named


def save(
    graph: Graph | Mapping[str, Graph],
    path: str | os.PathLike[str],
    *,
    opset: int | None = None,
    inputs_as_nchw: Sequence[str] = (),
    outputs_as_nchw: Sequence[str] = (),
    state: str | None = None,
    runtime: str | None = None,
) -> None:
    """Writes the graph, leaving it as it is. A TFLite file also takes a graph for each signature.

    A graph that was optimized for another target is first optimized again, as a copy. `runtime` is
    by default the one that the graph was converted for, if that was in this format.
    """
    path = Path(path)
    format = format_of(path)
    graphs = [graph] if isinstance(graph, Graph) else graph.values()
    made_for = [one.target for one in graphs if one.target]
    own = (target.runtime for target in made_for if target.format == format.target)
    runtime = runtime or next(own, None)
    options = {
        "opset": opset,
        "inputs_as_nchw": inputs_as_nchw,
        "outputs_as_nchw": outputs_as_nchw,
        "state": state,
        "runtime": runtime,
    }
    given = {name: value for name, value in options.items() if value not in (None, (), [])}
    format.check_options(path, given)
    target = target_named(format.target, runtime).name
    if target != CANON.name:  # A format without preferences takes the graph as it is.
        if isinstance(graph, Graph):
            graph = retarget(graph, target)
        else:
            graph = {key: retarget(one, target) for key, one in graph.items()}
    with OutputFiles() as files:
        write(graph, path, files, **given)


def load(path: str | os.PathLike[str]) -> Graph:
    """Reads a .canon file, or the text form from a .txt file."""
    from canonical.formats import canon, text

    path = Path(path)
    format = FORMATS.get(path.suffix.lower())
    if format and format.module not in ("canon", "text") and os.path.isfile(path):
        hint = "convert the model to .canon, or give this file to `moco run`, `inspect` or `verify`"
        raise UsageError(f"'{path}' is an exported file; only .canon and .txt load", hint=hint)
    try:
        path.open("rb").close()  # So that a missing file fails alike in both formats.
        return text.read(path) if path.suffix.lower() == ".txt" else canon.read(path)
    except OSError as error:
        raise unreadable(path, error) from error
    except Error as error:
        raise type(error)(f"'{path}': {error.message}", hint=error.hint) from error
