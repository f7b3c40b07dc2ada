"""Finds the stage, the pass and the TF node at fault for a wrong result."""

from __future__ import annotations

import bisect
import functools
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import canonical
from canonical import Error, Graph, Knobs, Observer, Progress, RunError, Value
from canonical.formats.state import STATE_ENTRY
from canonical.ir import Array
from canonical.ir.graph import Node, dependencies
from canonical.passes.quantization.float_ends import restore_float_ends
from canonical.passes.quantization.io_type import IoType
from canonical.rewrite.knobs import knob_named
from canonical.rewrite.passes import PASSES, Pass, Phase
from canonical.runtimes import Feeds
from canonical.runtimes.packages import MissingPackageError
from moco_py.importer.dialect import tf_name
from moco_py.pipeline import run_stages
from moco_py.verification.oracle import FEW_JITTERED_RUNS, MAX_JITTERED_RUNS, Call, Jittered, Oracle
from moco_py.verification.pinned_files import pinned_graph


class Fault(NamedTuple):
    # "reading", "state", "lowering", "pass" or "export". "file" or "first state", if converting
    # again gives the right result. "sharing", if only another signature's calls make it wrong.
    # "calibration", if the file is calibrated and its float graph is right.
    stage: str
    # The first TF node whose value diverges.
    node: str | None = None
    knob: str | None = None
    # The flag that avoids the fault.
    flag: str | None = None

    def __str__(self) -> str:
        blame = {
            "file": "the file is at fault: it was made from another model, or changed since, for\n"
            "converting again gives the right result",
            "first state": "the state's first values are at fault: they are not the model's\n"
            "hint: use the .state.npz file that was written with this file",
            "calibration": "the float conversion is right, so the file is of another model,\n"
            "or it loses more on these inputs than it did on its samples\n"
            "hint: calibrate with samples that are like these inputs",
            "sharing": "the shared state is at fault: called alone, the signature is right",
            "reading": "reading is at fault: TensorFlow finds other values or another graph",
            "state": "the handling of state is at fault: the graph keeps other values between\n"
            "calls than TensorFlow does, before any pass runs",
            "lowering": "lowering is at fault: the result is wrong before any pass runs",
            "pass": f"the pass {self.knob} is at fault",
            "export": "the export is at fault: the canonical graph gives the right result",
        }[self.stage]
        lines = [f"the first node that diverges is {self.node}"] if self.node else []
        return "\n".join([*lines, blame, *([f"hint: {self.flag} avoids it"] if self.flag else [])])


def diagnose(oracle: Oracle, earlier: Sequence[Call], call: Call, output: str) -> Fault:
    """`output` is wrong in `call`, which came after the `earlier` ones."""
    trial = call.trial
    own = [one for one in earlier if one.trial is trial]
    case = _Case(oracle, own, call, output)
    outputs, knobs = trial.outputs, trial.knobs
    if len(own) < len(earlier) and not case.differs(trial.reloaded().run, outputs):
        return Fault("sharing")
    if trial.figures and not case.is_wrong(outputs, knobs, exported=True):
        return Fault("calibration")
    if not case.is_wrong(outputs, knobs, exported=True):
        return Fault("first state") if case.starts_wrong() else Fault("file", case.first_change())
    if not case.is_wrong(outputs, knobs):
        return Fault("export", case.first_wrong_node(output, knobs, exported=True))
    if knobs.get(IoType.name):
        # It refuses to run without the other passes, so the search below goes on without it.
        knobs = trial.knobs = knobs | {IoType.name: False}
        if not case.is_wrong(outputs, knobs):
            return Fault("pass", None, IoType.name, f"--no{IoType.flag}")
    if case.is_wrong(outputs, plain := case.only([])):
        if (variable := case.misread_variable()) or case.is_misinlined():
            return Fault("reading", variable)
        is_right_at_first = own and not _Case(oracle, [], call, output).is_wrong(outputs, plain)
        stage = "state" if is_right_at_first else "lowering"
        return Fault(stage, case.first_wrong_node(output, plain))
    suspects = case.smallest_wrong_set()
    cures = (name for name in suspects if not case.is_wrong(outputs, knobs | {name: False}))
    cure = next(cures, None)
    flag = f"--no{knob_named(cure).flag}" if cure else "--nooptimize"
    return Fault("pass", case.first_wrong_node(output, knobs), cure or suspects[0], flag)


