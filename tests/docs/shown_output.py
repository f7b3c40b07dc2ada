"""Compares the output that a page shows with the real one, on any CPU."""

import math
import re

TIMING = re.compile(r"\b\d+(?:\.\d+)? ?(?:ms|s)\b")
DECIMAL = r"-?\d+(?:\.\d+(?:e[-+]?\d+)?|e[-+]\d+)"
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 0.02, 1e-5


def is_shown(real, shown):
    pattern, numbers = "", []
    for piece in re.split(rf"(\s*…\s*|{DECIMAL})", _normalized(shown)):
        if "…" in piece:
            pattern += ".*?"
        elif re.fullmatch(DECIMAL, piece):
            pattern += rf"({DECIMAL}|-?\d+)"
            numbers.append(piece)
        else:
            pattern += re.escape(piece)
    match = re.fullmatch(pattern, _normalized(real), re.S)
    return match is not None and all(map(_is_close, match.groups(), numbers))


def _normalized(text):
    lines = (" ".join(line.split()) for line in TIMING.sub("TIME", text).splitlines())
    return "\n".join(line for line in lines if line)


def _is_close(real, shown):
    return math.isclose(
        float(real), float(shown), rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE
    )
