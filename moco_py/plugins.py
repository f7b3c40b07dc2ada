"""Users' own canonicalizers, from a file, an installed package or the program that calls us."""

from __future__ import annotations

import functools
import os
import sys
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from canonical import Builder, Error, UnsupportedError, UsageError, Value
from canonical.rewrite.knobs import Knob, find_knob
from moco_py.lowering.supported_ops import IMPORTED_OPS, VIRTUAL_OPS
from moco_py.lowering.table import CANONICALIZERS, VARIANTS, Canonicalizer, all_canonicalizers
from moco_py.lowering.tf_op import BlockedError, TFOp
from moco_py.reader.attributes import RESULT_NAMES
from moco_py.reader.registry import CUSTOM_SIGNATURES, forget_custom_op

ENTRY_POINT_GROUP = "moco_py.plugins"
# A plug-in that calls sys.exit must not end the conversion as if it had succeeded.
_FAULTS = (Exception, SystemExit)
# The files and entry points that have been run.
LOADED: list[str] = []

Plugin = TypeVar("Plugin", bound=Callable[[Builder, TFOp], Any])


def canonicalizer(
    *ops: str, ignores: Collection[str] = (), replace: bool = False
) -> Callable[[Plugin], Plugin]:
    """Makes a function `(b, op)` convert these TensorFlow ops.

    `ignores` lists the attributes that cannot change a result. An op of TensorFlow's that
    converts already is taken over only with `replace`.
    """
    if not ops or not all(isinstance(op, str) and op for op in ops):
        raise UsageError("a canonicalizer needs its op's name", hint='write @canonicalizer("Cube")')
    ignored = [ignores] if isinstance(ignores, str) else list(ignores)

    def register(function: Plugin) -> Plugin:
        name = f"{function.__module__}.{getattr(function, '__qualname__', function)}"
        for op in ops:
            _check_is_free(op, name, replace)
        for op in ops:
            knob_name = f"Canonicalize{op.lstrip('_')}"
            knob = find_knob(knob_name) or Knob(knob_name, f"Converts {op}, by a plug-in.")
            build = functools.partial(_build, function)
            CANONICALIZERS[op] = Canonicalizer(build, knob, ignored, plugin=name)
            VARIANTS.pop(op, None)
            forget_custom_op(op)
        return function

    return register


def load_file(path: str | os.PathLike[str]) -> None:
    """Runs a Python file once, so that its canonicalizers register."""
    file = os.path.realpath(path)
    name = f"<plug-in {file}>"
    if name in sys.modules:
        return
    try:
        source = Path(path).read_bytes()
    except OSError as error:
        raise Error(f"cannot read the plug-in '{path}': {error.strerror}") from error
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = file
    LOADED.append(file)
    sys.path.append(os.path.dirname(file))  # As a script does, it may import its neighbours.
    try:
        exec(compile(source, path, "exec"), vars(module))
    except _FAULTS as error:
        del sys.modules[name]
        raise _failure(os.fspath(path), error) from error


@functools.cache
def load_installed() -> None:
    """Imports the modules that installed packages list as entry points."""
    if not _any_package_names_the_group():
        return
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINT_GROUP):
        LOADED.append(entry.value)
        try:
            entry.load()
        except _FAULTS as error:
            raise _failure(entry.value, error) from error


def _any_package_names_the_group() -> bool:
    """Importing importlib.metadata would add a fifth to the time of a small conversion."""
    for folder in filter(os.path.isdir, sys.path):
        for name in os.listdir(folder):
            listing = f"{folder}/{name}/entry_points.txt"
            if name.endswith("-info") and os.path.isfile(listing):
                with open(listing, "rb") as file:
                    if ENTRY_POINT_GROUP.encode() in file.read():
                        return True
    return False


def _check_is_free(op: str, name: str, replace: bool) -> None:
    if op in IMPORTED_OPS or op in VIRTUAL_OPS:
        raise UsageError(f"{op} is taken apart on import, so it cannot have a canonicalizer")
    present = all_canonicalizers().get(op)
    if op in CUSTOM_SIGNATURES:  # The user may know another build of a custom op than we do.
        return
    # A function that is only defined again, as in a notebook, may take its own place.
    if present is not None and present.plugin != name and not replace:
        owner = present.plugin or "a built-in one"
        raise UsageError(
            f"{op} has a canonicalizer already, {owner}",
            hint=f'to use yours, write @moco_py.canonicalizer("{op}", replace=True)',
        )


def _build(function: Callable[[Builder, TFOp], Any], b: Builder, op: TFOp) -> Sequence[Value]:
    try:
        built = function(b, op)
    except BlockedError:
        raise
    except _FAULTS as error:
        raise _failure(function.__module__, error) from error
    if isinstance(built, Mapping):
        results = list(built.values())
    else:
        results = list(built) if isinstance(built, list | tuple) else [built]
    for result in results:
        if not isinstance(result, Value):
            raise Error(
                f"its plug-in returned {type(result).__name__}, not a value",
                hint="return what the builder gives; b.const makes a value of an array",
            )
        if result.graph.builder is not b:
            hint = "build the results with the builder that the plug-in is given"
            raise Error("its plug-in returned a value of another graph", hint=hint)
    if RESULT_NAMES not in op.node.attrs or isinstance(built, Value):
        return results
    return _by_name(built, op.node.attrs[RESULT_NAMES])


def _by_name(built: Any, names: Sequence[str]) -> list[Value]:
    """Inside a function, TensorFlow refers to a result by its name and not by its position."""
    if not isinstance(built, Mapping) or not built.keys() >= set(names):
        raise UnsupportedError(
            f"lies in a function that reads its results by name: {', '.join(names)}",
            hint="let the plug-in return a dict of all results by name, in TensorFlow's order",
        )
    return [built[name] for name in names]


def _failure(plugin: str, error: BaseException) -> Error:
    """The error as the plug-in's, at its last line that ran."""
    import traceback

    if isinstance(error, SyntaxError):
        place, cause = f"{error.filename}, line {error.lineno}", f"SyntaxError: {error.msg}"
    else:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if not _is_ours(f.filename)]
        own = [frame for frame in frames if frame.filename == frames[0].filename]
        place = f"{own[-1].filename}, line {own[-1].lineno}" if own else plugin
        cause = error.message if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    hint = error.hint if isinstance(error, Error) else "correct the plug-in"
    return Error(f"the plug-in failed at {place}: {cause}", hint=hint)


def _is_ours(filename: str) -> bool:
    """Whether the file is this one or Python's import machinery, which come before a plug-in."""
    return filename == __file__ or "importlib" in filename
