"""Puts the functions of a graph's library into the attributes that name them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from canonical.errors import InvalidGraphError, UnsupportedError, suggestion
from moco_py.importer.control_flow.structuring import structured
from moco_py.importer.regions import REGION_ATTRS, UNTYPED, check_nesting, data_nodes
from moco_py.importer.specs import Body, NodeSpec, Tensor, read_node
from moco_py.importer.variables.side_effects import is_write, with_order_as_data
from moco_py.reader.attributes import IS_LOWERED, RESULT_NAMES, FunctionName, Parameter, check_kinds
from moco_py.reader.composites import without_dummy_body
from moco_py.reader.registry import Signature, signature_of

# Calls are inlined, which may add this many nodes to those that the file holds.
MAX_INLINED_NODES = 500_000


class _Linked(NamedTuple):
    body: Body
    # With every call inlined: how many nodes it has, and how deep its regions nest.
    size: int
    height: int


class Library:
    """Reads a function when the first call to it is met, once for each set of attributes."""

    def __init__(self, library: Any, keeps_writes: bool) -> None:
        """Without `keeps_writes`, as in a frozen graph, a write that nothing reads is dropped."""
        self._keeps_writes = keeps_writes
        self._writers: dict[str, bool] = {}
        self._definitions = {function.signature.name: function for function in library.function}
        self._signatures: dict[str, Signature] = {}
        self._instances: dict[str, _Linked] = {}
        self._callers: list[str] = []
        self._stored = 0

    def link(self, body: Body) -> Body:
        """The body with its control flow structured, and a Body for each function it calls."""
        body = structured(body)
        if not self._definitions and not any(s.op in REGION_ATTRS for s in body.nodes.values()):
            return body
        linked = self._link(body, 0, is_pruned=True)
        check_nesting(linked.height)
        if linked.size > self._stored + MAX_INLINED_NODES:
            raise UnsupportedError(
                f"inlining the graph's functions would add over {MAX_INLINED_NODES:,} nodes",
                hint="export repeated calls as a tf.while_loop",
            )
        return linked.body

    def may_write(self, node_def: Any) -> bool:
        """Whether the node writes a variable, itself or in a function that it calls."""
        return is_write(node_def.op) or any(map(self._function_writes, self._called_by(node_def)))

    def holds(self, node_def: Any, ops: Collection[str]) -> bool:
        """Whether the node is one of the ops, or calls a function that has one."""
        return node_def.op in ops or self._functions_hold(self._called_by(node_def), ops)

    def calls_one_of(self, spec: NodeSpec, ops: Collection[str]) -> bool:
        """Whether the node calls a function that has one of the ops."""
        attrs = [spec.attrs.get(key) for key in REGION_ATTRS.get(spec.op, ())]
        called = [*attrs, *spec.attrs.get("branches", ())] if attrs else []
        names = [function.name for function in called if isinstance(function, FunctionName)]
        return self._functions_hold([spec.op, *names], ops)

    def is_inlinable_for(self, function: FunctionName, ops: Collection[str]) -> bool:
        """Whether it has one of the ops, and no write to a variable whose order could be lost."""
        name = function.name
        return self._functions_hold([name], ops) and not self._function_writes(name)

    def body_of(self, function: FunctionName) -> Body:
        """A new copy, as the file has it."""
        defaults = self._signature(function.name).defaults
        return self._read(function.name, {**defaults, **function.attrs})

    def _called_by(self, node_def: Any) -> list[str]:
        if node_def.op not in REGION_ATTRS:
            return [node_def.op]
        return [f.name for attr in node_def.attr.values() for f in (attr.func, *attr.list.func)]

    def _functions_hold(self, names: Iterable[str], ops: Collection[str]) -> bool:
        pending, seen = list(names), set()
        while pending:
            if (name := pending.pop()) in self._definitions and name not in seen:
                seen.add(name)
                for node_def in self._definitions[name].node_def:
                    if node_def.op in ops:
                        return True
                    pending += self._called_by(node_def)
        return False

    def _function_writes(self, name: str) -> bool:
        if name in self._definitions and name not in self._writers:
            check_nesting(len(self._callers))
            self._writers[name] = False  # A function that calls itself is refused later.
            self._callers.append(name)
            self._writers[name] = any(map(self.may_write, self._definitions[name].node_def))
            self._callers.pop()
        return self._writers.get(name, False)

    def _with_writes_in_order(self, name: str, body: Body, is_pruned: bool) -> Body:
        """Unless it is pruned, a function makes all its writes, though no result waits for them."""
        definition = self._definitions[name]
        effects = [node for node in sorted(definition.control_ret.values()) if node in body.nodes]
        # Under TF1's control flow a write may be dead, and those that count are listed above.
        if not is_pruned and not any(spec.op.endswith("Switch") for spec in body.nodes.values()):
            effects += [node.name for node in definition.node_def if self.may_write(node)]
        return with_order_as_data(body, effects, body.nodes.keys())

    def _link(self, body: Body, depth: int, is_pruned: bool) -> _Linked:
        """A session prunes its graph, with the bodies of its lowered conditionals and loops."""
        check_nesting(depth)
        nodes = data_nodes(body)
        self._stored += len(nodes)
        inner: list[_Linked] = []

        def region(spec: NodeSpec, attr: Any) -> Body:
            if isinstance(attr, Body):
                inner.append(self._link(attr, depth + 1, is_pruned))
            elif isinstance(attr, FunctionName):
                is_lowered = bool(spec.attrs.get(IS_LOWERED))
                inner.append(self._instance(spec, attr, depth + 1, is_pruned and is_lowered))
            else:
                raise InvalidGraphError(f"{spec} names no function")
            return inner[-1].body

        for name, spec in nodes.items():
            if spec.op in self._definitions and signature_of(spec.op) is None:
                spec = self._as_call(spec)
            if spec.op in REGION_ATTRS:
                attrs = {key: attr for key, attr in spec.attrs.items() if key != IS_LOWERED}
                for key in REGION_ATTRS[spec.op]:
                    if key == "branches":
                        attrs[key] = tuple(region(spec, item) for item in attrs.get(key, ()))
                    else:
                        attrs[key] = region(spec, attrs.get(key))
                nodes[name] = NodeSpec(name, spec.op, spec.inputs, [], attrs)
        size = len(nodes) + sum(linked.size for linked in inner)
        height = max((linked.height + 1 for linked in inner), default=0)
        return _Linked(body._replace(nodes=nodes), size, height)

    def _as_call(self, spec: NodeSpec) -> NodeSpec:
        """A node whose op is a function's name, as a PartitionedCall."""
        signature = self._signature(spec.op)
        given = {**signature.defaults, **spec.attrs}
        _check_given(given, signature)
        attrs = {
            "f": FunctionName(spec.op, spec.attrs),
            "Tin": tuple(dtype for x in signature.inputs for dtype in x.dtypes(given)),
            "Tout": tuple(dtype for y in signature.outputs for dtype in y.dtypes(given)),
        }
        return NodeSpec(spec.name, "PartitionedCall", spec.inputs, [], attrs)

    def _signature(self, name: str) -> Signature:
        if name not in self._signatures:
            self._signatures[name] = Signature.of(self._definitions[name].signature)
        return self._signatures[name]

    def _instance(
        self, caller: NodeSpec, function: FunctionName, depth: int, is_pruned: bool
    ) -> _Linked:
        name = function.name
        if name not in self._definitions:
            hint = suggestion(name, self._definitions) or "export the model with its functions"
            raise InvalidGraphError(f"{caller} calls '{name}', which is not defined", hint=hint)
        if name in self._callers:
            chain = " → ".join([*self._callers[self._callers.index(name) :], name])
            hint = "write the recursion as a tf.while_loop"
            raise UnsupportedError(f"the function '{name}' calls itself: {chain}", hint=hint)
        signature = self._signature(name)
        attrs = {key: function.attrs[key] for key in signature.kinds if key in function.attrs}
        plain = {k: v.tolist() if hasattr(v, "flat") else v for k, v in attrs.items()}
        key = repr((name, is_pruned, plain))
        if key not in self._instances:
            if self._stored > MAX_INLINED_NODES:
                raise UnsupportedError(f"the graph's functions hold over {self._stored:,} nodes")
            self._callers.append(name)
            try:
                body = self._read(name, {**signature.defaults, **attrs})
                if self._keeps_writes and self._function_writes(name):
                    body = self._with_writes_in_order(name, body, is_pruned)
                body = structured(body)
            except InvalidGraphError as error:
                message = f"in the function '{name}', {error.message}"
                raise InvalidGraphError(message, hint=error.hint) from error
            self._instances[key] = self._link(body, depth, is_pruned)
            self._callers.pop()
        return self._instances[key]

    def _read(self, name: str, attrs: Mapping[str, Any]) -> Body:
        """In a function, tensors go by the names of arguments, as in `node:values:1`."""
        definition, signature = without_dummy_body(self._definitions[name]), self._signature(name)
        _check_given(attrs, signature)
        lists = {
            argument.name: [Tensor(argument.name, i) for i in range(argument.length(attrs))]
            for argument in signature.inputs
        }
        inputs = {tensor: UNTYPED for tensors in lists.values() for tensor in tensors}
        nodes = {node.name: self._instantiated(node, attrs) for node in definition.node_def}

        def tensors(reference: str) -> list[Tensor]:
            listed, _, index = reference.rpartition(":")
            if not index.isdecimal():
                listed, index = reference, ""
            node, _, result = listed.partition(":")
            if listed not in lists and node in nodes:
                signature = self._signature_of_op(nodes[node].op)
                if signature is None:
                    return [_result_by_name(nodes[node], result, index)]
                lists.update(_outputs(nodes[node], signature))
            found = lists.get(listed)
            if found is None or len(index) > 9 or (index and int(index) >= len(found)):
                raise InvalidGraphError(f"there is no tensor '{reference}'")
            return [found[int(index)]] if index else found

        for node_def in definition.node_def:
            references = [reference for reference in node_def.input if reference[:1] != "^"]
            nodes[node_def.name].inputs = [t for name in references for t in tensors(name)]
        results = [definition.ret.get(output.name, output.name) for output in signature.outputs]
        return Body(nodes, inputs, [t for reference in results for t in tensors(reference)])

    def _instantiated(self, node_def: Any, attrs: Mapping[str, Any]) -> NodeSpec:
        """A node of a function that is given `attrs`."""
        spec = read_node(node_def, in_function=True)
        has_parameters = Parameter in map(type, spec.attrs.values())
        spec.attrs = {key: _substituted(attr, attrs) for key, attr in spec.attrs.items()}
        is_call = spec.op in self._definitions
        if (has_parameters or is_call) and (signature := self._signature_of_op(spec.op)):
            _check_given({**signature.defaults, **spec.attrs}, signature)
        return spec

    def _signature_of_op(self, op: str) -> Signature | None:
        signature = signature_of(op)
        return self._signature(op) if signature is None and op in self._definitions else signature


