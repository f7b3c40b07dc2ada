"""Turns a legal graph into subgraphs of operators."""

from __future__ import annotations

import functools
from array import array
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from canonical import ops
from canonical.formats.tflite.backend import BACKEND, MAX_AXES
from canonical.formats.tflite.file.model import Operator, Subgraph, Tensor
from canonical.formats.tflite.file.schema import ACTIVATIONS, CIRCLE, SCHEMAS, TENSOR_TYPES
from canonical.formats.tflite.masks import possibly_masked
from canonical.formats.tflite.ranks import before_reshapes
from canonical.formats.tflite.stored import stored, transposed_constant
from canonical.ir import Array, Dim, DType, Graph, Node, Size, Value
from canonical.ir.dims import Atom, unknowns_in
from canonical.ir.types import F32, I32, STRING, compact
from canonical.targets import Target

Port: TypeAlias = Value | Tensor

# A constant that repeats its elements to fill more bytes than this is built at run time.
MAX_REPEATED_BYTES = 1 << 20

# TRANSPOSE_CONV could hold one too, but OpenVINO would ignore it.
_HOLD_ACTIVATIONS = frozenset(
    {"ADD", "SUB", "MUL", "DIV", "FULLY_CONNECTED", "AVERAGE_POOL_2D", "MAX_POOL_2D"}
    | {"CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D"}
)
_FUSABLE_ACTIVATIONS = ("RELU", "RELU6", "RELU_N1_TO_1")


def subgraphs_of(graphs: Sequence[tuple[str, Graph]], target: Target) -> list[Subgraph]:
    """The graphs themselves, under these names, and then their regions."""
    writers: list[Writer] = []
    writers += [Writer(graph, name, target, writers) for name, graph in graphs]
    return [writer.subgraph() for writer in writers]  # The list grows as regions are met.


