"""Every failure that is not a bug of ours is an `Error`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

MAX_ROWS_SHOWN = 20


class Error(Exception):
    """Says where and what in `message`, and what to do next in `hint`."""

    def __init__(self, message: str, *, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class InvalidGraphError(Error):
    """The graph contradicts itself, as when shapes clash."""


class UnsupportedError(Error):
    """The graph is sound, but we cannot convert it faithfully."""


class Refusal(NamedTuple):
    op: str
    # That of the TensorFlow node.
    name: str
    reason: str


class UnwritableError(UnsupportedError):
    """An exporter refuses some nodes. `names` are those of the TF nodes that they came from."""

    def __init__(self, message: str, *, hint: str | None = None, names: Sequence[str] = ()) -> None:
        super().__init__(message, hint=hint)
        self.names = names

    @classmethod
    def listing(
        cls, refusals: Iterable[Refusal], format: str, hint: str | None = None
    ) -> UnwritableError:
        distinct = list(dict.fromkeys(refusals))  # One op of the model may have become many alike.
        count = "1 op" if len(distinct) == 1 else f"{len(distinct)} ops"
        rows = aligned_rows([(op, f"'{name}'", reason) for op, name, reason in distinct])
        message = f"{count} cannot be written as {format}\n{rows}"
        return cls(message, hint=hint, names=[one.name for one in distinct])


class RunError(Error):
    """A graph cannot be run on the values given."""


class UsageError(Error):
    """An argument is malformed, whatever the model."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidGraphError(message)


def unreadable(path: object, error: OSError) -> Error:
    return Error(f"cannot read '{path}': {error.strerror or error}", hint="check the path")


def suggestion(name: str, known: Iterable[str]) -> str | None:
    """A hint that names the nearest of `known`, if any is near."""
    import difflib

    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f"did you mean '{by_folded[nearest[0]]}'?" if nearest else None


def aligned_rows(rows: Sequence[Sequence[str]]) -> str:
    """Indented columns, for a message that lists several faults."""
    shown = rows[:MAX_ROWS_SHOWN]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in shown]
    if len(rows) > len(shown):
        lines.append(f"  and {len(rows) - len(shown)} more")
    return "\n".join(lines)
