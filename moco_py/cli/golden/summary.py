"""What `moco golden check` prints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from moco_py.verification.golden.records import Check

MAX_NAMED_WEIGHTS = 10


class _Model(NamedTuple):
    path: Path
    # By format.
    checks: Mapping[str, Check]
    results_only: bool

    @property
    def matches(self) -> bool:
        return all(check.passes(self.results_only) for check in self.checks.values())


class Summary:
    def __init__(self, orphans: Sequence[Path]) -> None:
        self._orphans = orphans
        self._models: list[_Model] = []

    def add(self, path: Path, checks: Mapping[str, Check], results_only: bool) -> None:
        self._models.append(_Model(path, checks, results_only))

    @property
    def matches(self) -> bool:
        return not self._orphans and all(model.matches for model in self._models)

    def to_json(self) -> dict[str, Any]:
        models = [
            {
                "path": str(model.path),
                "matches": model.matches,
                "formats": {
                    name: x.to_json(model.results_only) for name, x in model.checks.items()
                },
            }
            for model in self._models
        ]
        return {"matches": self.matches, "models": models, "orphans": list(map(str, self._orphans))}

    def lines(self) -> Iterator[str]:
        for model in self._models:
            for format, check in model.checks.items():
                if heading := _heading(check, model.results_only):
                    yield f"{model.path} as {format}: {heading}"
                    yield from (f"  {line}" for line in _details(check, model.results_only))
        yield from (f"{path}: its model is gone" for path in self._orphans)
        yield f"{sum(model.matches for model in self._models)} of {len(self._models)} match"


def _heading(check: Check, results_only: bool) -> str | None:
    if check.error:
        return "it cannot be compared"
    if check.changed_outputs:
        return "the results and the structure changed" if check.diff else "the results changed"
    if check.diff and check.outputs:
        return "only the structure changed"
    if check.diff:
        return "the structure changed, and no results are recorded"
    if check.changed_weights and check.outputs:
        return "the weights changed, but not the results on the recorded inputs"
    if check.changed_weights:
        return "the weights changed, and no results are recorded"
    if results_only and not check.outputs:
        return "no results are recorded, since it has random or custom ops"
    return None


def _details(check: Check, results_only: bool) -> Iterator[str]:
    yield from (check.error or "").splitlines()
    for name, found in check.changed_outputs.items():
        yield f"output '{name}' changed: {found.text}"
    if names := check.changed_weights:
        rest = len(names) - MAX_NAMED_WEIGHTS
        listed = ", ".join(names[:MAX_NAMED_WEIGHTS]) + (f" and {rest} more" if rest > 0 else "")
        yield f"changed weights, as the .golden.txt file calls them: {listed}"
    if not results_only:
        yield from check.diff
