import pytest

import dfx
from analyses.escape import Escape
from dfx.solver import BudgetWarning

T = "memref<4xf32>"
PROGRAM = """
func.func private @opaque(T)
func.func private @uses(%m: T) {{ memref.copy %m, %m : T to T
  return }}
func.func private @keeps(%m: T) {{ func.call @opaque(%m) : (T) -> ()
  return }}
func.func private @second(%u: T, %w: T) -> T {{ return %w : T }}
func.func @f(%n: index, %other: T, %box: memref<T>, %x: f32, %p: i1) {{
  scf.for %j = %n to %n step %n {{
    %r = scf.for %i = %n to %n step %n iter_args(%carried = %other) -> T {{
      %b = memref.alloc() : T
      {body}
      scf.yield {yielded} : T
    }}
  }}
  return
}}"""


def solve(body, yielded="%other", **options):
    program = dfx.parse(PROGRAM.format(body=body, yielded=yielded).replace("T", T), allow_unregistered=True)
    return dfx.solve(program, **options), program.value("@f", "%b"), program.ops("scf.for")


@pytest.mark.parametrize(
    ("body", "yielded"),
    [
        ("linalg.fill ins(%x : f32) outs(%b : T)\n%d = memref.dim %b, %n : T\nmemref.dealloc %b : T", "%other"),
        ("func.call @uses(%b) : (T) -> ()", "%other"),
        ("%s = func.call @second(%b, %other) : (T, T) -> T", "%s"),
        ("%s = scf.if %p -> T { scf.yield %b : T } else { scf.yield %other : T }", "%other"),
    ],
)
def test_it_stays(body, yielded):
    facts, buffer, (_, inner) = solve(body, yielded)
    assert facts[Escape, buffer].leaves(inner) is None


@pytest.mark.parametrize(
    "body",
    [
        "%s = memref.cast %b : T to T",
        "%s = func.call @second(%other, %b) : (T, T) -> T",
        "%s = scf.if %p -> T { scf.yield %b : T } else { scf.yield %other : T }",
    ],
)
def test_a_yield_leaves_only_its_own_loop(body):
    facts, buffer, (outer, inner) = solve(body, "%s")
    span = facts[Escape, buffer]
    assert (span.leaves(inner), span.leaves(outer), span.captured_by) == (inner.regions[0][0].ops[-1], None, None)


@pytest.mark.parametrize(
    ("body", "by"),
    [
        ("memref.store %b, %box[] : memref<T>", "memref.store"),
        ("func.call @opaque(%b) : (T) -> ()", "func.call"),
        ("func.call @keeps(%b) : (T) -> ()", "func.call"),
        ("%a = memref.extract_aligned_pointer_as_index %b : T -> index", "memref.extract_aligned_pointer_as_index"),
        (
            "%t = bufferization.to_tensor %b : T to tensor<4xf32>\n"
            "%back = bufferization.to_buffer %t : tensor<4xf32> to T",
            "bufferization.to_tensor",
        ),
        ("%t = gpu.memcpy async %other, %b : T, T", "gpu.memcpy"),
        ('"my.op"(%b) : (T) -> ()', "my.op"),
        ('"my.later"() ({ memref.copy %b, %b : T to T\n"my.end"() : () -> () }) : () -> ()', "my.later"),
    ],
)
def test_it_is_captured(body, by):
    facts, buffer, (outer, _) = solve(body)
    span = facts[Escape, buffer]
    assert span.captured_by.name == by
    assert span.leaves(outer) is span.captured_by


def test_why_follows_calls():
    facts, buffer, _ = solve("func.call @keeps(%b) : (T) -> ()")
    steps = facts.why(Escape, buffer).steps
    assert [step.text for step in steps] == ["%b is passed by a call", "%m goes to a function without a body"]


def test_results_are_named():
    facts, *_ = solve("")
    assert [facts[Escape, facts.program.value("@second", name)].returned_as for name in ("%u", "%w")] == [(), (0,)]


def test_without_a_budget_to_solve_it_escapes():
    facts, buffer, (outer, _) = solve("", budget=0)
    with pytest.warns(BudgetWarning):
        assert facts[Escape, buffer].leaves(outer) is buffer.defining_op
