"""TensorFlow's ops on lookup tables, by what they do."""

from __future__ import annotations


def _versions(*ops: str) -> frozenset[str]:
    """The first version of an op takes a reference to a string, and the second a resource."""
    return frozenset(op + version for op in ops for version in ("", "V2"))


def _creators(*kinds: str) -> frozenset[str]:
    return _versions(*kinds) | {f"Anonymous{kind}" for kind in kinds}


# Each gives a table's handle. A static table is filled once, and never changes.
STATIC_TABLES = _creators("HashTable")
DENSE_TABLES = _creators("MutableDenseHashTable")
MUTABLE_TABLES = _creators("MutableHashTable", "MutableHashTableOfTensors") | DENSE_TABLES
TABLES = STATIC_TABLES | MUTABLE_TABLES

# Each of the rest takes the handle first. An import replaces all that a mutable table holds.
IMPORTS = _versions("LookupTableImport")
INSERTS = _versions("LookupTableInsert")
FILE_INITIALIZERS = _versions("InitializeTableFromTextFile")
INITIALIZERS = _versions("InitializeTable") | IMPORTS | FILE_INITIALIZERS
WRITES = INITIALIZERS | INSERTS | {"LookupTableRemoveV2", "InitializeTableFromDataset"}
