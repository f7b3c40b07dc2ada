"""One self-contained HTML page that shows what a conversion did."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path

from canonical.analysis.calibration_figures import noted_figures
from canonical.analysis.costs import multiply_adds, parameters
from canonical.ir import Graph
from canonical.report.picture import picture
from canonical.rewrite.knobs import knob_named

_FOLDER = Path(__file__).parent


def render_report(
    title: str,
    source: Graph,
    lowered: Graph,
    result: Graph,
    rewrites: Mapping[str, int],
    verification: tuple[bool, str] | None = None,
) -> str:
    """`source` is the typed TF dialect, and `lowered` the same in canonical ops, unoptimized."""
    before, after = picture(source), picture(result)
    by_count = sorted(rewrites.items(), key=lambda entry: (-entry[1], entry[0]))
    data = {
        "title": title,
        "before": before,
        "after": after,
        "totals": [
            ["operators", before["operators"], after["operators"]],
            ["parameters", parameters(lowered), parameters(result)],
            ["multiply-adds", multiply_adds(lowered), multiply_adds(result)],
        ],
        "passes": [[name, count, knob_named(name).help] for name, count in by_count],
        "verification": verification,
        "calibration": str(figures) if (figures := noted_figures(result.notes)) else None,
    }
    parts = {
        "style": _asset("report.css"),
        "layout": _asset("vendor/dagre.min.js"),
        "script": _asset("report.js"),
        # With no "<" in it, nothing in the model's names can end the element that holds them.
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda found: parts[found[1]], _asset("report.html"))


def _asset(name: str) -> str:
    return (_FOLDER / name).read_text("utf-8")
