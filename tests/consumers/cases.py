"""What the consumers are tried on: every canonical op, and the golden models."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import canonical
from canonical.formats.npz import read_arrays
from canonical.ir.types import DTYPES, STRING, format_shape
from moco_py.verification.golden import files_of, find_models
from tests.canonical.formats.tflite.ops.op_cases import CASES as OP_CASES
from tests.consumers.onnx_cases import CASES as ONNX_CASES
from tests.support.command import TESTDATA, moco

TOLERANCE = 1e-3
# Where values are quantized, a runtime's own rounding moves some of them by a step.
LOSSY_TOLERANCE = 0.05


class Case(NamedTuple):
    # It takes a path and a runtime, and raises UnsupportedError if moco refuses.
    write: Callable
    feeds: dict
    wanted: dict
    tolerance: float = TOLERANCE


def op_case(case, dtype):
    graph, (feeds,) = case.graph(dtype), case.samples(dtype)

    def write(path, runtime):
        canonical.save(graph, path, runtime=runtime)

    return Case(write, feeds, canonical.run(graph, feeds))


def golden_case(model):
    text, arrays = files_of(model)
    stored = read_arrays(arrays)
    feeds, wanted = (
        {key.removeprefix(kind): x for key, x in stored.items() if key.startswith(kind)}
        for kind in ("input ", "output ")
    )
    sized = ",".join(name + format_shape(feed.shape) for name, feed in feeds.items())
    flags = [f"--flagfile={model.with_suffix('.flags')}", f"--inputs={sized}"]

    def write(path, runtime):
        tailoring = [f"--runtime={runtime}"] if runtime else []
        result = moco("convert", model, "-o", path, *flags, *tailoring)
        assert result.status in (0, 1), result.err
        if result.status:
            raise canonical.UnsupportedError(result.err[result.err.index("error: ") :])

    is_lossy = any(word in text.read_text("utf-8") for word in ("Quant", "lossy"))
    return Case(write, feeds, wanted, LOSSY_TOLERANCE if is_lossy else TOLERANCE)


def has_strings(case):
    """Only ONNX Runtime and LiteRT are promised to run those."""
    return any(x.dtype == STRING for x in (*case.feeds.values(), *case.wanted.values()))


@functools.cache
def all_cases(format):
    cases = {}
    for name, case in (OP_CASES | (ONNX_CASES if format == "onnx" else {})).items():
        for dtype in [one for one in case.dtypes if one in (case.dtypes[0], "i32")]:
            cases[f"{name} on {dtype}"] = op_case(case, DTYPES[dtype])
    cases |= {model.stem: golden_case(model) for model in find_models(TESTDATA / "golden")}
    # A model that draws random numbers has no recorded results.
    recorded = {name: case for name, case in cases.items() if case.feeds and case.wanted}
    return {name: case for name, case in recorded.items() if not has_strings(case)}
