"""--fold-views and --chunk-tensors: what they make of small programs, and that the results stay the same."""

import numpy as np
import pytest

import dfx
from analyses.tensors import Kind
from analyses.tensors._shapes import groups_of
from dfx.ir import EditError
from rewrites import chunk_tensors, fold_views, unroll_elementwise_loops
from rewrites._tensor.chunk_tensors import _loop
from tests.oracles.budgets import rewrite_trial
from tests.oracles.execution import first_fault
from tests.oracles.tensor_programs import Call, Function
from tests.oracles.trials import LLVM_CPU, NOT_COMPILED, by_dfx

peers = pytest.mark.peers
MAPS = ", ".join(
    f"affine_map<(b, m, n, k, j) -> ({each})>" for each in ("b, m, k", "b, j, k", "b, j, n", "", "b, m, j", "b, m, n")
)
REPEAT = """
  %X0 = linalg.broadcast ins(%X : tensor<2x2x32x8xf32>) outs(%five : tensor<2x2x3x32x8xf32>) dimensions = [2]
  %X1 = tensor.collapse_shape %X0 [[0, 1, 2], [3], [4]] : tensor<2x2x3x32x8xf32> into tensor<12x32x8xf32>"""
GROUPED_ATTENTION = f"""
func.func @main(%q: tensor<12x32x8xf32>, %k: tensor<2x2x32x8xf32>, %v: tensor<2x2x32x8xf32>,
                %pad: tensor<2x32xf32>) -> tensor<12x32x8xf32> {{
  %five = tensor.empty() : tensor<2x2x3x32x8xf32>{REPEAT.replace("X", "k")}{REPEAT.replace("X", "v")}
  %four = tensor.empty() : tensor<2x6x32x32xf32>
  %wide = linalg.broadcast ins(%pad : tensor<2x32xf32>) outs(%four : tensor<2x6x32x32xf32>) dimensions = [1, 2]
  %mask = tensor.collapse_shape %wide [[0, 1], [2], [3]] : tensor<2x6x32x32xf32> into tensor<12x32x32xf32>
  %scale = arith.constant 0.5 : f32
  %out = tensor.empty() : tensor<12x32x8xf32>
  %r = "iree_linalg_ext.attention"(%q, %k1, %v1, %scale, %mask, %out) <{{indexing_maps = [{MAPS}]}}> ({{
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  }}) : (tensor<12x32x8xf32>, tensor<12x32x8xf32>, tensor<12x32x8xf32>, f32,
        tensor<12x32x32xf32>, tensor<12x32x8xf32>) -> tensor<12x32x8xf32>
  return %r : tensor<12x32x8xf32>
}}
"""
WIDE = """
func.func @main(%x: tensor<ROWSx4xf32>, %w: tensor<4x256xf32>) -> tensor<ROWSxf32> {
  %zeros = arith.constant dense<0.0> : tensor<ROWSx256xf32>
  %y = linalg.matmul ins(%x, %w : tensor<ROWSx4xf32>, tensor<4x256xf32>)
                     outs(%zeros : tensor<ROWSx256xf32>) -> tensor<ROWSx256xf32>
  %e = tensor.empty() : tensor<ROWSx256xf32>
  BETWEEN
  %p = linalg.softmax dimension(1) ins(%y : tensor<ROWSx256xf32>)
                      outs(%e : tensor<ROWSx256xf32>) -> tensor<ROWSx256xf32>
  %r = tensor.extract_slice %p[0, 0] [ROWS, 1] [1, 1] : tensor<ROWSx256xf32> to tensor<ROWSxf32>
  return %r : tensor<ROWSxf32>
}
func.func private @unknown()
"""


def wide(rows=1024, between=""):
    return dfx.parse(WIDE.replace("BETWEEN", between).replace("ROWS", str(rows)))


