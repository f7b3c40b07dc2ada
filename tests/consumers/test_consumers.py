"""Every operator case and golden model, in each runtime that pip can install.

exceptions/ lists the cases that are not right. `python -m tests.consumers.run --record` writes it.
"""

import pytest

from canonical.targets import target_named
from tests.consumers.run import CONSUMERS_OF, is_installed, outcomes, read_exceptions


@pytest.mark.parametrize("target", CONSUMERS_OF)
def test_no_case_does_worse_than_is_recorded(target):
    installed = list(filter(is_installed, CONSUMERS_OF[target]))
    worse = []
    for consumer, found in outcomes(target, installed).items():
        known = read_exceptions(target, consumer)
        worse += [
            f"{name} in {consumer}: {verdict}: {detail}"
            for name, (verdict, detail) in found.items()
            if verdict not in ("right", known.get(name))
        ]
    assert worse == []
    if installed != CONSUMERS_OF[target]:
        pytest.skip(f"only these are installed: {installed}")


@pytest.mark.parametrize("target", [name for name in CONSUMERS_OF if target_named(name).runtime])
def test_a_tailored_file_is_right_or_refused(target):
    for consumer in CONSUMERS_OF[target]:
        assert set(read_exceptions(target, consumer).values()) <= {"refused"}
