import pytest

import dfx
from analyses.activity import Activity, is_active
from dfx.solver import BudgetWarning

DUP, CONST = "#enzyme.activity<enzyme_dup>", "#enzyme.activity<enzyme_const>"
RESULT = "ret_activity = [#enzyme.activity<enzyme_dupnoneed>]"
TEXT = f"""
func.func private @second(%u: f32, %w: f32) -> f32 {{ %r = arith.negf %w : f32
  return %r : f32 }}
func.func private @puts(%v: f32, %m: memref<f32>) {{ memref.store %v, %m[] : memref<f32>
  return }}
func.func private @gets(%m: memref<f32>) -> f32 {{ %v = memref.load %m[] : memref<f32>
  return %v : f32 }}
func.func @f(%x: f32, %dx: f32, %n: index, %table: memref<f32>) {{
  %captured = memref.alloca() : memref<f32>
  %d = enzyme.fwddiff_region(%x, %dx, %x) {{
  ^bb0(%a: f32, %k: f32):
    %plain = arith.addf %k, %x : f32
    %ignored = func.call @second(%a, %k) : (f32, f32) -> f32
    %used = func.call @second(%k, %a) : (f32, f32) -> f32
    %heap = memref.alloc() : memref<f32>
    %idle = memref.alloc() : memref<f32>
    func.call @puts(%a, %heap) : (f32, memref<f32>) -> ()
    memref.store %k, %idle[] : memref<f32>
    memref.copy %heap, %captured : memref<f32> to memref<f32>
    %back = func.call @gets(%captured) : (memref<f32>) -> f32
    %constant = memref.load %table[] : memref<f32>
    %sum, %count = scf.for %i = %n to %n step %n iter_args(%s = %k, %c = %k) -> (f32, f32) {{
      %more = arith.addf %s, %a : f32
      scf.yield %more, %c : f32, f32
    }}
    %inner = enzyme.fwddiff_region(%k, %k) {{
    ^bb0(%b: f32):
      %both = arith.mulf %a, %b : f32
      %outer = arith.negf %a : f32
      enzyme.yield %both : f32
    }} <{{activity = [{DUP}], {RESULT}}}> : (f32, f32) -> f32
    enzyme.yield %inner : f32
  }} <{{activity = [{DUP}, {CONST}], {RESULT}}}> : (f32, f32, f32) -> f32
  return
}}"""


@pytest.fixture(scope="module")
def facts():
    return dfx.solve(dfx.parse(TEXT))


def test_what_is_active_in_each_region(facts):
    outer, inner = facts.program.ops("enzyme.fwddiff_region")
    found = {value.name: facts[Activity, value] for value in Activity.positions(facts)}
    in_outer = ["%a", "%used", "%heap", "%back", "%sum", "%s", "%more", "%inner", "%outer"]
    expected = {**dict.fromkeys(in_outer, (outer,)), "%b": (inner,), "%both": (outer, inner)}
    assert {name: regions for name, regions in found.items() if regions} == expected


def test_a_captured_buffer_is_active_by_what_it_holds(facts):
    region = facts.program.ops("enzyme.fwddiff_region")[0]
    active = [is_active(facts, facts.program.value("@f", name), region) for name in ("%captured", "%table", "%x")]
    assert active == [True, False, False]


def test_why_goes_through_memory_to_the_argument(facts):
    steps = facts.why(Activity, facts.program.value("@f", "%back")).steps
    assert "memref.copy" in [step.at.name for step in steps if step.at]
    assert steps[-1].text == "%a is an enzyme_dup argument"


def test_without_a_budget_to_solve_it_is_active():
    facts = dfx.solve(dfx.parse(TEXT), budget=0)
    with pytest.warns(BudgetWarning):
        assert facts[Activity, facts.program.value("@f", "%plain")]
