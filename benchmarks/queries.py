"""How `dfx query` grows: CPU time at about 100,000 ops against that at a quarter, so linear is 4.

python -m benchmarks.queries [--against OTHER_DFX]
"""

from __future__ import annotations

import argparse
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="OTHER_DFX", help="also give the time as a ratio to this command's")
    parser.add_argument("--runs", type=int, default=1)
    args = parser.parse_args()
    commands = [DFX, args.against] if args.against else [DFX]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "in.mlir")
        for shape, size, rules in CASES:
            path.write_text(shapes.generate(shape, size // 4))
            small = min(measure(DFX, "query", path, *rules) for _ in range(args.runs))
            path.write_text(shapes.generate(shape, size))
            runs = [[measure(command, "query", path, *rules) for command in commands] for _ in range(args.runs)]
            large, *others = map(min, zip(*runs, strict=True))
            figures = f"{large.seconds:6.1f} s {large.megabytes:5.0f} MB  x{large.seconds / small.seconds:.1f}"
            ratios = "".join(f"  {large.seconds / other.seconds:.2f} of {other.seconds:.1f} s" for other in others)
            print(f"{shape:8} {figures}{ratios}  {rules[-1]}", flush=True)


if __name__ == "__main__":
    main()
