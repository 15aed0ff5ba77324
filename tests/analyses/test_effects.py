import json
import warnings

import pytest

import dfx
from analyses.effects import AccessKind, EffectIndex, Effects, conflicts, effects_on
from dfx.cli import main
from dfx.solver import check_laws

PROGRAM = """
memref.global "private" @table : T
func.func private @opaque()
func.func private @copies(%from: T, %to: T) {
  %scratch = memref.alloc() : T
  memref.copy %from, %scratch : T to T
  memref.copy %scratch, %to : T to T
  memref.dealloc %scratch : T
  return
}
func.func private @frees(%m: T) { memref.dealloc %m : T
  return }
func.func private @makes() -> T { %m = memref.alloc() : T
  return %m : T }
func.func private @swaps(%u: T, %w: T, %x: f32) {
  linalg.fill ins(%x : f32) outs(%u : T)
  func.call @swaps(%w, %u, %x) : (T, T, f32) -> ()
  return
}
func.func private @spins() { cf.br ^again
^again: cf.br ^again }
func.func private @reaches_out(%m: memref<2xf32, strided<[1], offset: 2>>, %x: f32) {
  %all = memref.reinterpret_cast %m to offset: [0], sizes: [4], strides: [1]
      : memref<2xf32, strided<[1], offset: 2>> to T
  linalg.fill ins(%x : f32) outs(%all : T)
  return
}
func.func @f(%u: T, %w: T, %i: index, %x: f32, %p: i1, %ptr: !llvm.ptr, %box: memref<T>) {
  %c1 = arith.constant 1 : index
  %a = memref.alloc() : T
  %b = memref.alloc() : T
  %low = memref.subview %a[0] [2] [1] : T to memref<2xf32, strided<[1]>>
  %high = memref.subview %a[2] [2] [1] : T to memref<2xf32, strided<[1], offset: 2>>
  %g = memref.get_global @table : T
  %loaded = memref.load %box[] : memref<T>
  BODY
  return
}"""
LOW, HIGH = "memref<2xf32, strided<[1]>>", "memref<2xf32, strided<[1], offset: 2>>"
UNKNOWN = (
    "free reachable memory, read reachable memory, write reachable memory,"
    " may_abort, may_be_undefined, may_not_terminate, unknown"
)


def text(*ops):
    return PROGRAM.replace("BODY", "\n".join(ops)).replace("T", "memref<4xf32>")


def solve(*ops, **options):
    program = dfx.parse(text(*ops))
    return dfx.solve(program, **options), program.function("@f").regions[0][0].ops[7:-1]


def differentiated(body, mode="fwddiff"):
    return f"""enzyme.{mode}_region(%a, %b) {{ ^bb0(%m: T): {body}
      enzyme.yield }} <{{activity = [#enzyme.activity<enzyme_dup>], ret_activity = []}}> : (T, T) -> ()"""


def load(name, type="T"):
    return f"%from_{name} = memref.load %{name}[%i] : {type}"


def store(name, type="T"):
    return f"memref.store %x, %{name}[%i] : {type}"


SUMMARIES = {
    "%r = arith.addf %x, %x : f32": "none",
    "%r = arith.divui %i, %c1 : index": "none",
    "%r = arith.divui %c1, %i : index": "may_be_undefined",
    'cf.assert %p, "no"': "may_abort",
    "%r = memref.alloc() : T": "allocate %r",
    "%r = memref.alloc(%i) : memref<?xf32>": "allocate %r, may_be_undefined",
    "scf.if %p { %r = memref.alloca() : T }": "allocate_automatic %r",
    "memref.alloca_scope { %r = memref.alloca() : T }": "none",
    f"scf.for %k = %i to %i step %c1 {{ {store('a')} }}": "write %a, may_be_undefined",
    "scf.for %k = %i to %i step %i { }": "may_not_terminate",
    "scf.while : () -> () { scf.condition(%p) } do { scf.yield }": "may_not_terminate",
    "func.call @copies(%a, %u) : (T, T) -> ()": "read %a, write %u, may_be_undefined",
    "func.call @frees(%a) : (T) -> ()": "free %a, may_be_undefined",
    "%r = func.call @makes() : () -> T": "allocate %r",
    "func.call @swaps(%a, %b, %x) : (T, T, f32) -> ()": "write %a, write %b, may_be_undefined, may_not_terminate",
    "func.call @spins() : () -> ()": "may_not_terminate",
    "func.call @opaque() : () -> ()": UNKNOWN,
    "gpu.barrier": UNKNOWN,
    "%r = llvm.load volatile %ptr : !llvm.ptr -> f32": (
        "read through %ptr, read reachable memory, write reachable memory, may_be_undefined"
    ),
    differentiated(load("m")): "read through %b, read %m, may_be_undefined",
    differentiated(store("m")): "read through %b, write through %b, write %m, may_be_undefined",
    differentiated(load("m"), "autodiff"): "read through %b, read %m, write through %b, may_be_undefined",
}


