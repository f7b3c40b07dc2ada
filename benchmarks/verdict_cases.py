"""The models on which verify's verdicts are measured, with the inputs that their authors gave."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from canonical.ir import TensorType
from moco_py.cli.convert import parser
from moco_py.cli.shared_flags import model_arguments

Feeds = dict[str, np.ndarray]

# Floats are drawn at each of these multiples of their usual range, and so many times at each.
SCALES, DRAWS = (1, 0.2, 4), 4


class Case(NamedTuple):
    name: str
    model: Path
    # For moco_py.convert.
    arguments: dict[str, Any]
    # Real ones, if the case has any.
    feeds: Feeds
    # The least and the largest value of an input, where the case says them.
    ranges: dict[str, list[float]]


def find_cases(folder: Path, fixes_shapes: bool) -> Iterator[Case]:
    """Each frozen graph, as the case.json beside it describes it, or else its NAME.flags."""
    for model in sorted([*folder.rglob("*.pb"), *folder.rglob("*.pbtxt")]):
        if (spec := model.with_name("case.json")).exists():
            yield _described(model, json.loads(spec.read_text("utf-8-sig")), fixes_shapes)
            continue
        flags = model.with_suffix(".flags")
        parsed = parser().parse([str(model), *[f"--flagfile={flags}"] * flags.exists()])
        stored = _arrays(Path(f"{model}.golden.npz"))
        feeds = {key[6:]: x for key, x in stored.items() if key.startswith("input ")}
        arguments = model_arguments(parsed) | {"knobs": parsed.knobs}
        yield Case(f"{model.parent.name}/{model.stem}", model, arguments, feeds, {})


def _described(model: Path, spec: dict[str, Any], fixes_shapes: bool) -> Case:
    inputs, stored = spec["inputs"], _arrays(model.with_name("answer.npz"))
    shapes = {name: feed["shape"] for name, feed in inputs.items()}
    arguments = {"outputs": spec["outputs"], "fix": spec.get("fix")}
    arguments["inputs"] = (shapes if fixes_shapes else list(shapes)) or None
    feeds = {name: stored[f"in{n}"] for n, name in enumerate(inputs) if stored}
    ranges = {name: feed["range"] for name, feed in inputs.items() if feed.get("range")}
    return Case(f"{model.parent.parent.name}/{model.parent.name}", model, arguments, feeds, ranges)


def _arrays(path: Path) -> Feeds:
    return dict(np.load(path)) if path.exists() else {}


def witnesses(case: Case, types: dict[str, TensorType], rng: np.random.Generator) -> list[Feeds]:
    """The inputs that decide whether a mutant counts. They owe nothing to verify's own draws."""
    given = {name.removesuffix(":0"): feed for name, feed in case.feeds.items()}
    real = {}
    for name, type in types.items():
        shape = [size if isinstance(size, int) else 8 for size in type.shape]
        usual = np.full(shape, b"a" if type.dtype.hasobject else 1, type.dtype)
        feed = given.get(name.removesuffix(":0"), usual)
        real[name] = (feed.astype("S") if feed.dtype.kind == "U" else feed).astype(type.dtype)
    return [real] + [
        {name: _like(x, case.ranges.get(name), scale, rng) for name, x in real.items()}
        for scale in SCALES
        for _ in range(DRAWS)
    ]


def _like(x: np.ndarray, span: list[float] | None, scale: float, rng: np.random.Generator) -> Any:
    if x.dtype.hasobject or not x.size:
        return x
    if x.dtype.kind == "b":
        return np.asarray(rng.random(x.shape) < 0.5)
    if x.dtype.kind != "f":
        low, high = span or (min(x.min(), 0), x.max())
        return np.asarray(rng.integers(int(low), int(high), x.shape, endpoint=True), x.dtype)
    low, high = span or ((x.min(), x.max()) if x.min() < x.max() else (-1, 1))
    return np.asarray(rng.uniform(low, high, x.shape) * scale, x.dtype)
