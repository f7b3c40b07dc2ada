"""Keeps what one test registers from reaching the next."""

import contextlib
import sys
from unittest import mock

from canonical.passes import precision
from canonical.rewrite import knobs
from moco_py.lowering import table
from moco_py.reader import registry


@contextlib.contextmanager
def temporary_plugins():
    # Our own entries load lazily, and only once. They must be there before the tables are saved.
    for load in knobs.KNOB_LOADERS:
        load()
    tables = (table.CANONICALIZERS, table.VARIANTS, knobs.KNOBS, knobs._BY_SPELLING)
    with contextlib.ExitStack() as stack:
        stack.callback(registry.signature_of.cache_clear)
        for one in (*tables, registry.CUSTOM_SIGNATURES, precision.RULES):
            stack.enter_context(mock.patch.dict(one))
        stack.enter_context(mock.patch.object(sys, "path", list(sys.path)))
        yield
