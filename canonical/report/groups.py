"""Puts the nodes of a picture in groups, by their name scopes.

The members of a group come each after those that it reads, so the page can draw every edge
downwards, whichever groups are closed.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

# A group with more members is cut into runs, which open one at a time.
MAX_MEMBERS = 500
# A smaller scope is not worth a box.
MIN_MEMBERS = 3
# Nor is one that holds more than this share of the nodes around it, as "model" does.
MAX_SHARE = 0.6
MAX_SCOPE_DEPTH = 12

# A node's number, or a group: its kind, label and members.
Member: TypeAlias = int | dict[str, Any]


class Item(NamedTuple):
    """A node, or a loop or conditional with all that it holds."""

    member: Member
    numbers: range
    reads: Collection[int]
    path: Sequence[str]


def scope_path(name: str) -> list[str]:
    # TensorFlow puts this before the names of the arguments and results of a call that it inlines.
    return name.removeprefix("Func/").split("/")[:-1][:MAX_SCOPE_DEPTH]


def grouped(items: list[Item], depth: int = 0) -> list[Member]:
    """`items` are in topological order, and agree on the first `depth` parts of their paths."""
    members: list[Member] = []
    total = sum(len(item.numbers) for item in items)
    for scope in _scopes(items, depth):
        if len(scope) == 1:
            members.append(scope[0].member)
            continue
        inner = grouped(scope, depth + 1)
        is_nearly_all = sum(len(item.numbers) for item in scope) > MAX_SHARE * total
        if len(scope) < MIN_MEMBERS or len(inner) == 1 or is_nearly_all:
            members += inner
        else:
            members.append({"kind": "scope", "label": scope[0].path[depth], "members": inner})
    return _in_runs(members)


def _scopes(items: list[Item], depth: int) -> list[list[Item]]:
    """The items by the part of their path at `depth`, each scope after those that it reads.

    Where two scopes read each other, one is split.
    """
    keys = [item.path[depth] if depth < len(item.path) else n for n, item in enumerate(items)]
    place_of = {number: n for n, item in enumerate(items) for number in item.numbers}
    sources = [{place_of.get(x, n) for x in item.reads} - {n} for n, item in enumerate(items)]
    unplaced: dict[str | int, list[int]] = defaultdict(list)
    readers: dict[int, list[int]] = defaultdict(list)
    # For each scope, how many of its edges come from unplaced items of other scopes.
    awaited: Counter[str | int] = Counter()
    for n, key in enumerate(keys):
        unplaced[key].append(n)
        for source in sources[n]:
            if keys[source] != key:
                readers[source].append(n)
                awaited[key] += 1

    ready = sorted(places[-1] for key, places in unplaced.items() if not awaited[key])
    placed: set[int] = set()
    earliest = (n for n in range(len(items)) if n not in placed)
    scopes = []
    while len(placed) < len(items):
        key = keys[heapq.heappop(ready) if ready else next(earliest)]
        taken = []
        for n in unplaced[key]:
            if sources[n] <= placed:
                placed.add(n)
                taken.append(n)
        unplaced[key] = [n for n in unplaced[key] if n not in placed]
        scopes.append([items[n] for n in taken])
        for reader in itertools.chain.from_iterable(readers[n] for n in taken):
            awaited[keys[reader]] -= 1
            if not awaited[keys[reader]]:
                heapq.heappush(ready, unplaced[keys[reader]][-1])
    return scopes


def _in_runs(members: list[Member]) -> list[Member]:
    while len(members) > MAX_MEMBERS:
        length = min(MAX_MEMBERS, math.ceil(math.sqrt(len(members))))
        runs = [members[start : start + length] for start in range(0, len(members), length)]
        members = [{"kind": "run", "members": run} if run[1:] else run[0] for run in runs]
    return members
