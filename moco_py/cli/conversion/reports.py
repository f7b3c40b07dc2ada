"""The contents of the files that --report and --stats name."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import moco_py
from moco_py.cli.arguments import Arguments
from moco_py.cli.conversion.converter import Converted
from moco_py.cli.conversion.outputs import Output
from moco_py.importer.specs import read_edges
from moco_py.pipeline import canonicalize, infer


def report_page(arguments: Arguments, converted: Converted, verdict: moco_py.Verdict | None) -> str:
    from canonical.report import FileNode, render_report

    history, model = converted.history, converted.model
    assert history is not None and model is not None
    unoptimized = None
    if history.is_lowered:
        with model.unchanged():
            unoptimized = canonicalize(history.source, knobs={"Optimize": False}, partial=True)
            # Last, since canonicalizing forgets the dtypes that only this finds.
            infer(history.source)
    file_nodes = {}
    for node in model.graph_def.node:
        inputs, _ = read_edges(node)
        file_nodes[node.name] = FileNode(node.op, [tensor.node for tensor in inputs])
    verification = None if verdict is None else (verdict.matches, str(verdict))
    title = Path(arguments.MODEL).name
    return render_report(
        title, history, converted.first, file_nodes, len(model.ops()), unoptimized, verification
    )


def stats_text(outputs: Sequence[Output], results: Sequence[Converted]) -> str:
    """The first output's, and where there are several also each one's by its path."""
    stats = _stats(results[0])
    if len(outputs) > 1:
        pairs = zip(outputs, results, strict=True)
        stats["outputs"] = {str(output.path): _stats(converted) for output, converted in pairs}
    return json.dumps(stats, indent=2) + "\n"


def _stats(converted: Converted) -> dict[str, Any]:
    stats: dict[str, Any] = {
        "rewrites": dict(sorted(converted.progress.rewrites.items())),
        "seconds": converted.progress.seconds,
    }
    if figures := converted.figures:
        stats["calibration"] = figures.as_json()
    return stats
