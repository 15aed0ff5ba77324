import pytest

from dfx.ir import _old_syntax as repairs
from tests.ir.document.samples import MLIR_22, load, ops_named, place_of, printed, refusal

ARGUMENTS = "%p: !llvm.ptr, %v: vector<4xf32>, %w: vector<4x4xf32>, %k: vector<4xi1>, %t: tensor<4xf32>, %x: f32"


def function_of(ops):
    return f"func.func private @g()\nfunc.func @f({ARGUMENTS}) {{\n{ops}\nreturn\n}}"


def test_attributes_become_the_ops_own():
    generic = printed(MLIR_22, generic=True)
    assert "<{alignment = 64 : i64, operandSegmentSizes = array<i32: 0, 0>}> {tag = {alignment = 1 : i64}}" in generic
    assert "<{alignment = 4 : i64, nontemporal = true}>" in generic
    assert "<{offsets = [1], sizes = [2], strides = [1]}>" in generic
    assert printed(printed(MLIR_22)) == printed(MLIR_22)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("call @g() {no_inline} : () -> ()", "<{callee = @g, no_inline}>"),
        ("%0 = llvm.fadd %x, %x {fastmathFlags = #llvm.fastmath<fast>} : f32", "<{fastmathFlags = #llvm.fastmath<f"),
        ("%0 = llvm.mlir.constant(1 : index) : i64", "<{value = 1 : i64}>"),
        (
            "%0:2 = vector.scan <add>, %w, %v {inclusive = true, reduction_dim = 1 : i64}"
            " : vector<4x4xf32>, vector<4xf32>",
            "reduction_dim = 1 : i64}>",
        ),
        (
            "%0 = llvm.intr.masked.load %p, %k {alignment = 4 : i32, nontemporal}"
            " : (!llvm.ptr, vector<4xi1>) -> vector<4xf32>",
            "<{alignment = 4 : i64, nontemporal}>",
        ),
        ("%0 = tosa.reduce_sum %t {axis = 0 : i32} : (tensor<4xf32>) -> tensor<1xf32>", "<{axis = 0 : i32}>"),
        ('%0 = "gpu.thread_id"() <{dimension = #gpu<dim y>}> : () -> index', "#gpu.dim<y>"),
    ],
)
def test_old_syntax(old, new):
    assert new in printed(function_of(old), generic=True)


def test_debug_info_imported_from_llvm():
    text = """#file = #llvm.di_file<"a.c" in "/">
#one = #llvm.di_label<scope = #file, name = "one">
#two = #llvm.di_label<scope = #file, name = "two">
module attributes {a.b = #llvm.di_subprogram<name = "f", retainedNodes = #one, #two>} {}"""
    assert "retainedNodes = [#di_label, #di_label1]" in printed(text)


def test_parses_do_not_grow_with_the_number_of_ops(monkeypatch):
    calls = []
    diagnosed = repairs.diagnosed
    monkeypatch.setattr(repairs, "diagnosed", lambda *arguments: calls.append(1) or diagnosed(*arguments))
    ops = "\n".join(f"%a{n} = memref.alloc() {{alignment = 64 : i64}} : memref<f32>" for n in range(2_000))
    document = load(function_of(ops))
    assert len(calls) == 2  # one parse and one verification
    assert {op.attributes["alignment"].value for op in ops_named(document.module, "memref.alloc")} == {64}


@pytest.mark.parametrize(
    ("rest", "culprit", "words"),
    [
        ("{alignment = 3 : i64} : memref<f32>", "memref.alloc", "power of two"),
        ('{alignment = "wide"} : memref<f32>', "memref.alloc", "'alignment'"),
        ("{alignment = 4 : i64} : memref<?xf32>", "memref.alloc", "dynamic sizes"),
        ("{alignment = 4 : i64} : memref<f32> %n = arith.negf %absent : f32", "%absent", "undeclared"),
    ],
)
def test_real_errors_show_through(rest, culprit, words):
    text = function_of(f"%a = memref.alloc() {rest}")
    assert refusal(text).startswith(f"{place_of(text, culprit)}: error:")
    assert words in refusal(text)
