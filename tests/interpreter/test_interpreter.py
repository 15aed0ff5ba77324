"""The interpreter on programs whose outcome is plain to see, since the other tests take its word."""

import math
from collections import Counter

import pytest

import dfx
from dfx.interpreter import Outcome, Unsupported, run
from tests.oracles.buffer_programs import Generator

M = "memref<4xf32>"
ALLOC = f"%a = memref.alloc() : {M}\n"
FREE = f"memref.dealloc %a : {M}\n"
DUP, CONST, TANGENT = (f"#enzyme.activity<enzyme_{kind}>" for kind in ("dup", "const", "dupnoneed"))


def outcome(body, result=None, before=""):
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (-1, 0, 1, 2, 4))
    end = f"return %r : {result}" if result else "return"
    head = f"func.func @f(%x: f32, %m: {M}, %s: {M}) -> ({result or ''})"
    text = f"{before}\n{head} {{\n{constants}%one = arith.constant 1.0 : f32\n{body}\n{end}\n}}"
    return run(dfx.parse(text), "@f", [3.0, [1.0, 2.0, 3.0, 4.0], [10.0, 20.0, 30.0, 40.0]])


def forward(result, operands, arguments, body, activities=(DUP,), types="f32, f32"):
    attributes = f"activity = [{', '.join(activities)}], ret_activity = [{TANGENT}]"
    return f"{result} = enzyme.fwddiff_region({operands}) {{\n^bb0({arguments}):\n{body}\n}} <{{{attributes}}}> : ({types}) -> f32\n"  # noqa: E501


@pytest.mark.parametrize(
    ("body", "trap"),
    [
        ('%no = arith.constant false\ncf.assert %no, ""', "assertion"),
        ("%q = arith.remui %c1, %c0 : index", "division by zero"),
        (f"%v = memref.load %m[%c4] : {M}", "out of bounds"),
        ("%a = memref.alloc(%c-1) : memref<?xf32>", "negative size"),
        (ALLOC + FREE + f"memref.store %x, %a[%c0] : {M}", "use after free"),
        (ALLOC + FREE + FREE, "double free"),
        (f"%a = memref.alloca() : {M}\n" + FREE, "invalid free"),
        (ALLOC + f"%v = memref.load %a[%c0] : {M}", "uninitialized"),
        (ALLOC + f"%b = memref.realloc %a : {M} to memref<8xf32>\n" + FREE, "double free"),
        (f"%a = memref.alloca_scope -> {M} {{ %b = memref.alloca() : {M}\nmemref.alloca_scope.return %b : {M} }}\n"
         f"memref.store %x, %a[%c0] : {M}", "use after free"),
        ("cf.br ^spin\n^spin: cf.br ^spin\n^never:", "out of fuel"),
        (f"func.call @f(%x, %m, %s) : (f32, {M}, {M}) -> ()", "out of fuel"),
        (ALLOC + FREE, None),
    ],
)  # fmt: skip
def test_traps(body, trap):
    assert outcome(body).trap == trap


def test_leaks():
    assert outcome(f"scf.for %i = %c0 to %c4 step %c1 {{ {ALLOC} }}").leaks == 4
    assert outcome(f"%r = memref.alloc() : {M}", M).leaks == 0


SQUARE = f"%q = memref.expand_shape %m [[0, 1]] output_shape [2, 2] : {M} into memref<2x2xf32>\n"
ODD, TRANSPOSED = "memref<2xf32, strided<[2], offset: 1>>", "memref<2x2xf32, strided<[1, 2]>>"


@pytest.mark.parametrize(
    ("body", "type", "expected"),
    [
        (f"%r = memref.subview %m[1] [2] [2] : {M} to {ODD}", ODD, (2, 4)),
        (SQUARE + f"%r = memref.subview %q[0, 1] [2, 1] [1, 1] : memref<2x2xf32> to {ODD}", ODD, (2, 4)),
        (SQUARE + f"%r = memref.transpose %q (i, j) -> (j, i) : memref<2x2xf32> to {TRANSPOSED}", TRANSPOSED,
         (1, 3, 2, 4)),
        (f"%v = memref.subview %m[1] [2] [2] : {M} to {ODD}\n"
         f"%r = memref.reinterpret_cast %v to offset: [0], sizes: [2], strides: [1] : {ODD} to memref<2xf32>",
         "memref<2xf32>", (1, 2)),
        (f'%p = "enzymexla.memref2pointer"(%m) : ({M}) -> !llvm.ptr\n'
         "%g = llvm.getelementptr %p[4] : (!llvm.ptr) -> !llvm.ptr, i8\n%r = llvm.load %g : !llvm.ptr -> i32",
         "i32", 0x40000000),
        ("%k = arith.constant -7 : i8\n%d = arith.constant 2 : i8\n%r = arith.divsi %k, %d : i8", "i8", -3),
        ("%k = arith.constant -7 : i8\n%d = arith.constant 2 : i8\n%r = arith.divui %k, %d : i8", "i8", 124),
        ("%r = affine.apply affine_map<(d0) -> ((d0 * 7) ceildiv 2 + d0 mod 3)>(%c-1)", "index", -1),
        ("%r = arith.cmpf ugt, %x, %one : f32", "i1", -1),
        ("%r = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init (%c1) -> index { scf.reduce(%i : index) {\n"
         "^bb0(%a: index, %b: index): %t = arith.addi %a, %b : index\nscf.reduce.return %t : index } }", "index", 7),
    ],
)  # fmt: skip
def test_results(body, type, expected):
    assert outcome(body, type).results == (expected,)


