"""Edits of regions, blocks and branches. Where a result has a meaning, the interpreter's answer must stay the same."""

import copy
import pickle

import pytest

import dfx
from dfx.interpreter import run
from dfx.ir import EditError
from tests.ir.document.samples import ENZYME

BRANCHES = """
func.func @main(%x: i32) -> i32 {
  %true = arith.constant true
  cf.cond_br %true, ^exit(%x : i32), ^dead
^dead:
  %double = arith.addi %x, %x : i32
  cf.br ^loop(%double : i32)
^loop(%y: i32):
  cf.cond_br %true, ^exit(%y : i32), ^dead
^exit(%result: i32):
  return %result : i32
}"""
NESTED = """
func.func @main(%x: i32) -> i32 {
  %true = arith.constant true
  %first = scf.if %true -> i32 {
    %square = arith.muli %x, %x : i32
    %inner = scf.if %true -> i32 { scf.yield %square : i32 } else { scf.yield %x : i32 }
    scf.yield %inner : i32
  } else {
    scf.yield %x : i32
  }
  scf.if %true {}
  return %first : i32
}"""
LOOPS = """
func.func @main(%x: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %idle, %sum = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x, %b = %x) -> (i32, i32) {
    %next = arith.addi %b, %x : i32
    scf.yield %a, %next : i32, i32
  } {my.tag}
  %idle2, %product = scf.for %j = %c0 to %c3 step %c1 iter_args(%c = %x, %d = %sum) -> (i32, i32) {
    %next2 = arith.muli %d, %x : i32
    scf.yield %c, %next2 : i32, i32
  }
  return %product : i32
}"""
CALLS = """
func.func private @magnitude(%v: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %negative = arith.cmpi slt, %v, %zero : i32
  cf.cond_br %negative, ^negate, ^keep
^negate:
  %negated = arith.subi %zero, %v : i32
  return %negated : i32
^keep:
  return %v : i32
}
func.func @main(%x: i32) -> i32 {
  %a = call @magnitude(%x) : (i32) -> i32
  %less = arith.subi %x, %a : i32
  %b = call @magnitude(%less) : (i32) -> i32
  return %b : i32
}"""


def results(program):
    return [run(program, "@main", [x]).results for x in (-3, 2)]


def edited(text, edit):
    """The program after `edit`, which must not change what it computes."""
    program = dfx.parse(text)
    before, plan = results(program), dfx.Plan(program)
    edit(program, plan)
    program.apply(plan)
    assert results(dfx.parse(program.text())) == before
    return program


def test_prune_a_branch_and_erase_the_dead_cycle():
    def edit(program, plan):
        entry, dead, loop, _ = program.function("@main").regions[0]
        branch = entry.terminator
        passed = [branch.operands[index] for index in branch.segment(1)]
        plan.create("cf.br", passed, successors=branch.successors[:1], before=branch)
        for doomed in (branch, dead, loop):
            plan.erase(doomed)

    program = edited(BRANCHES, edit)
    assert [op.name for op in program.ops()[2:]] == ["arith.constant", "cf.br", "func.return"]


def test_redirect_a_branch_through_a_new_block():
    def edit(program, plan):
        entry, *_, exit = program.function("@main").regions[0]
        detour = plan.add_block(entry.parent, [exit.arguments[0].type])
        plan.create("cf.br", detour.arguments, successors=[exit], into=detour)
        plan.set_successor(entry.terminator, 0, detour)

    entry, *_, exit, detour = edited(BRANCHES, edit).function("@main").regions[0]
    assert (entry.successors[0], detour.successors) == (detour, [exit])


def test_pass_one_more_value_along_an_edge():
    def edit(program, plan):
        entry, dead, *_ = program.function("@main").regions[0]
        condition, x = entry.terminator.operands
        plan.replace_uses(x, x)
        plan.set_operand(dead.ops[0], 0, plan.add_argument(dead, x.type))
        for branch in program.ops("cf.cond_br"):
            plan.rebuild(branch, operands=[condition, [branch.operands[1]], [x]])

    assert [op.attribute("operandSegmentSizes") for op in edited(BRANCHES, edit).ops("cf.cond_br")] == [(1, 1, 1)] * 2


@pytest.mark.parametrize("order", [1, -1])
def test_fold_nested_ifs_in_any_order(order):
    def edit(program, plan):
        for branch in program.ops("scf.if")[::order]:
            plan.inline(branch.regions[0 if branch.results else 1], branch)

    program = edited(NESTED, edit)
    assert [op.name for op in program.ops()[2:]] == ["arith.constant", "arith.muli", "func.return"]
    assert program.ops("func.return")[0].operands[0].name == "%square"