class Writer:
    """Writes one subgraph, last node first.

    A node is written only if a later one has asked for the tensor of one of its results. So a
    fusion just reads the values that it needs, and the nodes that it steps over drop out.
    """

    def __init__(
        self,
        graph: Graph,
        name: str,
        target: Target,
        writers: list[Writer],
        passed_on: int | None = None,
        sized_late: Sequence[int] = (),
    ) -> None:
        self.target = target
        self.schema = SCHEMAS[f".{target.format}"]
        # What fusions have found out about nodes, so that none need look twice.
        self.findings: dict[Node, Any] = {}
        self._graph = graph
        self._name = name
        self._writers = writers
        self._is_loop_body = passed_on is not None
        self._passed_on = passed_on or 0
        self._sized_late = sized_late
        self._tensors: dict[Value, Tensor] = {}
        # While an integer kernel is written: the quantized tensor for each float value.
        self._stand_ins: Mapping[Value, Tensor] = {}
        self._forced: set[Node] = set()
        self._operators: list[Operator] = []
        self._node_name = ""

    @functools.cached_property
    def masked(self) -> set[Value]:
        """The values of the whole model that may hold a mask."""
        if self is not self._writers[0]:
            return self._writers[0].masked
        outermost = [writer._graph for writer in self._writers if not writer._graph.is_region]
        return {value for graph in outermost for value in possibly_masked(graph)}

    @functools.cached_property
    def table_ids(self) -> dict[Hashable, int]:
        """By their contents, the hash tables of the whole model."""
        return {} if self is self._writers[0] else self._writers[0].table_ids

    def tensor(self, x: Port) -> Tensor:
        """The tensor of a value. Asking for it has its producer written."""
        if isinstance(x, Tensor):
            return x
        tensor = self._stand_ins.get(x) or self._tensors.get(x)
        if tensor is None:
            tensor = self._tensors[x] = Tensor(x.dtype, x.shape, x.node.name if x.node else "")
        return tensor

    def is_read(self, x: Value) -> bool:
        return x in self._tensors

    def leave_to(self, earlier: Node) -> None:
        """Has an earlier node written even if its results are unread: it also gives a later
        node's, as UNPACK gives those of the reshapes after a Split.
        """
        self._forced.add(earlier)

    def emit(
        self, builtin: str, inputs: Sequence[Port | None], outputs: Sequence[Port], **options: Any
    ) -> None:
        read = [None if x is None else self.tensor(x) for x in inputs]
        self.append(Operator(builtin, read, [self.tensor(y) for y in outputs], options))

    def append(self, operator: Operator) -> None:
        self._operators.append(operator)

    def write_with(self, node: Node, stand_ins: Mapping[Value, Tensor]) -> list[Operator]:
        """Writes a node on other tensors than those of its values, and gives its operators."""
        start = len(self._operators)
        self._stand_ins = stand_ins
        BACKEND.write(self, node)
        self._stand_ins = {}
        written = self._operators[start:]
        # A writer that looked past an input would hand floats to an integer kernel.
        read = {x for operator in written for x in operator.inputs}
        assert all(stand_ins[x] in read or stand_ins[x].data is not None for x in node.inputs), node
        return written

    def has_stand_in(self, x: Value) -> bool:
        return x in self._stand_ins

    def compute(
        self,
        builtin: str,
        inputs: Sequence[Port | None],
        dtype: DType,
        shape: Sequence[Dim],
        **options: Any,
    ) -> Tensor:
        """Emits an operator whose one result is no value of the graph."""
        result = self.scratch(dtype, shape)
        self.emit(builtin, inputs, [result], **options)
        return result

    def scratch(self, dtype: DType, shape: Sequence[Dim]) -> Tensor:
        return Tensor(dtype, tuple(shape), self._node_name)

    def constant(self, data: Any, dtype: DType | None = I32) -> Tensor:
        array = np.asarray(data, dtype)
        tensor = self.scratch(array.dtype, array.shape)
        self.fill(tensor, array)
        return tensor

    def fill(self, tensor: Tensor, data: Array) -> None:
        """Makes the tensor hold a constant."""
        if data.nbytes > MAX_REPEATED_BYTES and data.dtype != STRING:
            stored = compact(data)
            if stored.size < data.size:
                inputs = [self.constant(stored, None), self.constant(data.shape)]
                self.emit("BROADCAST_TO", inputs, [tensor])
                return
        tensor.data = data

    def transposed(self, x: Value, perm: Sequence[int]) -> Tensor:
        """A constant is only viewed so here, and is rearranged as it is streamed to the file."""
        if list(perm) == sorted(perm):
            return self.tensor(x)
        if x.data is not None:
            return self.constant(x.data.transpose(perm), None)
        if x in self._stand_ins:
            return transposed_constant(self._stand_ins[x], perm)
        shape = [x.shape[axis] for axis in perm]
        if narrow := stored(x):
            return self.compute("DEQUANTIZE", [transposed_constant(narrow, perm)], x.dtype, shape)
        return self.compute("TRANSPOSE", [x, self.constant(perm)], x.dtype, shape)

    def cast(self, x: Port, dtype: DType) -> Port:
        if x.dtype == dtype:
            return x
        if x.data is not None:
            return self.constant(x.data, dtype)
        return self.compute("CAST", [x], dtype, x.shape, **cast_options(x.dtype, dtype))

    def size(self, size: Size) -> Tensor:
        return self.tensor(size) if isinstance(size, Value) else self.constant(size)

    def sizes(self, sizes: Sequence[Size]) -> Tensor:
        """An i32 vector."""
        if not any(isinstance(size, Value) for size in sizes):
            return self.constant(sizes)
        scalars = list(map(self.size, sizes))
        return self.compute("PACK", scalars, I32, [len(sizes)], values_count=len(sizes))

    def shape_of(self, x: Port) -> Tensor:
        if all(isinstance(dim, int) for dim in x.shape):
            return self.constant(x.shape)
        return self.compute("SHAPE", [x], I32, [x.rank], out_type=TENSOR_TYPES[I32])

    def reshape(self, x: Port, shape: Tensor, result: Port) -> None:
        if result.rank or x.rank > MAX_AXES:
            self.emit("RESHAPE", [x, shape], [result])
        else:  # A scalar's shape is empty, and an empty tensor cannot be marked as constant.
            self.emit("SQUEEZE", [x], [result], squeeze_dims=array("i"))

    def copy(self, x: Value) -> Tensor:
        """A new tensor with the same elements. There is no operator for just that."""
        result = self.scratch(x.dtype, x.shape)
        sizes = [dim if isinstance(dim, int) else -1 for dim in x.shape]
        # onert cannot slice five axes, so Circle reshapes wherever it can.
        max_unknown = 1 if self.schema is CIRCLE else 0
        if sizes.count(-1) <= max_unknown:
            self.reshape(x, self.constant(sizes), result)
        else:
            zeros, ones = self.constant([0] * x.rank), self.constant([1] * x.rank)
            every_axis = 2**x.rank - 1
            self.emit(
                "STRIDED_SLICE",
                [x, zeros, zeros, ones],
                [result],
                begin_mask=every_axis,
                end_mask=every_axis,
            )
        return result

    def may_be_overwritten(self, x: Value) -> bool:
        """onert reuses memory after the last reader, not counting outputs, IF and WHILE."""
        is_computed = x.node is not None and x.data is None
        return self.schema is CIRCLE and is_computed and sum(x.users.values()) > 1

    def region(
        self, graph: Graph, role: str, passed_on: int | None = None, sized_late: Sequence[int] = ()
    ) -> int:
        """The number of a new subgraph. A loop's body also returns its last `passed_on` inputs.

        It takes one more input for each place in `sized_late`: the shape of the input there.
        """
        name = f"{self._node_name}/{role}"
        self._writers.append(Writer(graph, name, self.target, self._writers, passed_on, sized_late))
        return len(self._writers) - 1

    def subgraph(self) -> Subgraph:
        graph = self._graph
        inputs = list(map(self.tensor, graph.inputs))
        outputs = self._outputs() + inputs[len(inputs) - self._passed_on :]
        for tensors, names in (inputs, graph.input_names), (outputs, graph.output_names):
            for tensor, name in zip(tensors, names, strict=False):
                tensor.name = name
        backwards = self._operators[::-1]
        for node in reversed(graph.nodes):
            is_read = not self._tensors.keys().isdisjoint(node.outputs)
            if is_read or node in self._forced:
                backwards += reversed(self._operators_of(node))
        for place in self._sized_late:
            x = inputs[place]
            inputs[place] = self.scratch(x.dtype, x.shape)
            inputs[place].quantization = x.quantization
            inputs.append(self.scratch(I32, [x.rank]))
            backwards.append(Operator("RESHAPE", [inputs[place], inputs[-1]], [x], {}))
        operators = _fuse_activations(backwards[::-1], outputs)
        return Subgraph(self._name, inputs, outputs, operators)

    def unfused_operators(self, node: Node) -> list[Operator]:
        self._operators = []
        BACKEND.write(self, node)
        return self._operators

    def _operators_of(self, node: Node) -> list[Operator]:
        self._operators = []
        self._node_name = node.name
        for fusion in BACKEND.fusions.get(node.op, ()):
            if fusion(self, node):
                return self._operators
        BACKEND.write(self, node)
        return self._operators

    def _outputs(self) -> list[Tensor]:
        """One tensor for each output, since each has its own name and memory."""
        graph, outputs = self._graph, []
        given = unknowns_in(dim for x in graph.inputs for dim in x.shape)
        early = _known_when_prepared(graph) if graph.is_region else set()
        for place, x in enumerate(graph.outputs):
            if self._may_share_memory(place):
                outputs.append(self.compute("MAXIMUM", [x, x], x.dtype, x.shape))
                continue
            if x in early and x.dtype != STRING:
                # LiteRT computes such a value while it prepares the graph, into memory that IF
                # would then free a second time. CAST always computes at run time.
                options = cast_options(x.dtype, x.dtype)
                outputs.append(self.compute("CAST", [x], x.dtype, x.shape, **options))
                continue
            outputs.append(self.copy(x) if self._needs_copy(x, given) else self.tensor(x))
        return outputs

    def _may_share_memory(self, place: int) -> bool:
        """Whether a loop's body hands on, as this result, what is another argument or result too.

        OpenVINO drops a RESHAPE that copies it, and then overwrites it before it is read.
        """
        graph = self._graph
        if not self._is_loop_body or self.schema is CIRCLE:
            return False
        x = before_reshapes(graph.outputs[place])
        others = [*graph.inputs[:place], *graph.inputs[place + 1 :], *graph.outputs[:place]]
        return x.dtype in (F32, I32) and x in map(before_reshapes, others)

    def _needs_copy(self, output: Value, given_sizes: set[Atom]) -> bool:
        if output.data is not None or output in self._tensors:
            return True
        if self.schema is CIRCLE or self._graph.is_region:
            return self.may_be_overwritten(output)
        # LiteRT's Python API cannot read an empty result that an operator sized as it ran.
        return not unknowns_in(output.shape) <= given_sizes


