"""Passes TF values into and out of canonical regions, which take only tensors."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from canonical.builder import Builder
from canonical.errors import UnsupportedError
from canonical.ir import Dim, Size, Value
from moco_py.lowering.findings import unknown_sizes
from moco_py.lowering.tensor_list import ListBundle
from moco_py.lowering.tf_op import Lowered, TFOp, tensors_of


class RetraceError(Exception):
    """The carried values have changed their form, so what was built for them no longer fits."""


class CarriedValues:
    """The results of a conditional, or the loop-carried values of a loop.

    Every branch or step must give the same number of tensors at each position. A tensor list may
    gain one when it is written to; the regions are then traced again with the longer form. A value
    that was not converted is left out, and is a fault only if an output needs it.
    """

    def __init__(self, b: Builder, op: TFOp) -> None:
        self._b, self._op = b, op
        self._models: dict[int, Lowered] = {}
        # What stands for the result in each place that is left out.
        self.blocked: dict[int, Value] = {}
        arguments = tensors_of(op.arguments)
        self.findings = op.caller.findings.of(op.node, arguments)
        self._culprits = self.findings.culprits
        self._renamed = dict(
            zip(self.findings.unknown_sizes, unknown_sizes(arguments), strict=True)
        )
        self._found_lists = dict(self.findings.lists)
        self._block()

    def flatten(self, values: dict[int, Lowered]) -> list[Value]:
        """The tensors of these values, which are given by position."""
        passed, changed = [], False
        for place, value in values.items():
            if place in self._culprits:
                continue
            if unconverted := [part for part in tensors_of([value]) if not part.ranked]:
                self._culprits[place], changed = unconverted[0], True
                continue
            model = self._models.get(place)
            if model is None and place in self._found_lists and isinstance(value, ListBundle):
                value = value.as_general_as(self._b, self._found_lists[place], self._found_size)
            value = self._conformed(value, model)
            if model is None or _form(value) != _form(model):
                self._models[place], changed = value, changed or model is not None
            passed.append(value)
        if changed:
            raise RetraceError
        return tensors_of(passed)

    def restore(self, tensors: Sequence[Value]) -> dict[int, Lowered]:
        """The values by position, from the tensors that a region takes or gives."""
        rest = iter(tensors)
        values: dict[int, Lowered] = dict(self.blocked)
        for place, model in sorted(self._models.items()):
            if place in self.blocked:
                continue
            if isinstance(model, Value):
                values[place] = next(rest)
            else:
                values[place] = model.with_parts(list(itertools.islice(rest, len(model.parts()))))
        return values

    def reopen(self) -> None:
        """Prepares for tracing again. Call it outside the regions."""
        self.findings.varying.clear()
        self.findings.unknown_sizes = list(self._renamed.values())
        self.findings.lists = {p: x for p, x in self._models.items() if isinstance(x, ListBundle)}
        self._block()

    def _block(self) -> None:
        for place in self._culprits.keys() - self.blocked.keys():
            culprits = [self._culprits[place], *self.blocked.values()]
            self.blocked[place] = self._op.caller.give_up(self._op, culprits)[place]

    def _conformed(self, value: Lowered, model: Lowered | None) -> Lowered:
        if isinstance(value, Value) and isinstance(model, ListBundle) and model.initial:
            value = model.initial
        if isinstance(value, ListBundle):
            if isinstance(model, type(value)):
                return value.as_general_as(self._b, model, self._outer_size)
            if model is None or value.initial:
                return value.packed(self._b)
        if model is not None and _form(value) != _form(model):
            raise UnsupportedError("passes values of different kinds in one place")
        return value

    def _found_size(self, dim: Dim) -> Size | None:
        """As `_outer_size`, for a size from an earlier tracing."""
        return self._outer_size(self._renamed.get(dim, dim))

    def _outer_size(self, dim: Dim) -> Size | None:
        """The size, if the op's arguments tell it."""
        if isinstance(dim, int):
            return dim
        for x in tensors_of(self._op.arguments):
            if dim in x.shape:
                return self._b.size(x, x.shape.index(dim))
            if x.contents is not None and x.contents.dtype.hasobject:
                dims = x.contents.ravel().tolist()
                if dim in dims:
                    return self._b.elements(x)[dims.index(dim)]
        return None


def _form(value: Lowered) -> object:
    return Value if isinstance(value, Value) else value.form
