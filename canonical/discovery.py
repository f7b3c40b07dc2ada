"""Finds the modules of a package, so that adding one needs no line elsewhere."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterable


def import_modules(package: str, folders: Iterable[str]) -> None:
    """Imports every module and subpackage, in the order of their names."""
    for folder in folders:
        for entry in sorted(os.listdir(folder)):
            name = entry.removesuffix(".py")
            if name.isidentifier() and not name.startswith("_"):
                importlib.import_module(f"{package}.{name}")
