"""Weights stay out of the files between the steps, and must come back whole."""

import numpy as np
import pytest

import dfx.device
from dfx.pipeline import compile_model
from rewrites import refine_usage
from tests.oracles.trials import VMVX
from tests.pipeline.models import execute

SIZE = 2048
TYPE = f"tensor<{SIZE}xi32>"
A, B, C = (np.random.default_rng(seed).integers(0, 99, SIZE, np.int32) for seed in range(3))
SMALL = np.arange(4, dtype=np.int32)
# IREE packs the three large ones into one composite, and puts the small one into a kernel.
MODEL = f"""
func.func @main(%x: {TYPE}) -> {TYPE} {{
  %a = arith.constant dense_resource<w> : {TYPE}
  %b = arith.constant dense_resource<w_1> : {TYPE}
  %c = arith.constant dense<"0x{C.tobytes().hex()}"> : {TYPE}
  %small = arith.constant dense_resource<dfx.weight0> : tensor<4xi32>
  %sum = arith.addi %x, %a : {TYPE}
  %product = arith.muli %sum, %b : {TYPE}
  %y = arith.subi %product, %c : {TYPE}
  %head = tensor.extract_slice %x[0] [4] [1] : {TYPE} to tensor<4xi32>
  %new = arith.addi %head, %small : tensor<4xi32>
  %z = tensor.insert_slice %new into %y[0] [4] [1] : tensor<4xi32> into {TYPE}
  return %z : {TYPE}
}}
{{-# dialect_resources: {{builtin: {{
  w: "0x04000000{A.tobytes().hex()}",
  w_1: "0x40000000{B.tobytes().hex()}",
  dfx.weight0: "0x04000000{SMALL.tobytes().hex()}"
}}}} #-}}
"""


def with_refinement(model, output, flags):
    def refine(program):
        assert A.tobytes().hex().upper() in program.text()
        refine_usage(program)

    compile_model(model, output, refine, flags=flags)


@pytest.mark.parametrize("compile", [dfx.device.compile, with_refinement])
def test_resources_and_constants_keep_their_data(folder, compile):
    (folder / "model.mlir").write_text(MODEL)
    compile("model.mlir", "model.vmfb", flags=VMVX)
    x = np.arange(SIZE, dtype=np.int32)
    right = np.concatenate([x[:4] + SMALL, ((x + A) * B - C)[4:]])
    assert np.array_equal(execute(folder / "model.vmfb", x), right)


def test_stream_ir_that_the_user_gets_has_the_weights(folder):
    dfx.device.compile(MODEL, "stream.mlir", flags=[*VMVX, "--compile-to=stream"])
    text = (folder / "stream.mlir").read_text()
    assert all(each.tobytes().hex().upper() in text for each in (A, B, C, SMALL))


def test_dropped_weights_still_count(folder):
    assert dfx.device.memory(MODEL, flags=VMVX)["@main"].weight_size.number == 3 * 4 * SIZE


def test_a_small_model_with_aligned_data(folder):
    model = f"""func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {{
      %a = arith.constant dense_resource<a> : tensor<4xi32>
      %y = arith.addi %x, %a : tensor<4xi32>
      return %y : tensor<4xi32>
    }}
    {{-# dialect_resources: {{builtin: {{a: "0x00020000{SMALL.tobytes().hex()}"}}}} #-}}"""
    dfx.device.compile(model, "model.vmfb", flags=VMVX)
    assert np.array_equal(execute(folder / "model.vmfb", SMALL), 2 * SMALL)
