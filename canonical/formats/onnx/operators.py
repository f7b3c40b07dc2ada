"""Adds operators and constants to one ONNX graph. `Scope` puts canonical values on top."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from canonical.formats.onnx.file.model import Body, Initializer, Model, Operator, Tensor
from canonical.ir import Array, DType, Shape
from canonical.ir.axes import non_unit_dims
from canonical.ir.memory import view_key
from canonical.ir.strings import elements_key
from canonical.ir.types import BOOL, F32, I64, compact

# A longer constant that repeats its elements is stored once, and expanded by the runtime.
MAX_REPEATED_ELEMENTS = 1 << 16
# Constants up to this size are shared by content, and longer ones by address.
MAX_COMPARED_BYTES = 256
# From this opset, Reshape can take a 0 as a size of 0.
ALLOWZERO_OPSET = 14


class Operators:
    def __init__(self, model: Model, body: Body) -> None:
        self.model = model
        self.body = body
        self.opset = model.opset
        self.target = model.target
        # The TF node after which new operators are named.
        self.origin = ""

    def op(self, kind: str, /, *inputs: Tensor | None, **attributes: Any) -> Tensor:
        """Adds an operator that has one result. A dtype will do for an attribute that names one."""
        return self.op_all(kind, inputs, 1, attributes)[0]

    def op_all(
        self,
        kind: str,
        inputs: Sequence[Tensor | None],
        count: int,
        attributes: dict[str, Any],
        domain: str = "",
    ) -> list[Tensor]:
        unique_name = self.model.unique_name
        name = unique_name(self.origin or kind)
        outputs = [Tensor(name)]
        for port in range(1, count):
            outputs.append(Tensor(unique_name(f"{name}:{port}")))
        self.model.domains.setdefault(domain, 1)
        self.body.operators.append(Operator(kind, name, inputs, outputs, attributes, domain))
        self.body.temporaries.update(outputs)
        return outputs

    def result(self, tensor: Tensor) -> Tensor:
        """The tensor as an output of this graph.

        An output must come from an operator of the graph, and be listed once. Else it is copied.
        """
        if tensor not in self.body.temporaries:
            tensor = self.op("Identity", tensor)
        self.body.temporaries.remove(tensor)
        return tensor

    def const(
        self, data: Any, dtype: DType | None = None, shape: tuple[int, ...] | None = None
    ) -> Tensor:
        """A view is not copied until it is written. `shape` regroups its elements.

        Weights belong to the main graph. A subgraph holds its own short constants, since shape
        inference cannot read those of the graph around it.
        """
        array = np.asarray(data, dtype)
        shape = array.shape if shape is None else shape
        if self.target.needs_opencv_forms:
            if array.dtype == BOOL:  # OpenCV 4 reads no such constant.
                return self.op("Cast", self.const(array, F32, shape), to=BOOL)
            if array.nbytes <= MAX_COMPARED_BYTES or len(shape) < 2:
                # It makes a layer of a constant for one reader, and that then confuses the others.
                return self._stored(self.body, array, shape)
        key: Hashable
        if array.nbytes <= MAX_COMPARED_BYTES:
            owner, key = self.body, (array.dtype, shape, elements_key(array))
        else:
            owner, key = self.model.body, (shape, view_key(array))
        if key not in owner.constants:
            owner.constants[key] = self._stored(owner, array, shape)
        return owner.constants[key]

    def ints(self, numbers: Sequence[int]) -> Tensor:
        return self.const(numbers, I64)

    def cast(self, tensor: Tensor, old: DType, new: DType) -> Tensor:
        return tensor if old == new else self.op("Cast", tensor, to=new)

    def reshape(self, tensor: Tensor, old: Shape, new: Shape) -> Tensor:
        """For shapes that `reshapes_statically` accepts."""
        if old == new:
            return tensor
        if not new and all(dim == 1 for dim in old):
            if self.target.avoids_openvino_rewrites:  # It may not know that the sizes are 1.
                return self.op("Squeeze", tensor, self.ints(range(len(old))))
            # OpenCV 4 takes no empty shape, and ONNX Runtime's quantizer loses a size in it.
            return self.op("Squeeze", tensor)
        if not old and self.target.needs_opencv_forms:  # Nor does OpenCV 4 reshape a scalar.
            return self.op("Expand", tensor, self.ints([1] * len(new)))
        if _is_constant_target(new):
            sizes = [dim if isinstance(dim, int) else -1 for dim in new]
            return self.op("Reshape", tensor, self.ints(sizes))
        for kind, shape in (("Squeeze", old), ("Unsqueeze", new)):
            if axes := [axis for axis, dim in enumerate(shape) if dim == 1]:
                tensor = self.op(kind, tensor, self.ints(axes))
        return tensor

    def _stored(self, owner: Body, array: Array, shape: tuple[int, ...]) -> Tensor:
        if array.size > MAX_REPEATED_ELEMENTS:
            distinct = compact(array)
            if distinct.size < array.size:
                main = Operators(self.model, self.model.body)
                main.origin = self.origin
                expanded = main.op("Expand", self.const(distinct), self.ints(array.shape))
                return main.reshape(expanded, array.shape, shape)
        tensor = Tensor(self.model.unique_name(f"{self.origin}/const"))
        owner.initializers.append(Initializer(tensor, array, shape))
        return tensor


def reshapes_statically(old: Shape, new: Shape) -> bool:
    """Whether a tensor can go from one shape to the other with no sizes computed at run time."""
    return _is_constant_target(new) or non_unit_dims(old) == non_unit_dims(new)


def _is_constant_target(shape: Shape) -> bool:
    """Whether a constant can give Reshape this shape: it infers one size, and 0 copies one."""
    return 0 not in shape and sum(not isinstance(dim, int) for dim in shape) <= 1