class _FiringOrder(Observer):
    def __init__(self) -> None:
        self.knobs: dict[str, None] = {}

    def rewrote(self, knob: str, node_name: str) -> None:
        self.knobs[knob] = None


class _Case:
    """A call, and those of the same signature that lead up to it."""

    def __init__(self, oracle: Oracle, earlier: Sequence[Call], call: Call, output: str) -> None:
        """The wrong `output` sets the tolerance for the tensors on the way to it."""
        self._oracle, self._earlier, self._call, self._output = oracle, earlier, call, output
        self._trial, self._feeds = call
        self._answers = functools.cache(lambda *tensors: oracle.answers(earlier, call, tensors))
        self._jittered = functools.cache(lambda *tensors: Jittered(oracle, earlier, call, tensors))

    def is_wrong(
        self, tensors: Sequence[str], knobs: Mapping[str, Any], exported: bool = False
    ) -> bool:
        trial = self._trial
        self._answers(*tensors)  # If TensorFlow has no answer, there is nothing to convert for.
        # The earlier calls make the writes that the file's own outputs wait for.
        outputs = [*tensors, *(trial.outputs if self._earlier else ())]
        graph = trial.convert(list(dict.fromkeys(outputs)), knobs)
        if not exported:
            restore_float_ends(graph)
            graph = graph if trial.draw is None else pinned_graph(graph, trial.draw)
            return self.differs(_carrying_state(graph), tensors)
        with tempfile.TemporaryDirectory() as folder:
            try:
                session = trial.export(graph, Path(folder))
            except RunError:
                return True
            return self.differs(session.run, tensors)

    def differs(self, run: Callable[[Feeds], list[Array]], tensors: Sequence[str]) -> bool:
        """`run` starts from the first state, and its first results are `tensors`."""
        wanted = self._answers(*tensors)
        try:
            for call in self._earlier:
                run(call.feeds)
            results = run(self._feeds)
        except RunError:
            return True
        outputs, jittered = self._trial.outputs, self._jittered(*tensors)
        runs = MAX_JITTERED_RUNS if list(tensors) == outputs else FEW_JITTERED_RUNS
        for position, (tensor, got, want) in enumerate(zip(tensors, results, wanted, strict=False)):
            output = self._trial.file_name(tensor if tensor in outputs else self._output)
            if not self._trial.compare(output, got, want, jittered.of(position, runs)).is_small:
                return True
        return False

    def _agree(self, got: Sequence[Array], wanted: Sequence[Array]) -> bool:
        output, pairs = self._trial.file_name(self._output), zip(got, wanted, strict=True)
        return all(self._trial.compare(output, x, y).is_small for x, y in pairs)

    def starts_wrong(self) -> bool:
        """Whether the first values that lie beside the file are not those of a fresh conversion."""
        trial = self._trial
        state = trial.convert(trial.outputs, trial.knobs).state
        stored = trial.file.first_state if STATE_ENTRY in trial.file.notes else {}
        shared = stored.keys() & state.keys()
        return not self._agree([stored[n] for n in shared], [state[n].initial for n in shared])

    def misread_variable(self) -> str | None:
        """The first variable that moco reads otherwise than TensorFlow does."""
        index = self._trial.index
        ends = self._trial.interface(self._trial.outputs)
        needed = index.needed_by(ends.outputs, {*ends.inputs, *ends.fixed})
        for name in [name for name in index.model.variables if name in needed]:
            try:
                with index.model.unchanged():
                    ours, theirs = (
                        index.model.variables[name](),
                        self._oracle.first_value(self._trial, name),
                    )
                    if not np.array_equal(ours, theirs, equal_nan=ours.dtype.kind == "f"):
                        return f"the variable '{name}'"
            except Error:  # Only a write that is dropped needs it.
                continue
        return None

    def is_misinlined(self) -> bool:
        try:
            flat = self._oracle.answers(self._earlier, self._call, flat=True)
        except RunError:
            return True
        return not self._agree(flat, self._answers(*self._trial.outputs))

    def only(self, names: Sequence[str]) -> dict[str, Any]:
        """The file's knobs with no other pass on, but for those that edit the interface."""
        settings = Knobs(self._trial.knobs, self._trial.target)
        others = [
            one for one in PASSES if settings[one] and one.name not in names and not _edits(one)
        ]
        return self._trial.knobs | {one.name: False for one in others}

    def smallest_wrong_set(self) -> list[str]:
        """Passes that together go wrong. The last to fire comes first: the rest only enable it."""
        outputs = self._trial.outputs
        kept = self._fired(self._trial.knobs)
        step = len(kept)
        while step := step // 2:
            for start in reversed(range(0, len(kept), step)):
                fewer = kept[:start] + kept[start + step :]
                if self.is_wrong(outputs, self.only(fewer)):
                    kept = fewer
        return [name for name in reversed(self._fired(self.only(kept))) if name in kept] or kept

    def first_wrong_node(
        self, output: str, knobs: Mapping[str, Any], exported: bool = False
    ) -> str:
        """A node whose value is wrong though those of its inputs are right, found by bisection."""
        index = self._trial.index
        interface = self._trial.interface([output])
        source = run_stages(index, interface, Knobs(), Progress(), stop_after="import")

        @functools.cache
        def is_wrong(value: Value) -> bool:
            node = value.node
            # The importer makes nodes of its own, for which TensorFlow has no value.
            if node is None or getattr(index.node_defs.get(node.name), "op", "") != tf_name(node):
                return False
            try:
                return self.is_wrong([f"{node.name}:{node.outputs.index(value)}"], knobs, exported)
            except Error:
                return False

        marker = source.outputs[0]
        assert marker.node is not None
        node = _descend(marker.node.inputs[0].node or marker.node, is_wrong)
        return f"{tf_name(node)} '{node.name}'"

    def first_change(self) -> str | None:
        """Where the file first computes something else than a fresh conversion does."""
        trial = self._trial
        try:
            with tempfile.TemporaryDirectory() as folder:
                graph = trial.convert(trial.outputs, trial.knobs)
                right = trial.export(graph, Path(folder)).trace(self._feeds)
            found = trial.reloaded().trace(self._feeds)
        except (RunError, MissingPackageError):  # The verdict stands without the node.
            return None
        changed = (n for n, x in right.items() if n in found and not self._agree([found[n]], [x]))
        name = next(changed, None) or next((name for name in right if name not in found), None)
        return name and f"'{name}'"

    def _fired(self, knobs: Mapping[str, Any]) -> list[str]:
        order = _FiringOrder()
        self._trial.convert(self._trial.outputs, knobs, Progress(order))
        return list(order.knobs)


def _carrying_state(graph: Graph) -> Callable[[Feeds], list[Array]]:
    state: dict[str, Array] = {}

    def run(feeds: Feeds) -> list[Array]:
        results = canonical.run(graph, {**feeds, **state})
        state.update({name: results[one.output] for name, one in graph.state.items()})
        return list(results.values())

    return run


def _edits(one: Pass) -> bool:
    return one.parse is not None or list(one.phases) == [Phase.EDIT]


def _descend(node: Node, is_wrong: Callable[[Value], bool]) -> Node:
    while True:
        # Weights lie all through the order and are seldom wrong, so they would mislead a bisection.
        fed: dict[Node | None, None] = {None: None}
        for earlier in dependencies(node.operands):
            if any(operand.node in fed for operand in earlier.operands):
                fed[earlier] = None
        values = [earlier.output for earlier in fed if earlier is not None]
        middle = bisect.bisect_left(values, True, key=is_wrong)
        wrong = next(filter(is_wrong, [*values[middle : middle + 1], *node.operands]), None)
        if wrong is None or wrong.node is None:
            return node
        node = wrong.node
