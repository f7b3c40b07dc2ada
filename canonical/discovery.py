"""Finds the modules of a package, so that adding one needs no line elsewhere."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterable


def module_names(folders: Iterable[str]) -> list[str]:
    """The modules and subpackages, in alphabetical order."""
    names = (entry.removesuffix(".py") for folder in folders for entry in os.listdir(folder))
    return sorted(name for name in names if name.isidentifier() and not name.startswith("_"))


def import_modules(package: str, folders: Iterable[str]) -> None:
    for name in module_names(folders):
        importlib.import_module(f"{package}.{name}")
