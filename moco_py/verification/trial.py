"""A model and a file converted from it, set up so that either can answer for the same feeds."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import canonical
from canonical import Graph, Knobs, Progress, formats, runtimes
from canonical.analysis.calibration_figures import noted_figures
from canonical.analysis.preprocessing import noted_preprocessing
from canonical.calibration.pipeline import split_knobs
from canonical.formats.state import STATE_ENTRY
from canonical.ir import Array
from canonical.ir.types import I32, I64
from canonical.passes.interface.channel_order import colour_axis
from canonical.runtimes import Feeds, Session
from canonical.targets import target_named
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface, declared_shape, settle_interface
from moco_py.importer.specs import Tensor
from moco_py.input_shapes import with_found_shapes
from moco_py.options.tensor_names import InputRequest
from moco_py.pipeline import run_stages
from moco_py.reader.model import Model
from moco_py.renaming import rename_ends
from moco_py.verification.calibrated import accuracy_on, calibrated_difference
from moco_py.verification.difference import TOLERANCE, Difference, difference
from moco_py.verification.reference import Entry, Reference
from moco_py.verification.reference.examples import Examples

# Where values are quantized or rounded to half precision, float noise flips some of them.
LOSSY_TOLERANCE = 0.05


def input_shapes(file: Session) -> dict[str, list[int | None]]:
    """By the model's names. A Keras model may need them to be traced."""
    renamed = json.loads(file.notes.get("renamed", "{}"))
    return {
        renamed.get(name, name).removesuffix(":0"): [
            dim if isinstance(dim, int) else None for dim in type.shape
        ]
        for name, type in file.inputs.items()
    }


