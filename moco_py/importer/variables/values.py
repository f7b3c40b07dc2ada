"""Turns variables into values: a constant if it is only read, and state if it is written."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from canonical.errors import InvalidGraphError, UsageError
from canonical.ir import Array, State, TensorType, dims
from canonical.ir.types import format_shape, shapes_may_equal
from moco_py.importer.functions import Library
from moco_py.importer.index import NodeIndex
from moco_py.importer.interface import Interface, needed_body, with_named_sizes
from moco_py.importer.specs import Body, NodeSpec, Tensor
from moco_py.importer.variables.flow import thread_variables
from moco_py.importer.variables.side_effects import (
    VARIABLE_OPS,
    after_variables,
    with_order_as_data,
)
from moco_py.reader.model import Model


class Stateful(NamedTuple):
    """A body whose last inputs and outputs are those of `state`."""

    body: Body
    state: dict[str, State]


def link_with_variables(
    index: NodeIndex, interface: Interface, library: Library, written_elsewhere: Collection[str]
) -> Stateful:
    """`written_elsewhere` are the variables that the model's other signatures change."""
    # A signature's writes still happen when only some of its outputs are asked for.
    ends = {*interface.inputs, *interface.outputs, *interface.fixed}
    unasked = [y for y in map(Tensor.parse, index.model.outputs or ()) if y not in ends]
    body = needed_body(index, interface, unasked)
    stored = (index.node_defs[name] for name in body.nodes if name in index.node_defs)
    if written_elsewhere or any(map(library.may_write, stored)):
        ordered = with_order_as_data(body, [y.node for y in unasked], after_variables(body))
        stateful = _with_state(library.link(ordered), index.model, written_elsewhere)
        for name in map(str, interface.outputs):
            if name in stateful.state:
                hint = f"leave it out: its new value is the output '{stateful.state[name].output}'"
                raise UsageError(f"'{name}' is state, so it cannot be an output", hint=hint)
        return stateful
    if unasked:
        body = needed_body(index, interface)
    _load_variables(body, index.model)
    return Stateful(library.link(body), {})


def _load_variables(body: Body, model: Model) -> None:
    """Puts a Const in the place of each variable that has a value."""
    for name in [name for name in body.nodes if name in model.variables]:
        spec = body.nodes[name]
        if spec.op in VARIABLE_OPS:
            attrs = {"dtype": spec.attrs["dtype"], "value": _stored_value(spec, model)}
            body.nodes[name] = NodeSpec(name, "Const", [], spec.controls, attrs)


def _with_state(body: Body, model: Model, written_elsewhere: Collection[str]) -> Stateful:
    """Takes the writes out of a body whose regions are built and whose order is in data edges."""
    handles = _handles(body, model)
    references = {name for name in handles.values() if body.nodes[name].op != "VarHandleOp"}
    threaded = thread_variables(body, handles, references)
    body, values, written = threaded.body, threaded.values, threaded.written

    inputs, outputs, state = dict(body.inputs), list(body.outputs), {}
    changing = [name for name in values if name in written or name in written_elsewhere]
    for name in sorted(name for name in changing if name in model.variables):
        spec = body.nodes.pop(name)
        initial = _stored_value(spec, model)
        declared = _declared_shape(spec)
        shape = dims.from_sizes((-1,) * initial.ndim if declared is None else declared)
        inputs[Tensor(name)] = TensorType(spec.attrs["dtype"], shape)
        outputs.append(values[name])
        state[str(Tensor(name))] = State(str(Tensor(f"{name}/next")), initial)
    body = Body(body.nodes, with_named_sizes(inputs), outputs)
    _load_variables(body, model)
    return Stateful(body, state)


def _handles(body: Body, model: Model) -> dict[Tensor, str]:
    """Each variable's node stands for itself, unless it only shares the name of a stored one."""
    specs = [spec for spec in body.nodes.values() if spec.op in VARIABLE_OPS]

    def shared_name(spec: NodeSpec) -> object:
        return spec.attrs.get("container"), spec.attrs.get("shared_name") or spec.name

    stored = {shared_name(spec): spec.name for spec in specs if spec.name in model.variables}
    handles = {Tensor(spec.name): spec.name for spec in specs}
    for spec in specs:
        if spec.name not in model.variables:
            handles[Tensor(spec.name)] = stored.setdefault(shared_name(spec), spec.name)
    return handles


def _declared_shape(spec: NodeSpec) -> tuple[int, ...] | None:
    shape: tuple[int, ...] | None = spec.attrs.get("shape")
    # For the oldest op, an empty shape also meant an unknown one.
    return None if spec.op == "Variable" and shape == () else shape


def _stored_value(spec: NodeSpec, model: Model) -> Array:
    value, declared = model.variables[spec.name](), _declared_shape(spec)
    if declared is not None and not shapes_may_equal(dims.from_sizes(declared), value.shape):
        shapes = format_shape(dims.from_sizes(declared)), format_shape(value.shape)
        raise InvalidGraphError(
            f"the variable '{spec.name}' is {shapes[0]}, but its stored value is {shapes[1]}",
            hint="use the checkpoint that was saved with this graph",
        )
    return value
