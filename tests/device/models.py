"""Small models whose figures can be worked out by hand."""

from pathlib import Path

CASES = Path(__file__).parents[1] / "cases"
CACHE = CASES / "memory/cache-in-a-loop.mlir"
"""Updates one row of a donated cache of 1 MiB, in each of eight trips."""
MIB = 1 << 20

UPDATE = """func.func @main(%x: tensor<8x64xi32>, %row: tensor<1x64xi32>, %at: tensor<i32>) -> tensor<8x64xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %y = stablehlo.dynamic_update_slice %x, %row, %at, %zero
    : (tensor<8x64xi32>, tensor<1x64xi32>, tensor<i32>, tensor<i32>) -> tensor<8x64xi32> loc("net.py":7:5)
  return %y : tensor<8x64xi32>
}"""
"""IREE updates the argument in place, though it is not donated."""

DYNAMIC = """func.func @main(%x: tensor<?x64xi32>) -> tensor<?x64xi32> {
  %y = arith.muli %x, %x : tensor<?x64xi32>
  return %y : tensor<?x64xi32>
}"""
