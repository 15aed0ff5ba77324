"""`dfx datalog` against Soufflé, clingo and DuckDB: `python -m benchmarks.datalog [WORKLOAD...]`.

Each program reads its facts from files. A figure is a ratio of whole-process CPU time on one thread, the best of
several alternating runs. The gain from two threads is one of elapsed time.

Soufflé takes part if it is on the PATH or in $SOUFFLE. It runs compiled, and compiling is not counted. It writes its
rows as dfx does. clingo and DuckDB are timed with their output off, which favours them; one more run has them print it.
Every peer must give dfx's rows. Ten million rows are only counted.
"""

from __future__ import annotations

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import DFX, Cost, measure

SATISFIABLE = (0, 10, 30)  # clingo's exit statuses
Facts = dict[str, set[tuple[int, ...]]]

PAIRS = ".decl result(a: number, b: number) .output result"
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
# dfx has to find for itself that one value's rows are enough; clingo is told.
ONE_VALUE = (
    CLOSURE.replace("result", "path") + ".decl path(a: number, b: number) result(X, 200000) :- path(X, 200000).\n"
)
ONE_VALUE_SPECIALIZED = "result(X, 200000) :- edge(X, 200000). result(X, Z) :- result(Y, Z), edge(X, Y)."
# Points-to where a variable and an object are each a record with the call site that is their context.
CONTEXTS = """.type InContext = [site: number, name: number]
.decl result(variable: InContext, object: InContext) .output result"""
CONTEXT_SENSITIVE = """
result([S, P], [S, O]) :- called(S, F), address(F, P, O).
result([S, P], O) :- result([S, Q], O), assign(P, Q).
result([S, P], O) :- result([_, Q], O), argument(S, P, Q).
"""
SHORTEST_PATHS = """.decl result(from: number, to: number, length: number<min>) .output result
result(x, y, w) :- edge(x, y, w).
result(x, z, d + w) :- result(x, y, d), edge(y, z, w).
"""
# Soufflé has no lattice of minima, and subsumes the longer paths instead.
SHORTEST_PATHS_SUBSUMED = (
    SHORTEST_PATHS.replace("number<min>)", "number) btree_delete") + "result(x, y, a) <= result(x, y, b) :- b < a.\n"
)
SHORTEST_PATHS_SQL = """with recursive r(x, y, d) using key (x, y) as (
    select c0, c1, min(c2) from edge group by all
    union (select r.x, e.c1, min(r.d + e.c2) from r join edge e on r.y = e.c0
           left join recurring.r old on old.x = r.x and old.y = e.c1
           where r.d + e.c2 < coalesce(old.d, 2147483647) group by all)
) from r"""
REACHING = """.decl result(caller: number, heap: number, variable: number, field: number, from: number, to: number)
.printsize result
result(c, h, v, f, p, p) :- context(c, h), defines(v, f, p).
result(c, h, v, f, d, q) :- result(c, h, v, f, d, p), edge(p, q), !defines(v, f, q).
"""
REACHING_SQL = """with recursive r(c, h, v, f, d, p) as (
    select c.c0, c.c1, k.c0, k.c1, k.c2, k.c2 from context c, defines k
    union select c, h, v, f, d, e.c1 from r join edge e on r.p = e.c0
          anti join defines k on k.c0 = r.v and k.c1 = r.f and k.c2 = e.c1
) select count(*) from r"""
TRIANGLES = """.decl result(a: number, b: number, c: number) .output result
result(a, b, c) :- edge(a, b), edge(b, c), edge(a, c).
"""
TRIANGLES_SQL = "select x.c0, x.c1, y.c1 from edge x, edge y, edge z where (x.c1, x.c0, y.c1) = (y.c0, z.c0, z.c1)"
RANGES = "result(low, at) :- span(low, high), place(at), low <= at, at < high.\n"
RANGES_SQL = "select distinct s.c0, p.c0 from span s join place p on s.c0 <= p.c0 and p.c0 < s.c1"
DUCKDB = """import duckdb, glob, os, sys
os.chdir(os.path.dirname(sys.argv[0]))
db = duckdb.connect(config={"threads": 1})
for path in glob.glob("*.facts"):
    names = [f"c{number}" for number in range(len(open(path).readline().split()))]
    db.read_csv(path, sep="\\t", header=False, names=names, dtype=["int"] * len(names)).create(path[:-6])
db.execute("create table result as " + open("query.sql").read())
for row in db.table("result").fetchall() if sys.argv[1:] else ():
    print(*row)
"""


