"""Small programs with globals and calls that IREE's passes get wrong, run on both CPU drivers."""

import io

import numpy as np
import pytest

import dfx.device
from dfx.pipeline import CompileError
from tests.oracles.execution import first_fault
from tests.oracles.tensor_programs import Call, Function
from tests.oracles.trials import VMVX, by_dfx, by_iree

T, D = "tensor<16xi32>", "tensor<?xi32>"
X = np.arange(16, dtype=np.int32) + 3
ONE = np.ones_like(X)
NEVER = "attributes {inlining_policy = #util.inline.never}"


def state(*names):
    return "".join(f"util.global private mutable @{name} = dense<1> : {T}\n" for name in names)


def main(body):
    """A function of `%x` and a trip count `%n`, which gives `%y`."""
    return f"""util.func public @main(%x: {T}, %trips: tensor<i32>) -> {T} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c8 = arith.constant 8 : index
      %number = tensor.extract %trips[] : tensor<i32>
      %n = arith.index_cast %number : i32 to index
      %p = arith.trunci %number : i32 to i1
      {body}
      util.return %y : {T}
    }}"""


ADD_TO_A = f"""%old = util.global.load @a : {T}
  %new = arith.addi %old, %x : {T}
  util.global.store %new, @a : {T}"""
IN_A_LOOP = f"scf.for %i = %c0 to %n step %c1 {{ {ADD_TO_A} }}"
DIFFERENCE = f"""util.func private @f(%a: {T}, %b: {T}) -> {T} {NEVER} {{
  %thrice = arith.constant dense<3> : {T}
  %c = arith.muli %a, %thrice : {T}
  %d = arith.subi %c, %b : {T}
  util.return %d : {T}
}}"""
TWO_CALLS = f"""%twice = arith.addi %x, %x : {T}
  %first = util.call @f(%x, %twice) : ({T}, {T}) -> {T}
  %y = util.call @f(%first, %first) : ({T}, {T}) -> {T}"""
TWO_RETURNS = f"""^differ:
  %c = arith.muli %a, %a : {T}
  util.return %b, %c : {T}, {T}
^same:
  util.return %b, %b : {T}, {T}"""
CPU = '#hal.device.target<"local", [#hal.executable.target<"vmvx", "vmvx-bytecode-fb">]> : !hal.device'

TUPLE = f"tuple<{T}, tuple<{T}>>"

