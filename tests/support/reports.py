"""Writes reports, and checks the history behind them."""

import json
import re

import canonical
import moco_py
from canonical.report import History, render_report
from canonical.report.operators import operators
from tests.support.command import succeeds


def report_of(model, folder, *flags):
    """The page that the command writes for a file, or for a `Model` of the harness."""
    if hasattr(model, "data"):
        flags = (f"--outputs={','.join(model.outputs)}", *flags)
        (folder / "m.pb").write_bytes(model.data)
        model = folder / "m.pb"
    page = folder / "report.html"
    succeeds("convert", model, f"--report={page}", *flags)
    return page


def data_in(text):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])


def check_counts(data):
    """The steps lead from one total to the other, and each total is what its picture draws."""
    _, before, after = data["totals"][0]
    assert sum(count for _, count in data["importCounts"]) == before
    assert before + sum(step["operators"] for step in data["steps"]) == after
    for side, total in (("before", before), ("after", after)):
        assert sum(node["kind"] == "operator" for node in data[side]["nodes"]) == total


class RecountedHistory(History):
    """Counts the whole graph after each rule, so that no pass is credited with another's work."""

    def lowered(self, values, graph):
        super().lowered(values, graph)
        self.graph = graph

    def replaced(self, knob, replacements):
        super().replaced(knob, replacements)
        assert set(self.authors) == set(operators(self.graph)), knob


def check_history(model, target="canon"):
    """The counts add up, and each TF operator says what acted on it and where it went."""
    progress = canonical.Progress()
    progress.tracer = history = RecountedHistory()
    signature = {"inputs": model.inputs, "outputs": model.outputs, "fix": model.fix}
    graph = moco_py.convert(model.data, **signature, target=target, progress=progress)
    data = data_in(render_report("m", history, graph, {}, len(model.graph_def.node)))
    check_counts(data)
    for node in data["before"]["nodes"]:
        if node["kind"] == "operator":
            assert node["counterparts"], node
            _, last_deed = node["steps"][-1]
            is_removed = last_deed.startswith(("removed", "made a constant"))
            assert is_removed == (node["fate"] != "kept"), node
