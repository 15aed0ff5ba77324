"""`dfx compile --shape`, and what models with dynamic shapes gain without it."""

import re
from pathlib import Path

import numpy as np
import pytest

import dfx.device
from dfx import InputError
from dfx.device._models import as_file
from dfx.pipeline._driver import new_job
from dfx.pipeline._front_end import FrontEnd
from dfx.toolchain._flags import Flags
from tests.pipeline.models import execute, iree_compile

# As the ONNX importer has it. The softmax leaves a `tensor.reshape`, and an assert on each dimension.
ONNX = """
!rows = !torch.vtensor<[?,2,?,4],f32>
!scores = !torch.vtensor<[?,2,?,?],f32>
func.func @main(%x: !rows, %y: !torch.vtensor<[?,2,4,?],f32>) -> !rows
    attributes {torch.onnx_meta.ir_version = 6 : si64, torch.onnx_meta.opset_version = 17 : si64} {
  %s = torch.operator "onnx.MatMul"(%x, %y) : (!rows, !torch.vtensor<[?,2,4,?],f32>) -> !scores
  %flat = torch.operator "onnx.Flatten"(%s) {torch.onnx.axis = 3 : si64} : (!scores) -> !torch.vtensor<[?,?],f32>
  %p = torch.operator "onnx.Softmax"(%flat) : (!torch.vtensor<[?,?],f32>) -> !torch.vtensor<[?,?],f32>
  %shape = torch.operator "onnx.Shape"(%s) : (!scores) -> !torch.vtensor<[4],si64>
  %back = torch.operator "onnx.Reshape"(%p, %shape) : (!torch.vtensor<[?,?],f32>, !torch.vtensor<[4],si64>) -> !scores
  %r = torch.operator "onnx.MatMul"(%back, %x) : (!scores, !rows) -> !rows
  return %r : !rows
}
"""
BOUNDED = """
func.func @main(%x: tensor<?x4xf32>, %y: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x4xf32>
  %n = util.assume.int %rows<umin = 2, umax = 16, udiv = 2> : index
  %tied = flow.tensor.tie_shape %x : tensor<?x4xf32>{%n}
  %empty = tensor.empty(%n) : tensor<?x4xf32>
  %sum = linalg.elementwise <add> ins(%tied, %y : tensor<?x4xf32>, tensor<?x4xf32>)
    outs(%empty : tensor<?x4xf32>) -> tensor<?x4xf32>
  return %sum : tensor<?x4xf32>
}
"""
# Its buffers have `n - 32` elements, which is none where the packer takes each dimension to be 32.
SHORTENED = """
!row = tensor<?xf32>
func.func @main(%x: !row) -> !row {
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %n = tensor.dim %x, %c0 : !row
  %m = arith.subi %n, %c32 : index
  %tail = tensor.extract_slice %x[32][%m][1] : !row to !row
  %empty = tensor.empty(%m) : !row
  %a = linalg.softmax dimension(0) ins(%tail : !row) outs(%empty : !row) -> !row
  %b = linalg.softmax dimension(0) ins(%a : !row) outs(%empty : !row) -> !row
  %c = linalg.softmax dimension(0) ins(%b : !row) outs(%empty : !row) -> !row
  %product = arith.mulf %a, %c : !row
  %y = arith.addf %product, %b : !row
  return %y : !row
}
"""
VMVX = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=vmvx"]


def attention_inputs(batch, length):
    random = np.random.default_rng(0)
    x, y = (random.standard_normal(shape, np.float32) for shape in ((batch, 2, length, 4), (batch, 2, 4, length)))
    weights = np.exp(x @ y)
    return (x, y), weights / weights.sum(-1, keepdims=True) @ x


def test_a_module_for_one_shape_refuses_others(tmp_path):
    dfx.device.compile(ONNX, module := tmp_path / "fixed.vmfb", shapes={0: [3, 2, 5, 4]}, flags=VMVX)
    inputs, expected = attention_inputs(3, 5)
    np.testing.assert_allclose(execute(module, *inputs), expected, atol=1e-5)
    with pytest.raises(ValueError, match="shape dimension 0 mismatch; expected 3 but have 2"):
        execute(module, *attention_inputs(2, 5)[0])