@pytest.mark.parametrize(("op", "expected"), SUMMARIES.items(), ids=range(len(SUMMARIES)))
def test_summaries(op, expected):
    facts, (op,) = solve(op)
    assert str(facts[Effects, op]) == expected
    assert facts[Effects, op].is_safe_to_speculate == ("may_" not in expected)
    assert facts.why(Effects, op).steps


PAIRS = [
    (load("u"), load("w"), False),
    (store("u"), load("w"), True),
    (store("u"), load("g"), True),
    (store("a"), load("b"), False),
    (store("a"), load("u"), False),
    (store("low", LOW), load("high", HIGH), False),
    (store("low", LOW), load("a"), True),
    (store("loaded"), load("u"), True),
    (store("loaded"), load("loaded"), True),
    (store("loaded"), load("a"), False),
    ("memref.dealloc %a : T", load("high", HIGH), True),
    ("func.call @opaque() : () -> ()", load("a"), True),
    ("func.call @opaque() : () -> ()", "%r = arith.addf %x, %x : f32", False),
    (f"func.call @reaches_out(%high, %x) : ({HIGH}, f32) -> ()", load("low", LOW), True),
    (f"%r = vector.load %low[%i] : {LOW}, vector<4xf32>", store("high", HIGH), True),
    (differentiated(load("m")), load("b"), False),
    (differentiated(store("m")), load("b"), True),
    (differentiated(load("m"), "autodiff"), load("b"), True),
    (differentiated(load("u")), load("b"), False),
]


@pytest.mark.parametrize(("first", "second", "expected"), PAIRS, ids=range(len(PAIRS)))
def test_conflicts(first, second, expected):
    facts, (a, b) = solve(first, second)
    assert conflicts(facts, a, b) == conflicts(facts, b, a) == expected


def test_a_budget_hides_no_conflict():
    for first, second, _ in (pair for pair in PAIRS if pair[2]):
        program = dfx.parse(text(first, second))
        a, b = program.function("@f").regions[0][0].ops[7:-1]
        with warnings.catch_warnings(action="ignore"):
            assert all(conflicts(dfx.solve(program, budget=budget), a, b) for budget in range(0, 40, 2))


def test_the_index_names_the_op_in_the_way():
    facts, (*earlier, read) = solve(store("a"), 'cf.assert %p, "no"', store("w"), store("u"), load("u"))
    index = EffectIndex(facts, earlier)
    assert (index.conflict(read), index.first_exit, index.first_effect) == (earlier[2], earlier[1], earlier[0])


def test_too_many_buffers_become_any_memory_but_not_in_a_summary():
    body = "".join(f"%m{i} = memref.alloc() : T\n{store(f'm{i}')}\n" for i in range(70))
    facts, (nest,) = solve(f"scf.if %p {{ {body} }}")
    assert str(facts[Effects, nest]) == "allocate any memory, write any memory, may_be_undefined"
    assert str(facts[Effects, nest.function]) == "read %box, may_be_undefined"


def test_effects_on_a_buffer_include_views_and_callees():
    facts, ops = solve(
        store("low", LOW), store("b"), "func.call @opaque() : () -> ()", "func.call @frees(%a) : (T) -> ()"
    )
    buffer = facts.program.value("@f", "%a")
    assert [op for op, _ in effects_on(facts, buffer)] == [buffer.defining_op, ops[0], ops[3]]
    assert [op for op, _ in effects_on(facts, buffer, AccessKind.FREE)] == [ops[3]]


def test_a_wrapper_does_not_write_what_is_passed_through():
    program = dfx.parse("""
    func.func private @k(%u: tensor<4xf32>, %idle: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
      %s = stablehlo.add %u, %idle : tensor<4xf32>
      return %s, %idle : tensor<4xf32>, tensor<4xf32> }
    func.func @f(%a: memref<4xf32>, %b: memref<4xf32>) {
      enzymexla.xla_wrapper @k (%a, %b) : (memref<4xf32>, memref<4xf32>) -> ()
      return }""")
    effects = dfx.solve(program)[Effects, program.ops("enzymexla.xla_wrapper")[0]]
    assert str(effects) == "read through %a, read through %b, write through %a, may_be_undefined"


def test_the_lattice_keeps_the_laws():
    facts, _ = solve("func.call @opaque() : () -> ()")
    check_laws(Effects.lattice, list(dict.fromkeys(state.assumed for state in facts.states(Effects)))[:12])


def test_the_commands(tmp_path, capsys):
    path = tmp_path / "f.mlir"
    path.write_text(text("%r = func.call @makes() : () -> T"))
    assert main(["analyze", "effects", str(path), "--json"]) == 0
    rows = {row["function"]: row for row in json.loads(capsys.readouterr().out) if row["op"] == "func.func"}
    assert (rows["@copies"]["read"], rows["@copies"]["write"], rows["@copies"]["free"]) == (["%from"], ["%to"], [])
    assert main(["why", str(path), "@f", "%r", "--analysis", "effects"]) == 0
    assert "memref.alloc" in capsys.readouterr().out.splitlines()[-1]
