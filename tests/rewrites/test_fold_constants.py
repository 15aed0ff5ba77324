"""`--fold-constants`, judged by running generated programs before and after."""

import dfx
from dfx.interpreter import run
from rewrites import fold_constants
from tests.oracles.buffer_programs import Generator


class WithoutFloats(Generator):
    """The interpreter keeps each float as a double, so it does not round as a literal of f32 does."""

    WEIGHTS = Generator.WEIGHTS | {"floating": 0}


def test_runs_are_the_same():
    folds = 0
    for seed in range(50):
        generator = WithoutFloats(seed)
        program = dfx.parse(generator.program())
        arguments = [generator.arguments() for _ in range(2)]
        before = [run(program, "@main", each) for each in arguments]
        folds += sum(remark.applied for remark in fold_constants(program))
        for each, outcome in zip(arguments, before, strict=True):
            assert run(program, "@main", each).agrees_with(outcome), seed
    assert folds > 100


def names_after(text):
    fold_constants(program := dfx.parse(text))
    return [op.name for op in dfx.parse(program.text()).function("@f").walk()[1:]]


def test_what_only_ranges_prove_is_folded_and_what_computed_it_is_erased():
    assert names_after("""func.func @f(%b: i8) -> i1 {
      %limit = arith.constant 256 : i32
      %wide = arith.extui %b : i8 to i32
      %fits = arith.cmpi slt, %wide, %limit : i32
      return %fits : i1
    }""") == ["arith.constant", "func.return"]


def test_llvm_and_stablehlo_get_literals_of_their_own():
    assert names_after("""llvm.func @f() -> f32 {
      %n = llvm.mlir.constant(3 : i32) : i32
      %x = llvm.sitofp %n : i32 to f32
      llvm.return %x : f32
    }""") == ["llvm.mlir.constant", "llvm.return"]
    assert names_after("""func.func @f() -> tensor<4xf32> {
      %x = stablehlo.constant dense<1.5> : tensor<4xf32>
      %y = stablehlo.add %x, %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }""") == ["stablehlo.constant", "func.return"]


def test_a_step_of_zero_stays_a_value():
    assert "arith.subi" in names_after("""func.func @f(%p: i1) {
      %one = arith.constant 1 : index
      %zero = arith.subi %one, %one : index
      scf.if %p { scf.parallel (%i) = (%one) to (%one) step (%zero) { scf.reduce } }
      return
    }""")
