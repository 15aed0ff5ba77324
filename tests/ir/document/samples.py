"""Small inputs that several tests share, and ways to look at a document."""

import io

import pytest

from dfx._errors import InputError
from dfx.ir._bindings import all_ops
from dfx.ir._document import read
from dfx.ir._guards.disguise import real_name

NEW = "activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]"
OLD = "activity = [#enzyme<activity enzyme_dup>], ret_activity = [#enzyme<activity enzyme_dupnoneed>]"

PLAIN = """\
module {
  func.func @f(%arg0: i32) -> i32 {
    %0 = arith.addi %arg0, %arg0 : i32
    return %0 : i32
  }
}
"""

ENZYME = f"""\
module {{
  func.func private @g(f32) -> f32
  func.func private @kernel(tensor<4xf32>, tensor<i32>) -> tensor<4xf32>
  func.func @f(%arg0: f32, %arg1: memref<4xf32>, %arg2: i32, %arg3: index) -> f32 {{
    %0 = enzyme.fwddiff_region(%arg0, %arg0) {{
    ^bb0(%arg4: f32):
      %5 = func.call @g(%arg4) : (f32) -> f32
      enzyme.yield {{note = "}}"}} %5 : f32
    }} <{{{NEW}}}> attributes {{tag}} : (f32, f32) -> f32
    enzymexla.xla_wrapper @kernel (%arg1, %arg2) <num_specialized = 1> {{tag}} : (memref<4xf32>, i32) -> ()
    %1 = "enzymexla.memref2pointer"(%arg1) : (memref<4xf32>) -> !llvm.ptr
    %2 = "enzymexla.pointer2memref"(%1) : (!llvm.ptr) -> memref<?xf32, 1>
    enzymexla.memcpy  %2, %arg1, %arg3 : memref<?xf32, 1>, memref<4xf32> {{tag}}
    %3 = enzymexla.memcpy async %2, %arg1, %arg3 : memref<?xf32, 1>, memref<4xf32>
    %4 = enzymexla.memcpy async [%3] %2, %arg1, %arg3 : memref<?xf32, 1>, memref<4xf32>
    return %0 : f32
  }}
}}
"""

MLIR_22 = """\
memref.global "private" constant @g : memref<4xf32> = dense<1.0> {alignment = 64 : i64}
func.func @f(%p: !llvm.ptr, %i: index, %v: vector<4xf32>) {
  %a = memref.alloc() {alignment = 64 : i64, tag = {alignment = 1}} : memref<4xf32>
  %x = memref.load %a[%i] {alignment = 4 : i64, nontemporal = true} : memref<4xf32>
  %y = llvm.load %p atomic monotonic {alignment = 4 : i64} : !llvm.ptr -> f32
  %s = vector.extract_strided_slice %v {offsets = [1], sizes = [2], strides = [1]} : vector<4xf32> to vector<2xf32>
  return
}
"""


def load(text, **options):
    return read(text.encode() if isinstance(text, str) else text, "in.mlir", **options)


def written(document, **options):
    file = io.BytesIO()
    document.write(file, **options)
    return file.getvalue()


def printed(text, **options):
    """The output for `text`, without the blank line that ends it."""
    return written(load(text), **options).decode().removesuffix("\n")


def refusal(text, **options):
    with pytest.raises(InputError) as caught:
        load(text, **options)
    return str(caught.value)


def ops_named(module, name):
    return [op for op in all_ops(module.operation) if real_name(op.name) == name]


def place_of(text, part):
    """`in.mlir:line:column` of the first `part` in `text`."""
    before = text[: text.index(part)].encode().split(b"\n")
    return f"in.mlir:{len(before)}:{len(before[-1]) + 1}"


def nested_regions(depth):
    return "func.func @f(%c: i1) {\n" + "scf.if %c {\n" * depth + "}\n" * depth + "return\n}\n"
