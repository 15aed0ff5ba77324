"""`dfx analyze` against MLIR's passes for the same analyses: `python -m benchmarks.against_mlir`.

dfx prints its answers. mlir-opt-22, on one thread, rewrites the program with its own and prints that.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

from benchmarks.measuring import DFX, measure

OPS = 30_000
PASSES = {"ranges": "--int-range-optimizations", "constants": "--sccp", "liveness": "--remove-dead-values"}
PARAMETERS = "%n: i32, %m: memref<i32>"


def step(old: object, new: object) -> str:
    """Six ops that make `%i<new>` from `%i<old>`."""
    return f"""%k{new} = arith.constant 3 : i32
    %s{new} = arith.addi %i{old}, %k{new} : i32
    %t{new} = arith.cmpi slt, %s{new}, %n : i32
    %l{new} = memref.load %m[] : memref<i32>
    %u{new} = arith.andi %l{new}, %k{new} : i32
    %i{new} = arith.select %t{new}, %s{new}, %u{new} : i32"""


def link(shape: str, n: int) -> Iterator[str]:
    """What makes `%i<n + 1>` from `%i<n>`."""
    if shape == "chain":
        yield step(n, n + 1)
    elif shape == "loops":
        yield f"%i{n + 1} = scf.for %j = %i0 to %n step %one iter_args(%i_in = %i{n}) -> i32 : i32 {{"
        yield f"{step('_in', '_out')}\nscf.yield %i_out : i32 }}"
    elif shape == "branches":
        yield f"{step(n, f'_{n}')}\ncf.cond_br %t_{n}, ^side{n}, ^join{n}(%i_{n} : i32)"
        yield f"^side{n}:\ncf.br ^join{n}(%s_{n} : i32)\n^join{n}(%i{n + 1}: i32):"
    else:
        yield f"%i{n + 1} = func.call @f{n}(%i{n}, %n, %m) : (i32, i32, memref<i32>) -> i32"


def program(shape: str, links: int) -> Iterator[str]:
    for n in range(links) if shape == "calls" else ():
        yield f"func.func private @f{n}(%i0: i32, {PARAMETERS}) -> i32 {{\n{step(0, 1)}\nreturn %i1 : i32 }}"
    yield f"func.func @main({PARAMETERS}) -> i32 {{\n%i0 = arith.constant 0 : i32\n%one = arith.constant 1 : i32"
    for n in range(links):
        yield from link(shape, n)
    yield f"return %i{links} : i32 }}"


def main() -> None:
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "program.mlir")
        for shape, ops_per_link in {"chain": 6, "loops": 8, "branches": 8, "calls": 9}.items():
            path.write_text("\n".join(program(shape, OPS // ops_per_link)))
            for analysis, flag in PASSES.items():
                if analysis == "liveness" and shape in ("branches", "calls"):  # where MLIR's pass is far from linear
                    continue
                commands = (DFX, "analyze", analysis, path), ("mlir-opt-22", "--mlir-disable-threading", flag, path)
                rounds = [[measure(*command).seconds for command in commands] for _ in range(3)]
                ours, theirs = map(min, zip(*rounds, strict=True))
                ratios.append(ours / theirs)
                print(f"{analysis:10} {shape:9} {ours:5.2f} s {ratios[-1]:5.1f}x", flush=True)
    print(f"geometric mean {geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
