import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

import dfx
from benchmarks import shapes
from dfx.ir import EditError, StaleError, Symbol
from dfx.ir._bindings import ir, new_context

TEXT = """func.func @f(%p: i1, %x: i32) -> i32 {
  %one = arith.constant 1 : i32
  %dead = arith.addi %x, %one {my.list = [1, "s", @a::@b, {k = unit}], my.sizes = array<i32: 2, 3>} : i32
  %r = scf.if %p -> i32 {
    %t = arith.addi %x, %one : i32
    scf.yield %t : i32
  } else {
    %t = arith.muli %x, %x : i32
    scf.yield %t : i32
  }
  return %r : i32
}"""


@pytest.fixture
def program():
    return dfx.parse(TEXT, "f.mlir")


def op_of(program, name):
    return program.value("@f", name).defining_op


def test_names_places_and_structure(program):
    branch = op_of(program, "%r")
    assert str(branch) == "scf.if at f.mlir:4:8"
    assert [operand.name for operand in branch.operands] == ["%p"]
    assert [op.name for op in branch.walk()] == ["scf.if", "arith.addi", "scf.yield", "arith.muli", "scf.yield"]
    assert branch.contains(op_of(program, "%t:8"))
    assert not branch.contains(op_of(program, "%one"))
    assert [program.spelling(value) for value in program.values()] == [
        "%p",
        "%x",
        "%one",
        "%dead",
        "%r",
        "%t:5",
        "%t:8",
    ]
    assert len(program.value("@f", "x").uses) == 4


def test_attributes_are_python_values(program):
    op = op_of(program, "%dead")
    assert op.attribute("my.list") == (1, "s", Symbol(("a", "b")), {"k": True})
    assert op.attribute("my.sizes") == (2, 3)
    assert op.attribute("absent", 7) == 7
    assert op.mentioned_symbols == [Symbol(("a", "b"))]


@pytest.mark.parametrize(
    ("function", "name", "message"),
    [
        ("@f", "%ded", "@f has no value %ded; did you mean %dead"),
        ("@ff", "%x", "there is no function @ff; did you mean @f"),
        ("@f", "%t", "has 2 values called %t; pick one of %t:5, %t:8"),
        ("@f", "%t:6", "has no value %t:6; pick one of %t:5, %t:8"),
    ],
)
def test_a_wrong_name_gets_suggestions(program, function, name, message):
    with pytest.raises(dfx.InputError, match=message):
        program.value(function, name)


def test_edits_keep_names_and_places(program):
    plan, branch, one = dfx.Plan(program), op_of(program, "%r"), program.value("@f", "%one")
    plan.move(op_of(program, "%t:8"), before=branch)
    two = plan.create("arith.addi", [one, one], [one.type], after=one.defining_op)
    plan.set_operand(op_of(program, "%t:5"), 1, two.result)
    plan.erase(op_of(program, "%dead"))
    copies = plan.clone(program.function("@f"))
    plan.set_attribute(copies[program.function("@f")], "sym_name", "g")
    program.apply(plan)
    moved = op_of(program, "%t:8")
    assert (moved.parent.name, moved.location.line) == ("func.func", 8)
    assert op_of(program, "%t:5").operands[1].defining_op.location.line == 2
    assert program.value("@g", "%dead").location.line == 3
    with pytest.raises(dfx.InputError, match="no value %dead"):
        program.value("@f", "%dead")


def test_what_was_erased_can_be_named_but_not_followed(program):
    plan, dead = dfx.Plan(program), op_of(program, "%dead")
    plan.erase(dead)
    program.apply(plan)
    assert (dead.result.name, str(dead)) == ("%dead", "arith.addi at f.mlir:3:11")
    for use in (
        lambda: dead.attributes,
        lambda: dead.successors,
        lambda: dead.declared_effects,
        lambda: program.apply(plan),
    ):
        with pytest.raises(StaleError):
            use()
    later = dfx.Plan(program)
    later.retype(dead.result, program.type("i64"))
    with pytest.raises(EditError, match="from before an edit"):
        program.apply(later)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda program, plan: plan.erase(op_of(program, "%one")), "still uses it"),
        (lambda program, plan: plan.erase(program.value("@f", "%x")), "still uses it"),
        (lambda program, plan: plan.erase(program.module), "top module"),
        (lambda program, plan: plan.move(op_of(program, "%r"), before=op_of(program, "%t:5")), "into itself"),
        (lambda program, plan: plan.move(op_of(program, "%one"), after=op_of(program, "%r")), "does not dominate"),
        (lambda program, plan: plan.set_operand(op_of(program, "%r"), 5, program.value("@f", "%p")), "no operand 5"),
        (lambda program, plan: plan.retype(program.value("@f", "%x"), dfx.parse("").type("i8")), "another program"),
        (lambda program, plan: plan.erase(op_of(dfx.parse(TEXT), "%dead")), "another program"),
        (lambda program, plan: plan.set_attribute(program.function("@f"), "function_type", None), "function_type"),
        (lambda program, plan: plan.create("arith.addi", before=op_of(program, "%r")), "arith.addi"),
        (lambda program, plan: plan.create("no.such", before=op_of(program, "%r")), "no.such"),
        (lambda program, plan: plan.create("arith.such", before=op_of(program, "%r")), "arith.such"),
    ],
)
def test_a_bad_plan_is_refused_and_nothing_broken_is_written(program, edit, message, tmp_path):
    plan = dfx.Plan(program)
    edit(program, plan)
    with pytest.raises(EditError, match=message):
        program.apply(plan)
    with pytest.raises(EditError, match="load it again"):
        program.save(tmp_path / "out.mlir")
    assert not list(tmp_path.iterdir())