CASES = {
    "a tuple whose parts are one value in the last call": (
        f"""func.func private @f(%both: {TUPLE}) -> {T} attributes {{noinline}} {{
          %a = stablehlo.get_tuple_element %both[0] : ({TUPLE}) -> {T}
          %rest = stablehlo.get_tuple_element %both[1] : ({TUPLE}) -> tuple<{T}>
          %b = stablehlo.get_tuple_element %rest[0] : (tuple<{T}>) -> {T}
          %twice = stablehlo.add %a, %a : {T}
          %d = stablehlo.subtract %twice, %b : {T}
          return %d : {T}
        }}
        func.func @main(%x: {T}, %unused: tensor<i32>) -> {T} {{
          %square = stablehlo.multiply %x, %x : {T}
          %inner = stablehlo.tuple %square : tuple<{T}>
          %differ = stablehlo.tuple %x, %inner : {TUPLE}
          %first = call @f(%differ) : ({TUPLE}) -> {T}
          %again = stablehlo.tuple %first : tuple<{T}>
          %same = stablehlo.tuple %first, %again : {TUPLE}
          %y = call @f(%same) : ({TUPLE}) -> {T}
          return %y : {T}
        }}""",
        [2 * X - X * X],
    ),
    "a load after a loop that stores": (
        state("a") + main(f"{IN_A_LOOP}\n%y = util.global.load @a : {T}"),
        [1 + 3 * X, 1 + 5 * X],
    ),
    "a store before a branch whose callee loads": (
        state("a")
        + f"util.func private @get() -> {T} {NEVER} {{ %a = util.global.load @a : {T}\nutil.return %a : {T} }}"
        + main(f"""%twice = arith.addi %x, %x : {T}
          util.global.store %twice, @a : {T}
          %y = scf.if %p -> {T} {{ %a = util.call @get() : () -> {T}
            scf.yield %a : {T} }} else {{ scf.yield %x : {T} }}"""),
        [2 * X, X],
    ),
    "a store that restores what was loaded": (
        state("a")
        + f"util.func private @add(%x: {T}) {NEVER} {{ {ADD_TO_A}\nutil.return }}"
        + main(f"""%saved = util.global.load @a : {T}
          util.call @add(%x) : ({T}) -> ()
          %y = util.global.load @a : {T}
          util.global.store %saved, @a : {T}"""),
        [1 + X, 1 + X],
    ),
    "a store that restores what was loaded and updated in place": (
        state("a")
        + f"util.func private @set(%x: {T}) {NEVER} {{ util.global.store %x, @a : {T}\nutil.return }}"
        + main(f"""%saved = util.global.load @a : {T}
          %y = arith.addi %saved, %x : {T}
          util.call @set(%y) : ({T}) -> ()
          %part = tensor.extract_slice %x[0] [4] [1] : {T} to tensor<4xi32>
          %updated = tensor.insert_slice %part into %saved[0] [4] [1] : tensor<4xi32> into {T}
          util.global.store %updated, @a : {T}"""),
        [1 + X, np.concatenate([X[:4], ONE[4:]]) + X],
    ),
    "a global that keeps the last value of another": (
        state("a", "last")
        + main(f"%y = util.global.load @last : {T}\n{ADD_TO_A}\nutil.global.store %old, @last : {T}"),
        [ONE, ONE, 1 + X],
    ),
    "a flag that is only ever set": (
        "util.global private mutable @seen : i32\n"
        + main(f"""%seen = util.global.load @seen : i32
          %yes = arith.constant 1 : i32
          util.global.store %yes, @seen : i32
          %y = flow.tensor.splat %seen : {T}"""),
        [0 * ONE, ONE],
    ),
    "a counter that is named like the size of a tensor": (
        "util.global private mutable @cache__size : index\n"
        + DIFFERENCE
        + main(f"""%size = util.global.load @cache__size : index
          util.global.store %c8, @cache__size : index
          %filled = arith.index_cast %size : index to i32
          %all = flow.tensor.splat %filled : {T}
          %y = util.call @f(%x, %all) : ({T}, {T}) -> {T}"""),
        [3 * X, 3 * X - 8],
    ),
    "two globals that differ only by a store in a loop": (
        state("a", "b")
        + main(f"""%y = util.global.load @b : {T}
          %twice = arith.addi %x, %x : {T}
          util.global.store %twice, @a : {T}
          util.global.store %twice, @b : {T}
          util.call @more(%x, %n) : ({T}, index) -> ()""")
        + f"""util.func private @more(%x: {T}, %n: index) {NEVER} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          {IN_A_LOOP}
          util.return }}""",
        [ONE, 2 * X],
    ),
    "one value for two parameters, in the last call only": (DIFFERENCE + main(TWO_CALLS), [2 * X]),
    "the same, where an affinity keeps the callee from being inlined": (
        f"util.global private @cpu = {CPU}\n"
        + DIFFERENCE.replace(NEVER, "attributes {stream.affinity = #hal.device.affinity<@cpu>}")
        + main(TWO_CALLS),
        [2 * X],
    ),
    "one size for two parameters, in the last call only": (
        f"""util.func private @f(%a: {D}, %b: {D}) -> {D} {NEVER} {{
          %c = tensor.concat dim(0) %a, %b : ({D}, {D}) -> {D}
          util.return %c : {D} }}"""
        + main(f"""%rest = arith.subi %c8, %n : index
          %a = tensor.extract_slice %x[0] [%n] [1] : {T} to {D}
          %b = tensor.extract_slice %x[%n] [%rest] [1] : {T} to {D}
          %half = util.call @f(%a, %b) : ({D}, {D}) -> {D}
          %whole = util.call @f(%half, %half) : ({D}, {D}) -> {D}
          %y = tensor.cast %whole : {D} to {T}"""),
        [np.tile(X[:8], 2)] * 2,
    ),
    "a global of dynamic size that keeps the last value of another": (
        f"""util.global private mutable @a : {D}
        util.global private mutable @last : {D}
        util.initializer {{
          %ones = arith.constant dense<1> : {T}
          %c16 = arith.constant 16 : index
          %size = util.optimization_barrier %c16 : index
          %start = tensor.extract_slice %ones[0] [%size] [1] : {T} to {D}
          util.global.store %start, @a : {D}
          util.return }}"""
        + main(f"""%old = util.global.load @a : {D}
          util.global.store %old, @last : {D}
          %new = tensor.extract_slice %x[0] [%n] [1] : {T} to {D}
          util.global.store %new, @a : {D}
          util.call @nothing() : () -> ()
          %kept = util.global.load @last : {D}
          %size = tensor.dim %kept, %c0 : {D}
          %y = tensor.insert_slice %kept into %x[0] [%size] [1] : {D} into {T}""")
        + f"util.func private @nothing() {NEVER} {{ util.optimization_barrier\nutil.return }}",
        [ONE, X],
    ),
    "one value for two results, in the last return only": (
        f"""util.func private @f(%a: {T}, %p: i1) -> ({T}, {T}) {NEVER} {{
          %b = arith.addi %a, %a : {T}
          cf.cond_br %p, ^differ, ^same
          {TWO_RETURNS}
        }}"""
        + main(f"%b, %c = util.call @f(%x, %p) : ({T}, i1) -> ({T}, {T})\n%y = arith.subi %c, %b : {T}"),
        [X * X - 2 * X, 0 * X],
    ),
    "a result that repeats an unused one": (
        f"""util.func private @f(%a: {T}) -> ({T}, {T}) {NEVER} {{
          %b = arith.addi %a, %a : {T}
          util.return %b, %b : {T}, {T} }}"""
        + main(f"%unused, %y = util.call @f(%x) : ({T}) -> ({T}, {T})"),
        [2 * X],
    ),
    "a public function that is also called": (
        DIFFERENCE.replace("private", "public") + main(TWO_CALLS),
        [2 * X],
    ),
    "a callee that switches, in a loop": (
        f"""util.func private @f(%a: {T}, %way: i32) -> ({T}, {T}) {{
          %b = arith.addi %a, %a : {T}
          cf.switch %way : i32, [default: ^same, 3: ^differ]
          {TWO_RETURNS}
        }}"""
        + main(f"""%y = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %x) -> {T} {{
          %b, %c = util.call @f(%x, %number) : ({T}, i32) -> ({T}, {T})
          %d = arith.subi %c, %b : {T}
          %new = arith.addi %sum, %d : {T}
          scf.yield %new : {T} }}"""),
        [X + 3 * (X * X - 2 * X), X],
    ),
    "a TOSA variable": (
        f"tosa.variable @a = dense<1> : {T}\n"
        + main(f"""scf.for %i = %c0 to %n step %c1 {{
          %old = tosa.variable_read @a : {T}
          %new = tosa.add %old, %x : ({T}, {T}) -> {T}
          tosa.variable_write @a, %new : {T} }}
          %y = tosa.variable_read @a : {T}""")
        .replace("util.func public", "func.func")
        .replace("util.", "func."),
        [1 + 3 * X, 1 + 5 * X],
    ),
    "ml_program and StableHLO": (
        f"""ml_program.global private mutable @a(dense<1> : {T}) : {T}
        func.func @main(%x: {T}, %trips: tensor<i32>) -> {T} {{
          %one = stablehlo.constant dense<1> : tensor<i32>
          %left = stablehlo.while(%i = %trips) : tensor<i32> cond {{
            %more = stablehlo.compare GE, %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
            stablehlo.return %more : tensor<i1>
          }} do {{
            %old = ml_program.global_load @a : {T}
            %new = stablehlo.add %old, %x : {T}
            ml_program.global_store @a = %new : {T}
            %next = stablehlo.subtract %i, %one : tensor<i32>
            stablehlo.return %next : tensor<i32>
          }}
          %y = ml_program.global_load @a : {T}
          return %y : {T}
        }}""",
        [1 + 3 * X, 1 + 5 * X],
    ),
    "torch": (
        state("a")
        + f"""func.func @main(%t: !torch.vtensor<[16],si32>, %trips: !torch.vtensor<[],si32>)
            -> !torch.vtensor<[16],si32> {{
          %x = torch_c.to_builtin_tensor %t : !torch.vtensor<[16],si32> -> {T}
          %n = torch.aten.item %trips : !torch.vtensor<[],si32> -> !torch.int
          %true = torch.constant.bool true
          torch.prim.Loop %n, %true, init() {{
          ^bb0(%i: !torch.int):
            {ADD_TO_A}
            torch.prim.Loop.condition %true, iter()
          }} : (!torch.int, !torch.bool) -> ()
          %y = util.global.load @a : {T}
          %given = torch_c.from_builtin_tensor %y : {T} -> !torch.vtensor<[16],si32>
          return %given : !torch.vtensor<[16],si32>
        }}""",
        [1 + 3 * X, 1 + 5 * X],
    ),
}
"""Each with the results of successive calls, whose trip counts are 3, 2 and 1."""
_TEXT, _RESULTS = CASES["ml_program and StableHLO"]
CASES["unsigned StableHLO"] = _TEXT.replace(T, "tensor<16xui32>"), _RESULTS


