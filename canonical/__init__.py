"""The canonical dialect: a small typed tensor IR, its optimizer, interpreter and formats."""

from typing import TYPE_CHECKING, Any

from canonical import ops
from canonical.builder import Builder
from canonical.errors import Error, InvalidGraphError, RunError, UnsupportedError, UsageError
from canonical.formats.backend import Backend
from canonical.formats.text import from_text, to_text
from canonical.interpreter import run
from canonical.ir import Graph, Node, TensorType, Value, verify
from canonical.passes import optimize
from canonical.rewrite import Knobs, Observer, Progress, expand, legalize
from canonical.storage import load, save

if TYPE_CHECKING:
    from canonical.passes.precision import precision_rule
else:

    def __getattr__(name: str) -> Any:
        """Keeps start-up short: a plain conversion needs none of the precision passes."""
        if name != "precision_rule":
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        from canonical.passes.precision import precision_rule

        return precision_rule


__all__ = [
    "Backend",
    "Builder",
    "Error",
    "Graph",
    "InvalidGraphError",
    "Knobs",
    "Node",
    "Observer",
    "Progress",
    "RunError",
    "TensorType",
    "UnsupportedError",
    "UsageError",
    "Value",
    "expand",
    "from_text",
    "legalize",
    "load",
    "ops",
    "optimize",
    "precision_rule",
    "run",
    "save",
    "to_text",
    "verify",
]