def _check_given(attrs: Mapping[str, Any], signature: Signature) -> None:
    """A function's signature is part of the file, so it may contradict itself too."""
    check_kinds(attrs, signature.kinds)
    for x in (*signature.inputs, *signature.outputs):
        uses = {x.type_attr: "type", x.number_attr: "int", x.type_list_attr: "list(type)"}
        check_kinds(attrs, uses)


def _outputs(spec: NodeSpec, signature: Signature) -> dict[str, list[Tensor]]:
    outputs, port = {}, 0
    for argument in signature.outputs:
        ports = range(port, port + argument.length({**signature.defaults, **spec.attrs}))
        outputs[f"{spec.name}:{argument.name}"] = [Tensor(spec.name, i) for i in ports]
        port = ports.stop
    return outputs


def _result_by_name(spec: NodeSpec, result: str, index: str) -> Tensor:
    """Without a signature the order of results is unknown, so ports are given out as asked for."""
    name = result if index in ("", "0") else f"{result}:{index}"
    names = spec.attrs.get(RESULT_NAMES, ())
    if name not in names:
        spec.attrs[RESULT_NAMES] = names = (*names, name)
    return Tensor(spec.name, names.index(name))


def _substituted(attr: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(attr, Parameter):
        if attr.name not in values:
            raise InvalidGraphError(f"the attribute '{attr.name}' is not given")
        return values[attr.name]
    if isinstance(attr, FunctionName):
        return FunctionName(attr.name, {k: _substituted(v, values) for k, v in attr.attrs.items()})
    if isinstance(attr, tuple) and attr and isinstance(attr[0], FunctionName):
        return tuple(_substituted(item, values) for item in attr)
    return attr
