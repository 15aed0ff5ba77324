"""Constants and reachability. test_soundness.py compares both with runs of generated programs."""

import pytest

import dfx
from analyses.constants import Constant, Reachable, constant_of
from analyses.ranges import IntegerRange
from dfx.solver import ANYTHING, NOTHING

HEAD = """
func.func private @same(%x: i8) -> i8 { return %x : i8 }
func.func private @never(%x: i8) -> i8 { %y = func.call @never(%x) : (i8) -> i8  return %y : i8 }
func.func @f(%p: i1, %n: index, %b: i8) {
%false = arith.constant false
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%zero = arith.constant 0 : i8
%big = arith.constant 127 : i8
%tenth = arith.constant 0.1 : f32
%plus = arith.constant 0.0 : f32
%minus = arith.constant -0.0 : f32
"""
LOOP = "%r = scf.for %i = %c0 to {} step %c1 iter_args(%a = %big) -> i8 {{ scf.yield {} : i8 }}"
ANSWERS = {
    "%r = arith.addi %big, %big : i8": -2,
    "%r = arith.muli %b, %zero : i8": 0,
    "%r = arith.addi %b, %zero : i8": ANYTHING,
    "%r = arith.cmpi slt, %zero, %big : i8": True,
    "%r = arith.mulf %tenth, %tenth : f32": 0.010000000707805157,
    "%r = arith.divf %plus, %plus : f32": ANYTHING,
    "%r = arith.select %p, %plus, %minus : f32": ANYTHING,
    "%r = arith.select %false, %b, %big : i8": 127,
    "%r = func.call @same(%big) : (i8) -> i8": 127,
    "%r = func.call @same(%big) : (i8) -> i8\nscf.if %false { func.call @same(%b) : (i8) -> i8 }": 127,
    "%r = func.call @same(%big) : (i8) -> i8\nscf.if %p { func.call @same(%zero) : (i8) -> i8 }": ANYTHING,
    "%r = func.call @never(%big) : (i8) -> i8": NOTHING,
    "scf.if %false { %r = arith.addi %big, %big : i8 }": NOTHING,
    LOOP.format("%n", "%a"): 127,
    LOOP.format("%n", "%zero"): ANYTHING,
    LOOP.format("%c0", "%zero"): 127,
}


@pytest.mark.parametrize("body", ANSWERS)
def test_answer(body):
    program = dfx.parse(f"{HEAD}{body}\nreturn }}")
    facts, value = dfx.solve(program), program.value("@f", "%r")
    assert repr(facts[Constant, value]) == repr(ANSWERS[body])
    assert facts.why(Constant, value).steps


@pytest.mark.parametrize("body", [body for body, answer in ANSWERS.items() if answer is not NOTHING])
def test_constant_of_agrees_with_the_element(body):
    program = dfx.parse(f"{HEAD}{body}\nreturn }}")
    expected = ANSWERS[body] if isinstance(ANSWERS[body], int) else None
    assert constant_of(dfx.solve(program), program.value("@f", "%r")) == expected


def test_a_long_sum_of_literals_needs_no_solver():
    sums = "\n".join(f"%s{n + 1} = arith.addi %s{n}, %c1 : index" for n in range(3000))
    program = dfx.parse(f"{HEAD}%s0 = arith.constant 5 : index\n{sums}\nreturn }}")
    facts = dfx.solve(program)
    assert constant_of(facts, program.value("@f", "%s3000")) == 3005
    assert facts.updates == 0


STORE = "%c8 = arith.constant 8 : index\nutil.global.store %c8, @g : index\n"
LOAD = "%early = util.global.load @g : index\n"
CALL = "%early = util.call @f() : () -> index\n"
UNSET, SEVEN = "util.global private mutable @g : index\n", "util.global private mutable @g = 7 : index\n"


def initializer(body):
    return f"util.initializer {{\n{body}util.return\n}}\n"


GLOBALS = {
    "an initial value": (SEVEN, 7),
    "a public global": ("util.global public mutable @g = 7 : index\n", None),
    "never set": (UNSET, None),
    "set by an initializer": (UNSET + initializer(STORE), 8),
    "replaced by an initializer": (SEVEN + initializer(STORE), 8),
    "set by a function": (UNSET + f"util.func public @set() {{\n{STORE}util.return\n}}\n", None),
    "loaded after the store": (UNSET + initializer(STORE + LOAD) + initializer(CALL), 8),
    "loaded before the store": (SEVEN + initializer(LOAD + STORE), None),
    "loaded by a call before the store": (SEVEN + initializer(CALL + STORE), None),
    "loaded by an earlier initializer": (SEVEN + initializer(CALL) + initializer(STORE), None),
    "loaded through an address": (SEVEN + initializer('"my.call"() {callee = @f} : () -> ()\n' + STORE), None),
    "perhaps stored": (SEVEN + initializer(f'%p = "my.test"() : () -> i1\nscf.if %p {{\n{STORE}}}\n'), None),
    "its address is taken": (SEVEN + initializer("%a = util.global.address @g : !util.ptr<index>\n"), None),
}


@pytest.mark.parametrize("case", GLOBALS)
def test_a_load_of_a_global(case):
    text, expected = GLOBALS[case]
    text += "util.func public @f() -> index { %r = util.global.load @g : index util.return %r : index }"
    program = dfx.parse(text, allow_unregistered=True)
    facts, value = dfx.solve(program), program.value("@f", "%r")
    assert facts[Constant, value] == (ANYTHING if expected is None else expected)
    assert constant_of(facts, value) == facts[IntegerRange, value].constant == expected
    assert facts.why(Constant, value).steps
    assert facts.why(IntegerRange, value).steps


def test_a_constant_and_a_dead_branch_prove_each_other():
    program = dfx.parse(f"""{HEAD} cf.br ^loop(%false : i1)
    ^loop(%failed: i1): cf.cond_br %failed, ^recover, ^work
    ^recover: %true = arith.constant true
      cf.br ^loop(%true : i1)
    ^work: cf.cond_br %p, ^loop(%failed : i1), ^exit
    ^exit: return }}""")
    facts, blocks = dfx.solve(program), program.function("@f").regions[0]
    assert [facts[Reachable, block] for block in blocks] == [True, True, False, True, True]
    steps = facts.why(Reachable, blocks[2]).steps
    assert (steps[0].at, steps[-1].at) == (blocks[1].ops[-1], program.value("@f", "%false").defining_op)
