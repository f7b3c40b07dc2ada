"""Mapped files, whose contents change under the weights if someone writes to them."""

from __future__ import annotations

import functools
import mmap
import os
import sys
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, BinaryIO, ClassVar, TypeVar, cast

import numpy as np

from canonical.errors import Error
from canonical.ir.graph import Graph
from canonical.ir.types import Array

REWRITTEN_HINT = "convert it again; to replace a model that is in use, rename a new file over it"

_Function = TypeVar("_Function", bound=Callable[..., Any])


class MappedFile(mmap.mmap):
    """Watches the open file and not its path, since renaming another file over it is harmless."""

    # Reading a truncated map kills the process. A lease makes a writer wait, and sends us SIGIO
    # first, so only a program that handles that signal may turn this on.
    takes_leases: ClassVar[bool] = False
    alive: ClassVar[weakref.WeakSet[MappedFile]] = weakref.WeakSet()

    def __new__(cls, file: BinaryIO) -> MappedFile:
        if cls.takes_leases and sys.platform == "linux":
            import fcntl

            with suppress(OSError):  # Only the owner gets one, and not on every file system.
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        return super().__new__(cls, file.fileno(), 0, access=mmap.ACCESS_READ)

    def __init__(self, file: BinaryIO) -> None:
        self.name = file.name
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self._modified = os.fstat(self._descriptor).st_mtime_ns
        self.alive.add(self)

    def check(self) -> None:
        now = os.fstat(self._descriptor)
        if (now.st_size, now.st_mtime_ns) != (len(self), self._modified):
            raise Error(f"'{self.name}' was rewritten while in use", hint=REWRITTEN_HINT)


def files_behind(views: Iterable[Array | memoryview]) -> set[MappedFile]:
    """The files that any of these is a view of."""
    if not MappedFile.alive:  # Spares a walk over the graph.
        return set()
    return {file for view in views if (file := _file_behind(view)) is not None}


def _file_behind(view: object) -> MappedFile | None:
    while view is not None and not isinstance(view, MappedFile):
        view = view.obj if isinstance(view, memoryview) else getattr(view, "base", None)
    return view


@contextmanager
def unchanged(files: Collection[MappedFile]) -> Iterator[None]:
    """Refuses to start, or to finish, work on files that were rewritten since they were mapped."""

    def check() -> None:
        for file in files:
            file.check()

    check()
    try:
        yield
    except Exception:
        check()  # Bytes that change midway can cause any error.
        raise
    check()


def unchanged_weights(graph: Graph) -> AbstractContextManager[None]:
    return unchanged(files_behind(_weights(graph)))


def reads_weights(function: _Function) -> _Function:
    """Runs a function whose first argument is a graph under `unchanged_weights`."""

    @functools.wraps(function)
    def guarded(graph: Graph, *args: Any, **kwargs: Any) -> Any:
        with unchanged_weights(graph):
            return function(graph, *args, **kwargs)

    return cast(_Function, guarded)


def _weights(graph: Graph) -> Iterator[Array]:
    yield from (state.initial for state in graph.state.values())
    for node in graph.all_nodes():
        for output in node.outputs:
            if output.contents is not None:
                yield output.contents
        if node.op.is_foreign:
            yield from (attr for attr in node.attrs.values() if isinstance(attr, np.ndarray))
