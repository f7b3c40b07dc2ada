"""The TensorFlow front end: frozen GraphDefs in, canonical graphs out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from moco_py.pipeline import convert

if TYPE_CHECKING:
    from moco_py.oracle.verification import Verdict, verify

__all__ = ["Verdict", "convert", "verify"]


def __getattr__(name: str) -> Any:
    """Verification loads when first used, so that converting starts sooner."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from moco_py.oracle import verification

    return getattr(verification, name)
