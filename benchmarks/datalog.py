"""`dfx datalog` against clingo and DuckDB: `python -m benchmarks.datalog [WORKLOAD...]`.

Each program reads its facts from files. The figure is the ratio of whole-process CPU time, the best of several
alternating runs. dfx sorts and writes its rows, while the peer is timed with its output off, which favours it; one more
run has it print them, to check that they are the same. Ten million rows are only counted, by both.
"""

from __future__ import annotations

import argparse
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import DFX, measure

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
ONE_VALUE_SPECIALIZED = "result(X, 200000) :- edge(X, 200000). result(X, Z) :- edge(X, Y), result(Y, Z)."
# Points-to where a variable and an object are each a record with the call site that is their context.
CONTEXTS = """.type InContext = [site: number, name: number]
.decl result(variable: InContext, object: InContext) .output result"""
CONTEXT_SENSITIVE = """
result([S, P], [S, O]) :- called(S, F), address(F, P, O).
result([S, P], O) :- assign(P, Q), result([S, Q], O).
result([S, P], O) :- argument(S, P, Q), result([_, Q], O).
"""
SHORTEST_PATHS = """.decl result(from: number, to: number, length: number<min>) .output result
result(x, y, w) :- edge(x, y, w).
result(x, z, d + w) :- result(x, y, d), edge(y, z, w).
"""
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


class Workload(NamedTuple):
    """Its peer is DuckDB if it has `sql`, and otherwise clingo, on `peer_rules` or else the same `rules`."""

    declarations: str
    rules: str
    facts: Callable[[], Facts]
    sql: str = ""
    peer_rules: str = ""


WORKLOADS = {
    # A chain is our worst case: each round adds one row to each group, so no set of rows moves at once.
    "closure-chain": Workload(PAIRS, CLOSURE, lambda: chain(1414)),
    "closure-random": Workload(PAIRS, CLOSURE, lambda: {"edge": random_pairs(2500, 1250, 0)}),
    "same-generation": Workload(PAIRS, SAME_GENERATION, lambda: {"parent": {(n, n // 2) for n in range(2, 1850)}}),
    "andersen": Workload(PAIRS, ANDERSEN, lambda: pointers(610, 150)),
    "one-value": Workload(PAIRS, ONE_VALUE, lambda: chain(200_000), peer_rules=ONE_VALUE_SPECIALIZED),
    "records": Workload(CONTEXTS, CONTEXT_SENSITIVE, lambda: functions(2100)),
    "shortest-paths": Workload("", SHORTEST_PATHS, lambda: weighted(2500, 1250), SHORTEST_PATHS_SQL),
    "wide": Workload("", REACHING, lambda: definitions(2000, 100), REACHING_SQL),
}


def prepare(folder: Path, workload: Workload) -> tuple[list[str], list[str], list[str]]:
    """Write the program in both languages. The commands run dfx, the peer, and the peer with its output on."""
    facts = {name: sorted(rows) for name, rows in workload.facts().items()}
    source = workload.declarations + workload.rules
    for name, rows in facts.items():
        source += f".decl {name}({', '.join(f'c{number}: number' for number in range(len(rows[0])))}) .input {name}\n"
        (folder / f"{name}.facts").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    (folder / "rules.dl").write_text(source)
    dfx = [str(DFX), "datalog", str(folder / "rules.dl"), "-F", str(folder), "-D", str(folder), "--max-tuples=20000000"]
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


def count_equal_rows(folder: Path, dfx: list[str], peer: list[str], has_sql: bool) -> int:
    counted, theirs = (
        subprocess.run(each, stdout=subprocess.PIPE, text=True).stdout.splitlines() for each in (dfx, peer)
    )
    ours = numbers(counted or (folder / "result.csv").read_text().splitlines())
    if ours != numbers(line for line in theirs if has_sql or line.startswith("result(")):
        sys.exit("dfx and its peer give different rows")
    return int(ours[0]) if counted else len(ours)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {min(unknown)}")
    print(
        f"{'workload':16} {'tuples':>9} {'peer':6} {'dfx s':>7} {'peer s':>7} {'ratio':>6} {'dfx MB':>7} {'peer MB':>8}"
    )
    for name in args.workloads or WORKLOADS:
        workload = WORKLOADS[name]
        with tempfile.TemporaryDirectory() as scratch:
            dfx, peer, printing = prepare(Path(scratch), workload)
            successes = (0,) if workload.sql else SATISFIABLE
            runs = [(measure(*dfx), measure(*peer, successes=successes)) for _ in range(args.runs)]
            tuples = count_equal_rows(Path(scratch), dfx, printing, bool(workload.sql))
        (ours, our_memory), (theirs, their_memory) = map(min, zip(*runs, strict=True))
        times = f"{'DuckDB' if workload.sql else 'clingo'} {ours:7.2f} {theirs:7.2f} {ours / theirs:6.2f}"
        print(f"{name:16} {tuples:9} {times} {our_memory:7.0f} {their_memory:8.0f}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
