"""Work grows in step with the graph. It is counted in lines of Python, not timed."""

import sys

import numpy as np
import pytest

import canonical
import moco_py
from benchmarks.growth import flags_for
from benchmarks.make_growing_models import MAKERS
from benchmarks.synthetic import SHAPES, graph_of, heavy_graph
from tests.support.command import process, succeeds
from tests.support.work import counting_lines


def lines_run(data, path):
    with counting_lines() as work:
        canonical.save(moco_py.convert(data, target=path.suffix[1:]), path)
    return work.lines


@pytest.mark.parametrize("target", ["canon", "onnx", "tflite"])
@pytest.mark.parametrize("shape", SHAPES)
def test_twice_the_nodes_take_twice_the_work(shape, target, tmp_path):
    graphs = [graph_of(shape, nodes).SerializeToString() for nodes in (20, 200, 400, 800)]
    _, small, medium, large = (lines_run(data, tmp_path / f"m.{target}") for data in graphs)
    assert large - medium <= 2.1 * (medium - small)


COUNTS = {"variables": 10, "functions": 5, "signatures": 2, "tf1_signatures": 2, "samples": 16}


@pytest.mark.parametrize("kind", MAKERS)
def test_twice_the_parts_of_a_saved_model_take_twice_the_work(kind, tmp_path, monkeypatch):
    # Until there are enough for the trials, each further sample costs another amount.
    monkeypatch.setattr("canonical.calibration.search.MAX_TRIAL_SAMPLES", 4)

    def lines_for(multiple):
        count, folder = multiple * COUNTS[kind], tmp_path / str(multiple)
        if not folder.exists():
            MAKERS[kind](folder, count)
        flags = flags_for(kind, folder, count)
        with counting_lines() as work:
            succeeds("convert", folder, "-o", tmp_path / "m.tflite", *flags)
        return work.lines

    _, small, medium, large = map(lines_for, (1, 1, 2, 4))  # The first loads the modules.
    assert large - medium <= 2.05 * (medium - small)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_scaled_weights_replace_the_files_in_memory(write, tmp_path):
    peak = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"

    def megabytes(size):
        model = write("m.pb", heavy_graph(size, 1024).SerializeToString())
        status = process("convert", model, "-o", tmp_path / "m.canon", prelude=peak).out
        return int(status.split("VmHWM:")[1].split()[0]) / 1000

    assert np.diff([megabytes(8e6), megabytes(108e6)]) < 125
