"""Adds typed nodes to a graph. `canonical.Builder` adds methods for the common ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from canonical.errors import InvalidGraphError, UnsupportedError
from canonical.ir.copy import attributes_on
from canonical.ir.dims import Expr
from canonical.ir.evaluate import infer_contents, infer_types, known
from canonical.ir.graph import (
    Graph,
    Node,
    Operand,
    Origin,
    Size,
    Value,
    constant,
    move_sizes_to_slots,
)
from canonical.ir.op import OPS, OpKind
from canonical.ir.strings import as_strings
from canonical.ir.types import (
    ANY,
    I32,
    STRING,
    Array,
    DType,
    TensorType,
    merge_shapes,
    static_shape,
)

MAX_NESTED_REGIONS = 32


class Emitter:
    """Infers the type of each node that it builds, and folds constants on the way.

    With `folds=False` only short integer and bool results are folded, which shapes depend on.
    """

    def __init__(self, graph: Graph | None = None, *, folds: bool = True) -> None:
        self.graph = graph or Graph()
        self.graph.builder = self
        self.folds = folds
        self.fold_count = 0
        self.origin: Origin = ()
        self.created: list[Node] = []
        self._depth = 0
        # While a region is traced: the input that stands for each outer value that it reads.
        self._captures: dict[Value, Value] = {}
        # A scalar that already computes each symbolic size.
        self._sizes: dict[Expr, Value] = {}

    def input(self, name: str, dtype: DType | str, shape: Sequence[int | Expr]) -> Value:
        return self.graph.add_input(
            TensorType(
                STRING if dtype in (str, bytes, "string") else np.dtype(dtype), tuple(shape)
            ),
            name,
        )

    def finish(self, outputs: dict[str, Value]) -> Graph:
        self.graph.set_outputs(list(outputs.values()), list(outputs))
        return self.graph

    def const(self, data: Any, dtype: DType | None = None) -> Value:
        """Takes the array as it is, so the caller must not change it afterwards."""
        try:
            array = np.asarray(data, dtype)
            if array.dtype.kind in "OSU":
                array = _string_constant(data)
        except OverflowError as error:
            raise UnsupportedError(f"needs {data!s:.60} as {dtype}, which is too narrow") from error
        if array.flags.writeable:
            array = array.view()
            array.setflags(write=False)
        return constant(self.graph, array, self.origin).output

    def emit(self, op: OpKind, *inputs: Operand, **attrs: Any) -> Value:
        """Builds an op that has one result."""
        (result,) = self._emit(op, inputs, attrs)
        return result

    def apply(self, op_name: str, *inputs: Operand) -> Value:
        (result,) = self._emit(OPS[op_name], inputs, {})
        return result

    def emit_all(self, op: OpKind, *operands: Operand, **attrs: Any) -> list[Value]:
        """Builds an op, and gives all its results. An operand may be a number or an array."""
        return list(self._emit(op, operands, attrs))

    def _emit(self, op: OpKind, operands: Sequence[Operand], attrs: dict[str, Any]) -> list[Value]:
        inputs = self._values(operands)
        for name in op.sizes:
            attrs[name] = self._local_sizes(attrs[name])
        sizes = move_sizes_to_slots(op, attrs, len(inputs)) if op.sizes else ()
        types = infer_types(op, inputs, attrs, sizes)
        if 0 in types[0].shape and (empties := self._empties(types)):
            return empties
        size = None
        if contents := infer_contents(op, inputs, attrs, sizes, types, self.folds):
            if self._should_fold(types, contents):
                self.fold_count += self.folds
                return [self.const(array) for array in contents]
            size = _symbolic_size(types, contents)
            if size is not None and size in self._sizes:
                return [self._sizes[size]]
        node = Node(self.graph, op, inputs, attrs, types, self.origin, sizes)
        self.created.append(node)
        if contents:
            for output, array in zip(node.outputs, contents, strict=True):
                output.contents, output.shape = array, array.shape
        if size is not None:
            self._sizes[size] = node.output
        return node.outputs

    def like(self, node: Node, *inputs: Operand, **changes: Any) -> Value:
        """Builds the op of `node` again, with its first inputs or some attributes replaced."""
        (result,) = self.like_all(node, *inputs, **changes)
        return result

    def like_all(self, node: Node, *inputs: Operand, **changes: Any) -> list[Value]:
        kept = node.inputs[len(inputs) :]
        return self.emit_all(node.op, *inputs, *kept, **node.attributes | changes)

    def copy(self, node: Node, operands: list[Value], **changes: Any) -> list[Value]:
        """Builds the node again on other operands, which include its run-time sizes."""
        attrs = attributes_on(node, operands) | changes
        return self.emit_all(node.op, *operands[: len(node.inputs)], **attrs)

    def assume(self, value: Value, shape: Sequence[int | Expr]) -> Value:
        """Adds what the caller knows to the shape of a result just built, like set_shape."""
        # What holds inside a branch need not hold for a value from outside it.
        if value.node is not None and value.graph is self.graph:
            value.shape = merge_shapes(shape, value.shape)
        return value

    def assume_known(self, value: Value, shape: Sequence[int | Expr]) -> Value:
        """As `assume`, for a shape from another graph, whose unknown sizes mean nothing here."""
        pairs = zip(shape, value.shape, strict=True)
        dims = [given if isinstance(given, int) else own for given, own in pairs]
        return self.assume(value, dims)

    def trace(
        self, build: Callable[..., Sequence[Value]], types: Sequence[TensorType]
    ) -> tuple[Graph, dict[Value, Value]]:
        """The region that `build` makes from inputs of `types`.

        Each outer value that it reads becomes a further input; the dict says which.
        """
        if self._depth == MAX_NESTED_REGIONS:
            raise UnsupportedError(f"control flow is nested over {MAX_NESTED_REGIONS} deep")
        outer = self.graph, self._captures, self._sizes, self.created
        region = Graph()
        region.builder = self
        self.graph, self._captures, self._sizes, self.created = region, {}, {}, []
        self._depth += 1
        try:
            results = build(*[region.add_input(type) for type in types])
            region.set_outputs([self.local(result) for result in results])
            return region, self._captures
        finally:
            self._depth -= 1
            self.graph, self._captures, self._sizes, self.created = outer

    def local(self, value: Value) -> Value:
        """The value, or for one from outside the region being traced, its stand-in there."""
        if value.graph is self.graph:
            return value
        if value not in self._captures:
            array = known(value)
            if array is not None:
                return self.const(array)
            assert self._depth, f"{value} belongs to another graph"
            self._captures[value] = self.graph.add_input(value.type)
            self._captures[value].contents = value.contents
        return self._captures[value]

    def as_size(self, size: Size | Expr) -> Size:
        """An integer if the size is known, and otherwise its scalar."""
        if isinstance(size, Expr):
            hint = "take it from b.size(x, axis), and not from x.shape"
            raise InvalidGraphError(f"the size {size} is known only at run time", hint=hint)
        if not isinstance(size, Value):
            return int(size)
        if size.type != (I32, (), True):
            raise InvalidGraphError(f"a size must be i32[], not {size.type}")
        array = known(size)
        return size if array is None else int(array)

    def _values(self, operands: Sequence[Operand]) -> list[Value]:
        values = []
        for x in operands:
            if not isinstance(x, Value) or x.graph is not self.graph:
                return self._converted(operands)
            values.append(x)
        return values

    def _converted(self, operands: Sequence[Operand]) -> list[Value]:
        """Numbers and arrays become constants, in the dtype of the first value that is not bool."""
        dtypes = [x.dtype for x in operands if isinstance(x, Value) and x.dtype.kind != "b"]
        dtype = dtypes[0] if dtypes else None
        if dtype is not None and dtype.kind in "iu":
            for x in operands:
                if not isinstance(x, Value | int) and np.any(np.asarray(x) % 1):
                    raise InvalidGraphError(f"{dtype} cannot hold {x!r:.40}; cast the value first")
        return [self.local(x) if isinstance(x, Value) else self.const(x, dtype) for x in operands]

    def _local_sizes(self, attr: Any) -> Any:
        if isinstance(attr, tuple | list):
            return tuple(map(self._local_sizes, attr))
        size = None if attr is None else self.as_size(attr)
        return self.local(size) if isinstance(size, Value) else size

    def _empties(self, types: Sequence[TensorType]) -> list[Value] | None:
        """Constants for the results if all are empty, since runtimes mishandle empty tensors."""
        arrays = []
        for type in types:
            shape = static_shape(type.shape)
            if shape is None or 0 not in shape:
                return None
            arrays.append(np.empty(shape, type.dtype))
        return [self.const(array) for array in arrays]

    def _should_fold(self, types: Sequence[TensorType], contents: list[Array]) -> bool:
        kinds = ANY if self.folds else "bi"
        pairs = zip(types, contents, strict=True)
        return all(type.dtype.kind in kinds and array.dtype == type.dtype for type, array in pairs)


def _string_constant(data: Any) -> Array:
    """Zero stands for the empty string, with which TensorFlow pads and fills too."""
    try:
        return as_strings(b"" if isinstance(data, int) and data == 0 else data)
    except ValueError as error:
        raise UnsupportedError(f"needs a constant of strings, but {error}") from error


def _symbolic_size(types: Sequence[TensorType], contents: list[Array]) -> Expr | None:
    """The unknown size that a node computes, if its one result is such a scalar."""
    if types != [(I32, (), True)]:
        return None
    size = contents[0].item()
    return size if isinstance(size, Expr) else None