def random_pairs(count: int, nodes: int, seed: int) -> set[tuple[int, ...]]:
    generator = random.Random(seed)
    return {(generator.randrange(nodes), generator.randrange(nodes)) for _ in range(count)}


def chain(length: int) -> Facts:
    return {"edge": {(node, node + 1) for node in range(length)}}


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


def functions(count: int, size: int = 20, sites: int = 3, group: int = 12) -> Facts:
    """Functions of `size` variables. Each is called from several sites in earlier functions of its group."""
    choose = random.Random(0)
    calls = [(f * sites + n, f, choose.randint(f - f % group, f)) for f in range(count) for n in range(sites)]
    return {
        "called": {(site, f) for site, f, _ in calls},
        "address": {(f, f * size + choose.randrange(size), f * 2 + n) for f in range(count) for n in range(2)},
        "assign": {(f * size + n, f * size + choose.randrange(n)) for f in range(count) for n in [*range(1, size)] * 2},
        "argument": {(site, f * size, caller * size + choose.randrange(size)) for site, f, caller in calls},
    }


def weighted(count: int, nodes: int) -> Facts:
    choose = random.Random(0)
    return {"edge": {(*pair, choose.randint(1, 100)) for pair in sorted(random_pairs(count, nodes, 0))}}


def definitions(points: int, contexts: int) -> Facts:
    """A control-flow graph with branches and loops, and three definitions of each of 50 variables."""
    choose = random.Random(1)
    steps = [(i, i + 1) for i in range(points)] + [(i, i + 3) for i in range(0, points - 3, 17)]
    return {
        "edge": {*steps, *((i + 40, i) for i in range(0, points - 40, 97))},
        "defines": {(v, v % 7, p) for v in range(50) for p in (0, *choose.sample(range(points), 2))},
        "context": {(c, 7 * c) for c in range(contexts)},
    }


def spans(count: int) -> Facts:
    return {
        "span": {(low, low + length % 50) for low, length in random_pairs(count, 10 * count, 0)},
        "place": {(at,) for at, _ in random_pairs(5 * count, 10 * count, 1)},
    }


class Workload(NamedTuple):
    """Its second peer is DuckDB if it has `sql`, and otherwise clingo. `peer_rules` are for clingo and Soufflé."""

    declarations: str
    rules: str
    facts: Callable[[], Facts]
    sql: str = ""
    peer_rules: str = ""


