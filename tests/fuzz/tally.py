"""Counts the results of a run, by kind and by target."""

import re
from collections import Counter, defaultdict

FAILURES = ("WRONG", "CRASH", "REFUSED")
VERDICTS = ("right", *FAILURES, "unfit", "unstable", "skipped")
MAX_REFUSALS_SHOWN = 40


class Tally:
    def __init__(self, first_seed):
        self.next_seed = first_seed
        self.verdicts, self.fired, self._reasons = Counter(), Counter(), Counter()
        self._by_kind, self._by_target = defaultdict(Counter), defaultdict(Counter)
        self._seconds = Counter()

    def add(self, result):
        self.next_seed = result.seed + 1
        self.verdicts[result.verdict] += 1
        self.fired.update(result.fired)
        self._by_kind[result.kind][result.verdict] += 1
        self._seconds[result.kind] += result.cpu_seconds
        for target in result.targets:
            self._by_target[target]["right"] += 1
        for target, _ in result.refusals:
            self._by_target[target]["refused"] += 1
        if result.verdict in FAILURES:
            self._by_target[result.detail.partition(":")[0]]["failed"] += 1
        self._reasons.update({_without_names(reason) for _, reason in result.refusals})

    @property
    def compared(self):
        return _compared(self.verdicts)

    @property
    def cpu_seconds(self):
        return self._seconds.total()

    def progress(self):
        counts = ", ".join(f"{self.verdicts[verdict]} {verdict}" for verdict in VERDICTS)
        cost = f"{self.cpu_seconds / 60:.1f} CPU-minutes"
        return f"{counts}; {cost}; go on with --seed {self.next_seed}"

    def tables(self):
        def by_kind(name, counts, seconds):
            each = round(1000 * seconds / max(_compared(counts), 1))
            return name, *(counts[verdict] for verdict in VERDICTS), each

        kinds = [by_kind(k, n, self._seconds[k]) for k, n in sorted(self._by_kind.items())]
        kinds.append(by_kind("all", self.verdicts, self.cpu_seconds))
        columns = "right", "refused", "failed"
        targets = [(t, *(n[one] for one in columns)) for t, n in sorted(self._by_target.items())]
        rows = [("kind", *VERDICTS, "CPU ms"), *kinds, ("target", *columns), *targets]
        return "\n".join(f"{name:18}" + "".join(f"{x:>9}" for x in rest) for name, *rest in rows)

    def refusals(self):
        commonest = self._reasons.most_common(MAX_REFUSALS_SHOWN)
        return "\n".join(f"refused {count} times: {reason}" for reason, count in commonest)


def _compared(verdicts):
    return sum(verdicts[verdict] for verdict in ("right", *FAILURES))


def _without_names(reason):
    """Drops the node and any number, so that like refusals count together."""
    return re.sub(r"'[^']*' ?| to \d+|\[[^]]*\]", "", reason)
