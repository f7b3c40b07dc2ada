"""Verifies a model against its own file, and against that of a model which is nearly the same."""

import canonical
import moco_py
from tests.support.harness import trace


def verdicts(folder, make, *feeds, given=None, **tracing):
    """`make(0)` builds the model, and `make(1)` its wrong twin."""
    found = []
    for wrong in (0, 1):
        model, file = folder / f"{wrong}.pb", folder / f"{wrong}.onnx"
        traced = trace(make(wrong), *feeds, **tracing)
        model.write_bytes(traced.data)
        canonical.save(moco_py.convert(model, outputs=traced.outputs, target="onnx"), file)
        found.append(moco_py.verify(folder / "0.pb", file, feeds=given))
    return found
