"""A user's backward analysis against reading and printing the file: `python -m benchmarks.dense`.

Both are runs of `dfx opt`. In the first, a plugin also asks for the analysis's state before every op.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import DFX, measure

LIVENESS = """import dfx
from dfx.ir import Value
from dfx.solver import SetOf

class Live(dfx.Backward):
    lattice = SetOf(Value)

    def transfer(self, op, after):
        return after - set(op.results) | set(op.operands)

@dfx.rewrite
def ask(facts):
    assert all(facts[Live, op] for op in facts.program.function("@main").walk()[1:])
    return dfx.Plan(facts.program)
"""
DEPTH = 4


def work(name: str, start: str) -> Iterator[str]:
    yield f"{name}_a = arith.addi {start}, %n : index\n{name}_b = arith.muli {name}_a, {start} : index"
    yield f"{name} = arith.xori {name}_a, {name}_b : index"


def straight(ops: int) -> Iterator[str]:
    for n in range(ops // 3):
        yield from work(f"%v{n + 1}", f"%v{n}")
    yield f"return %v{ops // 3} : index"


def nests(ops: int) -> Iterator[str]:
    count = ops // (5 * DEPTH)
    for n in range(count):
        for level in range(DEPTH):
            result, start = (f"%r{level}", f"%w{level - 1}") if level else (f"%v{n + 1}", f"%v{n}")
            yield f"{result} = scf.for %i{level} = %v0 to %n step %n iter_args(%a{level} = {start}) -> index {{"
            yield from work(f"%w{level}", f"%a{level}")
        yield f"scf.yield %w{DEPTH - 1} : index }}"
        yield from (f"scf.yield %r{level} : index }}" for level in range(DEPTH - 1, 0, -1))
    yield f"return %v{count} : index"


def branches(ops: int) -> Iterator[str]:
    """Diamonds, each of whose merges may also branch back to its start."""
    count = ops // 9
    yield "cf.br ^top0(%v0 : index)"
    for n in range(count):
        yield f"^top{n}(%t{n}: index):\ncf.cond_br %p, ^side{n}, ^merge{n}(%t{n} : index)\n^side{n}:"
        yield from work(f"%s{n}", f"%t{n}")
        yield f"cf.br ^merge{n}(%s{n} : index)\n^merge{n}(%m{n}: index):"
        yield from work(f"%e{n}", f"%m{n}")
        yield f"cf.cond_br %p, ^top{n}(%e{n} : index), ^top{n + 1}(%e{n} : index)"
    yield f"^top{count}(%last: index):\nreturn %last : index"


def main() -> None:
    print(f"{'100,000 ops':12} {'seconds':>7} {'overhead':>9} {'growth':>7}")
    with tempfile.TemporaryDirectory() as folder:
        (plugin := Path(folder, "live.py")).write_text(LIVENESS)
        for shape in (straight, nests, branches):
            paths = [Path(folder, f"{ops}.mlir") for ops in (20, 10_000, 100_000)]
            for path in paths:
                head = "func.func @main(%v0: index, %n: index, %p: i1) -> index {"
                path.write_text("\n".join([head, *shape(int(path.stem)), "}"]))
            commands = [*((DFX, "opt", "--plugin", plugin, "--ask", path) for path in paths), (DFX, "opt", paths[-1])]
            rounds = [[measure(*command).seconds for command in commands] for _ in range(3)]
            start, small, large, floor = map(min, zip(*rounds, strict=True))
            growth = (large - start) / (small - start)
            print(f"{shape.__name__:12} {large:7.2f} {large / floor:9.1f} {growth:7.1f}", flush=True)


if __name__ == "__main__":
    main()