WORKLOADS = {
    "closure-chain": Workload(PAIRS, CLOSURE, lambda: chain(1414)),
    "closure-random": Workload(PAIRS, CLOSURE, lambda: {"edge": random_pairs(2500, 1250, 0)}),
    "same-generation": Workload(PAIRS, SAME_GENERATION, lambda: {"parent": {(n, n // 2) for n in range(2, 1850)}}),
    "andersen": Workload(PAIRS, ANDERSEN, lambda: pointers(610, 150)),
    "one-value": Workload(PAIRS, ONE_VALUE, lambda: chain(200_000), peer_rules=ONE_VALUE_SPECIALIZED),
    "records": Workload(CONTEXTS, CONTEXT_SENSITIVE, lambda: functions(2100)),
    "shortest-paths": Workload(
        "", SHORTEST_PATHS, lambda: weighted(2500, 1250), SHORTEST_PATHS_SQL, SHORTEST_PATHS_SUBSUMED
    ),
    "wide": Workload("", REACHING, lambda: definitions(2000, 100), REACHING_SQL),
    "triangles": Workload("", TRIANGLES, lambda: {"edge": random_pairs(400_000, 4000, 0)}, TRIANGLES_SQL),
    "ranges": Workload(PAIRS, RANGES, lambda: spans(100_000), RANGES_SQL),
}


def prepare(folder: Path, workload: Workload) -> tuple[list[str], list[str], list[str]]:
    """Write the program in both languages. The commands run dfx, the peer, and the peer with its output on."""
    facts = {name: sorted(rows) for name, rows in workload.facts().items()}
    inputs = ""
    for name, rows in facts.items():
        inputs += f".decl {name}({', '.join(f'c{number}: number' for number in range(len(rows[0])))}) .input {name}\n"
        (folder / f"{name}.facts").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    (folder / "rules.dl").write_text(f"{workload.declarations}\n{workload.rules}\n{inputs}")
    (folder / "souffle.dl").write_text(f"{workload.declarations}\n{workload.peer_rules or workload.rules}\n{inputs}")
    dfx = [str(DFX), "datalog", str(folder / "rules.dl"), "-F", str(folder), "-D", str(folder)]
    if workload.sql:
        (folder / "query.sql").write_text(workload.sql)
        (folder / "peer.py").write_text(DUCKDB)
        duckdb = [sys.executable, str(folder / "peer.py")]
        return dfx, duckdb, [*duckdb, "print"]
    atoms = "".join(f"{name}({','.join(map(str, row))}).\n" for name, rows in facts.items() for row in rows)
    (folder / "rules.lp").write_text(
        atoms + (workload.peer_rules or workload.rules).replace("[", "(").replace("]", ")")
    )
    clingo = [sys.executable, "-m", "clingo", str(folder / "rules.lp")]
    return dfx, [*clingo, "--quiet"], [*clingo, "--out-ifs=\\n"]


def numbers(lines: Iterable[str]) -> list[str]:
    return sorted(" ".join(re.findall(r"\d+", line)) for line in lines)


def rows_of(command: list[str], folder: Path) -> list[str]:
    """What a command prints, or else writes to result.csv."""
    (written := folder / "result.csv").unlink(missing_ok=True)
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    return (printed or written.read_text()).splitlines()


def compiled_by_souffle(folder: Path) -> list[str] | None:
    if not (souffle := shutil.which(os.environ.get("SOUFFLE", "souffle"))):
        return None
    subprocess.run([souffle, "--no-warn", "-o", folder / "compiled", folder / "souffle.dl"], check=True)
    return [str(folder / "compiled"), "-j1", "-F", str(folder), "-D", str(folder)]


def elapsed(*command: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def ratios(ours: Cost, theirs: Cost) -> str:
    return f"{ours.seconds / theirs.seconds:.2f}x, {ours.megabytes / theirs.megabytes:.1f}x"


def compare(folder: Path, workload: Workload, runs: int) -> list[object]:
    """One line of the table."""
    dfx, peer, printing = prepare(folder, workload)
    souffle = compiled_by_souffle(folder)
    rows = numbers(rows_of(dfx, folder))
    others = [[line for line in rows_of(printing, folder) if workload.sql or line.startswith("result(")]]
    others += [rows_of(command, folder) for command in ([*dfx, "-j2"], souffle) if command]
    if any(numbers(lines) != rows for lines in others):
        sys.exit("dfx and a peer give different rows")
    commands = [command for command in (dfx, peer, souffle) if command]
    costs = [[measure(*command, successes=SATISFIABLE) for command in commands] for _ in range(runs)]
    ours, theirs, *compiled = map(min, zip(*costs, strict=True))
    times = [(elapsed(*dfx), elapsed(*dfx, "-j2")) for _ in range(runs)]
    alone, in_threads = map(min, zip(*times, strict=True))
    return [
        rows[0] if ".printsize" in workload.rules else len(rows),
        f"{ours.seconds:.2f}",
        f"{ours.megabytes:.0f}",
        f"{alone / in_threads:.2f}x",
        ratios(ours, compiled[0]) if compiled else "-",
        "DuckDB" if workload.sql else "clingo",
        ratios(ours, theirs),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {min(unknown)}")
    line = "{:16} {:>9} {:>6} {:>5} {:>8} {:>22} {:>7} {:>14}"
    print(line.format("workload", "tuples", "s", "MB", "-j2 gain", "Souffle: time, memory", "peer", "time, memory"))
    for name in args.workloads or WORKLOADS:
        with tempfile.TemporaryDirectory() as scratch:
            print(line.format(name, *compare(Path(scratch), WORKLOADS[name], args.runs)), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
