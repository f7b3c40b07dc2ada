"""A folder for the files of a model that was unpacked or traced."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path

from canonical.ir import Array
from moco_py.reader.model import Model


class TemporaryFolder:
    """The folder is removed when nothing holds this any more, or when Python exits."""

    def __init__(self, name: str) -> None:
        temporary = tempfile.mkdtemp(prefix="moco-")
        self.remove = weakref.finalize(self, shutil.rmtree, temporary, ignore_errors=True)
        # With a name in it, a later message about a file says where that came from.
        self.folder = Path(temporary, name)

    def held_by(self, model: Model) -> Model:
        return model._replace(
            variables={name: partial(self._read, read) for name, read in model.variables.items()},
            original=model.original and model.original._replace(unpacked=self),
            assets=model.assets and model.assets._replace(unpacked=self),
        )

    def _read(self, variable: Callable[[], Array]) -> Array:
        """Shards are opened late, so whatever may still read one holds the folder."""
        return variable()
