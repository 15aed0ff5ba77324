from pathlib import Path

import pytest

import dfx
from benchmarks import allocations
from dfx.cli import main
from rewrites import hoist_loop_allocations

CASES = Path(__file__).parents[2] / "cases" / "hoist-loop-allocations"


@pytest.mark.parametrize(
    ("case", "words", "cause"),
    [
        ("plain-scratch", "of 128 bytes moves", "scf.for"),
        ("guarded-by-condition", "is guarded", "scf.for"),
        ("inside-parallel-loop", "moves no further", "affine.parallel"),
        ("carried-to-next-iteration", "outlives the iteration", "scf.yield"),
        ("callee-frees", "may be freed", "func.call"),
        ("callee-keeps", "may be kept", "func.call"),
        ("async-gpu-dealloc", "asynchronously", "gpu.memset"),
        ("free-under-condition", "some path avoids", "memref.dealloc"),
        ("allocated-again-before-free", "allocate it again", "cf.cond_br"),
        ("size-read-in-loop", "computed inside the loop", "memref.load"),
        ("size-under-varying-condition", "from inside the loop", "arith.cmpi"),
        ("size-after-assertion", "may abort or never end", "cf.assert"),
    ],
)
def test_a_remark_names_the_op_that_decided(case, words, cause):
    remark = hoist_loop_allocations(dfx.load(CASES / f"{case}.mlir"))[-1]
    assert words in remark.message
    assert remark.cause.name == cause


def test_a_loop_of_branches_gets_a_remark():
    program = dfx.parse("""func.func @f(%c: i1) {
      cf.br ^loop
    ^loop:
      %b = memref.alloc() : memref<f32>
      memref.dealloc %b : memref<f32>
      cf.cond_br %c, ^loop, ^end
    ^end:
      return
    }""")
    (remark,) = hoist_loop_allocations(program)
    assert (remark.applied, remark.cause.name) == (False, "cf.cond_br")


def test_a_negative_budget_is_an_error(capsys):
    assert main(["opt", "--hoist-loop-allocations=max-hoisted-bytes=-1", str(CASES / "plain-scratch.mlir")]) != 0
    assert "max-hoisted-bytes" in capsys.readouterr().err


@pytest.mark.parametrize(("size", "type"), [("", "memref<4xf32>"), ("%n", "memref<?xf32>")])
def test_one_plan_drains_a_nest_of_a_thousand_loops(size, type):
    depth = 1000
    opened = (f"scf.for %i{k} = %n to %m step %one {{\n%b{k} = memref.alloc({size}) : {type}" for k in range(depth))
    closed = (f"memref.dealloc %b{k} : {type}\n}}" for k in reversed(range(depth)))
    head = "func.func @f(%n: index, %m: index) {\n%one = arith.constant 1 : index"
    program = dfx.parse("\n".join([head, *opened, *closed, "return\n}"]))
    program.apply(hoist_loop_allocations.plan(dfx.Facts(program)))
    assert [op.parent.name for op in program.ops("memref.alloc", "memref.dealloc")] == ["func.func"] * 2 * depth
    assert len(program.ops("arith.cmpi")) == (depth if size else 0), "guards are shared"


@pytest.mark.peers
def test_a_program_that_mlir_bufferized_gives_the_same_numbers():
    before, after = allocations.before_and_after(allocations.tiled_layers(tile=8, steps=3))
    assert allocations.checksum(after) == allocations.checksum(before) != 0
    assert (allocations.allocations(before), allocations.allocations(after)) == (1 + 2 * 3 * 64, 1 + 2)
