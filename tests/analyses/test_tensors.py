"""Views, axes and their independence."""

from pathlib import Path

import pytest

import dfx
from analyses.tensors import Axis, Independence, Kind, is_cheap, split_along, view_of
from dfx.cli import main

ATTENTION = Path(__file__).parents[2] / "examples" / "attention.mlir"
CHAIN = """
func.func @main(%x: tensor<2x6x4xf32>, %w: tensor<4x4xf32>, %k: tensor<3x4xf32>) -> tensor<4xf32> {
  %rows = tensor.collapse_shape %x [[0, 1], [2]] : tensor<2x6x4xf32> into tensor<12x4xf32>
  %empty = tensor.empty() : tensor<12x4xf32>
  %product = linalg.matmul ins(%rows, %w : tensor<12x4xf32>, tensor<4x4xf32>)
                           outs(%empty : tensor<12x4xf32>) -> tensor<12x4xf32>
  %other = tensor.expand_shape %product [[0, 1], [2]] output_shape [4, 3, 4] : tensor<12x4xf32> into tensor<4x3x4xf32>
  %zero = arith.constant dense<0.0> : tensor<4xf32>
  %sum = linalg.reduce { arith.addf } ins(%other : tensor<4x3x4xf32>) outs(%zero : tensor<4xf32>) dimensions = [0, 1]
  %wide = tensor.empty() : tensor<3x20x4xf32>
  %spread = linalg.broadcast ins(%k : tensor<3x4xf32>) outs(%wide : tensor<3x20x4xf32>) dimensions = [1]
  %repeat = tensor.collapse_shape %spread [[0, 1], [2]] : tensor<3x20x4xf32> into tensor<60x4xf32>
  %turned = tensor.empty() : tensor<4x12xf32>
  %columns = linalg.transpose ins(%rows : tensor<12x4xf32>) outs(%turned : tensor<4x12xf32>) permutation = [1, 0]
  return %sum : tensor<4xf32>
}
"""


@pytest.fixture(scope="module")
def facts():
    return dfx.Facts(dfx.parse(CHAIN))


def value(facts, name):
    return facts.program.value("@main", name)


@pytest.mark.parametrize(
    ("dim", "size", "end"), [(0, 2, "linalg.reduce"), (1, 6, "tensor.expand_shape"), (2, 4, "linalg.matmul")]
)
def test_where_an_axis_ends(facts, dim, size, end):
    assert facts[Independence, Axis(value(facts, "x"), dim, size)].name == end


def test_an_axis_goes_through_reshapes_as_a_factor(facts):
    steps = facts.why(Independence, Axis(value(facts, "x"), 0, 2)).steps
    assert [step.text for step in steps] == [
        "it goes on as the factor 2 of axis 0 of %rows",
        "it goes on as the factor 2 of axis 0 of %product",
        "it goes on as the factor 2 of axis 0 of %other",
        "this op sums over it, which can be done one chunk at a time",
    ]


def test_a_split_names_the_operands_that_it_needs_in_chunks(facts):
    matmul = value(facts, "product").home
    rows, depth = (split_along(facts, matmul, Axis(value(facts, "rows"), *each)) for each in ((0, 12), (1, 4)))
    assert (rows.kind, [index for _, index in rows.operands]) == (Kind.INDEPENDENT, [0, 2])
    assert (depth.kind, [index for _, index in depth.operands], depth.results) == (Kind.SUM, [0, 1], ())


def test_views(facts):
    repeat, transpose, neither = (view_of(facts, value(facts, name)) for name in ("repeat", "columns", "product"))
    assert (repeat.source.name, repeat.repeats) == ("%k", True)
    assert (transpose.source.name, transpose.repeats) == ("%x", False)
    assert (neither.source.name, neither.ops) == ("%product", ())


def test_only_what_is_much_larger_than_its_inputs_is_cheap(facts):
    assert [is_cheap(facts, value(facts, name)) for name in ("repeat", "columns", "product")] == [True, False, False]


def test_the_commands(capsys):
    assert main(["analyze", "axes", str(ATTENTION)]) == 0
    assert "0: func.return:25, 1: func.return:25, 2: linalg.softmax:19" in capsys.readouterr().out
    assert main(["analyze", "axes", str(ATTENTION.with_name("decoder.mlir"))]) == 1
    assert "--compile-to=preprocessing" in capsys.readouterr().err
