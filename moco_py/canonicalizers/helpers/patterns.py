"""Reads the regular expressions, in RE2's syntax, that only stand for a few fixed strings."""

from __future__ import annotations

import re
import string
from typing import NamedTuple

from canonical.errors import UnsupportedError

# A target may need an operator for each.
MAX_CHOICES = 128

_CLASSES = {
    r"\d": string.digits,
    r"\s": " \t\n\f\r",
    "[:digit:]": string.digits,
    "[:punct:]": string.punctuation,
    "[:space:]": string.whitespace,
}
_CONTROLS = {"a": "\a", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}

_ESCAPED = r"\\(?:[afnrtv]|x[0-7][0-9a-fA-F]|(?![0-9a-zA-Z])[\0-\x7f])"
_LITERAL = rf"{_ESCAPED}|[^\\.^$*+?()\[|{{\ud800-\udfff]"
_MEMBER = rf"{_ESCAPED}|(?!\[:)[^\\\]\ud800-\udfff]"
_NAMED = "|".join(map(re.escape, _CLASSES))
_ITEM = re.compile(rf"(?P<named>{_NAMED})|(?P<first>{_MEMBER})(?:-(?P<last>{_MEMBER}))?")
_ONE_OF = re.compile(rf"(?:\[(?!\^)(?P<items>.+)\]|(?P<item>\\[ds]|{_LITERAL}))(?P<plus>\+?)", re.S)


class PlainPattern(NamedTuple):
    """Matches any of the choices, which are one string or else single characters."""

    choices: tuple[str, ...]
    # Whether a run of them is one match.
    repeats: bool


def plain_pattern(source: str) -> PlainPattern:
    literals = re.findall(_LITERAL, source)
    if source and "".join(literals) == source:
        return PlainPattern(("".join(map(_character, literals)),), repeats=False)
    if found := _ONE_OF.fullmatch(source):
        choices = _members(found["items"] or found["item"])
        if 0 < len(choices) <= MAX_CHOICES:
            return PlainPattern(choices, repeats=bool(found["plus"]))
    raise UnsupportedError(
        f"its pattern {source!r:.60} is not plain text or a short list of characters"
    )


def literal_rewrite(rewrite: str) -> str:
    parts = rewrite.split("\\\\")
    if any("\\" in part for part in parts):
        raise UnsupportedError(f"its rewrite {rewrite!r:.60} is not plain text")
    return "\\".join(parts)


def _members(items: str) -> tuple[str, ...]:
    """The characters of a class; none if a part of it is not understood."""
    if _ITEM.sub("", items):
        return ()
    members: list[str] = []
    for item in _ITEM.finditer(items):
        if item["named"]:
            members += _CLASSES[item["named"]]
        else:
            first, last = _character(item["first"]), _character(item["last"] or item["first"])
            members += map(chr, range(ord(first), ord(last) + 1))
    return tuple(dict.fromkeys(members))


def _character(token: str) -> str:
    if len(token) == 1:
        return token
    return chr(int(token[2:], 16)) if token[1] == "x" else _CONTROLS.get(token[1], token[1])
