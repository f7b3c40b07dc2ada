"""Runs our files of the zoo beside the peers', in the same runtime on one thread."""

import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import onnx
from ai_edge_litert.schema_py_generated import Model

from benchmarks.zoo import CACHE, command_line, measure, networks, print_heading, print_row
from canonical import runtimes

PEERS = {"onnx": "tf2onnx", "tflite": "google"}
MIN_TURNS = 9


def count_operators(path):
    """Those of the main graph, constants aside."""
    if path.suffix == ".onnx":
        return sum(node.op_type != "Constant" for node in onnx.load(path).graph.node)
    return Model.GetRootAs(path.read_bytes()).Subgraphs(0).OperatorsLength()


def load(path, feed):
    """A function that gives the file's first output, and the count of its operators."""
    session = runtimes.load(path, threads=1, guarded=False)
    (name,) = session.inputs
    return lambda: session.run({name: feed})[0], count_operators(path)


def peer_file(network, target, peers):
    """Kept between runs, since the peers are slow. None if the peer cannot convert it."""
    path = CACHE / "peers" / f"{network.folder.name}.{target}"
    failed = path.with_name(f"{path.name}.failed")
    path.parent.mkdir(exist_ok=True)
    if (
        not path.exists()
        and not failed.exists()
        and not measure(network.command(PEERS[target], path, peers))
    ):
        failed.touch()
    return None if failed.exists() else path


def race(ours, theirs, seconds):
    """CPU milliseconds for each, and their ratio, in the turn whose ratio is the median.

    They take turns, so that drift strikes both.
    """
    times, deadline = {ours: [], theirs: []}, time.monotonic() + seconds
    while len(times[ours]) < MIN_TURNS or time.monotonic() < deadline:
        for run in (ours, theirs)[:: 1 if len(times[ours]) % 2 else -1]:
            run()  # The other's weights have just filled the cache.
            start = time.thread_time()
            run()
            times[run].append(1000 * (time.thread_time() - start))
    turns = sorted(zip(*times.values(), strict=True), key=lambda turn: turn[0] / turn[1])
    our_time, their_time = turns[len(turns) // 2]
    return our_time, their_time, our_time / their_time


def compare(network, target, args):
    """A row of the table, and the ratio of times if the peer's file gives our answer."""
    (feed,) = network.feeds().values()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"model.{target}")
        assert measure([*network.command(target, path, args.peers), *args.flag])
        ours, our_count = load(path, feed)
    try:
        theirs, their_count = load(peer_file(network, target, args.peers), feed)
        error = np.abs(theirs() - ours()).max() / np.abs(ours()).max()
    except Exception:  # The peer wrote no file, or one that does not run.
        return [our_count, "fails", f"{race(ours, lambda: None, 0)[0]:.2f}", "", ""], None
    if not error < 1e-3:
        return [our_count, "differs", f"{race(ours, lambda: None, 0)[0]:.2f}", "", ""], None
    *milliseconds, ratio = race(ours, theirs, args.seconds)
    return [our_count, their_count, *(f"{n:.2f}" for n in (*milliseconds, ratio))], ratio


def main():
    parser = command_line(__doc__)
    parser.add_argument("--target", choices=PEERS, action="append")
    parser.add_argument("--seconds", type=float, default=3, help="for each race")
    parser.add_argument("--flag", action="append", default=[], help="for moco: --flag=--nofuse_pad")
    args = parser.parse_args()
    for target in args.target or PEERS:
        print_heading(target, "our ops", f"{PEERS[target]} ops", "our ms", "their ms", "ratio")
        ratios = []
        for network in networks(args.names):
            row, ratio = compare(network, target, args)
            ratios += [ratio] if ratio else []
            print_row(network.folder.name, *row)
        print_row(
            "**geometric mean**", *[""] * 4, f"**{geometric_mean(ratios):.3f}**" if ratios else ""
        )
        print()


if __name__ == "__main__":
    main()
