"""Knobs: named switches, and a few settings, that steer one conversion."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from canonical.errors import UsageError, suggestion
from canonical.targets import Target, target_named

# Those that have been defined so far. `all_knobs` imports the others.
KNOBS: dict[str, Knob] = {}
_BY_SPELLING: dict[str, Knob] = {}
# Functions that import the modules with further knobs. They are called only for an unknown name.
KNOB_LOADERS: list[Callable[[], object]] = []


class Knob:
    """A switch; or, given `parse`, a setting that is off until it has a value.

    `default` is the same for all targets, or a function that says it of each. `follows`
    names a knob that turns this one on, and `needs` one without which it defaults to off.
    """

    def __init__(
        self,
        name: str,
        help: str,
        *,
        default: bool | Callable[[Target], bool] = True,
        parse: Callable[[str], Any] | None = None,
        aliases: Sequence[str] = (),
        follows: Knob | None = None,
        needs: Knob | None = None,
    ) -> None:
        self.name = name
        self.help = help
        self.default = default
        self.parse = parse
        self.aliases = aliases
        self.follows = follows
        self.needs = needs
        KNOBS[name] = self
        for spelling in (name, *aliases):
            assert _BY_SPELLING.setdefault(_folded(spelling), self) is self, spelling

    @property
    def flag(self) -> str:
        """FusePad gives fuse_pad, FusePRelu fuse_prelu, and …Conv2D …conv2d."""
        after_lower_case = r"(?<=[a-z])(?=[A-Z])"
        after_acronym = r"(?<=[A-Z0-9])(?=[A-Z][a-z])(?<![a-z]P)"
        return re.sub(f"{after_lower_case}|{after_acronym}", "_", self.name).lower()

    def read(self, value: Any) -> Any:
        """The knob's value, from Python or from text."""
        if self.parse is None:
            return read_switch(self.name, value)
        if value is None or value is False or str(value) == "":
            return None
        try:
            return self.parse(str(value))
        except ValueError as error:
            raise UsageError(f"{self.name} cannot be '{value}': {error}") from error


def find_knob(spelling: str) -> Knob | None:
    """The knob with this name, alias or flag."""
    for load in KNOB_LOADERS:
        if _folded(spelling) not in _BY_SPELLING:
            load()
    return _BY_SPELLING.get(_folded(spelling))


def knob_named(name: str) -> Knob:
    """A knob that exists, though its module may not have been imported yet."""
    knob = KNOBS.get(name) or find_knob(name)
    assert knob is not None, name
    return knob


def all_knobs() -> list[Knob]:
    for load in KNOB_LOADERS:
        load()
    return list(KNOBS.values())


def knob_names() -> Iterable[str]:
    return (name for knob in all_knobs() for name in (knob.name, *knob.aliases))


class Knobs:
    """The value of every knob for one target. `knobs[knob]` is falsy where it is off."""

    def __init__(self, values: Mapping[str, Any] | None = None, target: str = "canon") -> None:
        self.target = target
        self.target_record = target_named(target)
        self.given: dict[Knob, Any] = {}
        # The same by name, in a form that JSON holds and that `update` takes again.
        self.written: dict[str, bool | str] = {}
        self.update(values or {})

    def update(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            knob = find_knob(name)
            if knob is None:
                raise UsageError(f"unknown knob '{name}'", hint=suggestion(name, knob_names()))
            self.given[knob] = knob.read(value)
            is_setting = knob.parse and self.given[knob] is not None
            self.written[knob.name] = str(value) if is_setting else bool(self.given[knob])

    def __getitem__(self, knob: Knob) -> Any:
        if knob in self.given:
            return self.given[knob]
        if knob.parse is not None:
            return None
        if knob.follows is not None and self[knob.follows]:
            return True
        if knob.needs is not None and not self[knob.needs]:
            return False
        return knob.default(self.target_record) if callable(knob.default) else knob.default

    def is_on(self, name: str) -> bool:
        """Lets one pass ask about another without importing it."""
        return bool(self[knob_named(name)])

    def departures(self) -> dict[str, bool | str]:
        """The knobs that differ from their defaults: enough to convert the same way again."""
        kept, others = {}, Knobs(target=self.target)
        for knob in self.given:
            others.given = dict(self.given)
            del others.given[knob]
            if (others[knob] or None) != (self[knob] or None):
                kept[knob.name] = self.written[knob.name]
        return kept


def _folded(spelling: str) -> str:
    return spelling.replace("_", "").replace("-", "").lower()


def read_switch(name: str, value: Any) -> bool:
    text = str(value).strip().lower()
    if text in ("true", "false"):
        return text == "true"
    if not re.fullmatch(r"[+-]?\d+", text):
        raise UsageError(f"{name} cannot be '{value}'", hint="use 0 or 1, false or true")
    return int(text) != 0


Optimize = Knob("Optimize", "When off, only the passes that are named run.")
