"""Samples the rows of a table without replacement, and with it once all have been read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from canonical.ir import Array


class RowSampler:
    def __init__(self, keys: Array, rng: np.random.Generator) -> None:
        """Each key is an id or a word. The ends come first, since a mistake is likeliest there."""
        self._keys, self.size = keys, len(keys)
        inner = rng.permutation(keys[1:-1].copy())
        self._unseen = np.concatenate([keys[-1:], keys[:-1][:1], inner])

    @property
    def unseen(self) -> int:
        return len(self._unseen)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """The keys stay unseen until `mark_seen`, since the model may refuse the draw."""
        fresh = self._unseen[:count]
        again = self._keys[rng.integers(self.size, size=count - len(fresh))]
        return rng.permutation(np.concatenate([fresh, again]))

    def mark_seen(self, fed: Array | Sequence[Any]) -> None:
        if self._keys.dtype.hasobject:  # np.isin is quadratic in objects.
            seen = set(fed)
            self._unseen = self._unseen[np.array([x not in seen for x in self._unseen], bool)]
        else:
            self._unseen = self._unseen[~np.isin(self._unseen, fed)]
