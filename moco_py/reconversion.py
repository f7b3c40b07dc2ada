"""Takes up a conversion from a .canon or text file that an earlier one wrote."""

from __future__ import annotations

import os

import canonical
from canonical import Graph, Knobs, Progress, UsageError
from canonical.analysis.calibration_figures import noted_figures
from canonical.ir import copy_graph
from canonical.passes import noted_knobs, optimize_again
from canonical.passes.interface.batch_size import ChangeBatchSize
from canonical.passes.interface.channel_order import ReverseInputChannels
from canonical.passes.interface.origins import TrackOrigins
from canonical.passes.interface.preprocessing import Mean, Std, Uint8Input
from canonical.passes.quantization.io_type import IoType
from moco_py import plugins
from moco_py.options.recipe import Recipe
from moco_py.pipeline import finish, run_stages_after_import
from moco_py.renaming import give_names, restore_model_names

# In the order in which one conversion makes them. The notes describe no other order.
_INPUT_EDITS = (Std, Mean, ReverseInputChannels, Uint8Input)
_START_AGAIN = "convert the TensorFlow model again, with all the flags"


class StoredGraph:
    """Like an `ImportedModel`, it can be converted for any number of targets."""

    def __init__(self, path: str | os.PathLike[str], progress: Progress) -> None:
        plugins.load_installed()
        self._path = path
        with progress.stage("read"):
            self._graph = canonical.load(path)
        # Knobs name tensors as the model does, and so do the notes that they leave.
        self._new_names = restore_model_names(self._graph)

    def convert(self, recipe: Recipe, progress: Progress) -> Graph:
        if self._graph.target is None:  # It is from --stop_after, or was written by hand.
            graph = run_stages_after_import(self._graph, recipe.knobs, progress, recipe.stop_after)
        else:
            self._check(recipe, progress)
            graph = copy_graph(self._graph)
            with progress.stage("optimize"):
                optimize_again(graph, recipe.knobs, progress)
        give_names(graph, self._new_names)
        return finish(graph, recipe, progress)

    def _check(self, recipe: Recipe, progress: Progress) -> None:
        """What has been done to a finished graph cannot be undone."""
        noted = Knobs(noted_knobs(self._graph), recipe.knobs.target)
        if recipe.stop_after:
            raise UsageError(
                f"--stop_after does not apply, since '{self._path}' is past that stage"
            )
        if recipe.samples is not None:
            self._check_is_float(noted)
        for knob, value in recipe.knobs.given.items():
            earlier = noted.given.get(knob)
            if earlier == value or knob in (IoType, TrackOrigins):
                continue
            if earlier and not (knob is ChangeBatchSize and value):
                message = f"'{self._path}' was made with --{knob.flag}, which cannot be changed now"
                raise UsageError(message, hint=_START_AGAIN)
            if not value and noted[knob]:
                progress.warn(f"'{self._path}' is optimized; --no{knob.flag} undoes none of that")
        self._check_order_of_edits(noted, recipe.knobs)

    def _check_order_of_edits(self, noted: Knobs, given: Knobs) -> None:
        for position, edit in enumerate(_INPUT_EDITS):
            later = [one for one in _INPUT_EDITS[position + 1 :] if noted[one]]
            if later and given[edit] and not noted[edit]:
                message = f"--{edit.flag} cannot follow the --{later[0].flag} of '{self._path}'"
                raise UsageError(message, hint=_START_AGAIN)

    def _check_is_float(self, noted: Knobs) -> None:
        from canonical.calibration.pipeline import split_knobs

        if noted_figures(self._graph.notes) or any(split_knobs(noted)[1].values()):
            message = f"--calibrate needs float32 weights, but those of '{self._path}' are rounded"
            raise UsageError(message, hint=_START_AGAIN)
