"""Reads the files that --flagfile names. absl's own reader trips over a byte-order mark."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from canonical.errors import Error, UsageError
from moco_py.reader.model import read_text


def with_flag_files(
    argv: Sequence[str], read: list[Path], open_files: tuple[str, ...] = ()
) -> Iterator[str]:
    """The words, with each flag file's lines in its place. The files are added to `read`."""
    words = iter(argv)
    for word in words:
        name, equals, value = word.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            yield word
            continue
        path = Path(value if equals else next(words, ""))
        read.append(path)
        if os.path.realpath(path) in open_files:
            raise UsageError(f"the flag file '{path}' includes itself")
        yield from with_flag_files(_flags_in(path), read, (*open_files, os.path.realpath(path)))


def _flags_in(path: Path) -> list[str]:
    try:
        lines = [line.strip() for line in read_text(path).splitlines()]
    except Error as error:
        raise UsageError(error.message) from error
    flags = [_unquoted(line) for line in lines if line and not line.startswith(("#", "//"))]
    if any("\0" in flag or "\N{REPLACEMENT CHARACTER}" in flag for flag in flags):
        raise UsageError(f"the flag file '{path}' is not text in UTF-8", hint="save it as UTF-8")
    return flags


def _unquoted(line: str) -> str:
    """A flag copied from a shell keeps the quotes that the shell would have removed."""
    name, equals, value = line.partition("=")
    quoted = len(value) > 1 and value[0] == value[-1] in "'\""
    return f"{name}={value[1:-1]}" if equals and quoted else line
