"""Every value and op has a symbol of its own, and the commands take it."""

import pytest

import dfx
from analyses.relations import query
from dfx.cli import main
from dfx.ir import StaleError
from dfx.query._hosting import Host
from dfx.query._symbols import Symbols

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


@pytest.mark.parametrize(
    "rules",
    [
        "r(n) :- op(o, n), operand(o, _, v), result(p, _, w), v = w, o != p.",
        'r(n) :- op(o, n), inside(o, f), function(f, "odd name"), !result(o, _, _).',
        ".decl same(a: Value, b: Value) eqrel same(a, b) :- flow(a, b, _, _). r(n) :- n = count : same(_, _).",
        'r(o) :- op(o, "scf.for").',
    ],
)
def test_rules_that_neither_read_nor_show_a_name_do_not_recover_any(rules, monkeypatch):
    monkeypatch.setattr(Symbols, "_spell", None)
    assert bool(query(dfx.parse(TEXT), rules)) == ("scf.for" not in rules)


@pytest.mark.parametrize(
    "rules",
    [
        "r(o, v) :- operand(o, _, v).",
        "r(a, b) :- flow(a, b, _, _), a < b.",
        's(v) :- value(v, _). r(t) :- s(v), value(v, t), contains("%0", v).',
        's(v) :- value(v, _). s("other"). r(v) :- s(v), !result(_, _, v).',
        '.decl s(v: Value) s(v) :- flow(_, v, "store", _). s("@f %x:5"). r(v, t) :- s(v), value(v, t).',
        'r(t) :- value(v, t), v = "@f %x:6".',
        "r(v, t) :- points_to(v, _, base), value(w, t), as(w, symbol) = base.",
        ".type P = [o: Op, n: number] .decl s(p: P) s([o, n]) :- operand(o, n, _). r(k) :- s([o, 1]), op(o, k).",
        "r(o, n) :- op(o, _), n = max strlen(v) : operand(o, _, v).",
        "r(f, v) :- function(f, _), _ = max i : { in_function(o, f), operand(o, i, v) }.",
        ".decl r(o: Op, v: Value) choice-domain o r(o, v) :- result(o, _, v).",
        ".decl r(v: Value, o: Op<min>) r(v, o) :- operand(o, _, v).",
        ".decl r(o: Op, depth: number<max>) r(o, 0) :- op(o, _). r(p, d + 1) :- r(o, d), parent(o, p).",
        ".decl r(a: Value, b: Value) eqrel r(a, b) :- flow(a, b, _, _).",
        ".decl s(a: Value, b: Value) inline s(a, b) :- alias(a, b, _). r(b) :- value(a, _), s(a, b).",
        ".decl s(x: symbol) s(x) :- op(x, _); value(x, _). r(x, p) :- s(x), inside(as(x, Op), p).",
        's(a, b) :- parent(a, b). s(a, c) :- s(a, b), s(b, c). r(p) :- op(o, "arith.addi"), s(o, p).',
    ],
)
def test_things_in_place_of_names_change_no_row_proof_or_export(rules, monkeypatch, tmp_path):
    def outcome(folder):
        answers = query(program, f"{rules} .output r")
        answers.export(folder, ["r"])
        files = {path.name: path.read_text() for path in folder.iterdir()}
        return list(answers), answers.printed("r"), [str(answers.explain("r", row)) for row in answers], files

    program = dfx.parse(TEXT)
    with_things = outcome(tmp_path / "things")
    monkeypatch.setattr(Host, "use_handles", lambda *_: None)
    assert with_things[0]
    assert with_things == outcome(tmp_path / "names")


def test_a_proof_names_what_an_edit_has_erased_since():
    program = dfx.parse(TEXT)
    answers = query(program, 'r(n) :- op(o, "arith.addi"), operand(o, n, _).')
    plan = dfx.Plan(program)
    plan.erase(program.ops("arith.addi")[0])
    program.apply(plan)
    assert 'operand("@odd name arith.addi:8", 0, "@odd name %p")' in str(answers.explain("r(0)"))
