"""Annotates the TF nodes of a graph with dtypes and shapes."""

from __future__ import annotations

from canonical.errors import InvalidGraphError
from canonical.ir import Graph, Node, Value
from moco_py.importer.dialect import tf_name
from moco_py.lowering.driver import trial_lowering
from moco_py.reader.dtypes import UNKNOWN, WILDCARDS, spoken
from moco_py.reader.registry import Signature, signature_of


def infer_dtypes(graph: Graph) -> None:
    """Takes dtypes from each op's signature, and checks the inputs against it."""
    for node in graph.all_nodes():
        signature = signature_of(tf_name(node)) if node.op.is_foreign else None
        if signature is None:
            continue
        if _is_plain(node, signature):
            node.output.dtype = signature.outputs[0].dtype_given(node.attrs)
            continue
        try:
            _bind_inputs(node, signature)
        except InvalidGraphError as error:
            message = f"{tf_name(node)} '{node.name}' {error.message}"
            raise InvalidGraphError(message, hint="export the model again") from error
        results = [dtype for out in signature.outputs for dtype in out.dtypes(node.attrs)]
        for output, dtype in zip(node.outputs, results, strict=True):
            output.dtype = dtype


def infer_shapes(graph: Graph) -> None:
    """Takes shapes from what each op's canonicalizer builds, so that no rule is written twice."""
    trial = trial_lowering(graph)
    for value, lowered in trial.lowered.items():
        if isinstance(lowered, Value) and lowered.ranked:
            value.shape, value.ranked = lowered.shape, True
            if value.dtype == UNKNOWN:  # A plug-in's op has no signature.
                value.dtype = lowered.dtype


def _is_plain(node: Node, signature: Signature) -> bool:
    """Whether, like most nodes, it has one output and just the inputs that its attributes say."""
    if signature.has_lists or len(node.outputs) != 1 or len(node.inputs) != len(signature.inputs):
        return False
    for position, argument in enumerate(signature.inputs):
        wanted = node.attrs.get(argument.type_attr, argument.dtype)
        given = node.inputs[position].dtype
        # The inputs of a region have no dtype yet, and so agree with any.
        if wanted is None or (given is not wanted and given is not UNKNOWN):
            return False
    return True


def _bind_inputs(node: Node, signature: Signature) -> None:
    """Also fills in the type attributes that the file leaves out."""
    attrs, position = node.attrs, 0
    for argument in signature.inputs:
        if argument.type_list_attr and argument.type_list_attr not in attrs:
            others = sum(a.length(attrs) for a in signature.inputs if a is not argument)
            length = max(len(node.inputs) - others, 0)
            listed = node.inputs[position : position + length]
            attrs[argument.type_list_attr] = tuple(x.dtype for x in listed)
        given = node.inputs[position : position + argument.length(attrs)]
        if argument.type_attr and attrs.get(argument.type_attr, UNKNOWN) == UNKNOWN:
            fallback = signature.defaults.get(argument.type_attr, UNKNOWN)
            attrs[argument.type_attr] = given[0].dtype if given else fallback
        wanted = argument.dtypes(attrs)
        if len(given) < len(wanted):
            raise InvalidGraphError(f"lacks its input '{argument.name}'")
        for value, dtype in zip(given, wanted, strict=True):
            if value.dtype != dtype and value.dtype not in WILDCARDS and dtype not in WILDCARDS:
                found = f"{spoken(dtype)}, not {spoken(value.dtype)}"
                raise InvalidGraphError(f"needs its input '{argument.name}' to be {found}")
        position += len(given)
    if position < len(node.inputs):
        raise InvalidGraphError(f"takes {position} inputs, not {len(node.inputs)}")
