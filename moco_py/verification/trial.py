"""A model and a file converted from it, set up so that either can answer for the same feeds."""

from __future__ import annotations

import copy
import json
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import canonical
from canonical import Builder, Error, Graph, Knobs, Progress, formats, runtimes
from canonical.analysis.calibration_figures import noted_figures
from canonical.analysis.preprocessing import noted_preprocessing
from canonical.calibration.pipeline import split_knobs
from canonical.formats.exported import is_exported, read_exported
from canonical.formats.state import STATE_ENTRY
from canonical.ir import Array, Shape
from canonical.ir.types import I32, I64
from canonical.passes.interface.batch_size import OLD_BATCH_NOTE, ChangeBatchSize
from canonical.passes.interface.channel_order import colour_axis
from canonical.passes.quantization.float_ends import restore_float_ends
from canonical.runtimes import Feeds, Session
from canonical.targets import target_named
from moco_py.importer import to_dialect
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface, declared_shape, settle_interface
from moco_py.importer.specs import Tensor
from moco_py.input_shapes import with_found_shapes
from moco_py.options.tensor_names import InputRequest
from moco_py.pipeline import run_stages
from moco_py.reader.model import Model
from moco_py.renaming import rename_ends
from moco_py.verification.batches import run_in_parts
from moco_py.verification.calibrated import accuracy_on, calibrated_difference
from moco_py.verification.difference import TOLERANCE, Difference, difference
from moco_py.verification.file_interface import blaming_the_interface
from moco_py.verification.losses import QUANTIZING_OPS, Loss, losses_by_model, losses_by_passes
from moco_py.verification.pinned_files import pinned_copy
from moco_py.verification.reference import Entry, Reference
from moco_py.verification.reference.examples import Examples
from moco_py.verification.rounding import allowing_for_rounding

# It gives TensorFlow's results under a jitter that moves values by at least the given share.
JitteredResults = Callable[[float], Iterable[Array]]
_NO_LOSS = Loss("", TOLERANCE)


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
        self._known_shapes: dict[object, list[Shape]] = {}
        with blaming_the_interface(path):
            fixed = self.interface(self.outputs).fixed
        self._fixed = {str(tensor): array for tensor, (_, array) in fixed.items()}
        self._examples = Examples(self.index, self._inputs)
        self.entry = Entry(self.index, [*self._examples.fed, *self._fixed], self.outputs)
        self.judges_by_figures = self.figures is not None and tolerance is None
        self.tolerance = tolerance
        # What every random op draws, in this file and in TensorFlow. None leaves them as they are.
        self.draw: float | None = None
        # Why moco cannot convert the model with this file's inputs and outputs.
        self.refusal: Error | None = None
        # It has the file's inputs. The model's own graph also says which sizes they may have.
        self.graph = self._graph_or_interface()
        # By output, what rounds on purpose on the way to it.
        self.losses = self._losses() if tolerance is None else {}

    def _graph_or_interface(self) -> Graph:
        try:
            graph = self.convert(self.outputs, self.knobs)
            restore_float_ends(graph)
        except Error as error:  # Another converter may have written the file.
            self.refusal, graph = error, Builder().graph
            for name, type in self.file.inputs.items():
                graph.add_input(type, name)
        return graph

    def _losses(self) -> dict[str, Loss]:
        by_passes = {} if self.figures else losses_by_passes(self.graph, self.file.notes)
        if not any(op.startswith(QUANTIZING_OPS) for op in self.index.all_ops):
            return by_passes
        try:
            with self.index.model.unchanged():
                imported = to_dialect(self.index, self.interface(self.outputs))
        except Error:
            return by_passes
        is_foreign = is_exported(self.path) and read_exported(self.path).producer != "moco"
        by_model = losses_by_model(imported, is_foreign)
        return {self.file_name(name): loss for name, loss in by_model.items()} | by_passes

    def with_draw(self, draw: float, path: Path, file: Session) -> Trial:
        """The trial of a copy of the file whose random ops are pinned."""
        pinned = copy.copy(self)
        pinned.draw, pinned.path, pinned.file = draw, path, file
        return pinned

    def file_name(self, tensor: str) -> str:
        return self._file_names.get(tensor, tensor)

    def _model_name(self, name: str) -> str:
        return self._model_names.get(name, name)

    def reloaded(self) -> Session:
        """The file in its first state."""
        return runtimes.load_signatures(self.path, runtime=self._runtime)[self.key]

    def interface(self, outputs: Sequence[str], shapes: Mapping[str, Shape] = {}) -> Interface:
        """`shapes` take the place of the file's."""
        inputs, old_batch = [], self._frozen_batch()
        for name, type in self._inputs.items():
            sizes = tuple(n if isinstance(n, int) else None for n in shapes.get(name, type.shape))
            if "batch" in self.file.notes and sizes:
                sizes = (old_batch, *sizes[1:])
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
        if self.draw is not None:
            path = pinned_copy(path, self.draw, Path(tempfile.mkdtemp(dir=folder)))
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

        new = int(self.file.notes.get("batch", 0))
        if (old := self._frozen_batch()) in (None, new):
            return run(feeds)
        assert old is not None
        return run_in_parts(run, feeds, old, new, self._result_shapes(tensors, feeds))

    def _frozen_batch(self) -> int | None:
        """The batch size that --batch has changed, if the model had one."""
        if "batch" not in self.file.notes:
            return None
        if OLD_BATCH_NOTE in self.file.notes:
            return int(self.file.notes[OLD_BATCH_NOTE])
        shapes = (declared_shape(self.index, Tensor.parse(name)) for name in self._inputs)
        return next((shape[0] for shape in shapes if shape and shape[0] > 0), None)

    def _result_shapes(self, tensors: Sequence[str], feeds: Feeds) -> list[Shape]:
        shapes = {name: feeds[name].shape for name in self._inputs}
        key = (*tensors, *shapes.values())
        if key not in self._known_shapes:
            knobs = Knobs({ChangeBatchSize.name: self.file.notes["batch"]})
            with self.index.model.unchanged():
                graph = run_stages(self.index, self.interface(tensors, shapes), knobs, Progress())
            self._known_shapes[key] = [y.shape for y in graph.outputs[: len(tensors)]]
        return self._known_shapes[key]

    def judge(
        self,
        output: str,
        got: Array,
        want: Array,
        is_random: bool,
        jittered: JitteredResults | None = None,
    ) -> Difference:
        """For an output of the file itself, by the file's name for it."""
        if self.figures is None or not self.judges_by_figures:
            return self.compare(output, got, want, jittered)
        measured = accuracy_on(self.figures, output, is_random)
        return calibrated_difference(self._in_dtype_of(want, got), want, measured)

    def compare(
        self, output: str, got: Array, want: Array, jittered: JitteredResults | None = None
    ) -> Difference:
        """At the tolerance of that output. A tolerance that the user gave is final."""
        got = self._in_dtype_of(want, got)
        if self.tolerance is not None:
            return difference(got, want, self.tolerance)
        loss = self.losses.get(output, _NO_LOSS)
        found = difference(got, want, loss.tolerance)
        least_move = loss.float_jitter if want.dtype.kind == "f" else loss.integer_jitter
        return allowing_for_rounding(found, got, want, jittered(least_move) if jittered else ())

    def _in_dtype_of(self, want: Array, got: Array) -> Array:
        """Undoes a change of dtype that the flags or the runtime called for."""
        is_narrowed = (got.dtype, want.dtype) == (I32, I64) and not target_named(
            self.target
        ).has_int64
        return got.astype(want.dtype) if is_narrowed or self.knobs.get("ConvertPrecision") else got
