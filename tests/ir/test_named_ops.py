import re
import subprocess
from importlib.metadata import version

import pytest

import dfx
from dfx.ir._named_ops import _BODIES
from tests.ir.document.samples import place_of, refusal

needs_the_shim = pytest.mark.skipif(version("iree-base-compiler").startswith("3.12."), reason="it has the named ops")
GENERALIZE = "--linalg-generalize-named-ops"
TENSORS = """\
!t = tensor<4x?xf32>
func.func @f(%a: !t, %s: f32, %mask: tensor<4x?xi1>) -> !t {
  %sum = linalg.add {my.tag} ins(%a, %s : !t, f32) // linalg.add ins(
      outs(%a : !t) -> !t
  %one = linalg.reciprocal ins(%sum : !t) outs(%a : !t) {note = "linalg.exp"} -> !t %kept = arith.negf %s : f32
  %either = "linalg.select"(%mask, %sum, %one, %a) <{operandSegmentSizes = array<i32: 3, 1>}> ({
  ^bb0(%m: i1, %x: f32, %y: f32, %old: f32):
    %chosen = "arith.select"(%m, %x, %y) : (i1, f32, f32) -> f32
    "linalg.yield"(%chosen) : (f32) -> ()
  }) : (tensor<4x?xi1>, !t, !t, !t) -> !t
  return %either : !t
}
"""


@needs_the_shim
def test_named_ops_become_generic_ops_with_the_users_names_and_places():
    program = dfx.parse(TENSORS, "in.mlir")
    add, reciprocal, select = program.ops("linalg.generic")
    assert [op.result.name for op in (add, reciprocal, select)] == ["%sum", "%one", "%either"]
    assert [op.name for op in reciprocal.walk()[1:]] == ["arith.constant", "arith.divf", "linalg.yield"]
    assert [str(each).partition("-> ")[2] for each in add.attribute("indexing_maps")] == [
        "(d0, d1)>",
        "()>",
        "(d0, d1)>",
    ]
    assert (add.attribute("my.tag"), reciprocal.attribute("note")) == (True, "linalg.exp")
    assert str(program.value("@f", "%kept").location) == place_of(TENSORS, "arith.negf")
    assert str(program.value("@f", "%chosen").location) == place_of(TENSORS, '"arith.select')
    assert dfx.parse(program.text()).text() == program.text()


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("linalg.exp ins(%i : memref<4xi8>) outs(%i : memref<4xi8>)", "cannot work on elements of the type i8"),
        ("linalg.add ins(%i : memref<4xi8>) outs(%i : memref<4xi8>)", "takes 2 inputs and one output"),
        ("linalg.exp ins(%f : memref<4xf32>) outs(%i : memref<4xi8>)", "doesn't match the element type"),
        pytest.param("linalg.exp ins(%f) outs(%f)", "linalg.exp", marks=needs_the_shim),
    ],
)
def test_a_wrong_named_op_is_an_error_at_its_line(op, words):
    message = refusal(f"func.func @f(%i: memref<4xi8>, %f: memref<4xf32>) {{\n  {op}\n  return\n}}")
    assert message.startswith("in.mlir:2:3: error:")
    assert words in message


def test_unprinted_arguments_do_not_take_the_names_of_the_functions():
    program = dfx.parse("""func.func @f(%arg0: memref<2x2xf32>, %arg1: memref<2x2xf32>) {
      linalg.matmul ins(%arg0, %arg0 : memref<2x2xf32>, memref<2x2xf32>) outs(%arg1 : memref<2x2xf32>)
      return
    }""")
    assert [program.spelling(value) for value in program.values()[:4]] == [
        "%arg0",
        "%arg1",
        "%unnamed.2.arg0",
        "%unnamed.2.arg1",
    ]
    assert program.value("@f", "%unnamed.2.arg1") is program.values()[3]


def mlir_opt(text, *flags):
    return subprocess.check_output(["mlir-opt-22", *flags], input=text, text=True)


def every_named_op():
    for kind, body in _BODIES.items():
        elements = {"f32": body.float, "i32": body.integer, "complex<f32>": body.complex, "i1": body.boolean}
        for number, element in enumerate(element for element, name in elements.items() if name):
            type = f"tensor<2x3x{element}>"
            inputs = [("%mask", "tensor<2x3xi1>"), ("%a", type), ("%b", type)][-body.inputs :]
            values, types = (", ".join(side) for side in zip(*inputs, strict=True))
            if (kind, element) != ("select", "complex<f32>"):  # MLIR 22 has no body for that
                yield f"""func.func @{kind}{number}(%mask: tensor<2x3xi1>, %a: {type}, %b: {type}) -> {type} {{
                  %empty = tensor.empty() : {type}
                  %r = linalg.{kind} ins({values} : {types}) outs(%empty : {type}) -> {type}
                  return %r : {type}
                }}"""


@needs_the_shim
@pytest.mark.peers
@pytest.mark.parametrize("form", [[], ["--mlir-print-op-generic"]], ids=["custom", "generic"])
@pytest.mark.parametrize("bufferized", [False, True])
def test_mlir_22_reads_back_what_it_would_generalize_to(form, bufferized):
    passes = ["--one-shot-bufferize=bufferize-function-boundaries"] if bufferized else []
    text = mlir_opt("\n".join(every_named_op()), *passes, *form)
    assert len(set(re.findall(r"linalg\.\w+", text)) - {"linalg.yield"}) == len(_BODIES)
    ours = dfx.parse(text).text(generic=bufferized)  # the two versions spell an allocation's alignment differently
    assert mlir_opt(ours, GENERALIZE) == mlir_opt(text, GENERALIZE)  # the pass also moves constants
