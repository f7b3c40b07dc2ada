"""moco run"""

from __future__ import annotations

from pathlib import Path

import numpy as np

import canonical
from canonical.analysis.integer_ends import integer_ends, quantized_feed
from canonical.formats.files import OutputFiles
from canonical.formats.npz import read_arrays, write_arrays
from canonical.ir import Array, Graph, TensorType
from canonical.ir.strings import as_text, map_elements
from canonical.ir.types import STRING
from moco_py.cli.arguments import Arguments, Parser
from moco_py.cli.overwrites import refuse_overwrites
from moco_py.cli.terminal import progress_display, show


def parser() -> Parser:
    parser = Parser("run", "MODEL")
    add = parser.add_argument
    add("--feeds", type=Path, metavar="FILE", help="an .npz file of arrays, by their inputs' names")
    add("-o", "--output", type=Path, metavar="FILE", help="an .npz file for the outputs")
    return parser


def main(arguments: Arguments) -> int:
    feeds, output = arguments.feeds, arguments.output
    refuse_overwrites([Path(arguments.MODEL), *arguments.side_files()], [output])
    with progress_display() as progress, progress.stage("run"):
        graph = canonical.load(arguments.MODEL)
        results = _run_on_real_numbers(graph, read_arrays(feeds) if feeds else {})
    if output is not None:
        with OutputFiles() as files:
            write_arrays(results, output, files)
        return 0
    for name, array in results.items():
        legible = map_elements(as_text, STRING, array) if array.dtype == STRING else array
        shown = np.array2string(legible, precision=4, suppress_small=True, threshold=200)
        show(f"{name} {TensorType(array.dtype, array.shape)}\n{shown}")
    return 0


def _run_on_real_numbers(graph: Graph, feeds: dict[str, Array]) -> dict[str, Array]:
    """Where --io_type has made them integers, feeds are quantized and results dequantized."""
    ends, inputs = integer_ends(graph.notes), graph.ends().inputs
    for key, feed in feeds.items():
        name = key if key in inputs else f"{key}:0"
        if name in ends and name in inputs:
            feeds[key] = quantized_feed(name, feed, ends[name], inputs[name].dtype)
    results = canonical.run(graph, feeds)
    return {name: ends[name].dequantize(y) if name in ends else y for name, y in results.items()}
