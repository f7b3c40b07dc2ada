"""Parses a command line with argparse. The knobs that it names are absl flags."""

from __future__ import annotations

import argparse
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from canonical.errors import UsageError, suggestion
from canonical.rewrite.knobs import Knob, all_knobs, find_knob, read_switch
from moco_py import plugins
from moco_py.cli.flag_files import with_flag_files


class Arguments(argparse.Namespace):
    """An attribute for each flag, one for each word of the usage, such as MODEL, and these."""

    knobs: dict[str, Any]
    # The command line, with each flag file's flags in its place.
    words: list[str]
    flag_files: list[Path]

    def side_files(self) -> list[Path]:
        """Every file that a flag makes the command read."""
        named = [getattr(self, flag, None) for flag in ("info", "customop", "feeds", "calibrate")]
        named += getattr(self, "plugin", ())
        return [*self.flag_files, *map(Path, filter(None, named))]


class Parser(argparse.ArgumentParser):
    """Takes flags as absl spells them too: `-flag`, `--some-flag` and `--switch=false`."""

    def __init__(
        self,
        command: str,
        words: str = "",
        takes_knobs: bool = False,
        *,
        about: str | None = None,
        examples: Sequence[str] = (),
    ) -> None:
        """`about` is shown with its own line breaks. Each example is a command line."""
        super().__init__(
            usage=" ".join(filter(None, ["moco", command, words, "[FLAGS]"])),
            description=about,
            epilog="\n  ".join(["examples:", *examples]),
            # Asking the terminal for its width would import shutil on every run.
            formatter_class=functools.partial(
                argparse.RawDescriptionHelpFormatter, width=100, max_help_position=28
            ),
            add_help=False,
            allow_abbrev=False,
        )
        self._takes_knobs = takes_knobs
        self._examples = examples
        for word in words.split():
            self.add_argument(word, help=argparse.SUPPRESS)
        about = "Reads more flags from a file, one on each line."
        self.add_argument_group("general").add_argument("--flagfile", metavar="FILE", help=about)

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, hint=f"usage: {self.usage}")

    def parse(self, argv: Sequence[str]) -> Arguments:
        arguments = Arguments(knobs={}, flag_files=[])
        arguments.words = words = list(with_flag_files(argv, arguments.flag_files))
        if self._action("plugin"):
            _load_plugins(words)  # First, since a plug-in brings its knob.
        self._refuse_unknown(words)
        knobs: dict[str, Knob] = {}
        respelled = []
        for word, following in zip(words, [*words[1:], ""], strict=False):
            respelled.append(self._respelled(word, following, knobs) if word[:1] == "-" else word)
        values = self._add_knobs(list(knobs.values())) if knobs else {}
        _, left_over = self.parse_known_args(respelled, arguments)
        if left_over:
            # Most often a file's flag is missing, or a list has spaces. An example shows both.
            hints = [f"usage: {self.usage}", *(f"as in: {line}" for line in self._examples[-1:])]
            message = f"unrecognized arguments: {' '.join(left_over)}"
            raise UsageError(message, hint="\nhint: ".join(hints))
        arguments.knobs = {knob.name: values[flag].value for flag, knob in knobs.items()}
        return arguments

    def _action(self, name: str) -> argparse.Action | None:
        actions = self._option_string_actions
        return actions.get(f"--{name.replace('-', '_')}") or actions.get(f"-{name}")

    def _knob(self, name: str) -> tuple[Knob | None, bool]:
        """The knob that a flag names, and whether it is negated."""
        if not self._takes_knobs:
            return None, False
        negated = find_knob(name[2:]) if name.startswith("no") else None
        return negated or find_knob(name), negated is not None

    def _respelled(self, word: str, following: str, knobs: dict[str, Knob]) -> str:
        """The flag in the one spelling that argparse knows. A knob is added to `knobs`."""
        name, equals, value = word.lstrip("-").partition("=")
        if value == "--":  # argparse would drop it, and leave the flag without a value.
            self.error(f"--{name} cannot be '--'")
        if action := self._action(name):
            if action.const is True and equals:
                return _switch(action.dest, value)
            if action.nargs == "?" and not equals and os.path.exists(following):
                return f"--{action.dest}={action.const}"  # That word is the model, not its value.
            return f"{action.option_strings[-1]}{equals}{value}"

        knob, is_negated = self._knob(name)
        assert knob is not None
        knobs[knob.flag] = knob
        if is_negated and equals:
            hint = f"write --no{knob.flag} alone, or --{knob.flag}=VALUE"
            raise UsageError(f"--no{knob.flag} takes no value", hint=hint)
        if is_negated:
            return f"--{knob.flag}=" if knob.parse else f"--no{knob.flag}"
        if equals and not knob.parse:
            return _switch(knob.flag, {"t": "1", "f": "0"}.get(value.lower(), value))
        return f"--{knob.flag}{equals}{value}"

    def _add_knobs(self, knobs: Sequence[Knob]) -> Any:
        """absl takes as long to import as a small model to convert, so only a knob loads it."""
        from absl import flags
        from absl.flags import argparse_flags

        values = flags.FlagValues()
        for knob in knobs:
            define = flags.DEFINE_string if knob.parse else flags.DEFINE_boolean
            define(knob.flag, None, knob.help, flag_values=values)
        parent = argparse_flags.ArgumentParser(inherited_absl_flags=values, add_help=False)
        self._add_container_actions(parent)
        return values

    def _refuse_unknown(self, words: Sequence[str]) -> None:
        names = [word.lstrip("-").partition("=")[0] for word in words if word[:1] == "-"]
        unknown = [name for name in names if not self._action(name) and not self._knob(name)[0]]
        if unknown:
            from moco_py.cli.foreign_flags import foreign_flags_error

            foreign = foreign_flags_error(unknown) if self._action("inputs") else None
            raise foreign or self._unknown(unknown[0])

    def _unknown(self, name: str) -> UsageError:
        known = list(self._option_string_actions)
        for knob in all_knobs() if self._takes_knobs else ():
            known += [f"--{knob.flag}", f"--no{knob.flag}"]
        kind = "flag or knob" if self._takes_knobs else "flag"
        hint = suggestion(f"--{name}", known) or f"usage: {self.usage}"
        if len(name.split()) > 1:
            hint = "write one flag on each line of a flag file, and = before its value"
        return UsageError(f"unknown {kind} '--{name}'", hint=hint)


def add_switch(group: Any, name: str, help: str, *short: str) -> None:
    """`--name`, and `--noname` to undo it."""
    group.add_argument(*short, f"--{name}", action="store_true", help=help)
    group.add_argument(f"--no{name}", action="store_false", dest=name, help=argparse.SUPPRESS)


def _switch(name: str, value: str) -> str:
    return f"--{name}" if read_switch(f"--{name}", value) else f"--no{name}"


def _load_plugins(words: Sequence[str]) -> None:
    plugins.load_installed()
    for word, following in zip(words, [*words[1:], None], strict=False):
        name, equals, value = word.partition("=")
        if name in ("--plugin", "-plugin") and (path := value if equals else following):
            plugins.load_file(path)
