"""What hoisting saves in a program that MLIR itself bufferized: `python -m benchmarks.allocations`.

It needs mlir-opt-22 and mlir-runner-22.
"""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

import dfx
from benchmarks.measuring import measure
from rewrites import hoist_loop_allocations

BUFFERIZE = ("--one-shot-bufferize=bufferize-function-boundaries", "--buffer-deallocation-pipeline", "--canonicalize")
LOWER = (
    *("--convert-linalg-to-loops", "--expand-strided-metadata", "--lower-affine", "--convert-scf-to-cf"),
    *("--convert-to-llvm", "--reconcile-unrealized-casts"),
)
_COUNTER = """
llvm.mlir.global internal @allocations(0 : i64) : i64
llvm.func @counted_malloc(%size: i64) -> !llvm.ptr {
  %counter = llvm.mlir.addressof @allocations : !llvm.ptr
  %one = llvm.mlir.constant(1 : i64) : i64
  %old = llvm.atomicrmw add %counter, %one monotonic : !llvm.ptr, i64
  %memory = llvm.call @malloc(%size) : (i64) -> !llvm.ptr
  llvm.return %memory : !llvm.ptr
}
llvm.func @count() -> i64 {
  %ignored = llvm.call @main() : () -> f32
  %counter = llvm.mlir.addressof @allocations : !llvm.ptr
  %count = llvm.load %counter : !llvm.ptr -> i64
  llvm.return %count : i64
}
"""


def tiled_layers(tile: int, steps: int) -> str:
    """On tensors: `steps` times over, each tile goes through a product and a transposition. @main gives a checksum."""
    whole, square = "tensor<64x64xf32>", f"tensor<{tile}x{tile}xf32>"
    window = f"[%i, %j] [{tile}, {tile}] [1, 1]"
    return f"""
func.func @main() -> f32 {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %tile = arith.constant {tile} : index
  %steps = arith.constant {steps} : index
  %zero = arith.constant 0.0 : f32
  %half = arith.constant 0.5 : f32
  %input = tensor.generate {{
  ^bb0(%i: index, %j: index):
    %product = arith.muli %i, %j : index
    %integer = arith.index_cast %product : index to i32
    %angle = arith.sitofp %integer : i32 to f32
    %wave = math.cos %angle : f32
    tensor.yield %wave : f32
  }} : {whole}
  %sum = scf.for %step = %c0 to %steps step %c1 iter_args(%so_far = %zero) -> f32 {{
    %damped = arith.mulf %so_far, %half : f32
    %rows = scf.for %i = %c0 to %c64 step %tile iter_args(%above = %damped) -> f32 {{
      %row = scf.for %j = %c0 to %c64 step %tile iter_args(%left = %above) -> f32 {{
        %part = tensor.extract_slice %input{window} : {whole} to {square}
        %empty = tensor.empty() : {square}
        %zeros = linalg.fill ins(%zero : f32) outs(%empty : {square}) -> {square}
        %product = linalg.matmul ins(%part, %part : {square}, {square}) outs(%zeros : {square}) -> {square}
        %other = tensor.empty() : {square}
        %turned = linalg.transpose ins(%product : {square}) outs(%other : {square}) permutation = [1, 0]
        %where = arith.remui %step, %tile : index
        %sample = tensor.extract %turned[%where, %c1] : {square}
        %next = arith.addf %left, %sample : f32
        scf.yield %next : f32
      }}
      scf.yield %row : f32
    }}
    scf.yield %rows : f32
  }}
  return %sum : f32
}}"""


def _pipe(text: str, *command: str) -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def before_and_after(source: str) -> tuple[str, str]:
    """A program on tensors in the LLVM dialect, without hoisting and with it."""
    bufferized = _pipe(source, "mlir-opt-22", *BUFFERIZE)
    program = dfx.parse(bufferized)
    hoist_loop_allocations(program)
    return _pipe(bufferized, "mlir-opt-22", *LOWER), _pipe(program.text(generic=True), "mlir-opt-22", *LOWER)


def checksum(lowered: str) -> float:
    return float(_pipe(lowered, "mlir-runner-22", "-O3", "-e", "main", "-entry-point-result=f32"))


def allocations(lowered: str) -> int:
    module = lowered.replace("llvm.call @malloc(", "llvm.call @counted_malloc(").rstrip().removesuffix("}")
    return int(_pipe(f"{module}{_COUNTER}}}", "mlir-runner-22", "-O3", "-e", "count", "-entry-point-result=i64"))


def seconds(lowered: str) -> float:
    """The least CPU time of three runs, with compilation."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "lowered.mlir"
        path.write_text(lowered)
        command = ("mlir-runner-22", path, "-O3", "-e", "main", "-entry-point-result=f32")
        return min(measure(*command).seconds for _ in range(3))


def main() -> None:
    print(f"{'tile':>5} {'allocations':>12} {'hoisted':>8} {'seconds':>8} {'hoisted':>8} {'ratio':>6}")
    for tile in (2, 4, 8, 16):
        before, after = before_and_after(tiled_layers(tile, steps=50_000))
        if checksum(before) != checksum(after):
            raise SystemExit("hoisting changed the result")
        old, new = seconds(before), seconds(after)
        counts = f"{allocations(before):12,} {allocations(after):8,}"
        print(f"{tile:5} {counts} {old:8.2f} {new:8.2f} {new / old:6.2f}", flush=True)


if __name__ == "__main__":
    main()
