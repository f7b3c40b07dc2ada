"""What a golden is of: one model as it converts today, in one format."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from canonical import Graph, runtimes
from canonical.runtimes.interpreter import InterpreterSession
from canonical.runtimes.isolated import ENGINES
from canonical.targets import Target
from moco_py.verification.golden.structure import canonical_text, exported_text


class Subject(NamedTuple):
    target: Target
    # By the signature's key, which is empty unless there are several.
    graphs: Mapping[str, Graph]
    # The file that was written from them. None for the canonical format, which runs from memory.
    path: Path | None

    def text(self) -> str:
        return canonical_text(self.graphs) if self.path is None else exported_text(self.path)

    def sessions(self) -> dict[str, runtimes.Session]:
        """In their first state. No runtime stands in for one that is merely not installed."""
        if self.path is None:
            return InterpreterSession.sharing_state(self.graphs)
        runtime = self.target.runtime if self.target.runtime in ENGINES else None
        return runtimes.load_signatures(self.path, runtime=runtime)
