"""What `dfx compile` and `dfx memory` refuse, as IREE would hang, crash or be wrong on it."""

import re

import pytest

import dfx
from dfx.cli import main
from tests.device.iree_faults import results_case
from tests.device.models import UPDATE
from tests.oracles.trials import VMVX, VULKAN, by_dfx, by_iree


@pytest.fixture
def refusal(tmp_path, capsys):
    """Runs a command that must fail and write nothing, and gives its message."""

    def run(command, text):
        (model := tmp_path / "model.mlir").write_text(text)
        output = ["-o", str(tmp_path / "out.vmfb")] if command == "compile" else []
        assert main([command, str(model), *output, *VMVX]) == 1
        assert list(tmp_path.iterdir()) == [model]
        return capsys.readouterr().err

    return run


def test_ir_that_iree_has_scheduled(refusal):
    message = refusal("compile", by_iree(UPDATE, [*VMVX, "--compile-to=stream"]).decode())
    assert re.search("placed the copies of this IR already.*give the model itself", message)


@pytest.mark.parametrize("command", ["compile", "memory"])
def test_recursion(command, refusal):
    text = results_case("recursion")
    line = text[: text.index("func.call @f")].count("\n") + 1
    assert re.search(rf"model.mlir:{line}:.*@f is recursive.*write it as a loop", refusal(command, text))


@pytest.mark.parametrize("command", ["compile", "memory"])
def test_deep_nesting(command, refusal):
    text = "func.func @main(%p: i1) {\n" + 5000 * "scf.if %p {\n" + 5000 * "}\n" + "return\n}"
    assert re.search(r"model.mlir:\d+:.*nest", refusal(command, text))


def test_a_partitioning_attribute(refusal):
    text = """module attributes {stream.partitioning = #stream.partitioning_config<"debug">} {
      func.func @main(%x: tensor<8xi32>) -> tensor<8xi32> { return %x : tensor<8xi32> }
    }"""
    assert re.search("model.mlir:1:.*give --iree-stream-partitioning-favor=debug", refusal("compile", text))


def test_vectors_of_bytes_on_a_target_that_emulates_them():
    text = """func.func @main(%x: tensor<1024xi8>) -> tensor<1024xi8> {
      %y = arith.addi %x, %x : tensor<1024xi8>
      return %y : tensor<1024xi8>
    }"""
    with pytest.raises(dfx.InputError, match=r":2:\d+: error: this target has no 8-bit .* --iree-vulkan-target=rdna2"):
        by_dfx(text, VULKAN)
    assert by_dfx(text, [*VULKAN, "--iree-vulkan-target=rdna2"])


def test_a_small_matmul_whose_threads_would_race():
    text = """func.func @main(%x: tensor<16xi32>, %y: tensor<16xi16>) -> tensor<4x4xi32> {
      %a = tensor.expand_shape %x [[0, 1]] output_shape [4, 4] : tensor<16xi32> into tensor<4x4xi32>
      %extended = arith.extsi %y : tensor<16xi16> to tensor<16xi32>
      %b = tensor.expand_shape %extended [[0, 1]] output_shape [4, 4] : tensor<16xi32> into tensor<4x4xi32>
      %zero = arith.constant dense<0> : tensor<4x4xi32>
      %c = linalg.matmul ins(%a, %b : tensor<4x4xi32>, tensor<4x4xi32>) outs(%zero : tensor<4x4xi32>) -> tensor<4x4xi32>
      return %c : tensor<4x4xi32>
    }"""
    with pytest.raises(dfx.InputError, match="its threads then race; put an optimization barrier"):
        by_dfx(text, VULKAN)
    barrier = "%kept = util.optimization_barrier %extended : tensor<16xi32>\n%b = tensor.expand_shape %kept"
    assert by_dfx(text.replace("%b = tensor.expand_shape %extended", barrier), VULKAN)