def test_ops_that_use_each_other_can_be_erased_in_any_order(program):
    plan = dfx.Plan(program)
    plan.replace_uses(program.value("@f", "%r"), program.value("@f", "%x"))
    for name in ("%one", "%t:5", "%r", "%dead"):
        plan.erase(op_of(program, name))
    program.apply(plan)
    assert [op.name for op in program.ops()] == ["builtin.module", "func.func", "func.return"]


def test_an_op_keeps_its_program_alive():
    op = dfx.parse(shapes.generate("nest", 1000)).ops("stream.async.dispatch")[0]
    gc.collect()
    assert op.attribute("tied_operands") == (0,)


def test_the_snapshot_agrees_with_the_bindings():
    root = Path(__file__).parents[2]
    for path in [root / "examples" / "kv_decode.mlir", *sorted((root / "tests" / "cases").rglob("*.mlir"))]:
        for op in dfx.load(path, allow_unregistered=True).ops():
            handle = op._handle
            assert handle.name.endswith(op.name.rpartition(".")[2])
            assert [value._handle for value in op.operands] == list(handle.operands)
            assert [value._handle for value in op.results] == list(handle.results)
            for blocks, region in zip(op.regions, handle.regions, strict=bool(op.regions)):
                for block, raw in zip(blocks, region, strict=True):
                    assert [value._handle for value in block.arguments] == list(raw.arguments)
                    assert [member._handle for member in block.ops] == [view.operation for view in raw]


@pytest.mark.parametrize("path", [("f",), ("outer", "inner")])
def test_a_symbol_becomes_an_attribute(path):
    program = dfx.parse("module {}")
    plan = dfx.Plan(program)
    plan.set_attribute(program.module, "my.entry", dfx.ir.Symbol(path))
    program.apply(plan)
    assert program.module.attribute("my.entry").path == path


def test_deep_attributes_and_types_are_read_on_a_small_stack():
    def nested(sigil, opening, closing, innermost):
        wrapped = [opening * 2000 + (f"{sigil}n{level}" if level else innermost) + closing * 2000 for level in range(4)]
        return "".join(f"{sigil}n{level} = {text}\n" for level, text in enumerate(wrapped, 1))

    text = nested("#", "[", "]", "@f") + nested("!", "tuple<", ">", "i1")
    text += "func.func @f(%x: !n4) attributes {my.deep = #n4} { return }"

    def read():
        function = dfx.parse(text).function("@f")
        value = function.attribute("my.deep")
        return len(value), function.mentioned_symbols, len(str(function.attributes["my.deep"]))

    usual = threading.stack_size(512 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(read).result() == (1, [Symbol(("f",))], 16_002)
    finally:
        threading.stack_size(usual)


def test_lists_are_the_callers_own(program):
    for listing in (program.ops, program.values, program.blocks, program.functions, program.types, program.op_names):
        before = list(listing())
        listing().clear()
        assert listing() == before


def test_a_module_of_the_bindings_is_copied():
    module = ir.Module.parse('func.func private @f() loc("model.py":3:4)', new_context(allow_unregistered=False))
    foreign = SimpleNamespace(operation=SimpleNamespace(get_asm=module.operation.get_asm))
    for program in (dfx.load(module), dfx.parse(module.operation), dfx.load(foreign)):
        assert program.function("@f").source == ("model.py", 3, 4)
    with pytest.raises(TypeError, match="a path, text, bytecode or an MLIR module, and was given int"):
        dfx.load(3)


ODDLY_FORMATTED = """func.func @f(%x: index, %t: tensor<2xf32>, %z: tensor<f32>) {
  %a = arith.constant {note = "%é"} 1 : index %b = "arith.addi"(%a, %a) : (index, index) -> index
  %low, // %not = arith.addi
  %high = arith.mului_extended %a, %b : index
  %one:1 = arith.addi %a, %a : index
  %next =
    arith.addi %a, %a : index
  %sum = linalg.map { arith.addf } ins(%t, %t : tensor<2xf32>, tensor<2xf32>) outs(%t : tensor<2xf32>)
  %all = stablehlo.reduce(%t init: %z) applies stablehlo.add across dimensions = [0]
    : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
  %self = constant @f : (index, tensor<2xf32>, tensor<f32>) -> ()
  return
}"""


def test_names_and_places_are_the_same_with_and_without_the_second_parse():
    """An explicit location, even in a comment, sends every look-up to the second parse."""
    paths = [*Path(__file__).parents[1].glob("cases/**/*.mlir"), *Path(__file__).parents[2].glob("examples/*.mlir")]
    direct = 0
    for text in (ODDLY_FORMATTED, *(path.read_text(errors="replace") for path in paths)):
        try:
            programs = [dfx.parse(each, allow_unregistered=True) for each in (text, f"{text}\n// loc()")]
        except dfx.InputError:
            assert text is not ODDLY_FORMATTED
            continue
        first, second = ([(node.name, node.location) for node in (*each.ops(), *each.values())] for each in programs)
        assert first == second
        direct += len(programs[0]._names.originals.written.names)
        assert not programs[1]._names.originals.written.names
    assert direct > 500
