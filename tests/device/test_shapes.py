"""`dfx compile --shape`, and what models with dynamic shapes gain without it."""

import re

import numpy as np
import pytest

import dfx.device
from dfx import InputError
from tests.pipeline.models import execute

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
GROWING = """
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x) -> tensor<?xf32> {
    %b = tensor.concat dim(0) %a, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %b : tensor<?xf32>
  }
  return %y : tensor<?xf32>
}
"""
VMVX = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=vmvx"]


def attention_inputs(batch, length):
    random = np.random.default_rng(0)
    x, y = (random.standard_normal(shape, np.float32) for shape in ((batch, 2, length, 4), (batch, 2, 4, length)))
    weights = np.exp(x @ y)
    return (x, y), weights / weights.sum(-1, keepdims=True) @ x


def test_a_fixed_shape_gives_a_static_module_that_refuses_other_shapes(tmp_path):
    dfx.device.compile(ONNX, module := tmp_path / "fixed.vmfb", shapes={0: [3, 2, 5, 4], 1: [3, 2, 4, 5]})
    inputs, expected = attention_inputs(3, 5)
    np.testing.assert_allclose(execute(module, *inputs), expected, atol=1e-5)
    with pytest.raises(ValueError, match="shape dimension 0 mismatch; expected 3 but have 2"):
        execute(module, *attention_inputs(2, 5)[0])


def test_nothing_dynamic_is_left_by_a_fixed_shape(tmp_path):
    shapes = {0: [3, 2, 5, 4], 1: [3, 2, 4, 5]}
    dfx.device.compile(ONNX, ir := tmp_path / "fixed.mlir", shapes=shapes, flags=["--compile-to=stream"])
    assert not re.search(r"\?x|cf\.assert|hal\.buffer_view\.dim", ir.read_text())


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


def test_a_tensor_that_grows_in_a_loop_stays_dynamic(tmp_path):
    dfx.device.compile(GROWING, module := tmp_path / "out.vmfb", shapes={0: [2]}, flags=VMVX)
    assert execute(module, np.float32([1, 2])).tolist() == [1, 2] * 4
