"""How `dfx query` grows: CPU time at about 100,000 ops against that at a quarter, so linear is 4.

python -m benchmarks.queries
"""

from __future__ import annotations

import tempfile
from pathlib import Path

from benchmarks import shapes
from benchmarks.measuring import DFX, measure

# The shape, its size, and the rules.
CASES = [
    ("tied", 100_000, ["-e", "used(name) :- lifetime(_, name)."]),
    ("loops", 33_000, ["copies-in-loops"]),
    ("flat", 33_000, ["unexported-externals"]),
    ("calls", 33_000, ["readbacks-in-loops"]),
    ("scratch", 20_000, ["use-after-free"]),
    ("scratch", 20_000, ["leaked-allocations"]),
    ("scratch", 20_000, ["-e", 'shared(a, b) :- effect(_, "free", a), alias(a, b, _).']),
]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "in.mlir")
        for shape, size, rules in CASES:
            costs = []
            for links in (size // 4, size):
                path.write_text(shapes.generate(shape, links))
                costs.append(measure(DFX, "query", path, *rules))
            small, large = costs
            growth = large.seconds / small.seconds
            print(f"{shape:8} {large.seconds:6.1f} s {large.megabytes:5.0f} MB  x{growth:.1f}  {rules[-1]}", flush=True)


if __name__ == "__main__":
    main()