def fault(case, compile):
    text, results = CASES[case]
    calls = [
        Call(Function("main", [], []), [X, np.array(3 - number, np.int32)], [result])
        for number, result in enumerate(results)
    ]
    return first_fault(compile(text), calls)


@pytest.mark.parametrize("case", CASES)
def test_dfx_is_right(case):
    assert fault(case, by_dfx) is None


@pytest.mark.peers
@pytest.mark.parametrize("case", [case for case in CASES if not case.startswith("a tuple")])  # it gets that one right
def test_iree_is_not(case):
    try:
        assert fault(case, by_iree)
    except CompileError:
        assert case.startswith(("a result that repeats", "one size"))


@pytest.mark.parametrize("type", [T, D])
def test_a_global_is_still_updated_in_place(type):
    body = f"""%old = util.global.load @a : {type}
      %part = tensor.extract_slice %x[0] [4] [1] : {T} to tensor<4xi32>
      %new = tensor.insert_slice %part into %old[%n] [4] [1] : tensor<4xi32> into {type}
      util.global.store %new, @a : {type}
      %y = arith.addi %x, %x : {T}"""
    setter = f"util.func public @set(%a: {type}) {{ util.global.store %a, @a : {type}\nutil.return }}"
    text = f"util.global private mutable @a : {type}\n{setter}\n{main(body)}"
    assert dfx.device.memory(text, compiler="dfx", flags=VMVX)["main"].copied_bytes <= 4 * 4 + 4  # the part and %trips