def _known_when_prepared(graph: Graph) -> set[Value]:
    """The values that follow from constants and shapes alone."""
    known: set[Value] = set()
    for node in graph.nodes:
        if node.op is ops.SizeOf or known.issuperset(node.operands):
            known.update(node.outputs)
    return known


def cast_options(source: DType, result: DType) -> dict[str, int]:
    return {"in_data_type": TENSOR_TYPES[source], "out_data_type": TENSOR_TYPES[result]}


def _fuse_activations(operators: list[Operator], outputs: list[Tensor]) -> list[Operator]:
    if {operator.builtin for operator in operators}.isdisjoint(_FUSABLE_ACTIVATIONS):
        return operators
    readers = Counter([*outputs, *[x for operator in operators for x in operator.inputs]])
    fused: list[Operator] = []
    # The place in `fused` of each result's operator, if that could still take an activation.
    holders: dict[Tensor | None, int] = {}
    for operator in operators:
        if operator.builtin in _FUSABLE_ACTIVATIONS:
            (x,) = operator.inputs
            if x in holders and readers[x] == 1:
                holder = fused[holders[x]]
                options = {**holder.options, "activation": ACTIVATIONS[operator.builtin]}
                fused[holders[x]] = holder._replace(outputs=operator.outputs, options=options)
                continue
            if operator.builtin == "RELU_N1_TO_1" and x is not None and x.dtype == F32:
                # Micro and OpenVINO have this one only inside another operator.
                one = Tensor(F32, (), x.name, np.ones((), F32))
                options = {"activation": ACTIVATIONS[operator.builtin]}
                operator = Operator("MUL", [x, one], operator.outputs, options)
        elif operator.builtin in _HOLD_ACTIVATIONS and not operator.options.get("activation"):
            holders[operator.outputs[0]] = len(fused)
        fused.append(operator)
    return fused
