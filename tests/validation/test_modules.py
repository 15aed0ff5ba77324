"""`dfx compile --validate`."""

import pytest

import dfx.device
import rewrites
from dfx.cli import main
from dfx.validation import ValidationError
from rewrites._stream import place_copies
from tests.device.models import UPDATE
from tests.oracles.trials import VMVX

WITH_PARAMETER = """
util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<4xf32>
util.global private mutable @sum = dense<0.0> : tensor<4xf32>
util.func public @add(%x: tensor<4xf32>, %times: i32) -> tensor<4xf32> attributes {iree.abi.model = "coarse-fences"} {
  %w = util.global.load @w : tensor<4xf32>
  %sum = util.global.load @sum : tensor<4xf32>
  %product = arith.mulf %x, %w : tensor<4xf32>
  %new = arith.addf %sum, %product : tensor<4xf32>
  util.global.store %new, @sum : tensor<4xf32>
  util.return %new : tensor<4xf32>
}"""


def test_a_module_with_parameters_state_and_fences_passes(tmp_path):
    assert dfx.device.compile(WITH_PARAMETER, tmp_path / "out", flags=VMVX, validate=True) == "6 runs of 1 function"
    assert (tmp_path / "out").stat().st_size


def test_a_donated_argument_may_be_overwritten(tmp_path):
    assert dfx.device.compile(UPDATE, tmp_path / "out", flags=VMVX, donate=[0], validate=True)


def test_what_is_never_written_is_not_compared(tmp_path):
    text = """func.func @main(%x: tensor<64xf32>) -> tensor<256xf32> {
      %a = math.tanh %x : tensor<64xf32>
      %b = util.optimization_barrier %a : tensor<64xf32>
      %empty = tensor.empty() : tensor<256xf32>
      %c = math.exp %b : tensor<64xf32>
      %y = tensor.insert_slice %c into %empty[128] [64] [1] : tensor<64xf32> into tensor<256xf32>
      return %y : tensor<256xf32> }"""
    assert dfx.device.compile(text, tmp_path / "out", flags=VMVX, validate=True) == "6 runs of 1 function"


def test_a_missing_copy_is_found_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(place_copies, "overwrites", lambda facts: [])
    monkeypatch.setattr("dfx.pipeline._stages.check_ownership", lambda facts: None)
    assert rewrites.place_copies is place_copies.place_copies
    with pytest.raises(ValidationError, match="afterwards, argument 0 differs"):
        dfx.device.compile(UPDATE, tmp_path / "out", flags=VMVX, validate=True)
    assert list(tmp_path.iterdir()) == []


def test_a_module_that_cannot_run_here_fails(tmp_path, capsys):
    (model := tmp_path / "model.mlir").write_text("""
        func.func private @host.f(tensor<4xf32>) -> tensor<4xf32>
        func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
          %y = call @host.f(%x) : (tensor<4xf32>) -> tensor<4xf32>
          return %y : tensor<4xf32>
        }""")
    assert main(["compile", str(model), "-o", str(tmp_path / "out"), "--validate", *VMVX]) == 1
    assert "cannot be validated: @main was not run, as the module does not load" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
