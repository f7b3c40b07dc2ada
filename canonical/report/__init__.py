"""One self-contained HTML page that shows what a conversion did."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from canonical.analysis.calibration_figures import noted_figures
from canonical.analysis.costs import multiply_adds, parameters
from canonical.ir import Graph
from canonical.report.fates import add_fates
from canonical.report.file_nodes import FileNode, import_counts, left_out, note_changed_ops
from canonical.report.history import History
from canonical.report.picture import Picture
from canonical.rewrite.knobs import find_knob

__all__ = ["FileNode", "History", "render_report"]

_PAGE = Path(__file__).parent / "page"


def render_report(
    title: str,
    history: History,
    result: Graph,
    file_nodes: Mapping[str, FileNode],
    file_node_count: int,
    unoptimized: Graph | None = None,
    verification: tuple[bool, str] | None = None,
) -> str:
    """The page for the conversion that `history` has traced, and that gave `result`.

    `file_nodes` are those of the file's main graph, and `file_node_count` includes its functions'.
    `unoptimized` is the model in canonical ops with nothing folded, whose costs are those "before".
    """
    history.finish(result)
    before, after = Picture(history.source), Picture(result)
    add_fates(history, before, after)
    note_changed_ops(file_nodes, before)
    totals = [["operators", before.operator_count, after.operator_count]]
    if unoptimized is not None:
        totals.append(["parameters", parameters(unoptimized), parameters(result)])
        totals.append(["multiply-adds", multiply_adds(unoptimized), multiply_adds(result)])
    data = {
        "title": title,
        "before": before.as_json(),
        "after": after.as_json(),
        "leftOut": left_out(file_nodes, history.source, before),
        "totals": totals,
        "importCounts": import_counts(file_node_count, history.source),
        "steps": _steps(history),
        "verification": verification,
        "calibration": str(figures) if (figures := noted_figures(result.notes)) else None,
    }
    return _page(data)


def _steps(history: History) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "help": knob.help if (knob := find_knob(name)) else "",
            "rewrites": history.rewrites.get(name),
            "operators": change,
        }
        for name, change in history.operator_changes.items()
    ]


def _page(data: dict[str, Any]) -> str:
    """Each {{name}} in the template is a file of its folder, or the data."""
    # With no "<" in it, nothing in the model's names can end the element that holds them.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")

    def part(found: re.Match[str]) -> str:
        return text if found[1] == "data" else (_PAGE / found[1]).read_text("utf-8")

    return re.sub(r"\{\{([\w./]+)\}\}", part, (_PAGE / "report.html").read_text("utf-8"))
