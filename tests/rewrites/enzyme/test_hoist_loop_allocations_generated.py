"""Generated programs do the same after hoisting, and the check would notice if a rule were missing."""

from types import SimpleNamespace

import pytest

import dfx
import rewrites._enzyme.hoist_loop_allocations as hoisting
from dfx.interpreter import Observer, run
from dfx.validation import ValidationError, validate_rewrite
from rewrites import hoist_loop_allocations
from rewrites._enzyme.hoist_loop_allocations import _legality, _sizes
from rewrites._obstacle import Obstacle
from tests.oracles.scratch_programs import ScratchGenerator

SEEDS = range(50)


class Sharing(Observer):
    """Counts allocations, and notices when two iterations of a parallel loop write to one that is scratch."""

    def __init__(self):
        self.allocations, self.races = 0, set()
        self.loops = []
        """For each parallel loop that is running: its iteration, and the first one to write to each buffer."""

    def entered(self, place, values):
        if isinstance(place, dfx.ir.Block) and place.parent.name == "scf.parallel":
            self.loops[-1].iteration += 1
        elif isinstance(place, dfx.ir.Op) and place.name == "scf.parallel":
            self.loops.append(SimpleNamespace(iteration=0, writers={}))

    def left(self, place, values):
        if isinstance(place, dfx.ir.Op) and place.name == "scf.parallel":
            self.loops.pop()

    def effect(self, kind, buffer, bytes):
        self.allocations += kind == "allocate"
        for loop in self.loops if kind == "write" and buffer.kind in ("heap", "automatic") else ():
            if loop.writers.setdefault(buffer, loop.iteration) != loop.iteration:
                self.races.add(buffer.origin.location)


def observe(program, arguments, fuel):
    return run(program, "@main", arguments, fuel=fuel, observer=(sharing := Sharing())), sharing


def check(seed):
    generator = ScratchGenerator(seed)
    program = dfx.parse(generator.program())
    inputs = [generator.arguments() for _ in range(3)]
    runs = [observe(program, arguments, 3000) for arguments in inputs]
    remarks = hoist_loop_allocations(program)
    saved = 0
    for arguments, (before, old) in zip(inputs, runs, strict=True):
        # A use after free has no meaning, and hoisting may make it harmless. SizeGuards take a little fuel.
        if before.trap not in ("use after free", "double free", "out of fuel"):
            after, new = observe(program, arguments, 6000)
            assert after.agrees_with(before), f"seed {seed} on {arguments}"
            assert before.trap or new.races <= old.races, f"seed {seed} on {arguments}"
            saved += not before.trap and new.allocations < old.allocations
    moved = " ".join(f"{remark.op.name} {remark.message}" for remark in remarks if remark.applied)
    return SimpleNamespace(program=program, moved=moved, saved=bool(saved))


def test_hoisting_keeps_what_programs_do():
    results = [check(seed) for seed in SEEDS]
    assert not any(hoist_loop_allocations.plan(dfx.Facts(result.program)) for result in results), "one plan is all"
    assert sum(bool(result.moved) for result in results) > 0.6 * len(SEEDS)
    for words in ("size of 0", "at most", "memref.alloca"):
        assert sum(words in result.moved for result in results) > 0.15 * len(SEEDS), words
    assert sum(result.saved for result in results) > 0.3 * len(SEEDS)


def first_dealloc(facts, allocation, loop):
    frees = (op for op, _ in allocation.op.result.uses if op.name == "memref.dealloc")
    return next(frees, Obstacle("nothing frees it"))


def through_parallel_loops(self, position, step=_legality.Nest._step):
    found = step(self, position)
    is_parallel = isinstance(found, Obstacle) and not position.home and found.at.name == "scf.parallel"
    return position._replace(beside=found.at) if is_parallel and position.risk is _sizes.Risk.NONE else found


def one_too_few(facts, allocation, bound_of=hoisting.bound_of):
    bound = bound_of(facts, allocation)
    return bound and bound._replace(sizes=[size - 1 for size in bound.sizes])


WRONG = {
    "a bound is never reached": (hoisting, "bound_of", one_too_few),
    "any dealloc is the pair's": (hoisting, "paired_free", first_dealloc),
    "no guards": (_sizes.SizeGuards, "protect", lambda self, allocation, loop: False),
    "every size is valid": (_sizes, "is_not_negative", lambda facts, size: True),
    "every loop runs": (_sizes, "runs_at_least_once", lambda facts, loop: True),
    "assertions and calls come back": (_sizes, "first_exit", lambda facts, block: None),
    "the else side is guarded like the other": (_sizes, "_PREDICATES", _sizes._PREDICATES | {"eq": 1}),
    "parallel loops share": (_legality.Nest, "_step", through_parallel_loops),
}


@pytest.mark.parametrize("fault", WRONG)
def test_the_check_rejects_a_wrong_rewrite(fault, monkeypatch):
    monkeypatch.setattr(*WRONG[fault])
    with pytest.raises(AssertionError, match=r"seed \d+ on"):
        list(map(check, range(400)))


@pytest.mark.parametrize(("fault", "seed"), [("a bound is never reached", 3), ("no guards", 0)])
def test_so_does_validation(fault, seed, monkeypatch):
    text = ScratchGenerator(seed).program()
    assert "runs of" in validate_rewrite(dfx.parse(text), hoist_loop_allocations)
    monkeypatch.setattr(*WRONG[fault])
    with pytest.raises(ValidationError, match="changes what @main does"):
        validate_rewrite(dfx.parse(text), hoist_loop_allocations)
