"""The `moco` command. Each subcommand is a module with `parser` and `main`."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence

from canonical.errors import Error, UsageError, suggestion
from canonical.ir.mapping import REWRITTEN_HINT
from moco_py.cli.signals import Stopped
from moco_py.cli.terminal import say

COMMANDS = {
    "convert": "convert a TensorFlow model to ONNX, TFLite, Circle or canonical form",
    "inspect": "show the inputs, outputs and ops of a model or a converted file",
    "run": "run a converted file in its runtime",
    "verify": "compare a converted file with TensorFlow, and find what is at fault",
    "golden": "record what a folder of models converts to, or check that it still does",
    "knobs": "list the switches that steer a conversion",
    "ops": "list the TensorFlow ops that convert",
}
DONE, FAILED, MISUSED, OUR_BUG, INTERRUPTED = 0, 1, 2, 70, 130
# As in a shell, the signal's number is added to this.
SIGNALLED = 128


def main(argv: Sequence[str]) -> int:
    try:
        status = _dispatch(list(argv))
        sys.stdout.flush()
        return status
    except Error as error:
        say(f"error: {error}")
        return MISUSED if isinstance(error, UsageError) else FAILED
    except MemoryError:
        say("error: out of memory\nhint: give smaller input sizes, or use a larger machine")
        return FAILED
    except Stopped as stop:
        if not stop.by_a_writer:
            return SIGNALLED + stop.number
        say(f"error: the model is being rewritten while in use\nhint: {REWRITTEN_HINT}")
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        # Files are reported where they are opened, so this is the standard output.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            say(f"error: {error}")
        return FAILED
    except Exception:
        import traceback

        say(f"{traceback.format_exc()}error: this is a bug in moco; please report it")
        return OUR_BUG


def _dispatch(argv: list[str]) -> int:
    name, *arguments = argv or [""]
    if name == "--version":
        from importlib.metadata import version

        print(f"moco {version('moco-tf')}")
        return DONE
    if name == "help" and arguments:
        name, arguments = arguments[0], ["--help"]
    if name in ("", "help", "-h", "--help"):
        rows = "".join(f"  {command:9}{summary}\n" for command, summary in COMMANDS.items())
        usage = f"usage: moco COMMAND [ARGUMENTS]\n\n{rows}\n`moco COMMAND --help` says more."
        print(usage, file=sys.stdout if name else sys.stderr)
        return DONE if name else MISUSED
    if name not in COMMANDS:
        hint = suggestion(name, COMMANDS) or f"the commands are {', '.join(COMMANDS)}"
        raise UsageError(f"unknown command '{name}'", hint=hint)
    command = importlib.import_module(f"{__name__}.{name}")
    if "--help" in arguments or "-h" in arguments:
        print(command.parser().format_help(), end="")
        return DONE
    return int(command.main(command.parser().parse(arguments)))
