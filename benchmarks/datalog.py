"""`dfx datalog` against clingo: `python -m benchmarks.datalog [WORKLOAD...]`.

Each program reads its facts from files and derives about a million tuples. The figure is the ratio of whole-process
CPU time, the best of several alternating runs. dfx sorts and writes its rows, while clingo is timed with its output
off, which favours it; one more run has it print them, to check that they are the same.
"""

from __future__ import annotations

import argparse
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.measuring import DFX, measure

SATISFIABLE = (0, 10, 30)  # clingo's exit statuses
Facts = dict[str, set[tuple[int, int]]]

CLOSURE = """
result(X, Y) :- edge(X, Y).
result(X, Z) :- result(X, Y), edge(Y, Z).
"""
SAME_GENERATION = """
result(X, Y) :- parent(X, P), parent(Y, P), X != Y.
result(X, Y) :- parent(X, A), result(A, B), parent(Y, B).
"""
ANDERSEN = """
result(P, O) :- address(P, O).
result(P, O) :- assign(P, Q), result(Q, O).
result(P, O) :- load(P, Q), result(Q, R), result(R, O).
result(R, O) :- store(P, Q), result(P, R), result(Q, O).
"""


def random_pairs(count: int, nodes: int, seed: int) -> set[tuple[int, int]]:
    generator = random.Random(seed)
    return {(generator.randrange(nodes), generator.randrange(nodes)) for _ in range(count)}


def pointers(modules: int, size: int) -> Facts:
    """Statements among the `size` variables of each of several unconnected modules."""
    shares = {"address": 0.3, "assign": 1.0, "load": 0.1, "store": 0.1}
    return {
        name: {
            (module * size + left, module * size + right)
            for module in range(modules)
            for left, right in random_pairs(int(share * size), size, module * len(shares) + number)
        }
        for number, (name, share) in enumerate(shares.items())
    }


WORKLOADS: dict[str, tuple[str, Callable[[], Facts]]] = {
    # A chain is our worst case: each round adds one row to each group, so no set of rows moves at once.
    "closure-chain": (CLOSURE, lambda: {"edge": {(node, node + 1) for node in range(1414)}}),
    "closure-random": (CLOSURE, lambda: {"edge": random_pairs(2500, 1250, 0)}),
    "same-generation": (SAME_GENERATION, lambda: {"parent": {(node, node // 2) for node in range(2, 1850)}}),
    "andersen": (ANDERSEN, lambda: pointers(610, 150)),
}


def prepare(folder: Path, rules: str, facts: Facts) -> tuple[list[str], list[str]]:
    """Write the program in both languages, and return the commands that run them."""
    names = ", ".join(facts)
    (folder / "rules.dl").write_text(
        f".decl {names}, result(a: number, b: number)\n.input {names}\n.output result{rules}"
    )
    for name, rows in facts.items():
        (folder / f"{name}.facts").write_text("".join(f"{left}\t{right}\n" for left, right in sorted(rows)))
    atoms = "".join(f"{name}({left},{right}).\n" for name, rows in facts.items() for left, right in sorted(rows))
    (folder / "rules.lp").write_text(atoms + rules)
    return (
        [str(DFX), "datalog", str(folder / "rules.dl"), "-F", str(folder), "-D", str(folder)],
        [sys.executable, "-m", "clingo", str(folder / "rules.lp")],
    )


def fingerprint(path: Path, pattern: str) -> tuple[int, int]:
    """The count and a hash of the rows in a file."""
    row, count, digest = re.compile(pattern), 0, 0
    with path.open() as lines:
        for match in filter(None, map(row.match, lines)):
            count, digest = count + 1, digest + hash(match.groups())
    return count, digest


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {min(unknown)}")
    print(f"{'workload':16} {'tuples':>9} {'dfx s':>7} {'clingo s':>9} {'ratio':>6} {'dfx MB':>7} {'clingo MB':>10}")
    for name in args.workloads or WORKLOADS:
        rules, facts = WORKLOADS[name]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            dfx, clingo = prepare(folder, rules, facts())
            runs = [(measure(*dfx), measure(*clingo, "--quiet", successes=SATISFIABLE)) for _ in range(args.runs)]
            with (folder / "atoms").open("wb") as atoms:
                subprocess.run([*clingo, "--out-ifs=\\n"], stdout=atoms, check=False)
            tuples, digest = fingerprint(folder / "result.csv", r"(\d+)\t(\d+)")
            if (tuples, digest) != fingerprint(folder / "atoms", r"result\((\d+),(\d+)\)"):
                sys.exit(f"{name}: dfx and clingo give different rows")
        (ours, our_memory), (theirs, their_memory) = map(min, zip(*runs, strict=True))
        times = f"{ours:7.2f} {theirs:9.2f} {ours / theirs:6.2f}"
        print(f"{name:16} {tuples:9} {times} {our_memory:7.0f} {their_memory:10.0f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
