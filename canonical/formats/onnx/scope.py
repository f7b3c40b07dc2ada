"""Maps the values of one canonical graph to ONNX tensors, each in the layouts that are read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from canonical import ops
from canonical.formats.onnx.backend import BACKEND
from canonical.formats.onnx.demands import Demands
from canonical.formats.onnx.file.model import Body, Model, Tensor
from canonical.formats.onnx.layouts import Form, Layout, layout_of, natural, order_of, placement
from canonical.formats.onnx.operators import Operators
from canonical.ir import DType, Graph, Node, Shape, Size, Value
from canonical.ir.axes import non_unit_dims, pick
from canonical.ir.types import I64, STRING

RESHAPE_COST = 1
TRANSPOSE_COST = 4
# From this opset, Shape takes a range of axes.
SHAPE_RANGE_OPSET = 15


class Scope(Operators):
    """A writer `read`s its inputs in the layouts that it needs, and `bind`s its results."""

    demands: Demands

    def __init__(self, model: Model, body: Body) -> None:
        super().__init__(model, body)
        # The tensors that hold each value, the one that computes it first.
        self.forms: dict[Value, list[Form]] = {}
        # Each size that is computed at run time, as i64[1].
        self.size_vectors: dict[Value, Tensor] = {}
        # What a writer leaves for the writer of a later node.
        self.handovers: dict[Node, Any] = {}
        self._shapes: dict[Tensor, Tensor] = {}

    def write_nodes(self, graph: Graph, output_layouts: Sequence[Layout]) -> None:
        self.demands = Demands(graph, output_layouts, self.target)
        for node in graph.nodes:
            if node.op is not ops.Const:
                self.origin = node.name
                BACKEND.write(self, node)

    def bind(self, value: Value, tensor: Tensor, layout: Layout | None = None) -> None:
        layout = natural(value.rank) if layout is None else layout
        _, order, shape = placement(value.shape, layout)
        self.forms[value] = [Form(tensor, order, shape)]

    def emit(
        self,
        node: Node,
        kind: str,
        inputs: Sequence[Tensor | None],
        layout: Layout | None = None,
        /,
        **attributes: Any,
    ) -> None:
        """Adds an operator whose results, in `layout`, are the node's."""
        results = self.op_all(kind, inputs, len(node.outputs), attributes)
        for output, result in zip(node.outputs, results, strict=True):
            self.bind(output, result, layout)

    def read(self, value: Value, layout: Layout | None = None) -> Tensor:
        """The value in a layout, by default the natural one. See `placement` for a higher rank."""
        layout = natural(value.rank) if layout is None else layout
        own, order, shape = placement(value.shape, layout)
        if value.data is not None:
            sizes: Any = shape
            if 0 in shape and value.dtype != STRING and self.target.avoids_openvino_faults:
                # OpenVINO reads an empty initializer as a scalar.
                return self.op("ConstantOfShape", self.ints(sizes), value=np.zeros(1, value.dtype))
            return self.const(value.data.transpose(own), shape=sizes)
        forms = self.forms[value]
        for form in forms:
            if form.order == order and form.shape == shape:
                return form.tensor
        alike = [form for form in forms if form.order == order]
        origin, self.origin = self.origin, f"{self.origin}/layout"
        if alike:
            tensor = self.reshape(alike[0].tensor, alike[0].shape, shape)
        else:
            tensor = self._transposed(value, forms[0], order, shape)
        self.origin = origin
        forms.append(Form(tensor, order, shape))
        return tensor

    def read_as(self, value: Value, dtype: DType, layout: Layout | None = None) -> Tensor:
        if value.data is not None and value.data.size and layout is None:
            return self.const(value.data, dtype)
        return self.cast(self.read(value, layout), value.dtype, dtype)

    def size(self, value: Value, axis: int) -> int | Tensor:
        """The size of an axis: if it is unknown, an i64[1] read off a tensor that is at hand."""
        dim = value.shape[axis]
        if isinstance(dim, int):
            return dim
        form = self.forms[value][0]
        tensor, shape = form.tensor, form.shape
        if dim not in shape:
            tensor, shape = self.read(value), value.shape
        place = shape.index(dim)
        if self.opset >= SHAPE_RANGE_OPSET and self.target.has_every_axis:
            return self.op("Shape", tensor, start=place, end=place + 1)
        # OpenCV 4 ignores start and end.
        if tensor not in self._shapes:
            self._shapes[tensor] = self.op("Shape", tensor)
        return self.op("Gather", self._shapes[tensor], self.ints([place]))

    def sizes(self, sizes: Sequence[Size | Tensor]) -> Tensor:
        """The sizes as one i64 vector."""
        parts: list[Tensor] = []
        known: list[int] = []
        for size in sizes:
            if isinstance(size, Value | Tensor):
                if known:
                    parts.append(self.ints(known))
                parts.append(self._size_vector(size) if isinstance(size, Value) else size)
                known = []
            else:
                known.append(size)
        if known or not parts:
            parts.append(self.ints(known))
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=0)

    def layout(self, value: Value) -> Layout:
        """The layout in which the value was computed."""
        if value.data is not None or len(value.shape) < 2:
            return natural(value.rank)
        _, order, held = self.forms[value][0]
        return layout_of(value.shape, order, held)

    def choose_layout(self, node: Node, among: Sequence[Layout] = ()) -> Layout:
        """The layout for a node's inputs and results that takes the fewest transposes.

        On a tie it is an input's, which puts the transpose off, unless the node has many readers.
        """
        rank = node.output.rank
        if rank < 2:
            return natural(rank)
        if not among and (layout := self._undisputed_layout(node)):
            return layout
        inputs = [x for x in node.inputs if x.data is None and x.rank]
        held = [self.layout(x) for x in inputs if x.rank == rank]
        wanted = [(y, one) for y in node.outputs for one in self.demands.eventual.get(y, ())]
        later = [layout for _, layout in wanted]
        preferred = later + held if len(node.output.users) > 1 else held + later
        candidates = list(among or dict.fromkeys(preferred))
        if len(candidates) < 2:
            return candidates[0] if candidates else natural(rank)

        def cost(layout: Layout) -> int:
            after = (_change_cost(y.shape, layout, other) for y, other in wanted)
            return sum(self.read_cost(x, layout) for x in inputs) + sum(after)

        return min(candidates, key=cost)

    def _undisputed_layout(self, node: Node) -> Layout | None:
        """The one layout that the inputs have and the result is wanted in, as with most nodes."""
        wanted = self.demands.eventual.get(node.output, ())
        if len(wanted) != 1 or len(node.outputs) != 1:
            return None
        (layout,) = wanted
        for x in node.inputs:
            if x.data is None and len(x.shape) == len(layout) and self.layout(x) != layout:
                return None
        return layout

    def read_cost(self, value: Value, layout: Layout) -> int:
        """What `read` would add, that no other reader needs anyway."""
        if value.data is not None or layout in self.demands.firm.get(value, ()):
            return 0
        _, order, shape = placement(value.shape, layout)
        shapes = [form.shape for form in self.forms[value] if form.order == order]
        if not shapes:
            return TRANSPOSE_COST
        return 0 if shape in shapes else RESHAPE_COST

    def _transposed(self, value: Value, form: Form, order: tuple[int, ...], shape: Shape) -> Tensor:
        """The form in another order, with a Reshape before or after only where one is needed."""
        dims = pick(value.shape, form.order)
        tensor, held = form.tensor, form.shape
        if non_unit_dims(held) != dims:
            held = dims + (1,) * (len(shape) - len(dims))
            tensor = self.reshape(tensor, form.shape, held)
        # The non-unit axes move as `order` says, and the unit ones fill the gaps between them.
        places = [place for place, dim in enumerate(held) if dim != 1]
        moved = iter([places[form.order.index(axis)] for axis in order])
        ones = (place for place, dim in enumerate(held) if dim == 1)
        target = shape if len(shape) == len(held) else held
        perm = [next(ones if dim == 1 else moved) for dim in target]
        transposed = self.op("Transpose", tensor, perm=perm)
        return self.reshape(transposed, pick(held, perm), shape)

    def _size_vector(self, size: Value) -> Tensor:
        if size not in self.size_vectors:
            self.size_vectors[size] = self.reshape(self.read_as(size, I64), (), (1,))
        return self.size_vectors[size]


def _change_cost(shape: Shape, old: Layout, new: Layout) -> int:
    if order_of(shape, old) != order_of(shape, new):
        return TRANSPOSE_COST
    return 0 if pick(shape, old) == pick(shape, new) else RESHAPE_COST
