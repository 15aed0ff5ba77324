from dfx.ir._bindings import all_ops
from tests.ir.document.samples import ENZYME, MLIR_22, load, ops_named, place_of, written

ODD = """\
#here = loc("model.py":1:1)
func.func @loc(%first: index loc(#here), %flag: i1) attributes {at = loc("kept":1:1)} {
  %a = arith.constant {note = "%é = loc("} 1 : index loc(#here) %b.2 = "arith.addi"(%a, %a) : (index, index) -> index
  %low, // %not =
     %high
     = arith.mului_extended %a, %b.2 : index
  %pair : 2 = scf.for %i = %a to %low step %a iter_args(%x = %a, %y = %high) -> (index, index) {
    scf.yield %y, %x : index, index
  } loc(fused["x", #here])
  %7 = scf.while (%before = %a) : (index) -> index {
    scf.condition(%flag) %before : index
  } do {
  ^body(%after: index):
    scf.yield %after : index
  }
  cf.br ^next
^next:
  %last = arith.constant 2 : index
  cf.br ^exit(%last : index)
^exit(%out: index loc("model.py":2:2)):
  return
}
"""


def blocks(layout):
    return [block for op in all_ops(layout.module.operation) for region in op.regions for block in region.blocks]


def result_names(layout):
    return [name for op in all_ops(layout.module.operation) for name in layout.result_names(op)]


def argument_names(layout):
    return [layout.argument_name(argument) for block in blocks(layout) for argument in block.arguments]


def test_names_in_odd_formatting():
    layout = load(ODD).source_map()
    assert result_names(layout) == ["%a", "%b.2", "%low", "%high", "%pair#0", "%pair#1", "%7", "%last"]
    assert argument_names(layout) == ["%first", "%flag", "%out", "%i", "%x", "%y", "%before", "%after"]


def test_positions_ignore_explicit_locations():
    layout = load(ODD).source_map()
    assert str(layout.position(ops_named(layout.module, "scf.for")[0])) == place_of(ODD, "scf.for")
    assert str(layout.position(ops_named(layout.module, "arith.addi")[0])) == place_of(ODD, '"arith.addi')
    assert str(layout.position(blocks(layout)[3].arguments[0])) == place_of(ODD, "%out")


def test_names_and_positions_in_edited_text():
    text = " ".join(ENZYME.split())
    layout = load(text).source_map()
    assert result_names(layout) == ["%0", "%5", "%1", "%2", "%3", "%4"]
    assert str(layout.position(blocks(layout)[-1].arguments[0])) == place_of(text, "%arg4")
    assert result_names(load(MLIR_22).source_map()) == ["%a", "%x", "%y", "%s"]


def test_arguments_of_execution_regions():
    layout = load("""util.func @f(%r: !stream.resource<*>, %n: index) {
      %out, %done = stream.async.execute with(%r as %inner: !stream.resource<*>{%n}) -> !stream.resource<*>{%n} {
        stream.yield %inner : !stream.resource<*>{%n}
      } => !stream.timepoint
      util.return
    }""").source_map()
    assert (result_names(layout), argument_names(layout)) == (["%out", "%done"], ["%r", "%n", "%inner"])


def test_an_implied_op_does_not_take_its_parents_names():
    layout = load("""func.func @f(%t: tensor<4xf32>, %z: tensor<f32>) {
      %sum = stablehlo.reduce(%t init: %z) applies stablehlo.add across dimensions = [0]
          : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
      return
    }""").source_map()
    assert (result_names(layout), argument_names(layout)) == (["%sum"], ["%t", "%z", None, None])


def test_the_layout_is_of_the_module_as_read():
    document = load(MLIR_22)
    ops_named(document.module, "llvm.load")[0].erase()
    assert "%y" in result_names(document.source_map())


def test_bytecode_has_the_printers_names():
    assert result_names(load(written(load(ENZYME), bytecode=True)).source_map()) == ["%0", "%5", "%1", "%2", "%3", "%4"]


def test_a_layout_leaves_the_resources_alone():
    document = load("""func.func @f() { %w = arith.constant dense_resource<w> : tensor<1xi32> return }
{-# dialect_resources: {builtin: {w: "0x0400000007000000"}} #-}""")
    before = written(document)
    assert result_names(document.source_map()) == ["%w"]
    assert written(document) == before


WEIGHTS = f'dense<"0x{"01000000" * 1024}02000000">'


def test_weights_are_not_parsed_again_and_move_no_column():
    text = f"func.func @f() {{ %w = arith.constant {WEIGHTS} : tensor<1025xi32> %x = arith.constant true return }}"
    layout = load(text).source_map()
    weights, after = ops_named(layout.module, "arith.constant")
    assert "__elided__" in str(weights)
    assert (str(layout.position(after)), result_names(layout)) == (place_of(text, "arith.constant true"), ["%w", "%x"])


def test_weights_that_a_verifier_needs_are_parsed_again():
    text = f"""func.func @f(%flag: i32) {{
      %x = arith.constant true
      "cf.switch"(%flag) [{", ".join(["^end"] * 1026)}] <{{case_values = {WEIGHTS} : vector<1025xi32>,
          case_operand_segments = array<i32: {", ".join("0" * 1025)}>, operandSegmentSizes = array<i32: 1, 0, 0>
      }}> : (i32) -> ()
    ^end:
      return
    }}"""
    assert result_names(load(text).source_map()) == ["%x"]