def test_memory_describes_each_compiler_s_own_program():
    """IREE's has lost the second global."""
    text, _ = CASES["a global that keeps the last value of another"]
    for compiler, has_both in (("iree", False), ("dfx", True)):
        program = dfx.device.memory(text, compiler=compiler, flags=VMVX).program
        assert ("last" in {op.symbol for op in program.ops("util.global")}) == has_both


def test_a_size_stays_known_through_a_call():
    """Only then can the result take the place of one of its operands."""
    text = DIFFERENCE + main(f"""%f = util.call @f(%x, %x) : ({T}, {T}) -> {T}
      %part = tensor.extract_slice %x[0] [4] [1] : {T} to tensor<4xi32>
      %updated = tensor.insert_slice %part into %f[%n] [4] [1] : tensor<4xi32> into {T}
      %y = arith.muli %updated, %f : {T}""")
    assert dfx.device.memory(text, compiler="dfx", flags=VMVX)["main"].peak_bytes == 2 * X.nbytes


def test_a_model_from_standard_input_is_guarded(monkeypatch):
    def through_standard_input(text):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return by_dfx("-")

    assert fault("a flag that is only ever set", through_standard_input) is None


def test_a_global_may_hold_a_buffer_view():
    view = "!hal.buffer_view"
    text = f"""util.global private mutable @kept : {view}
    util.func public @keep(%x: {view}) -> {view} {{ util.global.store %x, @kept : {view}\nutil.return %x : {view} }}
    util.func public @get() -> {view} {{ %x = util.global.load @kept : {view}\nutil.return %x : {view} }}"""
    calls = [Call(Function("keep", [], []), [X], [X]), Call(Function("get", [], []), [], [X])]
    assert first_fault(by_dfx(text), calls) is None
