"""Threads that share a fresh Program and its Facts get the answers that one thread gets."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import dfx
from analyses.alias import PointsTo, is_pointer
from analyses.effects import Effects
from analyses.escape import Escape
from analyses.ownership import Ownership
from tests.oracles.buffer_programs import Generator


def answers(facts, seed):
    program, dominance = facts.program, facts.explorer.dominance
    ops = [op for op in program.ops() if op.function]
    pointers = [value for value in program.values() if is_pointer(value)]
    questions = [(Effects, op) for op in ops] + [(kind, value) for value in pointers for kind in (PointsTo, Escape)]
    questions += [(Ownership, op) for op in ops if Ownership.applies_to(op)][::10]
    order = random.Random(seed).sample(range(len(questions)), len(questions))
    found = {number: questions[number][0].describe(facts, questions[number][1]) for number in order}
    found = {number: each.get("escapes", each) for number, each in found.items()}  # which op captures depends on order
    return found, [dominance.post_dominates(a, b) for a, b in zip(ops, ops[5:], strict=False)]


@pytest.mark.parametrize("seed", range(3))
def test_shared_facts(seed):
    text = Generator(seed).program()
    expected, shared = answers(dfx.solve(dfx.parse(text)), 0), dfx.solve(dfx.parse(text))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(answers, [shared] * 4, range(4), timeout=200))
    finally:
        sys.setswitchinterval(interval)
    assert found == [expected] * 4
