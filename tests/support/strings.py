"""Shorthands for the tests of strings."""

import numpy as np

from canonical.ir.strings import as_strings
from tests.support.harness import WORDS

ANY_BYTES = [*WORDS, b"\xffA\xc3", b"\xe6\x9dA", b"\x80\x80a", b"a\0B", b"\0"]

NOT_IN_TFLITE = {"tflite": "has no builtin operator|would join strings"}


def only_interpreted(onnx_reason):
    return {"onnx": onnx_reason, **NOT_IN_TFLITE}


def texts(count, alphabet, longest=8, seed=0):
    """Each is up to `longest` entries of the alphabet in a row."""
    rng, parts = np.random.default_rng(seed), as_strings(list(alphabet))
    lengths = rng.integers(longest + 1, size=count)
    return as_strings([b"".join(rng.choice(parts, length)) for length in lengths])