def test_attention_reads_its_mask_keys_and_values_where_they_lie():
    program = dfx.parse(GROUPED_ATTENTION)
    assert [each.applied for each in fold_views(program)] == [True] * 3
    assert not program.ops("linalg.broadcast")
    q, k, v, pad = (
        np.random.default_rng(n).standard_normal(shape, np.float32)
        for n, shape in enumerate([(12, 32, 8), (2, 2, 32, 8), (2, 2, 32, 8), (2, 32)])
    )
    keys, values = (each.repeat(3, 1).reshape(12, 32, 8) for each in (k, v))
    weights = np.exp(q @ keys.transpose(0, 2, 1) / 2 + pad.repeat(6, 0)[:, None])
    call = Call(Function("main", [], []), [q, k, v, pad], [weights / weights.sum(2, keepdims=True) @ values])
    assert first_fault(by_dfx(program.text(), LLVM_CPU), [call], ["local-sync"]) is None


def test_a_repeat_of_the_keys_alone_stays_and_the_mask_is_still_folded():
    program = dfx.parse(GROUPED_ATTENTION.replace("%k1, %v1,", "%k1, %q,"))
    assert [each.applied for each in fold_views(program)] == [False, True]


@pytest.mark.parametrize(
    ("result", "is_folded"), [("%c : tensor<8x64x64xf32>", True), ("%d : tensor<64x8x64xf32>", False)]
)
def test_a_transpose_stays_if_the_result_is_transposed_too(result, is_folded):
    cube, turned = "tensor<8x64x64xf32>", "tensor<64x8x64xf32>"
    back = f"%d = linalg.transpose ins(%c : {cube}) outs(%x : {turned}) permutation = [1, 0, 2]"
    program = dfx.parse(f"""func.func @main(%x: {turned}, %y: {cube}, %z: {cube}) -> {result[5:]} {{
      %t = linalg.transpose ins(%x : {turned}) outs(%z : {cube}) permutation = [1, 0, 2]
      %c = linalg.batch_matmul ins(%y, %t : {cube}, {cube}) outs(%z : {cube}) -> {cube}
      {"" if is_folded else back}
      return {result}
    }}""")
    assert [each.applied for each in fold_views(program)] == [is_folded]


def test_chunks_pass_through_a_short_loop_and_a_search_along_the_rows():
    wide, few = "tensor<100x256xi32>", "tensor<100x3xi32>"
    program = dfx.parse(f"""func.func @main(%x: tensor<100x4xi32>, %w: tensor<4x256xi32>) -> {few} {{
      %zeros = arith.constant dense<0> : {wide}
      %y = linalg.matmul ins(%x, %w : tensor<100x4xi32>, tensor<4x256xi32>) outs(%zeros : {wide}) -> {wide}
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %mixed = scf.for %i = %c1 to %c4 step %c1 iter_args(%old = %y) -> {wide} {{
        %square = arith.muli %old, %old : {wide}
        %new = arith.addi %square, %y : {wide}
        scf.yield %new : {wide}
      }}
      %low = arith.constant dense<-2147483648> : {few}
      %top:2 = "iree_linalg_ext.topk"(%mixed, %low, %low)
          <{{dimension = 1, operandSegmentSizes = array<i32: 1, 0, 1, 1>}}> ({{
      ^bb0(%a: i32, %b: i32):
        %is_greater = arith.cmpi sgt, %a, %b : i32
        iree_linalg_ext.yield %is_greater : i1
      }}) : ({wide}, {few}, {few}) -> ({few}, {few})
      return %top#0 : {few}
    }}""")
    unroll_elementwise_loops(program)
    assert all(each.applied for each in chunk_tensors(program, max_peak=48 << 10))
    assert program.ops("iree_linalg_ext.topk")[0].parent.name == "scf.for"
    x, w = (np.random.default_rng(0).integers(0, 99, shape, np.int32) for shape in ((100, 4), (4, 256)))
    mixed = x @ w
    for _ in range(3):
        mixed = mixed * mixed + x @ w
    call = Call(Function("main", [], []), [x, w], [np.sort(mixed)[:, :-4:-1]])
    assert first_fault(by_dfx(program.text()), [call], ["local-sync"]) is None


