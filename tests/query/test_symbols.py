"""Every value and op has a symbol of its own, and the commands take it."""

import pytest

import dfx
from analyses.relations import query
from dfx.cli import main
from dfx.ir import StaleError

TEXT = """
util.global private mutable @g : i32
util.initializer { %0 = arith.constant 1 : i32  util.global.store %0, @g : i32  util.return }
util.initializer { %0 = arith.constant 2 : i8 util.return } util.initializer { %0 = arith.constant true util.return }
module @a { func.func @f(%x: i32) -> i32 { return %x : i32 } }
module @b { func.func @f(%x: i32) -> i32 { return %x : i32 } }
func.func @"odd name"(%p: i1, %m: memref<4xf32>) {
  scf.if %p { %0:2 = arith.addui_extended %p, %p : i1, i1 } else { %0 = arith.addi %p, %p : i1 }
  %v = memref.cast %m : memref<4xf32> to memref<?xf32>
  memref.dealloc %m : memref<4xf32>
  return
}
func.func private @declared(i32) -> i32
%top = arith.constant 0 : i32
"""


@pytest.fixture(params=["text", "bytecode"])
def path(request, tmp_path):
    path = tmp_path / "in.mlir"
    path.write_text(TEXT)
    if request.param == "bytecode":
        dfx.load(path).save(path, bytecode=True)
    return path


def test_symbols_are_distinct_and_lead_back(path):
    program = dfx.load(path)
    answers = query(program, "v(x) :- value(x, _). o(x) :- op(x, _). b(x) :- block(x, _, _, _).")
    for name, things in (("v", program.values()), ("o", program.ops()), ("b", program.blocks())):
        assert len(answers[name]) == len(things)
        assert {thing for (thing,) in answers[name]} == set(things)
    for value in program.values():
        assert program.value(program.function_name(value.function), program.spelling(value)) is value
    for op in program.ops():
        assert program.op(program.function_name(op.function), program.spelling(op)) is op


def test_why_takes_them_as_one_argument_or_two(path, capsys):
    answers = query(dfx.load(path), 'v(x) :- ranges(x, _, _). o(x) :- op(x, "memref.dealloc").')
    for relation, analysis in (("v", "ranges"), ("o", "effects")):
        for (symbol,), (thing,) in zip(answers.printed(relation), answers[relation], strict=True):
            for words in ([symbol], symbol.rsplit(" ", 1)):
                assert main(["why", str(path), *words, "--analysis", analysis]) == 0
                assert thing.name in capsys.readouterr().out.splitlines()[0]


def test_alias_takes_them(path, capsys):
    (a,), (b,) = query(dfx.load(path), "p(x) :- points_to(x, _, _).").printed("p")
    (function, first), (_, second) = a.rsplit(" ", 1), b.rsplit(" ", 1)
    for words in ([a, b], [a, second], [function, first, second], [function, first, function, second]):
        assert main(["alias", str(path), *words]) == 0
        assert capsys.readouterr().out.startswith("must")
    assert main(["alias", str(path), a]) == 2


def test_a_rule_may_spell_one_out_or_name_nothing():
    program = dfx.parse(TEXT)
    assert list(
        query(program, 'r(n) :- inside(o, "@<initializer> util.initializer:3"), op(o, n), contains("store", n).')
    ) == [("util.global.store",)]
    assert not query(program, 'r(b) :- alias("@f %nothing", b, _).')
    assert list(query(program, '.decl r(v: Value) r("@f %nothing").')) == [("@f %nothing",)]


def test_outputs_outlive_an_edit_and_the_rest_is_stale():
    program = dfx.parse(TEXT)
    answers = query(program, 'dead(o) :- op(o, "arith.addi").')
    plan = dfx.Plan(program)
    for (op,) in answers:
        plan.erase(op)
    program.apply(plan)
    assert [op.name for (op,) in answers] == ["arith.addi"]
    assert not query(program, 'dead(o) :- op(o, "arith.addi").')
    with pytest.raises(StaleError):
        answers["operand"]
