"""moco ops"""

from __future__ import annotations

import json

from moco_py.cli.arguments import Arguments, Parser
from moco_py.cli.shared_flags import add_json_flag, add_plugin_flag
from moco_py.lowering.supported_ops import supported_ops


def parser() -> Parser:
    about = "Lists the TensorFlow ops that moco converts."
    parser = Parser("ops", about=about, examples=("moco ops", "moco ops --json"))
    add_json_flag(parser)
    add_plugin_flag(parser.add_argument_group("adding ops of your own"))
    return parser


def main(arguments: Arguments) -> int:
    names = sorted(supported_ops())
    print(json.dumps(names, indent=2) if arguments.json else "\n".join(names))
    return 0