def test_inline_calls_of_a_function_with_several_blocks():
    def edit(program, plan):
        callee = program.function("@magnitude")
        for call in program.ops("func.call"):
            twin = plan.clone(callee)[callee]
            plan.inline(twin.regions[0], call, call.operands)
            plan.erase(twin)
        plan.erase(callee)

    program = edited(CALLS, edit)
    assert len(program.functions()) == 1
    assert [op.location.line for op in program.ops("cf.br")] == [13, 13, 15, 15]
    assert program.ops("func.return")[0].operands[0].name == "%b"


def test_build_a_loop_and_move_an_op_into_it():
    def edit(program, plan):
        square, index = program.op("@main", "arith.muli"), program.type("index")
        bounds = [plan.constant(number, index, before=square) for number in (0, 2, 1)]
        loop = plan.create("scf.for", [*bounds, square.operands[0]], [square.result.type], regions=1, before=square)
        body = plan.add_block(loop, [index, square.result.type])
        plan.replace_uses(square.result, loop.result)
        plan.create("scf.yield", [square.result], into=body)
        plan.move(square, into=body)

    square = edited(NESTED, edit).value("@main", "%square").defining_op
    assert (square.parent.name, square.parent.location) == ("scf.for", square.location)


def test_drop_a_carried_value_from_two_loops_that_feed_each_other():
    def edit(program, plan):
        for loop in program.ops("scf.for"):
            body = loop.regions[0][0]
            plan.rebuild(loop, operands=[*loop.operands[:3], loop.operands[4]], results=loop.results[1:])
            plan.rebuild(body.terminator, operands=body.terminator.operands[1:])
            plan.erase(body.arguments[1])

    first, second = edited(LOOPS, edit).ops("scf.for")
    assert [value.name for value in (*first.results, *second.results, second.operands[3])] == [
        "%sum",
        "%product",
        "%sum",
    ]
    assert (first.attribute("my.tag"), first.location.line) == (True, 6)


def test_an_op_put_next_to_an_erased_one_survives_inlining():
    def edit(program, plan):
        branch, square = program.ops("scf.if")[0], program.op("@main", "arith.muli")
        plan.erase(square)
        plan.inline(branch.regions[0], branch)
        again = plan.create(square.name, square.operands, [square.result.type], before=square)
        plan.replace_uses(square.result, again.result)

    assert edited(NESTED, edit).op("@main", "arith.muli").parent.name == "func.func"


def test_carry_one_more_value():
    def edit(program, plan):
        loop, x = program.ops("scf.for")[0], program.value("@main", "%x")
        body = loop.regions[0][0]
        carried = plan.add_argument(body, x.type)
        longer = plan.rebuild(loop, operands=[*loop.operands, x], results=[*loop.results, x.type])
        plan.rebuild(body.terminator, operands=[*body.terminator.operands, carried])
        plan.set_operand(program.op("@main", "arith.muli"), 1, longer.results[2])
        plan.set_attribute(loop, "my.tag", None)

    loop = edited(LOOPS, edit).ops("scf.for")[0]
    assert (len(loop.results), loop.attribute("my.tag")) == (3, None)


def test_lists_become_the_dense_arrays_that_an_op_wants():
    program = dfx.parse("func.func @f(%m: memref<8xf32>, %i: index) { return }")
    plan, (whole, offset) = dfx.Plan(program), program.values()
    layout = {"static_offsets": [-(2**63)], "static_sizes": [2], "static_strides": [1], "my.list": [1]}
    part = program.type("memref<2xf32, strided<[1], offset: ?>>")
    plan.create("memref.subview", [whole, [offset], [], []], [part], layout, into=whole.block)
    program.apply(plan)
    assert "memref.subview %arg0[%arg1] [2] [1] {my.list = [1]}" in program.text()


def test_regions_of_enzymes_ops():
    program = dfx.parse(ENZYME)
    plan, region = dfx.Plan(program), program.ops("enzyme.fwddiff_region")[0]
    plan.rebuild(region, attributes={"tag": None})
    plan.constant(2, program.type("f32"), into=region.regions[0][0])
    program.apply(plan)
    assert [op.name for op in program.ops("enzyme.fwddiff_region")[0].walk()[2:]] == ["arith.constant", "enzyme.yield"]
    assert "attributes {tag}" not in program.text()


