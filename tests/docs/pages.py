"""Reads a Markdown page: its fenced blocks, its links and the anchors of its headings."""

import re
import textwrap
from collections import Counter
from typing import NamedTuple

from tests.support.command import ROOT

MANUAL = [ROOT / "README.md", ROOT / "BUILD.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```$", re.S | re.M)


class Block(NamedTuple):
    language: str
    code: str
    line: int
    # The `text` block that follows with nothing between, if there is one.
    shown: str | None = None


def path_in_repository(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    found, end = [], 0
    for fence in FENCE.finditer(page):
        language, code = fence[2], textwrap.dedent(fence[3])
        is_adjacent = found and not page[end : fence.start()].strip()
        if is_adjacent and language == "text" and found[-1].language in ("sh", "python"):
            found[-1] = found[-1]._replace(shown=code)
        else:
            found.append(Block(language, code, page.count("\n", 0, fence.start()) + 1))
        end = fence.end()
    return found


def links(page):
    """The file and the anchor of each link within the repository. Either may be empty."""
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page))
    targets = re.findall(r"\]\(([^):]+)\)", prose)
    return [target.partition("#")[::2] for target in targets]


def anchors(page):
    """As GitHub makes them: a heading in lower case, less its punctuation, with - for a space."""
    found, repeats = set(), Counter()
    for heading in re.findall(r"^#+ (.+)", FENCE.sub("", page), re.M):
        words = re.sub(r"\]\([^)]*\)", "", heading).strip().lower()
        anchor = re.sub(r"[^\w\- ]", "", words).replace(" ", "-")
        found.add(f"{anchor}-{repeats[anchor]}" if repeats[anchor] else anchor)
        repeats[anchor] += 1
    return found
