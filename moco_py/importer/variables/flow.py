"""Threads the values of variables through a body, in the order of its edges.

Afterwards a handle stands for the variable's value at that moment, a write is a plain op, and each
call, conditional and loop returns the variables that it has written.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from canonical.errors import UnsupportedError
from moco_py.importer.regions import AFTER, CALLS, CASES, IFS, REGION_ATTRS, WHILES, schedule
from moco_py.importer.specs import Body, NodeSpec, Tensor
from moco_py.importer.variables.races import Access, find_races
from moco_py.importer.variables.side_effects import EFFECTS, is_write
from moco_py.importer.variables.views import View, Views, viewed_input
from moco_py.importer.variables.writes import as_plain_op, refused
from moco_py.reader.dtypes import UNKNOWN

# These pass a handle on. On a reference variable they share its memory, and so see later writes.
_PASS_ON = ("Identity", "IdentityN", "RefIdentity", "StopGradient", "PlaceholderWithDefault")
# These look at no element, so it does not matter when they run.
_MEASURES = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike", "VariableShape")


class Threaded(NamedTuple):
    body: Body
    # For each output, the variable whose handle it was.
    handles: list[str | None]
    # For each output, the reference variable whose memory it may share.
    viewed: list[str | None]
    # The last value of each variable, and which of them were written.
    values: dict[str, Tensor]
    written: list[str]


def thread_variables(
    body: Body, handles: Mapping[Tensor, str], references: Container[str]
) -> Threaded:
    """`handles` says which variable a tensor is. `references` are TF1's reference variables."""
    return _Scope(body, handles, references, set(), {}).threaded()


