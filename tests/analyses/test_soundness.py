"""No answer may contradict a run of a generated program. `DFX_SEEDS=5000 pytest ...` tries more programs."""

import os
from collections import Counter

import pytest

import dfx
from analyses.alias import PointsTo
from analyses.ranges import Range
from dfx.dialects import AccessKind, Hazard
from dfx.interpreter._integers import OPERATIONS
from dfx.solver import ANYTHING
from tests.oracles.buffer_programs import Generator
from tests.oracles.buffer_statements import BASE
from tests.oracles.soundness import Claims, Contradiction, check

SEEDS = range(int(os.environ.get("DFX_SEEDS", "60")))
CLAIMS = {
    *("range", "not negative", "runs at least once", "cannot trap", "no", "must", "partial", "same elements"),
    *("escape", "read", "write", "allocate", "free", "conflict", "activity"),
    *("safe to speculate", "does not abort", "terminates", "constant", "runs", "alignment"),
}


class Risky(Generator):
    """Short programs that often stop."""

    WEIGHTS = Generator.WEIGHTS | {"endless": 6, "assertion": 6, "division": 8, "integer": 20, "stray_load": 3}
    NESTING_WEIGHTS = Generator.NESTING_WEIGHTS | {"allocating_loop": 6}

    def program(self):
        return super().program(statements=8)

    def stray_load(self):
        self.let("f32", f"memref.load {self.pick(BASE)}[{self.pick('index')}] : {BASE}")

    def allocating_loop(self):
        self.for_loop(lambda: (self.allocation("alloc"), self.row()))

    def division(self):
        name = self.random.choice([name for name in OPERATIONS if "div" in name or "rem" in name])
        operands = (self.let("i8", f"arith.constant {self.random.choice([0, -1, -128, 3])} : i8") for _ in range(2))
        self.let("i8", f"arith.{name} {', '.join(operands)} : i8")


def generator(seed):
    return Generator(seed) if seed % 2 else Risky(seed)


def test_no_answer_contradicts_a_run():
    checked = Counter()
    for seed in SEEDS:
        try:
            checked += check(generator(seed), runs=2)
        except Contradiction as contradiction:
            pytest.fail(f"seed {seed}: {contradiction}\n{generator(seed).program()}")
    assert set(checked) == CLAIMS


@pytest.mark.parametrize(("divisor", "is_safe"), [(-1, False), (0, False), (3, True)])
def test_a_remainder_that_may_overflow_is_not_safe_to_speculate(divisor, is_safe):
    body = f"%d = arith.constant {divisor} : i8\n%r = arith.remsi %a, %d : i8"
    program = dfx.parse(f"func.func @f(%a: i8) {{\n{body}\nreturn\n}}")
    assert Claims(program).effects(program.ops("arith.remsi")[0]).is_safe_to_speculate is is_safe


def made_by(value):
    return value.defining_op.name if value.defining_op else ""


def bases(claims, value):
    targets = claims.facts[PointsTo, value]
    return {None} if targets is ANYTHING else {target.base for target in targets}


def nothing_wraps(claims, true, value):
    if made_by(value) != "arith.addi":
        return true
    a, b = (claims.range(operand) for operand in value.defining_op.operands)
    return true if a.negative or b.negative else Range(true.width, None, true.natural)


def loops_stop_early(claims, true, value):
    if value.defining_op or value.block.parent.name != "scf.for" or not true.natural:
        return true
    return true._replace(natural=(true.natural[0], true.natural[1] - 1))


def carried_values_never_change(claims, true, value):
    flows = claims.facts.explorer.flows_to(value)
    return claims.constant(flows[0].source) if flows and flows[0].op.name == "scf.for" else true


def without(*, kind=None, hazard=None, at=""):
    def variant(claims, true, op):
        accesses = frozenset(access for access in true.accesses if access.kind is not kind)
        hazards = true.hazards if Hazard.UNKNOWN in true.hazards else true.hazards - {hazard}
        return true._replace(accesses=accesses, hazards=hazards) if op.name.startswith(at) else true

    return variant


# Each takes the claims, the true answer and the question, and gives the answer of a plausible mistake.
VARIANTS = {
    "nothing wraps": ("range", "range", nothing_wraps),
    "loops stop early": ("range", "range", loops_stop_early),
    "carried values never change": ("constant", "constant", carried_values_never_change),
    "a sum is even": (
        "alignment",
        "alignment",
        lambda c, true, v: max(true, 2) if made_by(v) == "arith.addi" else true,
    ),
    "no else runs": ("can_run", "runs", lambda c, true, op: true and not op.block.region),
    "unsigned is not negative": ("is_not_negative", "not negative", lambda c, true, v: true or "maxui" in made_by(v)),
    "every loop runs": ("runs_at_least_once", "runs at least once", lambda c, true, op: op.name == "scf.for"),
    "unsigned division is safe": ("division_cannot_trap", "cannot trap", lambda c, true, op: "divui" in op.name),
    "other bases are disjoint": ("alias", "no", lambda c, true, a, b: true if bases(c, a) & bases(c, b) else "no"),
    "one base is the same bytes": ("alias", "must", lambda c, true, a, b: true.replace("partial", "must")),
    "maybe is partly": ("alias", "partial", lambda c, true, a, b: true.replace("may", "partial")),
    "order does not matter": ("same_elements", "same elements", lambda c, true, a, b: a.type is b.type),
    "loops keep their buffers": ("outlives", "escape", lambda c, true, value, op: true and op.name != "scf.for"),
    "callees keep their buffers": ("outlives", "escape", lambda c, true, value, op: true and op.name != "func.func"),
    "calls write nothing": ("effects", "write", without(kind=AccessKind.WRITE, at="func.call")),
    "copies read nothing": ("effects", "read", without(kind=AccessKind.READ, at="memref.copy")),
    "regions allocate nothing": ("effects", "allocate", without(kind=AccessKind.ALLOCATE, at="scf.")),
    "realloc frees nothing": ("effects", "free", without(kind=AccessKind.FREE, at="memref.realloc")),
    "accesses are safe": ("effects", "safe to speculate", without(hazard=Hazard.MAY_BE_UNDEFINED, at="memref.")),
    "assertions hold": ("effects", "does not abort", without(hazard=Hazard.MAY_ABORT)),
    "loops end": ("effects", "terminates", without(hazard=Hazard.MAY_NOT_TERMINATE)),
    "loads conflict with nothing": ("conflict", "conflict", lambda c, true, a, b: true and b.name != "memref.load"),
    "memory is inactive": ("is_active", "activity", lambda c, true, v, region: true and made_by(v) != "memref.load"),
}
LATE_SEEDS = {
    "carried values never change": 151,
    "loops keep their buffers": 50,
    "callees keep their buffers": 27,
    "memory is inactive": 27,
    "loops end": 20,
}
"""The first program that catches these comes late, and starting there spares the search."""


@pytest.mark.parametrize("name", VARIANTS)
def test_an_unsound_variant_is_caught(name):
    question, claim, mistake = VARIANTS[name]

    def answer(claims, *about):
        return mistake(claims, getattr(Claims, question)(claims, *about), *about)

    # Comparing pairs takes most of the time, and "may" is never contradicted.
    unasked = {} if question == "same_elements" else {"alias": lambda *_: "may"}
    variant = type("Variant", (Claims,), unasked | {question: answer})
    for seed in range(first := LATE_SEEDS.get(name, 0), first + 400):
        try:
            check(generator(seed), variant, runs=2)
        except Contradiction as contradiction:
            caught = contradiction.args[0]
            break
    else:
        pytest.fail("no run contradicts it")
    assert caught == claim
