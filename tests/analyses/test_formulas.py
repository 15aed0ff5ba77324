import dfx
from analyses.alias import Alias, alias
from analyses.formulas import Formula, expanded, formula_of

X = Formula("x")


def test_arithmetic_takes_plain_numbers():
    assert str((X + 2) * (3 - X)) == "-1*x*x + x + 6"
    assert 2 * X - X - X + 5 == 5
    assert {5: "found"}[X - X + 5] == "found"
    assert X + 5 != 5


def test_only_an_estimate_looks_into_a_quotient():
    program = dfx.parse("""func.func @f(%n: index) {
      %c4 = arith.constant 4 : index
      %bytes = arith.muli %n, %c4 : index
      %back = arith.divui %bytes, %c4 : index
      return
    }""")
    facts, n, back = dfx.solve(program), program.value("@f", "%n"), program.value("@f", "%back")
    assert formula_of(facts, back) == Formula(back)
    assert expanded(facts, back) == Formula(n)


def test_offsets_that_wrap_around_to_one_address_may_alias():
    view = "memref<4xi8, strided<[1], offset: ?>>"
    program = dfx.parse(f"""func.func @f(%m: memref<?xi8>, %i: index) {{
      %big = arith.constant 4294967296 : index
      %zero = arith.muli %big, %big : index
      %j = arith.addi %i, %zero : index
      %a = memref.subview %m[%i] [4] [1] : memref<?xi8> to {view}
      %b = memref.subview %m[%j] [4] [1] : memref<?xi8> to {view}
      return
    }}""")
    assert alias(dfx.solve(program), program.value("@f", "%a"), program.value("@f", "%b")).kind is Alias.MAY
