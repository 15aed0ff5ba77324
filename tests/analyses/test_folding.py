"""Constants of floats, conversions and splats."""

import pytest

import dfx
from analyses.constants import Constant, Reachable
from dfx.solver import ANYTHING

V, T = "vector<4xi8>", "tensor<2xf32>"
HEAD = f"""func.func @f(%n: index, %p: i1) {{
%true = arith.constant true
%byte = arith.constant -2 : i8
%long = arith.constant 9007199791611905 : i64
%x = arith.constant -2.5 : f32
%big = arith.constant 200.5 : f32
%plus = arith.constant 0.0 : f32
%minus = arith.constant -0.0 : f32
%nan = arith.constant 0x7FC00000 : f32
%bytes = vector.broadcast %byte : i8 to {V}
%floats = tensor.splat %x : {T}
%mixed = arith.constant dense<[1.0, 2.0]> : {T}
%trues = stablehlo.constant dense<true> : tensor<i1>
%unsigned = stablehlo.constant dense<200> : tensor<ui8>
"""
ANSWERS = {
    "%r = arith.sitofp %byte : i8 to f32": -2.0,
    "%r = arith.uitofp %byte : i8 to f32": 254.0,
    "%r = arith.sitofp %true : i1 to f32": -1.0,
    "%r = arith.sitofp %long : i64 to f32": ANYTHING,  # rounding it twice would give another
    "%r = arith.fptosi %x : f32 to i8": -2,
    "%r = arith.fptoui %big : f32 to i8": -56,
    "%r = arith.fptosi %big : f32 to i8": ANYTHING,
    "%r = arith.fptoui %x : f32 to i8": ANYTHING,
    "%r = arith.minimumf %x, %big : f32": -2.5,
    "%r = arith.maxnumf %x, %big : f32": 200.5,
    "%r = arith.maxnumf %plus, %minus : f32": ANYTHING,
    "%r = arith.minimumf %x, %nan : f32": ANYTHING,
    f"%r = arith.muli %bytes, %bytes : {V}": f"dense<4> : {V}",
    f"%r = arith.extui %bytes : {V} to vector<4xi16>": "dense<254> : vector<4xi16>",
    f"%r = arith.cmpi sle, %bytes, %bytes : {V}": "dense<true> : vector<4xi1>",
    f"%zero = arith.subi %bytes, %bytes : {V}\n%r = arith.divsi %bytes, %zero : {V}": ANYTHING,
    f"%r = vector.extract %bytes[1] : i8 from {V}": -2,
    f"%s = stablehlo.multiply %floats, %floats : {T}\n%r = tensor.extract %s[%n] : {T}": 6.25,
    f"%r = arith.bitcast %floats : {T} to tensor<2xi32>": ANYTHING,
    f"%r = stablehlo.convert %floats : ({T}) -> tensor<2xi32>": "dense<-2> : tensor<2xi32>",
    f"%r = arith.addf %floats, %mixed : {T}": ANYTHING,
    f"%r = tensor.extract %mixed[%n] : {T}": ANYTHING,
    "%r = tensor.splat %x[%n] : tensor<?xf32>": ANYTHING,
    "%r = stablehlo.add %trues, %trues : tensor<i1>": ANYTHING,
    "%r = stablehlo.convert %trues : (tensor<i1>) -> tensor<f32>": "dense<1.000000e+00> : tensor<f32>",
    "%r = stablehlo.convert %unsigned : (tensor<ui8>) -> tensor<f32>": ANYTHING,
}


@pytest.mark.parametrize("body", ANSWERS)
def test_answer(body):
    facts = dfx.solve(program := dfx.parse(f"{HEAD}{body}\nreturn }}"))
    assert str(facts[Constant, program.value("@f", "%r")]) == str(ANSWERS[body])
    assert facts.validate(Constant)


@pytest.mark.parametrize(("cases", "is_reached"), [("0: ^done, 1: ^done", False), ("0: ^done", True)])
def test_the_default_of_a_switch_on_a_bit(cases, is_reached):
    program = dfx.parse(f"""func.func @f(%p: i1) {{
      cf.switch %p : i1, [default: ^other, {cases}]
    ^other: return
    ^done: return
    }}""")
    assert dfx.solve(program)[Reachable, program.ops("func.return")[0]] == is_reached
