"""`dfx opt --validate`: right rewrites pass, and each kind of wrong one fails with a small input."""

import pytest

import dfx
from dfx import Plan, rewrite
from dfx.cli import main
from dfx.dialects import Dialect, Row
from dfx.interpreter import RunRule
from dfx.validation import ValidationError, validate_rewrite
from rewrites import hoist_loop_allocations, refine_usage
from tests.oracles.streams import ANY, EXTERNAL, VIEW, exported, function, imported


def replacing(old, new):
    """Validates the rewrite that gives each op `old` the name `new`."""

    @rewrite(repeat=False)
    def rename(facts):
        plan = Plan(facts.program)
        for op in facts.program.ops(old):
            made = plan.create(new, op.operands, [op.result.type], before=op)
            plan.replace_uses(op.result, made.result)
            plan.erase(op)
        return plan

    return rename


def erasing(name, *, forwards=None):
    @rewrite(repeat=False)
    def erase(facts):
        plan = Plan(facts.program)
        op = facts.program.ops(name)[0]
        if forwards is not None:
            plan.replace_uses(op.result, op.operand(forwards))
        plan.erase(op)
        return plan

    return erase


def fault(text, edit, **settings):
    with pytest.raises(ValidationError) as raised:
        validate_rewrite(dfx.parse(text, allow_unregistered=True) if isinstance(text, str) else text, edit, **settings)
    return str(raised.value)


def binary(op, type, constant):
    return f"""func.func @f(%x: {type}) -> {type} {{
        %c = arith.constant {constant} : {type}
        %y = {op} %x, %c : {type}
        return %y : {type} }}"""


def test_a_wrong_result_comes_with_a_shrunk_input():
    found = fault(binary("arith.divsi", "i32", 4), replacing("arith.divsi", "arith.floordivsi"))
    assert found.splitlines() == [
        "<string>:1:1: error: rename changes what @f does",
        "  for @f(%x = -1)",
        "  result 0 was 0, and is now -1",
    ]


def test_the_constants_of_the_program_are_tried():
    text = """func.func @f(%x: i64) -> i64 {
        %key = arith.constant 123456789 : i64
        %is_key = arith.cmpi eq, %x, %key : i64
        %zero = arith.constant 0 : i64
        %y = arith.select %is_key, %zero, %x : i64
        return %y : i64 }"""
    assert "for @f(%x = 123456789)" in fault(text, erasing("arith.select", forwards=2))


def test_the_sign_of_zero_counts_unless_fast_math_says_otherwise():
    text = binary("arith.addf", "f32", 0.0)
    assert "was 0.0, and is now -0.0" in fault(text, erasing("arith.addf", forwards=0))
    fast = dfx.parse(text.replace("%c :", "%c fastmath<fast> :"))
    assert "runs of 1 function" in validate_rewrite(fast, erasing("arith.addf", forwards=0))


def test_undefined_behaviour_may_go_but_not_come():
    text = """func.func @f(%x: i32, %y: i32) {
        %q = arith.OP %x, %y : i32
        return }"""
    assert "runs of" in validate_rewrite(dfx.parse(text.replace("OP", "divui")), erasing("arith.divui"))
    found = fault(text.replace("OP", "addi"), replacing("arith.addi", "arith.divui"))
    assert found.endswith("for @f(%x = 0, %y = 0)\n  before, it returns; after, it stops (division by zero)")


def test_poison_may_become_any_number():
    text = """func.func @f(%x: i8) -> i8 {
        %y = arith.addi %x, %x overflow<nsw> : i8
        return %y : i8 }"""
    assert "runs of" in validate_rewrite(dfx.parse(text), replacing("arith.addi", "arith.addi"))


MEMORY = """memref.global "private" @state : memref<i32> = dense<0>
func.func private @log(i32)
func.func @f(%x: i32, %out: memref<?xi32>) {
  %c0 = arith.constant 0 : index
  %scratch = memref.alloc() : memref<i32>
  memref.store %x, %out[%c0] : memref<?xi32>
  %state = memref.get_global @state : memref<i32>
  affine.store %x, %state[] : memref<i32>
  call @log(%x) : (i32) -> ()
  %is_small = arith.cmpi ne, %x, %x : i32
  memref.dealloc %scratch : memref<i32>
  return
}"""


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("memref.store", "element 0 of memref argument 0 was"),
        ("affine.store", "of the global @state was"),
        ("func.call", "call 0 of a declaration was [log, 0], and is now missing"),
        ("memref.dealloc", "it leaked 0 of its buffers, and now leaks 1"),
    ],
)
def test_memory_calls_and_leaks_are_compared(op, message):
    assert message in fault(MEMORY, erasing(op))


def test_two_arguments_may_be_one_buffer():
    text = """func.func @f(%a: memref<i32>, %b: memref<i32>, %x: i32, %y: i32) -> i32 {
        memref.store %x, %a[] : memref<i32>
        memref.store %y, %b[] : memref<i32>
        %z = memref.load %a[] : memref<i32>
        return %z : i32 }"""

    def forward(program):
        plan, (load,) = Plan(program), program.ops("memref.load")
        plan.replace_uses(load.result, program.value("@f", "%x"))
        program.apply(plan)

    assert "%b = %a" in fault(text, forward)
    promised = text.replace("%a: memref<i32>", "%a: memref<i32> {llvm.noalias}")
    assert "runs of" in validate_rewrite(dfx.parse(promised), forward)


