import pytest

import dfx
from analyses.formulas import Formula
from analyses.sizes import size_of, size_of_type, size_operand

HEAD = """
util.global private @g = 24 : index
util.func public @f(%n: index, %fill: i32, %given: !stream.resource<*>, %m: memref<?x2xf32>) {
%c4 = arith.constant 4 : index
%c8 = arith.constant 8 : index
"""
SPLAT = "%r = stream.async.splat %fill : i32 -> !stream.resource<*>{%size}"
SIZES = {
    f"%size = arith.muli %c4, %c8 : index\n{SPLAT}": "32",
    f"%size = arith.divui %c8, %c4 : index\n{SPLAT}": "2",
    f"%size = util.global.load @g : index\n{SPLAT}": "24",
    f"%size = arith.muli %c4, %n : index\n{SPLAT}": "4*%n",
    f"%size = arith.subi %c4, %c8 : index\n{SPLAT}": "size(%r)",
    f"%size = arith.muli %c4, %c8 : index\n{SPLAT.replace('%r', '%a')}\n"
    "%r = util.optimization_barrier %a : !stream.resource<*>": "32",
    "%r = util.optimization_barrier %given : !stream.resource<*>": "size(%r)",
    "%r = memref.alloc() : memref<3x2xi24>": "24",
    "%r = memref.alloc(%c8, %n) : memref<?x3x?xf32>": "96*%n",
    "%r = memref.cast %m : memref<?x2xf32> to memref<?x?xf32>": "4*dim(%r, 0)*dim(%r, 1)",
    "%r = tensor.empty() : tensor<8xi4>": "size(%r)",
}


@pytest.mark.parametrize("body", SIZES)
def test_size_of(body):
    program = dfx.parse(f"{HEAD}{body}\nutil.return }}")
    assert str(size_of(dfx.solve(program), program.value("@f", "%r"))) == SIZES[body]


def test_a_type_needs_all_its_dimensions():
    type = dfx.parse("").type("tensor<?x?xcomplex<f32>>")
    assert str(size_of_type(type, [Formula("rows"), Formula(2)])) == "16*rows"
    assert size_of_type(type, [Formula("rows")]) is None


def test_a_size_operand_is_available_where_it_is_wanted():
    clone = "%r = stream.async.clone %given : !stream.resource<*>{%size} -> !stream.resource<*>{%size}"
    program = dfx.parse(f"{HEAD}%size = arith.muli %c4, %n : index\n{clone}\nutil.return }}")
    facts, given, size = dfx.solve(program), program.value("@f", "%given"), program.value("@f", "%size")
    assert size_operand(facts, given, program.value("@f", "%r").home) is size
    assert size_operand(facts, given, size.home) is None
