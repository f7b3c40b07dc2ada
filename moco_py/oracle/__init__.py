"""All that imports TensorFlow or a target's runtime. Converting a frozen graph needs none of it."""

from __future__ import annotations

import importlib.util
import os

from canonical.errors import Error

_PACKAGES = {"tensorflow": "TensorFlow", "ai_edge_litert": "ai-edge-litert"}


def require(module: str, purpose: str) -> None:
    """Checks for an optional package, and sets it up to be quiet, exact and offline."""
    if importlib.util.find_spec(module) is None:
        package = _PACKAGES.get(module, module)
        raise Error(f"{package} is needed {purpose}", hint=f"pip install {package.lower()}")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