def test_a_buffer_that_parallel_iterations_come_to_share():
    text = """func.func @f(%out: memref<4xindex>) {
        %shared = memref.alloca() : memref<index>
        affine.parallel (%i) = (0) to (4) {
          %own = memref.alloca() : memref<index>
          memref.store %i, %own[] : memref<index>
        }
        return }"""

    def share(program):
        plan = Plan(program)
        plan.replace_uses(program.value("@f", "%own"), program.value("@f", "%shared"))
        program.apply(plan)

    assert fault(text, share).endswith("before, it returns; after, it stops (data race)")


def test_state_that_another_call_leaves():
    text = """util.global private mutable @g = 0 : i32
    util.func public @set(%x: i32) {
      util.global.store %x, @g : i32
      util.return }
    util.func public @get() -> i32 {
      %x = util.global.load @g : i32
      util.return %x : i32 }"""

    def fold(program):
        plan, (load,) = Plan(program), program.ops("util.global.load")
        plan.replace_uses(load.result, plan.constant(0, load.result.type, before=load))
        program.apply(plan)

    assert ", then @get()\n  result 0 was" in fault(text, fold)


OWN = """func.func @f(%x: i32) -> i32 {
    %y = "my.double"(%x) : (i32) -> i32
    return %y : i32 }
func.func @untouched() { return }"""


def test_an_op_that_cannot_run_is_named_and_can_be_taught():
    edit = erasing("my.double", forwards=0)
    assert "cannot be validated: @f was not run, as the interpreter cannot run my.double" in fault(OWN, edit)
    table = Dialect("my", {"my.double": Row(rules=[RunRule(lambda op, x: 2 * x)], effects=())})
    assert "result 0 was" in fault(OWN, edit, dialects=[table])


def test_a_private_function_is_tried_through_its_callers():
    callee = binary("arith.divsi", "i32", 4).replace("func @f", "func private @g")
    caller = "func.func @f(%x: i32) -> i32 { %y = call @g(%x) : (i32) -> i32\nreturn %y : i32 }"
    edit = replacing("arith.divsi", "arith.floordivsi")
    assert "for @f(%x = -1)" in fault(callee + caller, edit)
    assert "no public function is affected" in fault(callee, edit)


def test_a_rewrite_that_changes_nothing_passes():
    assert validate_rewrite(dfx.parse(OWN, allow_unregistered=True), hoist_loop_allocations) == "it changed nothing"


def test_the_command_writes_nothing_on_a_fault(tmp_path, capsys):
    (source := tmp_path / "f.mlir").write_text(binary("arith.divsi", "i32", 4))
    (plugin := tmp_path / "wrong.py").write_text(
        "from tests.validation.test_rewrites import replacing\n"
        "import dfx\n"
        "@dfx.rewrite\n"
        "def floor(facts):\n"
        '    return replacing("arith.divsi", "arith.floordivsi").plan(facts)\n'
    )
    output = tmp_path / "out.mlir"
    assert main(["opt", "--plugin", str(plugin), "--floor", "--validate", str(source), "-o", str(output)]) == 1
    assert "--floor changes what @f does" in capsys.readouterr().err
    assert not output.exists()


# On IREE's runtime


def test_tensors():
    text = """func.func @f(%x: tensor<?x3xf32>, %y: tensor<?x3xf32>) -> tensor<?x3xf32> {
        %z = arith.subf %x, %y : tensor<?x3xf32>
        return %z : tensor<?x3xf32> }"""
    found = fault(text, replacing("arith.subf", "arith.addf"))
    assert "@f(8x3xf32=[" in found
    assert "result 0 differs in 24 of 24 elements" in found


def filled_clone():
    sized = ANY + "{%c64}"
    lines = [
        imported("%given", "%x"),
        f"%a = stream.async.cast %given : {EXTERNAL}{{%c64}} -> {sized}",
        f"%copy = stream.async.clone %a : {sized} -> {sized}",
        "%seven = arith.constant 7 : i8",
        f"%b = stream.async.fill %seven, %copy[%c0 to %c4 for %c4] : i8 -> %copy as {sized}",
        f"%result = stream.async.cast %b : {sized} -> {EXTERNAL}{{%c64}}",
        exported("%y", "%result"),
        f"util.return %y : {VIEW}",
    ]
    return function(f"%x: {VIEW}", "\n".join(lines), results=VIEW)


def test_streams_are_run_with_the_copies_that_they_have():
    assert validate_rewrite(filled_clone(), refine_usage) == "6 runs of 1 function"
    assert "afterwards, argument 0 differs in" in fault(filled_clone(), erasing("stream.async.clone", forwards=0))


def test_steps_that_are_sound_only_together_are_validated_together(tmp_path, capsys):
    filled_clone().save(source := tmp_path / "f.mlir")
    assert main(["opt", "--drop-copies", "--place-copies", "--validate", str(source), "-o", str(source)]) == 0
    assert capsys.readouterr().err == "dfx: --drop-copies --place-copies passed validation: 6 runs of 1 function\n"
