"""How the analyses grow: `python -m benchmarks.analyses [--ops N] [ANALYSIS or SHAPE...]`.

Each is solved everywhere in programs of a tenth of N ops and of N ops. The figure is the ratio of CPU time, reading
left out; linear is 10. The collector is off, as in the `dfx` command.
"""

from __future__ import annotations

import argparse
import gc
import time
from collections.abc import Callable

import dfx
from analyses.activity import Activity
from analyses.alias import PointsTo
from analyses.dominance import BlockDominance
from analyses.effects import EffectIndex, Effects
from analyses.escape import Escape
from analyses.ranges import IntegerRange

BUFFER = "memref<4xf32>"
TYPES = f"index, f32, {BUFFER}"
ACTIVITY = "activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]"
TOO_STEEP = 20


def names(suffix: object) -> str:
    return f"%i{suffix}, %x{suffix}, %m{suffix}"


def declared(suffix: object) -> str:
    return f"%i{suffix}: index, %x{suffix}: f32, %m{suffix}: {BUFFER}"


def step(old: object, new: object) -> str:
    """Eight ops that take an integer, a float and a buffer one step further."""
    return f"""%k{new} = arith.constant 1 : index
    %i{new} = arith.addi %i{old}, %k{new} : index
    %t{new} = arith.cmpi slt, %i{new}, %n : index
    %b{new} = memref.alloc() : {BUFFER}
    memref.store %x{old}, %b{new}[%k{new}] : {BUFFER}
    %m{new} = arith.select %t{new}, %m{old}, %b{new} : {BUFFER}
    %v{new} = memref.load %m{new}[%k{new}] : {BUFFER}
    %x{new} = arith.mulf %v{new}, %x{old} : f32"""


def main_function(body: list[str], last: object) -> str:
    """All of `body` is in one AD region, so that activity has as much to do as the others."""
    lines = "\n".join(body)
    return f"""func.func @main(%n: index, %seed: f32, %m0: {BUFFER}) -> f32 {{
    %i0 = arith.constant 0 : index
    %one = arith.constant 1 : index
    %d = enzyme.fwddiff_region(%seed, %seed) {{
    ^bb0(%x0: f32):
    {lines}
    enzyme.yield %x{last} : f32
    }} <{{{ACTIVITY}}}> : (f32, f32) -> f32
    return %d : f32\n}}"""


def chain(ops: int) -> str:
    return main_function([step(n, n + 1) for n in range(ops // 8)], ops // 8)


def fanout(ops: int) -> str:
    return main_function([step(0, n + 1) for n in range(ops // 8)], ops // 8)


def loops(ops: int) -> str:
    def loop(n: int) -> str:
        carried = ", ".join(f"%{letter}_in = %{letter}{n}" for letter in "ixm")
        head = f"{names(n + 1)} = scf.for %j = %i0 to %n step %one iter_args({carried}) -> ({TYPES})"
        return f"{head} {{\n{step('_in', '_out')}\nscf.yield {names('_out')} : {TYPES}\n}}"

    return main_function([loop(n) for n in range(ops // 10)], ops // 10)


def blocks(ops: int, other: str) -> str:
    """A chain of blocks, each of which may also branch to the block `other`."""
    count, body = ops // 9, [f"cf.br ^b1({names(0)} : {TYPES})"]
    for n in range(1, count):
        passed = f"({names(f'_{n}')} : {TYPES})"
        body += [f"^b{n}({declared(n)}):", step(n, f"_{n}"), f"cf.cond_br %t_{n}, ^b{n + 1}{passed}, {other}{passed}"]
    return main_function([*body, f"^b{count}({declared(count)}):"], count)


def calls(ops: int, *, recursive: bool = False) -> str:
    def call(callee: int, old: object, new: object) -> str:
        return f"{names(new)} = func.call @f{callee}(%n, {names(old)}) : (index, {TYPES}) -> ({TYPES})"

    def function(n: int) -> str:
        is_last = n == ops // 11
        body = step(0, 2) if is_last and not recursive else f"{step(0, 1)}\n{call(0 if is_last else n + 1, 1, 2)}"
        head = f"func.func private @f{n}(%n: index, {declared(0)}) -> ({TYPES})"
        return f"{head} {{\n{body}\nreturn %i2, %x2, {'%m0' if n % 2 else '%m2'} : {TYPES}\n}}"

    return "\n".join([*map(function, range(ops // 11 + 1)), main_function([call(0, 0, 1)], 1)])


def conflicts(facts: dfx.Facts) -> None:
    """Each op is asked about against all earlier ones of its function."""
    for function in facts.program.functions():
        earlier = EffectIndex(facts)
        for op in function.walk()[1:]:
            if not op.regions:
                earlier.conflict(op)
                earlier.add(op)


SHAPES: dict[str, Callable[[int], str]] = {
    "chain": chain,
    "fanout": fanout,
    "loops": loops,
    "exits": lambda ops: blocks(ops, f"^b{ops // 9}"),
    "cycle": lambda ops: blocks(ops, "^b1"),
    "calls": calls,
    "recursion": lambda ops: calls(ops, recursive=True),
}
ANALYSES: dict[str, Callable[[dfx.Facts], object]] = {
    "dominance": lambda facts: [BlockDominance.describe(facts, block) for block in BlockDominance.positions(facts)],
    "ranges": lambda facts: facts.states(IntegerRange),
    "alias": lambda facts: facts.states(PointsTo),
    "escape": lambda facts: facts.states(Escape),
    "effects": lambda facts: facts.states(Effects),
    "conflicts": conflicts,
    "activity": lambda facts: facts.states(Activity),
}


def seconds(text: str, analysis: str) -> float:
    program = dfx.parse(text)
    facts = dfx.solve(program)
    start = time.process_time()
    ANALYSES[analysis](facts)
    spent = time.process_time() - start
    del program, facts
    gc.collect()
    return spent


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join([*ANALYSES, *SHAPES]))
    parser.add_argument("--ops", type=int, default=100_000)
    args = parser.parse_args()
    if unknown := set(args.names) - {*ANALYSES, *SHAPES}:
        parser.error(f"there is no analysis or shape {', '.join(sorted(unknown))}")
    gc.disable()
    steepest = 0.0
    for shape in [name for name in SHAPES if name in args.names] or SHAPES:
        texts = SHAPES[shape](args.ops // 10), SHAPES[shape](args.ops)
        for analysis in [name for name in ANALYSES if name in args.names] or ANALYSES:
            small, large = min(seconds(texts[0], analysis) for _ in range(3)), seconds(texts[1], analysis)
            steepest = max(steepest, large / small)
            print(f"{shape:10}{analysis:10}{small:7.2f} s{large:7.2f} s  grows {large / small:5.1f} times", flush=True)
    return int(steepest > TOO_STEEP)


if __name__ == "__main__":
    raise SystemExit(main())
