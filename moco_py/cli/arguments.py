"""Command lines, parsed by absl into values of their own, with no global flags."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

from canonical.errors import Error, UsageError, suggestion
from canonical.rewrite.knobs import KNOBS, all_knobs, find_knob
from moco_py.reader.model import read_text

_DEFINERS = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_boolean,
    list: flags.DEFINE_multi_string,
}


class Arguments(NamedTuple):
    words: list[str]
    flags: dict[str, Any]
    knobs: dict[str, Any]
    # The flags and knobs as they were typed.
    typed: list[str]

    def path(self, flag: str) -> Path | None:
        return None if self.flags[flag] is None else Path(self.flags[flag])


class Option(NamedTuple):
    name: str
    help: str
    kind: type = str
    short: str | None = None
    # What the flag means without a value, if it may stand so.
    bare: str | None = None


class Parser:
    def __init__(
        self, command: str, words: Sequence[str], *options: Option, takes_knobs: bool = False
    ) -> None:
        self._usage = " ".join(["usage: moco", command, *words, "[FLAGS]"])
        self._words = words
        self._options = {option.name: option for option in options}
        self._takes_knobs = takes_knobs

    def help(self) -> str:
        rows = [
            (f"-{o.short}, --{o.name}" if o.short else f"--{o.name}", o.help)
            for o in self._options.values()
        ]
        if self._takes_knobs:
            rows.append(("--[no]KNOB", "any knob that `moco knobs` lists, such as --nofuse_pad"))
        rows.append(("--flagfile", "a file with one flag on each line"))
        return "\n".join([self._usage, "", *(f"  {flag:20}{text}" for flag, text in rows)])

    def parse(self, argv: Sequence[str]) -> Arguments:
        values = flags.FlagValues()
        for option in self._options.values():
            definer = _DEFINERS[option.kind]
            definer(option.name, None, option.help, flag_values=values, short_name=option.short)
        tokens = list(_with_flag_files(argv, ()))
        tokens = [self._settled(tokens[i : i + 2], values) for i in range(len(tokens))]
        try:
            words = values(["moco", *tokens])[1:]
        except flags.UnrecognizedFlagError as error:
            raise self._unknown(error.flagname) from error
        except flags.Error as error:
            raise UsageError(str(error), hint=self._usage) from error
        if len(words) != len(self._words):
            missing, surplus = self._words[len(words) :], words[len(self._words) :]
            message = (
                f"{missing[0]} is missing" if missing else f"'{surplus[0]}' is one word too many"
            )
            raise UsageError(message, hint=self._usage)
        knobs = {
            knob.name: values[knob.flag].value for knob in KNOBS.values() if knob.flag in values
        }
        typed = [token for token in tokens if token not in words]
        return Arguments(words, {name: values[name].value for name in self._options}, knobs, typed)

    def _settled(self, tokens: Sequence[str], values: Any) -> str:
        """The first token in its plain spelling. Knobs become flags as they are met."""
        token, following = tokens[0], tokens[1] if len(tokens) > 1 else "-"
        if not token.startswith("--"):
            return token
        spelling, equals, value = token[2:].partition("=")
        if option := self._options.get(spelling.replace("-", "_")):
            alone = not equals and (following.startswith("-") or Path(following).exists())
            if option.bare is not None and alone:
                equals, value = "=", option.bare
            return f"--{option.name}{equals}{value}"
        for negation in ("", "no") if self._takes_knobs else ():
            if spelling.startswith(negation) and (knob := find_knob(spelling[len(negation) :])):
                if knob.flag not in values:
                    _DEFINERS[str if knob.parse else bool](knob.flag, None, "", flag_values=values)
                if negation and knob.parse:
                    return f"--{knob.flag}="
                return f"--{negation}{knob.flag}{equals}{value}"
        return token

    def _unknown(self, name: str) -> UsageError:
        known = [f"--{option}" for option in self._options]
        for knob in all_knobs() if self._takes_knobs else ():
            known += [f"--{knob.flag}", f"--no{knob.flag}"]
        kind = "flag or knob" if self._takes_knobs else "flag"
        return UsageError(
            f"unknown {kind} '--{name}'", hint=suggestion(f"--{name}", known) or self._usage
        )


def _with_flag_files(argv: Sequence[str], open_files: tuple[Path, ...]) -> Iterator[str]:
    """absl's own reader trips over a byte-order mark and indented comments."""
    tokens = iter(argv)
    for token in tokens:
        name, equals, value = token.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            yield token
            continue
        path = Path(value if equals else next(tokens, ""))
        if path.resolve() in open_files:
            raise UsageError(f"the flag file '{path}' includes itself")
        try:
            lines = [line.strip() for line in read_text(path).splitlines()]
        except Error as error:
            raise UsageError(error.message) from error
        listed = [_unquoted(line) for line in lines if line and not line.startswith(("#", "//"))]
        yield from _with_flag_files(listed, (*open_files, path.resolve()))


def _unquoted(line: str) -> str:
    """A flag copied from a shell keeps the quotes that the shell would have removed."""
    name, equals, value = line.partition("=")
    quoted = len(value) > 1 and value[0] == value[-1] in "'\""
    return f"{name}={value[1:-1]}" if equals and quoted else line


MODEL_OPTIONS = (
    Option("inputs", "the inputs and their sizes, as in 'x:0[1,?,3],y'; detected if not given"),
    Option("outputs", "the outputs, as in a:0,b; detected if not given"),
    Option("fix", "NAME=JSON makes a tensor constant, as in is_training=false; repeatable", list),
    Option("info", "a signature file of ONE's, in place of --inputs and --outputs"),
    Option("customop", "a file that declares the results of custom ops"),
    Option("signature", "which signature of a SavedModel"),
)


def model_arguments(arguments: Arguments) -> dict[str, Any]:
    """The flags of MODEL_OPTIONS, as `moco_py.convert` takes them."""
    given = {option.name: arguments.flags[option.name] for option in MODEL_OPTIONS}
    return given | {"fix": dict(map(_fixed, given["fix"] or ()))}


def _fixed(assignment: str) -> tuple[str, Any]:
    name, _, value = assignment.partition("=")
    try:
        return name.strip(), json.loads(value.replace("True", "true").replace("False", "false"))
    except (RecursionError, ValueError) as error:
        hint = "write --fix=NAME=JSON, as in is_training=false, keep_prob=1.0 or size=[2,3]"
        raise UsageError(f"cannot read --fix={assignment:.80}", hint=hint) from error


VERIFY_OPTIONS = (
    Option("feeds", "an .npz file of inputs to verify with, in place of random ones"),
    Option("tolerance", "the error allowed, as a share of an output's largest value", float),
    Option("seed", "for the random inputs", int),
)


def verify_arguments(arguments: Arguments) -> dict[str, Any]:
    """The flags of VERIFY_OPTIONS, and the signature, as `moco_py.verify` takes them."""
    from moco_py.arrays import read_arrays

    feeds = arguments.path("feeds")
    given = {name: arguments.flags[name] for name in ("tolerance", "signature")}
    return given | {
        "feeds": feeds and read_arrays(feeds),
        "seed": abs(arguments.flags["seed"] or 0),
    }
