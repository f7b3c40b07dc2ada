"""The Python objects of a TF2 SavedModel, and the ways in which they can be called."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError

from moco_py.reader.table_ops import WRITES
from moco_py.sources.names import Names
from moco_py.sources.saved_model.library import Library
from moco_py.sources.saved_model.traces import CALL, Trace, inference_traces, read_trace

_ROOT = 0


class ObjectGraph:
    """Objects go by their numbers."""

    def __init__(self, proto: Any, library: Library) -> None:
        self.objects = proto.nodes
        self._concrete_functions = proto.concrete_functions
        self._library = library

    def get(self, number: int) -> Any:
        if not 0 <= number < len(self.objects):
            raise DecodeError(f"it lacks the object {number}")
        return self.objects[number]

    def children(self, parent: Any) -> dict[str, Any]:
        return {child.local_name: self.get(child.node_id) for child in parent.children}

    def concretes(self, function: Any) -> dict[str, Any]:
        """By name, the SavedConcreteFunctions of an object."""
        names = function.function.concrete_functions
        if function.HasField("bare_concrete_function"):
            names = [function.bare_concrete_function.concrete_function_name]
        for name in names:
            if name not in self._concrete_functions:
                raise DecodeError(f"it lacks the function '{name}'")
        return {name: self._concrete_functions[name] for name in names}

    def methods(self, number: int, name: str) -> dict[str, Any]:
        """The `concretes` with which a resource is created or initialized."""
        saved = self.get(number)
        method = self.children(saved).get(name) if saved.HasField("resource") else None
        return {} if method is None else self.concretes(method)

    @functools.cached_property
    def table_initializers(self) -> list[tuple[str, Any]]:
        """The `concretes` that fill a table when the model is loaded."""
        return [
            (function, concrete)
            for number in range(len(self.objects))
            for function, concrete in self.methods(number, "_initialize").items()
            if self._library.holds(function, WRITES)
        ]

    def is_variable(self, number: int) -> bool:
        """A sharded variable is saved as a plain object."""
        return self.get(number).WhichOneof("kind") in ("variable", "user_object")

    def traces(self) -> dict[str, Trace]:
        """The signatures by key, or without any the traces of `__call__`."""
        members = self.children(self.get(_ROOT))
        signatures = self._signatures(members["signatures"]) if "signatures" in members else {}
        return signatures or (self._calls(members[CALL]) if CALL in members else {})

    def variable_names(self, traces: Iterable[Trace]) -> dict[int, str]:
        """For all that the traces capture, so that a variable has one name in every signature."""
        taken: set[str] = set()
        captured: set[int] = set()
        for trace in traces:
            taken.update(trace.parameters, trace.output_nodes)
            captured.update(trace.captures)
        names, result = Names(taken), {}
        for number in filter(self.is_variable, sorted(captured)):
            name = re.sub(r"(?a)[^\w./-]", "_", self.get(number).variable.name.removesuffix(":0"))
            result[number] = names.claim(name.lstrip("_/-") or "Variable")
        return result

    def _signatures(self, holder: Any) -> dict[str, Trace]:
        traces = {}
        for key, function in sorted(self.children(holder).items()):
            keywords = function.bare_concrete_function.argument_keywords
            for name, concrete in self.concretes(function).items():
                traces[key] = read_trace(
                    self._library.function(name).definition, concrete, keywords
                )
        return traces

    def _calls(self, function: Any) -> dict[str, Trace]:
        """They are numbered if there are several."""
        concretes = self.concretes(function)
        spec = function.function.function_spec
        if function.HasField("bare_concrete_function"):
            spec = function.bare_concrete_function.function_spec
        traces = [
            read_trace(self._library.function(name).definition, concretes[name], None)
            for name in inference_traces(spec, concretes)
        ]
        if len(traces) == 1:
            return {CALL: traces[0]}
        return {f"{CALL}{number}": trace for number, trace in enumerate(traces)}
