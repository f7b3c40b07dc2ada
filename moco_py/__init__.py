"""The TensorFlow front end: models in, canonical graphs out."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from moco_py.lowering.tf_op import TFOp
    from moco_py.pipeline import canonicalize, convert, import_graph, infer
    from moco_py.plugins import canonicalizer
    from moco_py.signatures import convert_signatures
    from moco_py.verification.comparison import verify
    from moco_py.verification.verdict import Verdict

__all__ = [
    "TFOp",
    "Verdict",
    "canonicalize",
    "canonicalizer",
    "convert",
    "convert_signatures",
    "import_graph",
    "infer",
    "verify",
]

_MODULES = {
    **dict.fromkeys(("convert", "import_graph", "infer", "canonicalize"), "pipeline"),
    "verify": "verification.comparison",
    "Verdict": "verification.verdict",
    "convert_signatures": "signatures",
    "canonicalizer": "plugins",
    "TFOp": "lowering.tf_op",
}


def __getattr__(name: str) -> Any:
    """Each name loads when first used, so that the command decides what it pays for."""
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
