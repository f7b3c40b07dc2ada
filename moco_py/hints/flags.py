"""The flags that a suggestion may set, and how they are spelled."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from canonical.ir import TensorType
from canonical.rewrite.knobs import knob_named
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface
from moco_py.importer.specs import Tensor
from moco_py.options.tensor_names import InputRequest
from moco_py.sources.names import is_node_name


class Flags(NamedTuple):
    """Inputs and outputs that are None are left to be detected."""

    inputs: Sequence[InputRequest] | None = None
    outputs: Sequence[str] | None = None
    fix: Mapping[str, Any] = {}
    # By the knob's name.
    knobs: Mapping[str, Any] = {}
    opset: int | None = None

    def with_fixed(self, values: Mapping[str, Any]) -> Flags:
        """A tensor that is fixed is no longer an input."""
        fixed = set(map(Tensor.parse, values))
        inputs = self.inputs and [x for x in self.inputs if Tensor.parse(x.name) not in fixed]
        return self._replace(inputs=inputs, fix={**self.fix, **values})

    def with_named_ends(self, interface: Interface) -> Flags:
        """Spells out the inputs, sizes and outputs that were detected."""
        sized = {Tensor.parse(one.name): one for one in self.inputs or () if one.shape is not None}
        inputs = [
            sized.get(tensor) or request_for(str(tensor), type)
            for tensor, type in interface.inputs.items()
        ]
        return self._replace(inputs=inputs, outputs=list(map(str, interface.outputs)))

    def with_feature_keys(self, index: NodeIndex) -> Flags:
        """Names each feature of an Example by its key, which the file's input then gets too."""
        keys = {
            str(tensor): feature.key
            for tensor, feature in index.features.items()
            if is_node_name(feature.key) and index.find(feature.key, "input") == tensor
        }
        inputs = self.inputs and [x._replace(name=keys.get(x.name, x.name)) for x in self.inputs]
        return self._replace(inputs=inputs)


def request_for(name: str, type: TensorType) -> InputRequest:
    sizes = tuple(size if isinstance(size, int) else None for size in type.shape)
    return InputRequest(name, sizes if type.ranked else None)


def inputs_text(inputs: Sequence[InputRequest]) -> str:
    def entry(one: InputRequest) -> str:
        sizes = ",".join("?" if size is None else str(size) for size in one.shape or ())
        return one.name if one.shape is None else f"{one.name}[{sizes}]"

    return ",".join(map(entry, inputs))


def words_between(given: Flags, wanted: Flags) -> list[str]:
    """The arguments that make `wanted` of `given`. Of a flag that is repeated, the last counts."""
    words = []
    if wanted.inputs is not None and wanted.inputs != given.inputs:
        words.append(f"--inputs={inputs_text(wanted.inputs)}")
    if wanted.outputs is not None and wanted.outputs != given.outputs:
        words.append(f"--outputs={','.join(wanted.outputs)}")
    for name, value in wanted.fix.items():
        if name not in given.fix:
            words.append(f"--fix={name}={json.dumps(value, separators=(',', ':'))}")
    for name, value in wanted.knobs.items():
        if value != given.knobs.get(name):
            words.append(f"--{knob_named(name).flag}={value}")
    if wanted.opset != given.opset:
        words.append(f"--opset={wanted.opset}")
    return words


def for_shell(words: Sequence[str]) -> str:
    """Of a flag, only the value is quoted, as people write it."""

    def quoted(word: str) -> str:
        name, equals, value = word.partition("=")
        if name.startswith("--") and equals and shlex.quote(name) == name:
            return f"{name}={shlex.quote(value)}"
        return shlex.quote(word)

    return " ".join(map(quoted, words))
