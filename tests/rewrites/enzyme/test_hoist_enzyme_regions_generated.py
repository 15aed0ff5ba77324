"""Generated programs do the same before and after hoisting, and wrong variants of the rewrite are found out."""

from collections import Counter
from functools import cache

import pytest

import dfx
import rewrites._enzyme.hoist_enzyme_regions as hoisting
from analyses.effects import AccessKind, _elements
from dfx.dialects import AD_REGIONS
from dfx.explorer import Nesting
from dfx.interpreter import Observer, run
from rewrites import hoist_enzyme_regions
from tests.oracles.region_programs import RegionGenerator

SEEDS = range(100)
FUEL = 1000


@cache
def sample(seed):
    """A program, and its outcomes on a few inputs. The first has zero as the divisor."""
    generator = RegionGenerator(seed)
    text, inputs = generator.program(), [generator.arguments() for _ in range(3)]
    inputs[0][2], inputs[1][2] = 0, 5
    program = dfx.parse(text)
    return text, [(arguments, run(program, "@main", arguments, fuel=FUEL)) for arguments in inputs]


def hoisted(seed):
    """The remarks, and the inputs whose outcome changed."""
    text, runs = sample(seed)
    program = dfx.parse(text)
    remarks = hoist_enzyme_regions(program)
    return remarks, [arguments for arguments, before in runs if not does_the_same(program, text, arguments, before)]


def does_the_same(program, text, arguments, before):
    """Stricter than `agrees_with` about defined ways to stop: all effects before them must still happen."""
    after = run(program, "@main", arguments, fuel=2 * FUEL)
    if before.trap == "out of fuel" and after.trap != before.trap:  # it may only be slow
        before = run(dfx.parse(text), "@main", arguments, fuel=20 * FUEL)
    if before.trap == "assertion":
        return after._replace(fuel_used=0) == before._replace(fuel_used=0)
    if before.trap == "out of fuel":
        is_behind = len(after.trace) < len(before.trace)
        if is_behind or (
            (after.memory, after.globals) != (before.memory, before.globals) and has_settled(dfx.parse(text), arguments)
        ):
            return False
    return after.agrees_with(before)


class Writes(Observer):
    count = 0

    def effect(self, kind, buffer, bytes):
        self.count += kind != "read"


def has_settled(program, arguments):
    """Whether a run that does not end has stopped changing memory."""
    short, long = Writes(), Writes()
    run(program, "@main", arguments, fuel=FUEL, observer=short)
    run(program, "@main", arguments, fuel=5 * FUEL, observer=long)
    return short.count == long.count


def test_programs_do_the_same_and_most_are_rewritten():
    moved, ends = Counter(), Counter()
    for seed in SEEDS:
        remarks, differences = hoisted(seed)
        assert not differences, f"seed {seed}"
        done = [remark for remark in remarks if remark.applied]
        moved.update({remark.op.name for remark in done} | {"far" for remark in done if "nested" in remark.message})
        ends.update(before.trap for _, before in sample(seed)[1])
    assert moved["memref.load"] > 0.25 * len(SEEDS)
    assert moved["far"] > 0.15 * len(SEEDS)
    for name in ("memref.store", "memref.alloc", "memref.dealloc", "arith.divui", "cf.assert", "func.call", "scf.for"):
        assert moved[name], name
    assert ends[None] > 0.5 * ends.total()
    assert all(ends[trap] for trap in ("assertion", "out of fuel", "division by zero"))


def never(*_):
    return None


def without(rule, words):
    """The rule, less the obstacle whose reason has these words."""
    right = getattr(hoisting, rule)

    def wrong(*arguments):
        obstacle = right(*arguments)
        return None if obstacle and words in obstacle.reason else obstacle

    return hoisting, rule, wrong


def keeping_only(wanted, keep=hoisting._RegionBody.keep):
    return hoisting._RegionBody, "keep", lambda body, op, effects: wanted(body, op, effects) and keep(body, op, effects)


def as_listed(nesting, blocks, running_order=Nesting.running_order):
    return sorted(running_order(nesting, blocks), key=lambda group: group[0][0].index)


def enter_without_cycles(body, blocks, *, is_cycle, enter=hoisting._RegionBody.enter):
    enter(body, blocks, is_cycle=is_cycle)
    body.back_branch = body.earlier.first_exit = None


def frees_freely(facts, effects, body, memory_obstacle=hoisting._memory_obstacle):
    return None if effects.of_kind(AccessKind.FREE) else memory_obstacle(facts, effects, body)


def all_const(region, region_inputs=hoisting.region_inputs):
    return [entry._replace(activity="const") for entry in region_inputs(region)]


def on_every_path(body, op, _):
    return op.block.parent is not body.region or not hoisting._block_obstacle(body._facts, op.block)


def outside_inner_regions(body, op, _):
    return op.block.parent is body.region and op.name not in AD_REGIONS


WRONG = {
    "active arguments map to their primals": (hoisting, "region_inputs", all_const),
    "side blocks give up ops": (hoisting, "_block_obstacle", never),
    "blocks run as they are listed": (Nesting, "running_order", as_listed),
    "side blocks have no effects": keeping_only(on_every_path),
    "unknown ops block nothing": keeping_only(lambda body, op, effects: not effects.is_unknown),
    "reads block nothing": keeping_only(lambda body, op, effects: {a.kind for a in effects.accesses} != {"read"}),
    "inner regions block nothing": keeping_only(outside_inner_regions),
    "effects leave cycles": (hoisting._RegionBody, "enter", enter_without_cycles),
    "memory never conflicts": (hoisting, "_memory_obstacle", never),
    "a free conflicts with nothing": (hoisting, "_memory_obstacle", frees_freely),
    "anything may be speculated": without("_control_obstacle", "speculate"),
    "an assertion passes effects": without("_control_obstacle", "it may abort"),
    "an endless loop passes effects": without("_control_obstacle", "it may never end"),
    "active buffers leave": (hoisting, "_shadow_obstacle", never),
    "a write does not touch the shadow": (_elements, "shadow_accesses", lambda *_: ()),
}


def is_found_out(seed):
    try:
        return bool(hoisted(seed)[1])
    except dfx.DfxError:  # the verifier would do, but this is a test of the execution check
        return False


@pytest.mark.parametrize("variant", WRONG)
def test_a_wrong_variant_is_found_out(variant, monkeypatch):
    monkeypatch.setattr(*WRONG[variant])
    assert any(map(is_found_out, SEEDS))
