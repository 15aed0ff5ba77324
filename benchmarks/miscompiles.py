"""How often each compiler goes wrong on generated programs: `python -m benchmarks.miscompiles dfx|iree FIRST END`.

It prints each seed that fails, and then the counts. A thousand programs take about a quarter of an hour.
"""

from __future__ import annotations

import re
import sys
from collections import Counter

from tests.oracles.trials import by_dfx, by_iree, trials


def main(compiler: str, first: str, end: str) -> None:
    counts: Counter[str] = Counter()
    for seed, fault in trials(range(int(first), int(end)), {"dfx": by_dfx, "iree": by_iree}[compiler]):
        if fault:
            print(seed, fault, flush=True)
        counts[re.sub(r"^on [\w-]+, | \d+ of call \d+| after call \d+|:.*", "", fault or "right")] += 1
    for outcome, count in counts.most_common():
        print(f"{count:6} {outcome}")


if __name__ == "__main__":
    main(*sys.argv[1:])
