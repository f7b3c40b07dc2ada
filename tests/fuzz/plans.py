"""A plan describes one random model and its conversion, in a form that can be printed."""

from typing import NamedTuple

import numpy as np

from canonical.passes.pipeline import built_in_passes

# These change what the model takes, so its answers are no longer TensorFlow's.
INTERFACE_EDITS = {
    "Uint8Input",
    "FixUnknownBatch",
    "NarrowPositions",
    "ReverseInputChannels",
    "ChangeBatchSize",
    "ConvertPrecision",
}


class Plan(NamedTuple):
    seed: int
    # A recipe and a seed for each.
    steps: tuple
    knobs: tuple
    kind: str = "ordinary"

    def rng(self):
        """For all that shrinking leaves as it is: feeds, the form of the model, and targets."""
        return np.random.default_rng([self.seed, 1])


def exact_passes():
    return [
        p.name
        for p in built_in_passes()
        if not p.lossy and p.name not in INTERFACE_EDITS and not p.parse
    ]
