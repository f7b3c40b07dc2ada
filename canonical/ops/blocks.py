"""Ops that move blocks of pixels into the channels or the batch, and back. Channels are last."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from canonical.errors import InvalidGraphError, require
from canonical.ir import Array, Dim, Op, Shape, TensorType, Trait, Value
from canonical.ir.dims import may_equal
from canonical.ops.abstract_builder import AbstractBuilder
from canonical.ops.checks import check_rank, check_sizes
from canonical.ops.layout import Bounds, Pad

# The shape of a Reshape, the perm of the Transpose after it, and the shape of a final Reshape.
Shuffle = tuple[list[Any], list[int], list[Any]]


def _divided(dim: Dim, block: int) -> Dim:
    if block < 1 or not may_equal(dim % block, 0):
        raise InvalidGraphError(f"a size of {dim} is not a multiple of {block}")
    return dim // block


def _shuffle_array(x: Array, shuffle: Shuffle) -> Array:
    split, perm, merged = shuffle
    return x.reshape(split).transpose(perm).reshape(merged)


def _shuffle_value(b: AbstractBuilder, x: Value, shuffle: Shuffle) -> Value:
    split, perm, merged = shuffle
    return b.reshape(b.transpose(b.reshape(x, split), perm), merged)


class DepthToSpace(Op):
    """Spreads channels over block×block pixels.

    A channel's index runs over (row, column, depth), or (depth, row, column) if `depth_first`.
    """

    traits = (Trait.MOVES,)

    @staticmethod
    def infer(x: Value, *, block: int, depth_first: bool) -> TensorType:
        check_rank(x, 4, 4)
        n, h, w, c = x.shape
        return TensorType(x.dtype, (n, h * block, w * block, _divided(c, block * block)))

    @staticmethod
    def shuffle(sizes: Sequence[Any], block: int, depth_first: bool) -> Shuffle:
        n, h, w, c = sizes
        depth = c // (block * block)
        merged = [n, h * block, w * block, depth]
        if depth_first:
            return [n, h, w, depth, block, block], [0, 1, 4, 2, 5, 3], merged
        return [n, h, w, block, block, depth], [0, 1, 3, 2, 4, 5], merged

    @classmethod
    def run(cls, x: Array, *, block: int, depth_first: bool) -> Array:
        return _shuffle_array(x, cls.shuffle(x.shape, block, depth_first))

    @classmethod
    def expand(cls, b: AbstractBuilder, x: Value, *, block: int, depth_first: bool) -> Value:
        return _shuffle_value(b, x, cls.shuffle(b.sizes(x), block, depth_first))


class SpaceToDepth(Op):
    """Gathers block×block pixels into channels, indexed by (row, column, depth)."""

    traits = (Trait.MOVES,)

    @staticmethod
    def infer(x: Value, *, block: int) -> TensorType:
        check_rank(x, 4, 4)
        n, h, w, c = x.shape
        return TensorType(x.dtype, (n, _divided(h, block), _divided(w, block), c * block * block))

    @staticmethod
    def shuffle(sizes: Sequence[Any], block: int) -> Shuffle:
        n, h, w, c = sizes
        h, w = h // block, w // block
        return [n, h, block, w, block, c], [0, 1, 3, 2, 4, 5], [n, h, w, c * (block * block)]

    @classmethod
    def run(cls, x: Array, *, block: int) -> Array:
        return _shuffle_array(x, cls.shuffle(x.shape, block))

    @classmethod
    def expand(cls, b: AbstractBuilder, x: Value, *, block: int) -> Value:
        return _shuffle_value(b, x, cls.shuffle(b.sizes(x), block))


class SpaceToBatch(Op):
    """Pads the spatial axes with zeros, and moves the pixels of each block into the batch."""

    sizes = ("before", "after")
    expanded_by = "ExpandSpaceBatch"

    @staticmethod
    def infer(x: Value, *, blocks: tuple[int, ...], before: Shape, after: Shape) -> TensorType:
        check_rank(x, 1 + len(blocks))
        rest = (0,) * (x.rank - 1 - len(blocks))
        n, *padded = Pad.infer(x, before=(0, *before, *rest), after=(0, *after, *rest)).shape
        spatial = map(_divided, padded, blocks)
        return TensorType(x.dtype, (n * math.prod(blocks), *spatial, *padded[len(blocks) :]))

    @staticmethod
    def shuffle(sizes: Sequence[Any], blocks: tuple[int, ...]) -> Shuffle:
        count = len(blocks)
        n, rest = sizes[0], sizes[1 + count :]
        spatial = [size // block for size, block in zip(sizes[1:], blocks, strict=False)]
        split = [n]
        for size, block in zip(spatial, blocks, strict=True):
            split += [size, block]
        split += rest
        spatial_axes = range(1, 2 * count, 2)
        block_axes = range(2, 2 * count + 1, 2)
        rest_axes = range(2 * count + 1, len(split))
        perm = [*block_axes, 0, *spatial_axes, *rest_axes]
        return split, perm, [n * math.prod(blocks), *spatial, *rest]

    @staticmethod
    def amounts(rank: int, before: Bounds, after: Bounds) -> list[tuple[Any, Any]]:
        rest = [(0, 0)] * (rank - 1 - len(before))
        return [(0, 0), *zip(before, after, strict=True), *rest]

    @classmethod
    def run(cls, x: Array, *, blocks: tuple[int, ...], before: Bounds, after: Bounds) -> Array:
        x = np.pad(x, cls.amounts(x.ndim, before, after))
        return _shuffle_array(x, cls.shuffle(x.shape, blocks))

    @classmethod
    def expand(
        cls, b: AbstractBuilder, x: Value, *, blocks: tuple[int, ...], before: Bounds, after: Bounds
    ) -> Value:
        x = b.pad(x, cls.amounts(x.rank, before, after))
        return _shuffle_value(b, x, cls.shuffle(b.sizes(x), blocks))


class BatchToSpace(Op):
    """The inverse of SpaceToBatch; `before` and `after` are cropped."""

    traits = (Trait.MOVES,)
    sizes = ("before", "after")
    expanded_by = "ExpandSpaceBatch"

    @staticmethod
    def infer(x: Value, *, blocks: tuple[int, ...], before: Shape, after: Shape) -> TensorType:
        check_rank(x, 1 + len(blocks))
        require(len(blocks) == len(before) == len(after), "needs crops for each block")
        axes = zip(x.shape[1:], blocks, before, after, strict=False)
        spatial = [dim * block - low - high for dim, block, low, high in axes]
        check_sizes([*blocks, *before, *after, *spatial], "the blocks, crops and cropped sizes")
        batch = _divided(x.shape[0], math.prod(blocks))
        return TensorType(x.dtype, (batch, *spatial, *x.shape[1 + len(blocks) :]))

    @staticmethod
    def shuffle(sizes: Sequence[Any], blocks: tuple[int, ...]) -> Shuffle:
        count = len(blocks)
        n = sizes[0] // math.prod(blocks)
        split = [*blocks, n, *sizes[1:]]
        # The batch comes first, and then each spatial axis with its block axis after it.
        perm = [count]
        for block_axis in range(count):
            perm += [count + 1 + block_axis, block_axis]
        perm += range(len(perm), len(split))
        spatial = [size * block for size, block in zip(sizes[1:], blocks, strict=False)]
        return split, perm, [n, *spatial, *sizes[1 + count :]]

    @classmethod
    def run(cls, x: Array, *, blocks: tuple[int, ...], before: Bounds, after: Bounds) -> Array:
        x = _shuffle_array(x, cls.shuffle(x.shape, blocks))
        crops = (slice(low, -high or None) for low, high in zip(before, after, strict=True))
        return x[:, *crops]

    @classmethod
    def expand(
        cls, b: AbstractBuilder, x: Value, *, blocks: tuple[int, ...], before: Bounds, after: Bounds
    ) -> Value:
        x = _shuffle_value(b, x, cls.shuffle(b.sizes(x), blocks))
        cuts = {}
        for axis, (low, high) in enumerate(zip(before, after, strict=True), start=1):
            cuts[axis] = slice(low, b.size(x, axis) - high)
        return b.slices(x, cuts)
