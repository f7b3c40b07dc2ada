"""moco verify"""

from __future__ import annotations

from moco_py.cli.arguments import Arguments, Parser
from moco_py.cli.shared_flags import add_source_flags, add_verify_flags, verify_arguments
from moco_py.cli.terminal import progress_display, show
from moco_py.verification.verdict import verify


def parser() -> Parser:
    parser = Parser("verify", "MODEL CONVERTED")
    add_source_flags(parser)
    about = "run the file in onnxruntime, opencv, openvino or micro; by default in the file's own"
    add_verify_flags(parser).add_argument("--runtime", metavar="NAME", help=about)
    return parser


def main(arguments: Arguments) -> int:
    with progress_display() as progress:
        verdict = verify(
            arguments.MODEL,
            arguments.CONVERTED,
            **verify_arguments(arguments),
            runtime=arguments.runtime,
            progress=progress,
        )
    show(str(verdict))
    return 0 if verdict.matches else 1
