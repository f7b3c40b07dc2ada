"""Huge graphs of simple shapes, built without TensorFlow."""

from collections.abc import Callable

import numpy as np

from moco_py.reader.schema import GraphDef

FLOAT, INT32 = 1, 3


class Writer:
    def __init__(self) -> None:
        self.graph_def = GraphDef()
        self.graph_def.versions.producer = 27
        self.rng = np.random.default_rng(0)

    def __len__(self) -> int:
        return len(self.graph_def.node)

    def add(self, op: str, *inputs: str, name: str = "", **attrs) -> str:
        node = self.graph_def.node.add(name=name or f"n{len(self)}", op=op, input=inputs)
        for key, value in attrs.items():
            if key in ("T", "dtype"):
                node.attr[key].type = value
            elif isinstance(value, list):
                node.attr[key].list.i.extend(value)
            elif isinstance(value, str):
                node.attr[key].s = value.encode()
            else:
                setattr(node.attr[key], "b" if isinstance(value, bool) else "i", value)
        return node.name

    def input(self, *shape: int) -> str:
        self.add("Placeholder", name="x", dtype=FLOAT)
        for size in shape:
            self.graph_def.node[-1].attr["shape"].shape.dim.add(size=size)
        return "x"

    def const(self, array: np.ndarray, *controls: str) -> str:
        dtype = FLOAT if array.dtype == np.float32 else INT32
        name = self.add("Const", *(f"^{control}" for control in controls), dtype=dtype)
        tensor = self.graph_def.node[-1].attr["value"].tensor
        tensor.dtype, tensor.tensor_content = dtype, array.tobytes()
        for size in array.shape:
            tensor.tensor_shape.dim.add(size=size)
        return name

    def weights(self, *shape: int) -> str:
        return self.const(self.rng.random(shape, np.float32) - np.float32(0.5))

    def finish(self, result: str):
        self.add("Identity", result, name="y", T=FLOAT)
        return self.graph_def


def deep_layers(w: Writer, nodes: int) -> str:
    x = w.input(1, 4, 4, 4)
    while len(w) < nodes:
        x = w.add("Conv2D", x, w.weights(1, 1, 4, 4), T=FLOAT, strides=[1] * 4, padding="SAME")
        x = w.add("Mul", w.add("BiasAdd", x, w.weights(4), T=FLOAT), w.weights(4), T=FLOAT)
        x = w.add("Relu", x, T=FLOAT)
    return x


def deep_chain(w: Writer, nodes: int) -> str:
    x, ops = w.input(1, 8), ("Tanh", "Neg", "Relu", "Identity", "Sigmoid")
    while len(w) < nodes:
        x = w.add(ops[len(w) % len(ops)], x, T=FLOAT)
    return x


def affine_chain(w: Writer, nodes: int) -> str:
    x = w.input(1, 8)
    while len(w) < nodes:
        scale = w.const(np.float32(w.rng.uniform(0.999, 1.001, 8)))
        x = w.add("AddV2", w.add("Mul", x, scale, T=FLOAT), w.weights(8), T=FLOAT)
    return x


def wide_fan_out(w: Writer, nodes: int) -> str:
    x, branches = w.input(1, 8), []
    while len(w) < nodes:
        branches.append(w.add("Tanh", w.add("Mul", x, w.weights(8), T=FLOAT), T=FLOAT))
    return w.add("ConcatV2", *branches, w.const(np.int32(0)), T=FLOAT, N=len(branches))


def shared_constant(w: Writer, nodes: int) -> str:
    x, shared = w.input(1, 8), w.weights(8)
    while len(w) < nodes:
        x = w.add("Tanh", w.add("AddV2", x, shared, T=FLOAT), T=FLOAT)
    return x


def many_loops(w: Writer, nodes: int) -> str:
    x = w.input(1, 8)
    while len(w) < nodes:
        frame, starts = f"loop{len(w)}", [(w.const(np.int32(0)), INT32), (x, FLOAT)]
        merges = [
            w.add(
                "Merge",
                w.add("Enter", start, T=dtype, frame_name=frame),
                f"{frame}/next{dtype}",
                T=dtype,
                N=2,
            )
            for start, dtype in starts
        ]
        limit = w.const(np.int32(50), merges[0])
        going = w.add("LoopCond", w.add("Less", merges[0], limit, T=INT32))
        counter, state = (
            w.add("Switch", m, going, T=t) for m, t in zip(merges, (INT32, FLOAT), strict=True)
        )
        pivot = w.add("Identity", f"{counter}:1", T=INT32)
        step = w.add("AddV2", pivot, w.const(np.int32(1), pivot), T=INT32)
        w.add("NextIteration", step, name=f"{frame}/next{INT32}", T=INT32)
        w.add(
            "NextIteration",
            w.add("Tanh", f"{state}:1", T=FLOAT),
            name=f"{frame}/next{FLOAT}",
            T=FLOAT,
        )
        x = w.add("Exit", state, T=FLOAT)
    return x


SHAPES: dict[str, Callable[[Writer, int], str]] = {
    shape.__name__: shape
    for shape in (deep_layers, deep_chain, affine_chain, wide_fan_out, shared_constant, many_loops)
}


def graph_of(shape: str, nodes: int):
    w = Writer()
    return w.finish(SHAPES[shape](w, nodes))


def heavy_graph(total_bytes: float, side: int):
    """Dense layers of side×side weights, each followed by a scaling that fuses into it."""
    w = Writer()
    x = w.input(1, side)
    for _ in range(round(total_bytes / (4 * side * side))):
        x = w.add("MatMul", x, w.weights(side, side), T=FLOAT)
        x = w.add("Tanh", w.add("Mul", x, w.weights(side), T=FLOAT), T=FLOAT)
    return w.finish(x)
