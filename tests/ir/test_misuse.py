import subprocess
import sys
from pathlib import Path

import pytest

import dfx
from dfx.ir import EditError

ROOT = Path(__file__).parents[2]
SQUARE = """
func.func @f(%x: f32) -> f32 {
  %y = arith.mulf %x, %x fastmath<fast> : f32
  return %y : f32
}
"""
CONTROL = """
func.func @f(%p: i1, %n: index, %x: f32) -> f32 {
  %sum = scf.for %i = %n to %n step %n iter_args(%so_far = %x) -> f32 {
    %next = scf.if %p -> f32 { scf.yield %x : f32 } else { scf.yield %so_far : f32 }
    scf.yield %next : f32
  }
  %either = scf.execute_region -> f32 {
    cf.cond_br %p, ^one, ^other
  ^one:
    scf.yield %x : f32
  ^other:
    scf.yield %sum : f32
  }
  "some.scope"() ({ %y = func.call @f(%p, %n, %x) : (i1, index, f32) -> f32 }) : () -> ()
  cf.cond_br %p, ^loop(%x : f32), ^exit
^loop(%z: f32):
  cf.cond_br %p, ^loop(%z : f32), ^exit
^exit:
  return %either : f32
}
"""


@pytest.fixture
def program():
    return dfx.parse(SQUARE)


def test_random_plans_work_or_are_refused(tmp_path):
    (tmp_path / "square.mlir").write_text(SQUARE)
    (tmp_path / "control.mlir").write_text(CONTROL)
    files = [tmp_path / "square.mlir", tmp_path / "control.mlir", ROOT / "tests/cases/refine-usage/clone-in-loop.mlir"]
    command = [sys.executable, "-m", "tests.oracles.random_plans", "1", "150", *files]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-20:] + result.stderr
    assert {"0", "1"} <= {line.split()[1] for line in result.stdout.splitlines()}


def test_an_attribute_of_the_wrong_kind_is_refused(program):
    plan = dfx.Plan(program)
    plan.set_attribute(program.op("@f", "arith.mulf"), "fastmath", [])
    with pytest.raises(EditError, match=r"arith.mulf cannot have \[\] as its fastmath"):
        program.apply(plan)


def test_removing_an_attribute_restores_its_default(program):
    plan = dfx.Plan(program)
    plan.set_attribute(program.op("@f", "arith.mulf"), "fastmath", None)
    program.apply(plan)
    assert "arith.mulf %arg0, %arg0 : f32" in program.text()


def test_a_wrong_argument_is_refused_at_once_and_costs_nothing(program):
    plan = dfx.Plan(program)
    with pytest.raises(EditError, match="expected Type and was given str"):
        plan.retype(program.value("@f", "%x"), "f64")
    assert not plan


def test_a_copy_does_not_hold_the_copies_of_what_is_nested_in_it(program):
    plan = dfx.Plan(program)
    plan.clone(program.op("@f", "arith.mulf"))
    plan.set_attribute(plan.clone(program.function("@f"))[program.function("@f")], "sym_name", "g")
    program.apply(plan)
    assert [op.function.symbol for op in program.ops("arith.mulf")] == ["f", "f", "g"]


def test_nothing_is_put_after_a_terminator(program):
    plan = dfx.Plan(program)
    plan.clone(program.op("@f", "func.return"))
    returned = program.value("@f", "%y")
    with pytest.raises(EditError, match="which ends its block"):
        program.apply(plan)
    assert len(list(returned._handle.uses)) == 1  # a stray copy would write to the module after that is freed


def test_types_and_attributes_have_the_limits_of_files(program):
    assert len(program.type("tuple<" * 2_000 + ">" * 2_000).text) == 14_000
    with pytest.raises(dfx.InputError, match="limit"):
        program.type("tuple<" * 100_000)
    with pytest.raises(dfx.InputError, match="limit"):
        program.attribute("[" * 100_000)


def test_an_index_cannot_be_computed_from_itself():
    program = dfx.parse("""func.func @f(%n: index) {
      affine.for %i = 0 to 4 {
        %c0 = arith.constant 0 : index
        %buffer = memref.alloc(%n) : memref<?xf32>
        %size = memref.dim %buffer, %c0 : memref<?xf32>
        affine.for %j = 0 to %size {}
      }
      return
    }""")
    plan = dfx.Plan(program)
    plan.replace_uses(program.value("@f", "%n"), program.value("@f", "%size"))
    with pytest.raises(EditError, match="computed from itself"):
        program.apply(plan)


def test_an_edited_op_keeps_its_place():
    program = dfx.parse(SQUARE)
    op = program.op("@f", "arith.mulf")
    plan = dfx.Plan(program)
    plan.set_attribute(op, "my.mark", True)
    program.apply(plan)
    edited = program.op("@f", "arith.mulf")
    assert edited.location.line == 3
