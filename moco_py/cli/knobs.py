"""moco knobs"""

from __future__ import annotations

import json
from typing import Any

from canonical.rewrite.knobs import Knob, Knobs, all_knobs
from canonical.rewrite.passes import Pass
from canonical.targets import TARGETS
from moco_py.cli.arguments import Arguments, Parser
from moco_py.cli.shared_flags import add_json_flag, add_plugin_flag
from moco_py.cli.terminal import show_table


def parser() -> Parser:
    about = "Lists the knobs: the switches and settings that `convert` and `golden` take as flags."
    parser = Parser("knobs", about=about, examples=("moco knobs", "moco knobs --json"))
    add_json_flag(parser)
    add_plugin_flag(parser.add_argument_group("adding ops of your own"))
    return parser


def main(arguments: Arguments) -> int:
    ordered = sorted(all_knobs(), key=lambda k: (k.name.startswith("Canonicalize"), k.name))
    entries = [_entry(knob) for knob in ordered]
    if arguments.json:
        print(json.dumps(entries, indent=2))
    else:
        show_table(["knob", "flag", "default", "what it does"], map(_row, entries))
    return 0


def _entry(knob: Knob) -> dict[str, Any]:
    defaults = {target: Knobs(target=target)[knob] for target in TARGETS}
    return {
        "name": knob.name,
        "default": defaults["canon"],
        "help": knob.help,
        "flag": f"--{knob.flag}",
        "aliases": list(knob.aliases),
        "defaults": defaults,
        "takes_value": knob.parse is not None,
        "lossy": isinstance(knob, Pass) and knob.lossy,
    }


def _row(entry: dict[str, Any]) -> list[str]:
    on_for = [target for target, on in entry["defaults"].items() if on]
    default = "on" if len(on_for) == len(TARGETS) else ", ".join(on_for) or "off"
    aliases = f" Also named {', '.join(entry['aliases'])}." if entry["aliases"] else ""
    text = "Lossy. " * entry["lossy"] + entry["help"] + aliases
    return [entry["name"], entry["flag"] + "=VALUE" * entry["takes_value"], default, text]