@pytest.mark.parametrize(
    ("value", "type", "text"),
    [
        (True, "i1", "true"),
        (255, "i8", "-1 : i8"),
        (-(2**100), "i128", f"{-(2**100)} : i128"),
        (3, "index", "3 : index"),
        (2, "bf16", "2.000000e+00 : bf16"),
        (float("inf"), "f32", "0x7F800000 : f32"),
        (1, "vector<[4]xi32>", "dense<1> : vector<[4]xi32>"),
        ([[1, 2], [3, 4]], "tensor<2x2xi16>", "dense<[[1, 2], [3, 4]]> : tensor<2x2xi16>"),
    ],
)
def test_constants(value, type, text):
    program = dfx.parse("")
    plan = dfx.Plan(program)
    plan.constant(value, program.type(type), into=program.blocks()[0])
    program.apply(plan)
    assert f"arith.constant {text}\n" in program.text()


@pytest.mark.parametrize(
    ("value", "type"),
    [
        (256, "i8"),
        (1.5, "i32"),
        ("1", "f32"),
        (10**400, "f64"),
        (0, "memref<f32>"),
        (0, "tensor<?xi8>"),
        ([1], "vector<2xi8>"),
    ],
    ids=lambda each: str(each)[:12],
)
def test_what_is_no_constant_is_refused_at_once(value, type):
    program = dfx.parse("")
    plan = dfx.Plan(program)
    with pytest.raises(EditError):
        plan.constant(value, program.type(type), into=program.blocks()[0])
    assert not plan


def rebuild_and_move_into_itself(program, plan):
    loop = program.ops("scf.for")[0]
    plan.move(plan.rebuild(loop), into=plan.add_block(loop))


def move_into_a_moved_block(program, plan):
    loop = program.ops("scf.for")[0]
    plan.erase(loop.regions[0][0].terminator)
    plan.move(loop.regions[0][0].terminator, before=loop)
    plan.move(plan.rebuild(loop), into=loop.regions[0][0])


def loop_without_a_counter(program, plan):
    first = program.ops("scf.for")[0]
    loop = plan.create("affine.for", (), (), constant_bounds(program), regions=1, before=first)
    plan.create("affine.yield", into=plan.add_block(loop))


def constant_bounds(program):
    bound = program.attribute("affine_map<() -> (0)>")
    return {"lowerBoundMap": bound, "upperBoundMap": bound, "step": program.attribute("1 : index")}


@pytest.mark.parametrize(
    ("text", "edit", "message"),
    [
        (BRANCHES, lambda program, plan: plan.erase(program.blocks()[2]), "still branches to it"),
        (BRANCHES, lambda program, plan: plan.erase(program.blocks()[0]), "top module"),
        (
            BRANCHES,
            lambda program, plan: plan.set_successor(program.ops("cf.br")[0], 1, program.blocks()[2]),
            "no succ",
        ),
        (
            CALLS,
            lambda program, plan: plan.set_successor(program.ops("cf.cond_br")[0], 0, program.blocks()[4]),
            "break",
        ),
        (LOOPS, lambda program, plan: plan.rebuild(program.ops("scf.for")[0], results=[]), "still uses it"),
        (LOOPS, lambda program, plan: plan.inline(program.blocks()[2:3], program.ops("scf.for")[0]), "takes 3 arg"),
        (NESTED, lambda program, plan: plan.inline(program.blocks()[2:3], program.ops("scf.if")[1]), "that holds it"),
        (NESTED, lambda program, plan: plan.inline(program.blocks()[3:4], program.ops("scf.if")[2]), "1 values for"),
        (LOOPS, rebuild_and_move_into_itself, "into itself"),
        (LOOPS, move_into_a_moved_block, "into itself"),
        (LOOPS, loop_without_a_counter, "break"),
        (
            "func.func @f() { affine.for %i = 0 to 4 {} return }",
            lambda program, plan: plan.erase(program.value("@f", "%i")),
            "break",
        ),
        (
            "func.func @f(%x: i32) { %y = llvm.add %x, %x overflow<nsw> : i32 return }",
            lambda program, plan: plan.rebuild(program.ops("llvm.add")[0]),
            "properties that cannot be copied",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) and len(each) < 40 else "",
)
def test_a_bad_plan_is_refused(text, edit, message):
    program = dfx.parse(text)
    plan = dfx.Plan(program)
    edit(program, plan)
    with pytest.raises(EditError, match=message):
        program.apply(plan)


def test_a_remark_can_be_pickled_and_copied():
    program = dfx.parse(CALLS.replace("-> i32\n  %less", '-> i32 loc("model.py":3:4)\n  %less'), "in.mlir")
    plan = dfx.Plan(program)
    plan.declined(program.ops("func.call")[0], "stays", program.function("@magnitude"))
    (remark,) = plan.remarks
    again = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(remark))))
    assert (str(again), again.applied, again.op.location) == (str(remark), False, remark.op.location)
    assert "(from model.py:3:4) stays: func.func @magnitude at in.mlir:2:1" in str(again)
    assert copy.copy(remark).op is remark.op
