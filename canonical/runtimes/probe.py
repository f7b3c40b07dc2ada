"""Computes any tensors of a graph that is in memory, in ONNX Runtime if that is installed."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from canonical import formats
from canonical.errors import Error
from canonical.formats.files import OutputFiles
from canonical.interpreter import Program
from canonical.ir import Array, Graph, Value, copy_graph
from canonical.ir.types import STRING
from canonical.runtimes import packages
from canonical.runtimes.session import failing_as


class Probe:
    """State is fed and fetched like any other input and output."""

    def __init__(self, graph: Graph, values: Sequence[Value]) -> None:
        probed = copy_graph(graph, outputs=values)
        probed.state, probed.notes = {}, {}
        probed.input_names = [f"input{place}" for place in range(len(probed.inputs))]
        probed.output_names = [f"output{place}" for place in range(len(values))]
        native = _in_onnx_runtime(probed)
        self.is_in_onnx_runtime = native is not None
        self._run = native or Program(probed)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        with failing_as("the model cannot run on a sample"):
            return self._run(*inputs)


def _in_onnx_runtime(graph: Graph) -> Callable[..., list[Array]] | None:
    # Its Python API takes strings only as text.
    if not packages.is_installed("onnxruntime") or STRING in [x.dtype for x in graph.inputs]:
        return None
    packages.require("onnxruntime", "to calibrate quickly")
    from canonical.runtimes.onnx_runtime import native_session

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "probe.onnx")
        try:
            with OutputFiles() as files:
                formats.write(graph, path, files)
            with failing_as("cannot load it"):
                session = native_session(str(path), spins=False)
        except Error:  # The interpreter runs what ONNX cannot express.
            return None
    return lambda *inputs: session.run(None, dict(zip(graph.input_names, inputs, strict=True)))
