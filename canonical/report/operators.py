"""Which nodes the report draws and counts, in either dialect."""

from __future__ import annotations

from canonical.ir import Graph, Node, Value

# The importer puts one after each input and before each output.
INPUT_MARKER = "tf.TFPull"
MARKERS = (INPUT_MARKER, "tf.TFPush")
_CONSTANTS = ("Const", "tf.Const", "tf.HostConst")


def op_name(node: Node) -> str:
    return node.op.name.removeprefix("tf.")


def behind_identities(value: Value) -> Value:
    while value.node is not None and value.node.op.name == "tf.Identity":
        value = value.node.inputs[0]
    return value


def constant_behind(value: Value) -> Node | None:
    """Freezing leaves each variable as a Const and an Identity, which together are a constant."""
    node = behind_identities(value).node
    return node if node is not None and node.op.name in _CONSTANTS else None


def is_operator(node: Node) -> bool:
    return node.op.name not in MARKERS and constant_behind(node.output) is None


def operators(graph: Graph) -> list[Node]:
    """Those of the graph and of its regions."""
    return [node for node in graph.all_nodes() if is_operator(node)]
