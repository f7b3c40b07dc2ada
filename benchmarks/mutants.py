"""Changes one weight tensor, attribute or operator of a graph, as a faulty converter might."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from canonical import Error, Graph, ops
from canonical.ir import Node
from canonical.ir.copy import copy_graph
from canonical.ir.evaluate import infer_types
from canonical.ir.graph import dependencies

KINDS = ("weight", "attribute", "operator")
WEIGHT_CHANGES = ("scaled", "part zeroed", "some rows", "one element", "transposed")
_LOOKALIKES = [
    [getattr(ops, name) for name in group.split()]
    for group in (
        "Add Sub Mul Div Maximum Minimum",
        "Div FloorDiv",
        "FloorMod Rem",
        "Relu Elu Softplus HardSwish Mish Abs",
        "Sigmoid Tanh Softsign Erf",
        "Floor Ceil Round",
        "Sqrt Rsqrt Log Exp",
        "Sin Cos Neg Sign",
        "Less LessEqual Equal NotEqual",
        "And Or Xor",
        "Softmax LogSoftmax",
        "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd",
        "ReduceAny ReduceAll",
        "ArgMax ArgMin",
        "MaxPool AvgPool",
    )
]
_OTHER_WORDS = {"reflect": "symmetric", "nearest": "linear", "add": "max", "tanh": "sigmoid"}
_OTHER_WORDS |= {new: old for old, new in _OTHER_WORDS.items()}


class Mutant(NamedTuple):
    graph: Graph
    kind: str
    description: str


def mutants(graph: Graph, rng: np.random.Generator, tries: int) -> Iterator[Mutant]:
    """Each has the types of the graph. The kinds are equally likely, where the graph has all."""
    for kind in rng.choice(KINDS, tries):
        copy = copy_graph(graph)
        copy.output_names = list(graph.output_names)
        nodes = [node for node in _mutable(copy) if _is_open_to(kind, node)]
        if not nodes:
            continue
        node = nodes[rng.integers(len(nodes))]
        subject = f"{node.op.name} '{node.name}'"
        change = {"weight": _weight, "attribute": _attribute, "operator": _operator}[kind](
            node, rng
        )
        if node.op is ops.Const or _keeps_types(node):
            yield Mutant(copy, str(kind), f"{subject}: {change}")


def _mutable(graph: Graph) -> list[Node]:
    """All but what could keep a loop from ending."""
    loops = [node for node in graph.all_nodes() if node.op is ops.While]
    if not loops:
        return graph.all_nodes()
    spared = set()
    for loop in loops:
        if any(x.dtype.kind == "f" and x.users for x in loop["condition"].inputs):
            spared |= {*dependencies(loop.outputs), *loop["body"].all_nodes()}
            spared |= set(loop["condition"].all_nodes())
    floats = (node for node in graph.all_nodes() if node.output.dtype.kind == "f")
    return [node for node in floats if node not in spared]


def _is_open_to(kind: str, node: Node) -> bool:
    if kind == "weight":
        data = node.output.data
        is_weight = data is not None and (data.dtype.kind == "f" or data.dtype.itemsize == 1)
        return is_weight and data.dtype.kind in "fiu" and data.size > 0
    if kind == "attribute":
        return bool(_changeable(node))
    return any(node.op in group for group in _LOOKALIKES)


def _weight(node: Node, rng: np.random.Generator) -> str:
    old = node.output.data
    new, change = old.astype(np.float64), rng.choice(WEIGHT_CHANGES if old.size > 1 else ["scaled"])
    typical = float(np.abs(new[np.isfinite(new)]).mean()) or 1.0
    if change == "scaled":
        new = new * rng.choice([0.5, 0.9, 1.03, 1.1, 2])
    elif change == "transposed":
        new = new.T.reshape(old.shape) if np.squeeze(old).ndim > 1 else np.flip(new)
    elif change == "one element":
        new.flat[rng.integers(new.size)] += typical * rng.choice([-4, -1, 1, 4])
    else:
        rows = np.moveaxis(new, rng.choice([a for a, n in enumerate(old.shape) if n > 1]), 0)
        if change == "part zeroed":
            start = rng.integers(len(rows))
            rows[start : start + max(1, len(rows) // 4)] = 0
        else:
            chosen = rng.choice(len(rows), min(len(rows) - 1, 3), replace=False)
            rows[chosen] += rng.normal(0, typical, rows[chosen].shape)
    if old.dtype.kind != "f":
        new = np.clip(new, np.iinfo(old.dtype).min, np.iinfo(old.dtype).max)
    node.output.data = node.output.contents = np.array(new, old.dtype, order="C")
    return f"{change}, of {node.output.type}"


def _changeable(node: Node) -> list[str]:
    if node.has_runtime_sizes:
        return []
    return [name for name, value in node.attrs.items() if _other_values(name, value)]


def _other_values(name: str, value: Any) -> list[Any]:
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, float):
        factors = (100, 0.01) if name == "epsilon" else (0.5, 1.5)
        return [value * factor for factor in factors] if value else [0.1, -0.1]
    if isinstance(value, int):
        return [value + 1, max(value - 1, 0)] if name in ("axis", "radius") else []
    if isinstance(value, str):
        return [_OTHER_WORDS[value]] if value in _OTHER_WORDS else []
    if name == "padding" and isinstance(value, tuple):
        return [tuple((low + step, high - step) for low, high in value) for step in (1, -1)]
    if name in ("perm", "before", "dilations") and value[::-1] != value:
        return [value[::-1]]
    return [tuple(axis + 1 for axis in value)] if name == "axes" else []


def _attribute(node: Node, rng: np.random.Generator) -> str:
    name = str(rng.choice(_changeable(node)))
    old = node.attrs[name]
    others = _other_values(name, old)
    node.attrs = node.attrs | {name: others[rng.integers(len(others))]}
    return f"{name} from {old} to {node.attrs[name]}"


def _operator(node: Node, rng: np.random.Generator) -> str:
    others = [op for group in _LOOKALIKES if node.op in group for op in group if op is not node.op]
    node.op = others[rng.integers(len(others))]
    if node.op in (ops.MaxPool, ops.AvgPool):
        node.attrs = {name: node.attrs[name] for name in ("window", "strides", "padding")}
        node.attrs |= {"counts_padding": False} if node.op is ops.AvgPool else {}
    return f"to {node.op.name}"


def _keeps_types(node: Node) -> bool:
    try:
        types = infer_types(node.op, node.inputs, node.attrs, node.operands[len(node.inputs) :])
    except (Error, TypeError):  # A lookalike may take other attributes.
        return False
    return types == [y.type for y in node.outputs]
