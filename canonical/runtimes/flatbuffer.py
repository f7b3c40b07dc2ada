"""A TFLite or Circle file, whatever runs it."""

from __future__ import annotations

from pathlib import Path

from canonical.formats import format_of
from canonical.formats.exported import exported_bytes, reading
from canonical.formats.tflite.file.reading import FlatbufferFile
from canonical.runtimes.session import Session, Settings


class FlatbufferSession(Session):
    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, settings)
        with reading(path):
            self._flatbuffer = FlatbufferFile(exported_bytes(path), format_of(path).target)
        self._set_signature(next(iter(self._flatbuffer.signatures.values())))
