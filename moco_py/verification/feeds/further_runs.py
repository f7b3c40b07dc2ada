"""The runs that follow the first few: as many kinds as are cheap, and ids for every row."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from canonical import Graph
from canonical.ir import Dim, TensorType
from canonical.ir.types import static_shape
from moco_py.verification.feeds.cost import SECOND, run_work
from moco_py.verification.feeds.generator import FeedGenerator
from moco_py.verification.feeds.numbers import Style, is_image
from moco_py.verification.feeds.sizes import Sizes, admits, batch_dims, table_lengths, types_at

# The most telling come first. Large numbers reach caps and clips. Small ones keep a softmax or a
# tanh from saturating, and let biases show.
STYLES = (
    Style(is_patchy=True),
    Style(is_patchy=True, has_pixels=True),
    Style(scale=8),
    Style(scale=1 / 16),
    Style(scale=3, is_patchy=True),
    Style(scale=40, is_patchy=True),
    Style(scale=1 / 4, is_patchy=True),
    Style(),
    Style(scale=12, is_patchy=True),
    Style(scale=2),
)
MIN_STYLES, MAX_SWEEPS = 3, 512
_LARGER_BATCHES = (1024, 256, 64, 16, 8, 4)
_STYLED_BATCH = 16


def varied_runs(
    graph: Graph, sizes: Sizes, keeps_scale: bool
) -> Iterator[tuple[dict[str, TensorType], Style]]:
    types = types_at(graph, sizes)
    floats = [type for type in types.values() if type.dtype.kind == "f"]
    has_images = any(is_image(static_shape(type.shape) or ()) for type in floats)
    styles = [style for style in STYLES if has_images or not style.has_pixels]
    if keeps_scale:
        styles = [style for style in styles if style.scale == 1 and not style.has_pixels]
    larger = _grown(graph, sizes, batch_dims(graph), _STYLED_BATCH, SECOND // len(STYLES))
    for style in styles[: max(MIN_STYLES, SECOND // run_work(graph, larger))]:
        yield types_at(graph, larger), style
    longest = sizes | table_lengths(graph)
    if longest != sizes and run_work(graph, longest) <= 4 * SECOND and admits(graph, longest):
        yield types_at(graph, longest), Style()


def sweeps(graph: Graph, sizes: Sizes, generator: FeedGenerator) -> Iterator[dict[str, TensorType]]:
    """While rows are unread, each run reads some of them, and the work allows."""

    def unseen() -> list[int]:
        return [sampler.unseen for _, sampler in generator.tables]

    if not any(unseen()):
        return
    leading = {x.shape[0] for x in graph.inputs if x.rank} & sizes.keys()
    larger = _grown(graph, sizes, leading, max(unseen()), SECOND // 2)
    for _ in range(min(MAX_SWEEPS, 2 * SECOND // run_work(graph, larger))):
        before = unseen()
        yield types_at(graph, larger)
        if not any(unseen()) or unseen() == before:
            return


def _grown(graph: Graph, sizes: Sizes, dims: Collection[Dim], most: int, max_work: int) -> Sizes:
    # Where the work lies in the number of nodes, a larger batch comes nearly free.
    max_work = max(max_work, run_work(graph, sizes) * 5 // 4)
    for batch in _LARGER_BATCHES if dims else ():
        larger = sizes | {dim: max(batch, sizes[dim]) for dim in dims}
        if batch <= most and run_work(graph, larger) <= max_work and admits(graph, larger):
            return larger
    return sizes
