"""`dfx compile` against iree-compile to the end of the stream phase: `python -m benchmarks.compile_growth [SHAPE...]`.

Growth is the time that dfx's own process takes at the full size against that at a tenth, so linear is 10.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import DFX, measure
from dfx.toolchain._tools import tool_path
from tests.pipeline.models import LOCAL_CPU

ROW, MATRIX = "tensor<8x32xf32>", "tensor<32x32xf32>"


def training(layers: int) -> Iterator[str]:
    """A forward and a backward pass, and an update of each layer's donated weight."""

    def product(result: str, a: str, b: str, axes: tuple[int, int], types: tuple[str, str, str]) -> str:
        dimensions = f"contracting_dims = [{axes[0]}] x [{axes[1]}]"
        return f"{result} = stablehlo.dot_general {a}, {b}, {dimensions} : ({types[0]}, {types[1]}) -> {types[2]}"

    weights = ", ".join(f"%w{n}: {MATRIX} {{iree.abi.output = {n} : index}}" for n in range(layers))
    results = ", ".join([MATRIX] * layers)
    yield f"func.func @main(%h0: {ROW}, %g{layers}: {ROW}, {weights}) -> ({results}) {{"
    for n in range(layers):
        yield product(f"%z{n}", f"%h{n}", f"%w{n}", (1, 0), (ROW, MATRIX, ROW))
        yield f"%h{n + 1} = stablehlo.tanh %z{n} : {ROW}"
    for n in reversed(range(layers)):
        yield f"%d{n} = stablehlo.multiply %g{n + 1}, %h{n + 1} : {ROW}"
        yield product(f"%g{n}", f"%d{n}", f"%w{n}", (1, 1), (ROW, MATRIX, ROW))
        yield product(f"%dw{n}", f"%h{n}", f"%d{n}", (0, 0), (ROW, ROW, MATRIX))
        yield f"%new{n} = stablehlo.subtract %w{n}, %dw{n} : {MATRIX}"
    yield f"return {', '.join(f'%new{n}' for n in range(layers))} : {results}\n}}"


def concatenation(parts: int) -> Iterator[str]:
    """The results of a chain of products, joined into one."""
    whole = f"tensor<{8 * parts}x32xf32>"
    yield f"func.func @main(%y0: {ROW}, %w: {MATRIX}) -> {whole} {{"
    for n in range(parts):
        yield f"%y{n + 1} = stablehlo.dot %y{n}, %w : ({ROW}, {MATRIX}) -> {ROW}"
    listed, types = ", ".join(f"%y{n + 1}" for n in range(parts)), ", ".join([ROW] * parts)
    yield f"%all = stablehlo.concatenate {listed}, dim = 0 : ({types}) -> {whole}\nreturn %all : {whole}\n}}"


def state(count: int) -> Iterator[str]:
    """Mutable globals, each of which a call updates."""
    yield from (f"util.global private mutable @s{n} = dense<{n}.0> : {ROW}" for n in range(count))
    yield f"func.func @main(%y0: {ROW}) -> {ROW} {{"
    for n in range(count):
        yield f"%old{n} = util.global.load @s{n} : {ROW}\n%y{n + 1} = arith.addf %old{n}, %y{n} : {ROW}"
        yield f"util.global.store %y{n + 1}, @s{n} : {ROW}"
    yield f"return %y{count} : {ROW}\n}}"


SHAPES = {"training": (training, 700), "concatenation": (concatenation, 2000), "state": (state, 1000)}
_OWN_TIME = """import sys, time, dfx.device
start = time.process_time()
dfx.device.compile(sys.argv[1], sys.argv[2], flags=["--compile-to=stream"])
open(sys.argv[3], "w").write(str(time.process_time() - start))"""


def main(*names: str) -> None:
    print(f"{'':20} {'IREE s':>8} {'time':>8} {'IREE MB':>8} {'dfx MB':>8} {'growth':>8}")
    with tempfile.TemporaryDirectory() as folder:
        model, output, seconds = (Path(folder, name) for name in ("model.mlir", "out.mlir", "seconds"))
        for name in names or SHAPES:
            shape, size = SHAPES[name]
            own = []
            for count in (size // 10, size):
                model.write_text("\n".join(shape(count)))
                measure(sys.executable, "-c", _OWN_TIME, model, output, seconds)
                own.append(float(seconds.read_text()))
            theirs = measure(tool_path("iree-compile"), model, *LOCAL_CPU, "--compile-to=stream", "-o", output)
            ours = measure(DFX, "compile", model, "--compile-to=stream", "-o", output)
            columns = f"{theirs.seconds:8.1f} {ours.seconds / theirs.seconds:7.2f}x {theirs.megabytes:8.0f}"
            print(f"{f'{name}, {size:,}':20} {columns} {ours.megabytes:8.0f} {own[1] / own[0]:7.1f}x", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
