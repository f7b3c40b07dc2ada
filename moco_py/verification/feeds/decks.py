"""Deals the rows of a table, so that none comes twice before all have come once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from canonical.ir import Array


class Deck:
    def __init__(self, cards: Array, rng: np.random.Generator) -> None:
        """The last and the first card come first: a mistake is likeliest at the ends."""
        self._cards, self.size = cards, len(cards)
        inner = rng.permutation(cards[1:-1].copy())
        self._unseen = np.concatenate([cards[-1:], cards[:-1][:1], inner])

    @property
    def unseen(self) -> int:
        return len(self._unseen)

    def deal(self, rng: np.random.Generator, count: int) -> Array:
        """A card counts as seen only once `strike` is told, since a draw may be refused."""
        fresh = self._unseen[:count]
        again = self._cards[rng.integers(self.size, size=count - len(fresh))]
        return rng.permutation(np.concatenate([fresh, again]))

    def strike(self, fed: Array | Sequence[Any]) -> None:
        if self._cards.dtype.hasobject:  # np.isin is quadratic in objects.
            seen = set(fed)
            self._unseen = self._unseen[np.array([x not in seen for x in self._unseen], bool)]
        else:
            self._unseen = self._unseen[~np.isin(self._unseen, fed)]