class _Scope:
    def __init__(
        self,
        body: Body,
        handles: Mapping[Tensor, str],
        references: Container[str],
        writes_seen: set[str],
        regions: dict[object, Threaded],
    ) -> None:
        self._body, self._references, self._regions = body, references, regions
        self._handles = dict(handles)
        self._values = {variable: tensor for tensor, variable in reversed(self._handles.items())}
        self._written: dict[str, None] = {}
        # The names of the writes in this function, or in the graph itself, and in its branches.
        self._writes_seen = set() if EFFECTS in body.outputs else writes_seen
        self._passed_on: dict[Tensor, Tensor] = {}
        self._views = Views()
        # The handles of references that an Identity has read, and that so hold one buffer.
        self._snapshots: set[Tensor] = set()
        self._nodes: dict[str, NodeSpec] = {}
        self._accesses: list[Access] = []

    def threaded(self) -> Threaded:
        order = schedule(self._body)
        for spec in order:
            self._add(spec)
        for culprit, other in find_races(order, self._accesses):
            self._refuse_race(culprit, other)
        outputs = [tensor for tensor in self._body.outputs if tensor != EFFECTS]
        body = Body(self._nodes, self._body.inputs, list(map(self._value, outputs)))
        handles = list(map(self._handles.get, outputs))
        return Threaded(
            body, handles, list(map(self._viewed, outputs)), self._values, list(self._written)
        )

    def _value(self, tensor: Tensor) -> Tensor:
        if tensor in self._handles:
            return self._values[self._handles[tensor]]
        view = self._views.get(tensor)
        if view and view.value != self._values[view.variable]:
            return self._refuse_view(view)
        return self._passed_on.get(tensor, tensor)

    def _add(self, spec: NodeSpec) -> None:
        variables = list(map(self._handles.get, spec.inputs))
        inputs = list(map(self._value, spec.inputs))
        self._note_view(spec)
        if spec.op == AFTER:
            self._passed_on[Tensor(spec.name)] = inputs[0]
            self._pass_handles_on(spec, variables[:1])
            return
        self._nodes[spec.name] = node = NodeSpec(spec.name, spec.op, inputs, [], spec.attrs)
        if spec.op in _PASS_ON:
            self._pass_handles_on(spec, variables)
            return
        if spec.op in WHILES:
            written = self._loop(node, variables)
        elif spec.op in (*CALLS, *IFS, *CASES):
            written = self._branches(node, variables)
        else:
            written = self._write(node, variables) if is_write(spec.op) else {}
        views = list(filter(None, map(self._views.get, spec.inputs)))
        for view in views if spec.op in REGION_ATTRS else ():
            if view.variable in written:
                node.inputs = [self._refuse_view(view)] * len(node.inputs)
        if spec.op == "Assign" and not spec.attrs.get("validate_shape", True):
            self._detach_snapshots(variables[0])
        self._values |= written
        self._written |= dict.fromkeys(written)
        if spec.op not in _MEASURES:
            accessed = dict.fromkeys([*filter(None, variables), *(x.variable for x in views)])
            self._accesses += [Access(spec.name, v, v in written) for v in accessed]

    def _viewed(self, tensor: Tensor) -> str | None:
        view, variable = self._views.get(tensor), self._handles.get(tensor)
        if view is not None:
            return view.variable
        return variable if variable in self._references else None

    def _note_view(self, spec: NodeSpec) -> None:
        passes_on = spec.op in (AFTER, "Identity") and spec.inputs
        source = spec.inputs[0] if passes_on else viewed_input(spec)
        if source is None or (variable := self._viewed(source)) is None:
            return
        if view := self._views.get(source):
            self._views.add(spec.name, view)
        elif not passes_on:
            self._views.add(spec.name, View(spec.name, variable, self._values[variable]))
        elif spec.op == "Identity" or source in self._snapshots:
            self._snapshots.add(Tensor(spec.name))

    def _detach_snapshots(self, variable: str | None) -> None:
        """A write of another size gives the variable a new buffer, and leaves them the old one."""
        for tensor in [x for x in self._snapshots if self._handles[x] == variable]:
            self._snapshots.remove(tensor)
            name = self._handles.pop(tensor)
            self._views.add(tensor, View(tensor.node, name, self._values[name]))

    def _refuse_view(self, view: View) -> Tensor:
        reason = f"may share its memory with '{view.variable}', and is read after a write to that"
        hint = "export the model with resource variables, whose reads keep their values"
        unknown = refused(f"{view.node}:view", self._body.nodes[view.node], reason, hint)
        self._nodes[unknown.name] = unknown
        return Tensor(unknown.name)

    def _pass_handles_on(self, spec: NodeSpec, variables: Sequence[str | None]) -> None:
        for port, variable in enumerate(variables):
            if variable is not None:
                self._handles[Tensor(spec.name, port)] = variable

    def _write(self, node: NodeSpec, variables: list[str | None]) -> dict[str, Tensor]:
        target = variables[0] if variables else None
        if target is None:
            raise UnsupportedError(f"cannot tell which variable {node} writes")
        plain = as_plain_op(node, node.inputs)
        if node.name in self._writes_seen:
            reason = f"writes '{target}' in a branch that two conditionals share"
        elif plain is None:
            reason = f"changes '{target}' in a way that cannot be converted"
        else:
            self._writes_seen.add(node.name)
            self._nodes[node.name] = plain
            if target in self._references:
                self._pass_handles_on(node, [target])
            return {target: Tensor(node.name)}
        unknown = refused(f"{node.name}:written", node, reason)
        self._nodes[unknown.name] = unknown
        return dict.fromkeys(filter(None, variables), Tensor(unknown.name))

    def _region(self, body: Body, variables: Sequence[str | None]) -> Threaded:
        """A function is threaded once for each set of variables that it is given."""
        key = id(body), *variables
        if key not in self._regions:
            pairs = zip(body.inputs, variables, strict=False)
            handles = {tensor: variable for tensor, variable in pairs if variable}
            scope = _Scope(body, handles, self._references, self._writes_seen, self._regions)
            self._regions[key] = scope.threaded()
        return self._regions[key]

    def _branches(self, node: NodeSpec, variables: list[str | None]) -> dict[str, Tensor]:
        """A call is a conditional of one branch, without a predicate."""
        arguments = variables if node.op in CALLS else variables[1:]
        keys = REGION_ATTRS[node.op]
        bodies = node.attrs["branches"] if keys == ("branches",) else [node.attrs[k] for k in keys]
        branches = [self._region(body, arguments) for body in bodies]
        written = list(dict.fromkeys(v for branch in branches for v in branch.written))

        extended = [
            one.body._replace(outputs=[*one.body.outputs, *(one.values[v] for v in written)])
            for one in branches
        ]
        regions = [tuple(extended)] if keys == ("branches",) else extended
        own_results = tuple(node.attrs.get("Tout", ()))
        node.attrs = node.attrs | dict(zip(keys, regions, strict=True))
        node.attrs["Tout"] = own_results + (UNKNOWN,) * len(written)

        for port, choices in enumerate(zip(*(one.handles for one in branches), strict=False)):
            resources = {v for v in choices if v is not None and v not in self._references}
            if len(resources) > 1:
                raise UnsupportedError(f"{node} chooses between variables in a model with state")
            if resources:
                self._handles[Tensor(node.name, port)] = resources.pop()
        values = {v: Tensor(node.name, len(own_results) + i) for i, v in enumerate(written)}
        for branch in branches:
            for port, variable in enumerate(branch.viewed):
                if variable is not None:
                    view = View(node.name, variable, values.get(variable, self._values[variable]))
                    self._views.add(Tensor(node.name, port), view)
        return values

    def _loop(self, node: NodeSpec, variables: list[str | None]) -> dict[str, Tensor]:
        """A written variable becomes a loop-carried value, in the place of its handle."""
        body: Body = node.attrs["body"]
        # A reference that only starts a loop-carried value is read once, before the loop.
        carried = [
            None if variable in self._references and old != new else variable
            for variable, old, new in zip(variables, body.inputs, body.outputs, strict=False)
        ]
        test, step = self._region(node.attrs["cond"], carried), self._region(body, carried)
        if test.written:
            raise UnsupportedError(f"{node} writes '{test.written[0]}' in its condition")
        if any(old and old != new for old, new in zip(carried, step.handles, strict=False)):
            raise UnsupportedError(f"{node} swaps variables between its steps")
        outputs = [
            old if variable and variable not in step.written else new
            for variable, old, new in zip(carried, body.inputs, step.body.outputs, strict=False)
        ]
        node.attrs = node.attrs | {"cond": test.body, "body": step.body._replace(outputs=outputs)}
        self._pass_handles_on(node, carried)
        return {variable: Tensor(node.name, carried.index(variable)) for variable in step.written}

    def _refuse_race(self, culprit: Access, other: Access) -> None:
        """The fault counts only if an output needs what the access gives."""
        node = self._nodes[culprit.node]
        reason = f"may run before or after '{other.node}', which writes '{culprit.variable}'"
        hint = "order the two with tf.control_dependencies, and export the model again"
        unknown = refused(f"{node.name}:race", self._body.nodes[node.name], reason, hint)
        self._nodes[unknown.name] = unknown
        node.inputs = [Tensor(unknown.name)] * len(node.inputs)