def test_what_fits_is_left_alone():
    assert chunk_tensors(wide(), max_peak=2 << 20) == []


@pytest.mark.parametrize(
    ("budget", "chunks"),
    [(600 << 10, "2 chunks of 512"), (140 << 10, "8 chunks of 128"), (20 << 10, "64 chunks of 16")],
)
def test_chunks_are_as_long_as_the_budget_allows_and_the_code_does_not_grow(budget, chunks):
    (remark,) = chunk_tensors(program := wide(), max_peak=budget)
    assert f"is computed in {chunks} along axis 0" in remark.message
    assert len(program.ops("linalg.matmul")) == len(program.ops("scf.for")) == 1


def test_the_last_chunk_overlaps_where_that_wastes_little():
    chunk_tensors(program := wide(1009), max_peak=140 << 10)
    assert (len(program.ops("linalg.matmul")), len(program.ops("arith.minui"))) == (1, 1)


def test_no_work_is_moved_past_an_unknown_call():
    remarks = chunk_tensors(program := wide(between="func.call @unknown() : () -> ()"), max_peak=140 << 10)
    assert not program.ops("scf.for")
    assert not any(each.applied for each in remarks)


def test_an_op_with_an_unknown_attribute_stays_whole():
    program = dfx.parse(wide().text().replace("linalg.matmul ins", "linalg.matmul {tiles = 4} ins"))
    assert "stays whole" in chunk_tensors(program, max_peak=140 << 10)[-1].message
    assert program.ops("linalg.matmul")[0].result.type.shape == (1024, 256)


SEEDS = {
    "indices": 21,
    "a shorter last chunk": 10,
    "an overlap": 25,
    "a gather": 19,
    "a dynamic axis": 8,
    "a factor": 17,
}


@pytest.mark.parametrize("seed", SEEDS.values(), ids=SEEDS)
def test_generated_programs(seed):
    fault, loops = rewrite_trial(seed)
    assert (fault, loops > 0) == (None, True)


def first_chunk_only(self, build, axis, index, otherwise):
    return original_within(_loop._Chunk(self._build, 0, self._count), build, axis, index, otherwise)


def forgets_the_sum(self, split, so_far=None):
    return original_compute(self, split, None if split.kind is Kind.SUM else so_far)


original_within, original_compute = _loop._Chunk._within, _loop._Chunk._compute
CHUNK = "rewrites._tensor.chunk_tensors._loop"
VARIANTS = {
    "indices count from the chunk": ({f"{CHUNK}._Chunk._shift_indices": lambda *_: None}, [21, 10]),
    "a sum starts anew": ({f"{CHUNK}._Chunk._compute": forgets_the_sum}, [0, 4, 9]),
    "an overlap is added twice": ({f"{CHUNK}._may_overlap": lambda *_: True}, [0, 21, 35, 63, 81]),
    "a gather or scatter ignores the offset": ({f"{CHUNK}._Chunk._within": first_chunk_only}, [19, 10, 11]),
    "a repeat is taken for a tiling": (
        {"analyses.tensors._views.groups_of": lambda op: [each[::-1] for each in groups_of(op)]},
        [17, 22, 23, 38],
    ),
}


@peers
@pytest.mark.parametrize("name", VARIANTS)
def test_a_wrong_variant_is_caught(name, monkeypatch):
    patches, seeds = VARIANTS[name]
    for target, variant in patches.items():
        monkeypatch.setattr(target, variant)

    def is_wrong(seed):
        try:
            fault, _ = rewrite_trial(seed)
        except EditError:  # the verifier caught it, and that is not what is tested here
            return False
        return fault is not None and not fault.startswith(NOT_COMPILED)

    assert any(map(is_wrong, seeds))
