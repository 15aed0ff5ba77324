"""Users' rows: they reach every analysis, and their mistakes are reported. The manual has whole tables."""

import pytest

import dfx
from analyses.constants import Constant
from analyses.effects import Effects
from analyses.escape import Escape
from analyses.ownership import uses_after_free
from analyses.usage import ResourceUsage, Usage, UsageRule
from dfx.dialects import Dialect, FlowKind, RegionEdge, Role, Row, Whole, frees, passes, reads

TEXT = """func.func private @peek(%m: memref<f32>) { %x = memref.load %m[] : memref<f32>  return }
func.func @f() {
  %a = memref.alloc() : memref<f32>
  %r = "my.op"(%a) ({ "my.end"() : () -> () }) {target = @peek, number = 5} : (memref<f32>) -> memref<f32>
  %x = memref.load %a[] : memref<f32>
  return
}"""


def solve(row, text=TEXT):
    program = dfx.parse(text, allow_unregistered=True)
    table = Dialect("my", {"my.end": Row(effects=())} | ({"my.op": row} if row else {}))
    return dfx.solve(program, dialects=[table]), program.ops("my.op")[0]


CAST = passes(FlowKind.CAST, 0)


@pytest.mark.parametrize("row", [None, Row(), Row(flows=CAST)])
def test_what_a_row_leaves_out_is_unknown(row):
    facts, op = solve(row)
    assert "unknown" in facts[Effects, op].hazards
    assert facts[Escape, op.operands[0]].captured_by is op


@pytest.mark.parametrize(
    ("row", "keeps"), [(Row(flows=CAST, captures=()), False), (Row(flows=CAST, effects=(), captures=[0]), True)]
)
def test_an_operand_that_has_a_flow(row, keeps):
    facts, op = solve(row)
    assert (facts[Escape, op.operands[0]].captured_by is op) == keeps


def test_a_cast_neither_reads_nor_keeps():
    plain = TEXT.replace('({ "my.end"() : () -> () })', "")
    facts, op = solve(Row(flows=CAST, view=lambda op, result: Whole(op.operands[0]), effects=(), captures=()), plain)
    assert facts[Effects, op].is_safe_to_speculate
    assert not facts[Effects, op].accesses
    assert facts[Escape, op.operands[0]].captured_by is None


def test_a_free_is_seen_by_ownership():
    facts, op = solve(Row(effects=[frees(0)], captures=()), TEXT.replace('({ "my.end"() : () -> () })', ""))
    assert [fault.free for fault in uses_after_free(facts)] == [op]


def test_a_call_has_its_callees_effects():
    text = TEXT.replace('%r = "my', '"my').replace("-> memref<f32>\n", "-> ()\n")
    facts, op = solve(Row(role=Role.CALL, symbol="target", effects=()), text.replace('({ "my.end"() : () -> () })', ""))
    assert str(facts[Effects, op]) == "read %a, may_be_undefined"


def test_a_constant():
    facts, op = solve(Row(constant="number", effects=()), '%r = "my.op"() {number = 5 : i32} : () -> i32')
    assert facts[Constant, op.result] == 5


def test_a_usage_rule():
    text = """util.func private @f(%n: index) {
      %a = stream.async.alloca : !stream.resource<*>{%n}
      "my.op"(%a) : (!stream.resource<*>) -> ()
      util.return
    }"""
    facts, op = solve(Row(rules=[UsageRule(takes=Usage.DISPATCH_READ)]), text)
    assert facts[ResourceUsage, op.operands[0]] == Usage.MUTATED | Usage.DISPATCH_READ


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("pure", "must be a Row"),
        (Row(flows=[0]), "needs a function for its flows"),
        (Row(runs="once"), "needs a Runs"),
        (Row(effects=reads(0)), "a list, for `effects`"),
        (Row(effects=["read"]), "expected an effect"),
        (Row(effects=[reads(3)]), "IndexError"),
        (Row(effects=lambda op: 1 / 0), "ZeroDivisionError"),
        (Row(region_edges=lambda op: [RegionEdge(None, 2)]), "no region 2"),
        (Row(counters=lambda op: [op]), "expected a Counter"),
    ],
)
def test_a_bad_row_is_an_error_that_names_the_table_and_the_op(row, words):
    def use():
        facts, op = solve(row)
        return facts[Effects, op], facts.explorer.control_flow.segment(op)

    with pytest.raises(dfx.DfxError, match=f"table of my.*my.op.*{words}"):
        use()
