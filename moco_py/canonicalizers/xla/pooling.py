"""XlaReduceWindow, which is how JAX writes pools and cumulative sums."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from canonical import ops
from canonical.builder import Builder
from canonical.errors import UnsupportedError
from canonical.ir import Size, Value, as_dim
from canonical.ops.checks import check_rank, check_sizes
from moco_py.canonicalizers.helpers.geometry import known_window
from moco_py.canonicalizers.helpers.scans import scan
from moco_py.canonicalizers.xla.computations import (
    Computation,
    Reducer,
    is_always,
    usual_reducer,
    with_initial,
)
from moco_py.canonicalizers.xla.slicing import dilated, padded_or_cropped
from moco_py.canonicalizers.xla.windows import steps, with_plain_padding
from moco_py.lowering.table import canonicalizer
from moco_py.lowering.tf_op import TFOp


class Slide(NamedTuple):
    """How the window moves along one axis. The defaults leave the axis as it is."""

    window: Size = 1
    stride: int = 1
    base_dilation: int = 1
    dilation: int = 1
    edges: tuple[Size, Size] = (0, 0)

    @property
    def is_dense(self) -> bool:
        return self.base_dilation == self.dilation == 1

    @property
    def suits_a_pool(self) -> bool:
        """The runtimes' pools do not keep the infinity of a window that holds only padding."""
        fixed_edges = [edge for edge in self.edges if isinstance(edge, int)]
        is_wide = isinstance(self.window, int) and self.window > max([1, *fixed_edges])
        return self.is_dense and is_wide


IDLE = Slide()


@canonicalizer("XlaReduceWindow")
def reduce_window(b: Builder, op: TFOp) -> Value:
    x, initial = op.input(0), op.input(1)
    check_rank(initial, 0, 0)
    reducer = usual_reducer(Computation(b, op, "computation", [x.dtype] * 2, [x.dtype]))
    if reducer is None:
        raise UnsupportedError("its computation must be a sum, product, min, max, any or all")
    strides, base_dilations, dilations = (steps(op, position, x.rank) for position in (3, 4, 5))
    edges = op.size_pairs(6, x.rank)
    slides = list(map(Slide, op.sizes(2, x.rank), strides, base_dilations, dilations, edges))
    is_padded = any(slide.edges != (0, 0) or slide.base_dilation > 1 for slide in slides)
    if is_padded and not reducer.is_idempotent and not is_always(initial, reducer.identity):
        # XLA's specification adds it once for each padded element, and its CPU kernel does not.
        raise UnsupportedError(f"needs an init_value of {reducer.identity} where it pads")

    # The usual reducers may take the axes one after another, so each gets the best op for it.
    for axis, slide in enumerate(slides):
        if slide != IDLE and (y := _as_cumulative(b, reducer, x, axis, slide)):
            x, slides[axis] = y, IDLE
    has_pool = x.dtype.kind == "f" and reducer.binary is not ops.Mul
    pooled = [slide if has_pool and slide.suits_a_pool else IDLE for slide in slides]
    if any(slide != IDLE for slide in pooled):
        x = _as_pool(b, reducer, x, pooled)
    for axis, slide in enumerate(slides):
        if slide != pooled[axis]:
            x = _as_slices(b, reducer, x, axis, slide)
    return with_initial(b, reducer, x, initial)


def _as_cumulative(b: Builder, reducer: Reducer, x: Value, axis: int, slide: Slide) -> Value | None:
    """A window as long as the axis, which is padded so that it starts or ends at each element."""
    length, edges = x.shape[axis], tuple(map(as_dim, slide.edges))
    if as_dim(slide.window) != length or not slide.is_dense:
        return None
    if edges == (0, 0) and not isinstance(length, int):
        return b.reduce(reducer.reduction, x, [axis], keep_dims=True)
    if slide.stride != 1 or edges not in ((length - 1, 0), (0, length - 1)):
        return None
    reverse = edges[0] == 0
    if reducer.binary is ops.Add:
        return b.emit(ops.CumSum, x, axis=axis, exclusive=False, reverse=reverse)
    step, combine = -1 if reverse else 1, functools.partial(b.emit, reducer.binary)
    y = scan(b, b.slice(x, axis, None, None, step), axis, combine, reducer.identity)
    return b.slice(y, axis, None, None, step)


def _as_pool(b: Builder, reducer: Reducer, x: Value, slides: list[Slide]) -> Value:
    """Finds or adds an axis for the batch and one for the channels."""
    if slides[0] != IDLE:
        return b.squeeze(_as_pool(b, reducer, b.unsqueeze(x, [0]), [IDLE, *slides]), [0])
    if slides[-1] != IDLE and slides[1] == IDLE:
        y = _as_pool(b, reducer, b.move_axis(x, 1, -1), [IDLE, *slides[2:], IDLE])
        return b.move_axis(y, -1, 1)
    if slides[-1] != IDLE:
        return b.squeeze(_as_pool(b, reducer, b.unsqueeze(x, [-1]), [*slides, IDLE]), [-1])

    window, strides, _, _, edges = zip(*slides[1:-1], strict=True)
    x, padding = with_plain_padding(b, x, edges, b.const(reducer.identity, x.dtype))
    geometry = {"window": window, "strides": strides, "padding": padding}
    if reducer.binary is ops.Add:
        return b.emit(ops.AvgPool, x, counts_padding=True, **geometry) * math.prod(window)
    if reducer.binary is ops.Minimum:
        return -b.emit(ops.MaxPool, -x, **geometry)
    return b.emit(ops.MaxPool, x, **geometry)


def _as_slices(b: Builder, reducer: Reducer, x: Value, axis: int, slide: Slide) -> Value:
    """Combines one slice for each element of the window."""
    only = [slide if other == axis else IDLE for other in range(x.rank)]
    fill = b.const(reducer.identity, x.dtype)
    x = dilated(b, x, [one.base_dilation for one in only], fill)
    x = padded_or_cropped(b, x, [one.edges for one in only], fill)
    (window,) = known_window([as_dim(slide.window)])
    check_sizes([window], "the window")
    reach = (window - 1) * slide.dilation
    offsets = range(0, reach + 1, slide.dilation)
    taps = [b.slice(x, axis, at, at - reach or None, slide.stride) for at in offsets]
    return functools.reduce(functools.partial(b.emit, reducer.binary), taps)