def test_a_declaration_is_traced_and_writes_its_buffers():
    found = outcome(f"func.call @g(%x, %m) : (f32, {M}) -> ()", before=f"func.func private @g(f32, {M})")
    assert found.trace == (("g", 3, (1, 2, 3, 4)),)
    assert found.memory[0] == (1, 1, 1, 1)


def test_a_capture_is_a_constant():
    body = "%t = math.sin %a : f32\n%p = arith.mulf %t, %x : f32\nenzyme.yield %p : f32"
    assert outcome(forward("%r", "%x, %one", "%a: f32", body), "f32").results == (3 * math.cos(3),)


def test_nested_regions_keep_their_derivatives_apart():
    cube = "%bb = arith.mulf %b, %b : f32\n%p = arith.mulf %bb, %a : f32\nenzyme.yield %p : f32"
    inner = forward("%d", "%a, %one", "%b: f32", cube) + "enzyme.yield %d : f32"  # 2 a a
    assert outcome(forward("%r", "%x, %one", "%a: f32", inner), "f32").results == (12,)


@pytest.mark.parametrize(("outside", "inside", "derivative"), [("", ALLOC, 1), (ALLOC, "", 0)])
def test_only_a_buffer_of_the_region_has_a_shadow(outside, inside, derivative):
    body = f"{inside}memref.store %b, %a[%c0] : {M}\n%v = memref.load %a[%c0] : {M}\nenzyme.yield %v : f32"
    assert outcome(outside + forward("%r", "%x, %one", "%b: f32", body), "f32").results == (derivative,)


def test_a_duplicated_buffer_reads_and_writes_its_shadow():
    body = f"%v = memref.load %a[%c1] : {M}\n%p = arith.mulf %v, %k : f32\nmemref.store %p, %a[%c0] : {M}\n"
    region = forward(
        "%r", "%m, %s, %x", f"%a: {M}, %k: f32", body + "enzyme.yield %p : f32", (DUP, CONST), f"{M}, {M}, f32"
    )
    assert outcome(region, "f32")[1:3] == ((60,), ((6, 2, 3, 4), (60, 20, 30, 40)))


def test_gradients():
    active = "#enzyme.activity<enzyme_active>"
    body = f"""%two = arith.constant 2.0 : f32
    %p, %da, %db = enzyme.autodiff_region(%x, %two, %two) {{
    ^bb0(%a: f32, %b: f32):
      %q = arith.divf %a, %b : f32
      enzyme.yield %q : f32
    }} <{{activity = [{active}, {active}], ret_activity = [{active}]}}> : (f32, f32, f32) -> (f32, f32, f32)
    memref.store %p, %m[%c0] : {M}
    memref.store %da, %m[%c1] : {M}
    memref.store %db, %m[%c2] : {M}"""
    assert outcome(body).memory[0] == (1.5, 1, -1.5, 4)


def test_a_wrapper_reads_first_and_a_pass_through_slot_writes_nothing():
    t = "tensor<4xf32>"
    kernel = f"""func.func private @k(%u: {t}, %w: {t}, %n: tensor<f32>) -> ({t}, {t}) {{
      %b = stablehlo.broadcast_in_dim %n, dims = [] : (tensor<f32>) -> {t}
      %p = stablehlo.multiply %w, %b : {t}
      return %p, %w : {t}, {t}
    }}"""
    call = f"enzymexla.xla_wrapper @k (%m, %m, %x) <num_specialized = 1> : ({M}, {M}, f32) -> ()"
    assert outcome(call, before=kernel).memory[0] == (3, 6, 9, 12)


def test_an_unknown_op_is_no_outcome():
    with pytest.raises(Unsupported):
        outcome("%v = math.cbrt %x : f32")


def test_agreement():
    before = Outcome(None, (1,), ((2,),), (("g",),), 1)
    assert before._replace(leaks=0).agrees_with(before)
    for change in ({"leaks": 2}, {"results": (2,)}, {"memory": ()}, {"trace": ()}, {"trap": "assertion"}):
        assert not before._replace(**change).agrees_with(before)
    assert not before.agrees_with(before._replace(trap="assertion"))
    assert not before.agrees_with(before._replace(trap="out of fuel"))


def test_generated_programs_are_repeatable_and_mostly_end():
    assert Generator(7).program() == Generator(7).program()
    traps = Counter()
    for seed in range(40):
        generator = Generator(seed)
        traps[run(dfx.parse(generator.program()), "@main", generator.arguments()).trap] += 1
    assert traps[None] >= 25, traps
