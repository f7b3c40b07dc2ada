"""Tells when a file's own inputs or outputs are what keeps it from being compared."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from canonical.errors import Error, InvalidGraphError


class InterfaceError(InvalidGraphError):
    """The file has a name or a shape that the model does not."""

    def __init__(self, path: Path, cause: Error) -> None:
        message = f"'{path.name}' does not have this model's inputs and outputs: {cause.message}"
        is_misspelled = (cause.hint or "").startswith("did you mean")
        hint = "check that it was converted from this model, and from this --signature"
        super().__init__(message, hint=cause.hint if is_misspelled else hint)


@contextmanager
def blaming_the_interface(path: Path) -> Iterator[None]:
    try:
        yield
    except InvalidGraphError as error:
        raise InterfaceError(path, error) from error
