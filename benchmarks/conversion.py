"""Times whole conversions of the zoo, ours beside the peers' and the floor, with peak memory."""

import tempfile
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.zoo import SUFFIXES, Cost, command_line, measure, networks, print_heading, print_row

QUICK = ("floor", "canon", "onnx", "tflite", "openvino")
SLOW = ("tf2onnx", "google")


def run_once(network, converter, peers):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, f"model.{SUFFIXES.get(converter, converter)}")
        return measure(network.command(converter, output, peers))


def costs_of(network, args):
    """The quick ones take turns after a warm-up, and give their medians. The slow run once."""
    rounds = [[run_once(network, c, args.peers) for c in QUICK] for _ in range(args.repeats + 1)]
    costs = {
        converter: None if None in runs else Cost(*map(median, zip(*runs, strict=True)))
        for converter, *runs in zip(QUICK, *rounds[1:], strict=True)
    }
    return costs | {c: run_once(network, c, args.peers) for c in SLOW if not args.quick}


def main():
    parser = command_line(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="leave out the two slow peers")
    args = parser.parse_args()
    converters = QUICK if args.quick else QUICK + SLOW
    print_heading("seconds / MB", *converters)
    table = []
    for network in networks(args.names):
        table.append(costs_of(network, args))
        cells = (
            f"{c.seconds:.2f} / {c.megabytes:.0f}" if c else "fails" for c in table[-1].values()
        )
        print_row(network.folder.name, *cells)
    for field, label in enumerate(("time", "memory")):
        ratios = [
            [row[c][field] / row["openvino"][field] for row in table if row[c] and row["openvino"]]
            for c in converters
        ]
        print_row(
            f"**{label}** against OpenVINO",
            *(f"**{geometric_mean(r):.2f}**" if r else "" for r in ratios),
        )


if __name__ == "__main__":
    main()
