"""Ops that move elements without changing them.

Most work in any layout, with their attributes permuted to match. Transposes and reshapes mostly
write nothing: they read the same tensor in a new way.
"""

from __future__ import annotations

from canonical import ops
from canonical.formats.onnx.backend import REAL, WIDE, Reads, legalizes, writes
from canonical.formats.onnx.file.model import Tensor
from canonical.formats.onnx.layouts import Form, channels_first, natural, order_of, reshaped_order
from canonical.formats.onnx.operators import ALLOWZERO_OPSET, reshapes_statically
from canonical.formats.onnx.ops.linear import absorb_flattening
from canonical.formats.onnx.scope import Scope
from canonical.ir import Node, Value, as_dim
from canonical.ir.axes import pick
from canonical.ir.types import BOOL, I8, U8
from canonical.rewrite import expand

PADDED = (*WIDE, I8, U8, BOOL)
# ONNX has no symmetric mode, but by one element it is the same as repeating the edge.
MIRROR_MODES = {"reflect": "reflect", "symmetric": "edge"}


@writes(ops.Concat, reads=Reads.ANY)
def concat(g: Scope, node: Node) -> None:
    layout = g.choose_layout(node)

    def part(x: Value) -> Tensor:
        if x.data is not None and g.target.needs_opencv_forms:
            # OpenCV 4 fails unless each constant here is one that nothing else reads.
            return g.const(x.data.transpose(layout).copy())
        return g.read(x, layout)

    g.emit(node, "Concat", list(map(part, node.inputs)), layout, axis=layout.index(node["axis"]))


def _mirrors_beyond_edge(node: Node) -> bool:
    amounts = node["before"] + node["after"]
    return node["mode"] == "symmetric" and not all(amount in (0, 1) for amount in amounts)


legalizes(ops.MirrorPad, when=_mirrors_beyond_edge)(expand)


@writes(ops.Pad, ops.MirrorPad, dtypes=PADDED, reads=Reads.ANY)
def pad(g: Scope, node: Node) -> None:
    x, *fill = node.inputs
    layout = g.choose_layout(node)
    amounts = g.sizes(pick(node["before"], layout) + pick(node["after"], layout))
    mode = MIRROR_MODES[node["mode"]] if node.op is ops.MirrorPad else "constant"
    g.emit(node, "Pad", [g.read(x, layout), amounts, *map(g.read, fill)], layout, mode=mode)


@writes(ops.Broadcast, reads=Reads.ANY)
def broadcast(g: Scope, node: Node) -> None:
    layout = g.choose_layout(node)
    if g.target.needs_opencv_forms and layout and node.output.shape[layout[-1]] == 1:
        layout = natural(len(layout))  # OpenCV 4 fails if the result ends in an axis of size 1.
    shape = g.sizes(pick(node["shape"], layout))
    g.emit(node, "Expand", [g.read(node.inputs[0], layout), shape], layout)


@writes(ops.Tile, reads=Reads.ANY)
def tile(g: Scope, node: Node) -> None:
    layout = g.choose_layout(node)
    repeats = g.sizes(pick(node["repeats"], layout))
    g.emit(node, "Tile", [g.read(node.inputs[0], layout), repeats], layout)


@writes(ops.DepthToSpace, ops.SpaceToDepth, dtypes=REAL, reads=Reads.CHANNELS_FIRST)
def move_blocks(g: Scope, node: Node) -> None:
    layout = channels_first(4)
    mode = {"mode": "CRD"} if node.attrs.get("depth_first") else {}
    x = g.read(node.inputs[0], layout)
    g.emit(node, node.op.name, [x], layout, blocksize=node["block"], **mode)


@writes(ops.Transpose, reads=Reads.NOTHING)
def transpose(g: Scope, node: Node) -> None:
    x, perm = node.inputs[0], node["perm"]
    if x.data is None and pick(x.shape, perm) == node.output.shape:
        g.forms[node.output] = [
            form._replace(order=tuple(map(perm.index, form.order))) for form in g.forms[x]
        ]
    else:
        layout = g.layout(x)
        g.bind(node.output, g.read(x, layout), tuple(map(perm.index, layout)))


@writes(ops.Reshape, ops.Squeeze, ops.Unsqueeze, reads=Reads.NOTHING)
def reshape(g: Scope, node: Node) -> None:
    x, y = node.inputs[0], node.output
    if x.data is None and reshapes_statically(x.shape, y.shape):
        if forms := _regrouped_forms(g, x, y):
            g.forms[y] = forms
        elif not absorb_flattening(g, node):
            g.forms[y] = [Form(g.read(x), order_of(y.shape, natural(y.rank)), x.shape)]
    elif node.op is not ops.Reshape:
        g.emit(node, node.op.name, [g.read(x), g.ints(node["axes"])])
    else:
        g.bind(y, _sized_reshape(g, node))


def _regrouped_forms(g: Scope, x: Value, y: Value) -> list[Form]:
    """Those of x's tensors that can stand for y."""
    forms = []
    for form in g.forms[x]:
        order = reshaped_order(x.shape, form.order, y.shape)
        if order is not None and reshapes_statically(form.shape, pick(y.shape, order)):
            forms.append(form._replace(order=order))
    return forms


def _sized_reshape(g: Scope, node: Node) -> Tensor:
    x, sizes = node.inputs[0], list(node["shape"])
    # By default a 0 copies the input's size, which is what a size that does not change needs.
    pairs = enumerate(zip(sizes, x.shape, strict=False))
    kept = {axis for axis, (new, old) in pairs if as_dim(new) == old}
    changed = [size for axis, size in enumerate(sizes) if axis not in kept]
    if all(isinstance(size, int) and size != 0 for size in changed):
        copied = [0 if axis in kept else size for axis, size in enumerate(sizes)]
        return g.op("Reshape", g.read(x), g.ints(copied))
    if g.opset >= ALLOWZERO_OPSET:
        return g.op("Reshape", g.read(x), g.sizes(sizes), allowzero=1)
    # An empty input is first given only sizes of 0, so that copying one does no harm.
    column = g.op("Reshape", g.read(x), g.ints([-1] + [1] * (len(sizes) - 1)))
    filled = g.op("Min", g.op("Size", column), g.ints([1] * len(sizes)))
    return g.op("Reshape", g.op("Expand", column, filled), g.sizes(sizes))