class Trial:
    """One signature of a file, from which the fixed values and knobs come too.

    Feeds and graphs have the file's names. Tensors that are asked for have the model's.
    """

    def __init__(
        self,
        model: Model,
        path: Path,
        key: str,
        file: Session,
        tolerance: float | None,
        runtime: str | None = None,
    ) -> None:
        self.path, self.key, self.file = path, key, file
        # The one that the user asked for, in place of the file's own.
        self._runtime = runtime
        self.target = target_named(formats.format_of(path).target, file.notes.get("runtime")).name
        self.index = NodeIndex(model)
        self.knobs: dict[str, Any] = json.loads(file.notes.get("knobs", "{}"))
        self.figures = noted_figures(file.notes)
        if self.figures:  # Without the samples, only the float graph can be made again.
            self.knobs = dict(split_knobs(Knobs(self.knobs, self.target))[0].written)
        self._model_names: dict[str, str] = json.loads(file.notes.get("renamed", "{}"))
        self._file_names: dict[str, str] = {old: new for new, old in self._model_names.items()}
        self._inputs = {self._model_name(name): type for name, type in file.inputs.items()}
        self.outputs = list(map(self._model_name, file.outputs))
        self._fix = json.loads(file.notes.get("fixed", "{}"))
        self._reversed = json.loads(file.notes.get("reverse_input_channels", "[]"))
        self._preprocessing = {
            name: steps
            for name, type in self._inputs.items()
            if (steps := noted_preprocessing(file.notes, name, type))
        }
        fixed = self.interface(self.outputs).fixed
        self._fixed = {str(tensor): array for tensor, (_, array) in fixed.items()}
        self._examples = Examples(self.index, self._inputs)
        self.entry = Entry(self.index, [*self._examples.fed, *self._fixed], self.outputs)
        self.why_lossy = (
            None if self.figures else file.notes.get("lossy")
        ) or self._quantizing_op()
        self.judges_by_figures = self.figures is not None and tolerance is None
        default = LOSSY_TOLERANCE if self.why_lossy else TOLERANCE
        self.tolerance = default if tolerance is None else tolerance

    def file_name(self, tensor: str) -> str:
        return self._file_names.get(tensor, tensor)

    def _model_name(self, name: str) -> str:
        return self._model_names.get(name, name)

    def reloaded(self) -> Session:
        """The file in its first state."""
        return runtimes.load_signatures(self.path, runtime=self._runtime)[self.key]

    def interface(self, outputs: Sequence[str]) -> Interface:
        inputs = []
        for name, type in self._inputs.items():
            sizes = tuple(dim if isinstance(dim, int) else None for dim in type.shape)
            if "batch" in self.file.notes and sizes:
                sizes = (self._own_batch(name), *sizes[1:])
            inputs.append(InputRequest(name, sizes))
        return with_found_shapes(
            self.index, settle_interface(self.index, inputs, outputs, self._fix)
        )

    def convert(
        self, outputs: Sequence[str], knobs: Mapping[str, Any], progress: Progress | None = None
    ) -> Graph:
        settings = Knobs(knobs, self.target)
        with self.index.model.unchanged():
            graph = run_stages(
                self.index, self.interface(outputs), settings, progress or Progress()
            )
        ends = (*graph.input_names, *graph.output_names)
        rename_ends([graph], False, {name: self.file_name(name) for name in ends})
        return graph

    def export(self, graph: Graph, folder: Path) -> Session:
        """The graph as a file like the one on trial."""
        notes, path = self.file.notes, folder / f"model{self.path.suffix}"
        opset = int(notes["opset"]) if "opset" in notes else None
        inputs, outputs = (
            json.loads(notes.get(f"{k}_as_nchw", "[]")) for k in ("inputs", "outputs")
        )
        outputs = [name for name in outputs if name in graph.output_names]
        state = "io" if STATE_ENTRY in notes else None
        canonical.save(
            graph, path, opset=opset, inputs_as_nchw=inputs, outputs_as_nchw=outputs, state=state
        )
        return runtimes.load(path, runtime=self._runtime)

    def as_raw(self, name: str, drawn: Array) -> Array:
        """Random floats near 0 as the file's input would have them, before --mean and --std."""
        steps = self._preprocessing.get(self._model_name(name))
        return steps.raw(drawn) if steps and drawn.dtype.kind == "f" else drawn

    def answers(self, reference: Reference, tensors: Sequence[str], feeds: Feeds) -> list[Array]:
        """TensorFlow's, allowing for the edits that were made to the interface."""
        inputs = self._inputs
        feeds = {self._model_name(name): feed for name, feed in feeds.items()}
        flipped = {n: np.flip(feeds[n], colour_axis(inputs[n].shape)) for n in self._reversed}
        feeds = {**feeds, **flipped}
        feeds |= {name: steps.normalize(feeds[name]) for name, steps in self._preprocessing.items()}

        def run(fed: Mapping[str, Array]) -> list[Array]:
            return reference.run(self.key, tensors, self._examples.serialized(fed) | self._fixed)

        if "batch" not in self.file.notes:
            return run(feeds)
        batch = int(self.file.notes["batch"])
        batched = [name for name, x in feeds.items() if x.shape[:1] == (batch,)]
        step = next(filter(None, map(self._own_batch, batched)), 1)
        runs = []
        for start in range(0, batch, step):
            rows = {
                name: feeds[name].take(range(start, start + step), 0, mode="wrap")
                for name in batched
            }
            runs.append(run({**feeds, **rows}))
        return [
            np.concatenate(parts)[: len(parts[0]) * batch // step] if parts[0].ndim else parts[0]
            for parts in zip(*runs, strict=True)
        ]

    def judge(self, output: str, got: Array, want: Array, is_random: bool) -> Difference:
        """For an output of the file itself."""
        if self.figures is None or not self.judges_by_figures:
            return self.compare(got, want)
        measured = accuracy_on(self.figures, output, is_random)
        return calibrated_difference(self._in_dtype_of(want, got), want, measured)

    def compare(self, got: Array, want: Array) -> Difference:
        return difference(self._in_dtype_of(want, got), want, self.tolerance)

    def _in_dtype_of(self, want: Array, got: Array) -> Array:
        """Undoes a change of dtype that the flags or the runtime called for."""
        is_narrowed = (got.dtype, want.dtype) == (I32, I64) and not target_named(
            self.target
        ).has_int64
        return got.astype(want.dtype) if is_narrowed or self.knobs.get("ConvertPrecision") else got

    def _own_batch(self, name: str) -> int | None:
        shape = declared_shape(self.index, Tensor.parse(name))
        return shape[0] if shape and shape[0] > 0 else None

    def _quantizing_op(self) -> str | None:
        ops = {node.op for node in self.index.node_defs.values()}
        return next((op for op in sorted(ops) if op.startswith(("FakeQuant", "Quantize"))), None)
