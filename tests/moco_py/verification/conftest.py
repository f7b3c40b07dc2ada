import itertools

import pytest

import moco_py
from tests.support.command import succeeds
from tests.support.harness import trace


@pytest.fixture
def converted(write):
    """Gives a traced model's path, and that of a file made from it or from `file_of`."""
    numbers = itertools.count()

    def converted(build, *feeds, file_of=None, suffix="onnx", flags=()):
        model = source = write(f"m{next(numbers)}.pb", trace(build, *feeds).data)
        if file_of:
            source = write(f"m{next(numbers)}.pb", trace(file_of, *feeds).data)
        succeeds("convert", source, "-o", file := source.with_suffix(f".{suffix}"), *flags)
        return model, file

    return converted


@pytest.fixture
def verdict_on(converted):
    return lambda *arguments, **options: moco_py.verify(*converted(*arguments, **options))