@pytest.mark.parametrize(
    ("shapes", "problem"),
    [
        ({0: [8]}, r"argument 0 has the shape \?x4, and cannot be 8"),
        ({0: [8, 5]}, r"argument 0 has the shape \?x4, and cannot be 8x5"),
        ({2: [8, 4]}, "argument 2 is no tensor of a public function"),
        ({0: [18, 4]}, "to be at most 16, and it is 18"),
        ({0: [7, 4]}, "to be a multiple of 2, and it is 7"),
        ({0: [8, 4], 1: [6, 4]}, "needs two sizes to be equal, and they are 8 and 6"),
        ({0: [-1, 4]}, "not negative"),
    ],
)
def test_a_shape_that_contradicts_the_model_is_refused(tmp_path, shapes, problem):
    with pytest.raises(InputError, match=problem):
        dfx.device.compile(BOUNDED, tmp_path / "out.vmfb", shapes=shapes)


def test_it_is_too_late_to_fix_a_shape_in_stream_ir(tmp_path, dynamic):
    with pytest.raises(InputError, match="too late to fix a shape"):
        dfx.device.compile(dynamic, tmp_path / "out.vmfb", shapes={0: [8]})


def test_fixed_shapes_leave_nothing_dynamic():
    with (
        new_job(name="model", flags=Flags([]), shapes={0: [3, 2, 5, 4], 1: [3, 2, 4, 5]}) as job,
        as_file(ONNX) as path,
    ):
        text = FrontEnd(job, path)._tensors.facts.program.text()
    assert "linalg.batch_matmul" in text
    assert not re.search(r"\?x|cf\.assert|tensor\.(cast|reshape)|buffer_view\.dim", text)


def test_a_dynamic_module_has_one_buffer_of_scores_and_refuses_shapes_that_disagree(tmp_path):
    dfx.device.compile(ONNX, scheduled := tmp_path / "scheduled.mlirbc", flags=["--compile-to=stream"])
    (footprint, *_) = dfx.device.memory(scheduled, shapes={1: [3, 2, 4, 512]}).footprints
    assert footprint.peak_bytes < 1.1 * (3 * 2 * 512 * 512 * 4)
    with pytest.raises(InputError, match="dimension 0 of argument 0 both 3 and 2"):
        dfx.device.memory(scheduled, shapes={0: [3, 2, 5, 4], 1: [2, 2, 4, 5]})

    iree_compile(scheduled, "--compile-from=stream", "-o", module := tmp_path / "dynamic.vmfb").check_returncode()
    for shape in ((1, 1), (3, 5), (2, 17)):
        inputs, expected = attention_inputs(*shape)
        np.testing.assert_allclose(execute(module, *inputs), expected, atol=1e-5)
    with pytest.raises(ValueError, match="shape dimension 0 mismatch; expected 2 but have 1"):
        execute(module, inputs[0], inputs[1][:1])


def test_a_mutable_argument_that_takes_the_dimensions_of_another_gets_no_warning():
    (footprint, *_) = dfx.device.memory(
        Path(__file__).parents[2] / "examples/torch_decoder.mlir", compiler="dfx"
    ).footprints
    assert footprint.warnings == ()
    assert str(footprint.peak) == "4352*arg2[0]"


def test_buffers_that_are_empty_at_typical_dimensions_get_room(tmp_path):
    def softmax(x):
        return np.exp(x) / np.exp(x).sum()

    dfx.device.compile(SHORTENED, module := tmp_path / "out.vmfb", flags=VMVX)
    x = np.arange(36, dtype=np.float32)
    b = softmax(a := softmax(x[32:]))
    np.testing.assert_allclose(execute(module, x), a * softmax(b) + b, atol=1e-5)
