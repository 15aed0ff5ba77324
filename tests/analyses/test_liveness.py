"""What a run goes on to use must be said to be live, for memrefs and for stream resources."""

from collections import Counter, defaultdict

import pytest

import dfx
from analyses.liveness import LiveBuffers, LiveValues, buffers_of, last_uses
from dfx.explorer import Point
from dfx.interpreter import Observer, run
from dfx.interpreter._floats import plain
from dfx.interpreter._memory import View
from dfx.ir import Op
from tests.oracles.buffer_programs import Generator
from tests.oracles.stateful_programs import StatefulProgram
from tests.oracles.stream_interpreter import Machine, observe

SEEDS = range(15)


class Trace(Observer):
    def __init__(self):
        self.calls = defaultdict(list)
        """For each call, its ops in the order that they start: each with the time and what the values then hold."""
        self.touches, self.time, self.alive = defaultdict(list), 0, []

    def entered(self, place, values):
        if isinstance(place, Op):
            self.time += 1
            self.alive.append(values)  # so that no later call has its id
            self.calls[id(values)].append((self.time, place, dict(values)))

    def effect(self, kind, buffer, _):
        if kind != "allocate":
            self.alive.append(buffer)
            self.touches[id(buffer)].append(self.time)


def of_memrefs(seed):
    generated, trace = Generator(seed), Trace()
    program = dfx.parse(generated.program())
    run(program, "@main", generated.arguments(), observer=trace)
    return program, trace


def of_resources(seed):
    generated, trace = StatefulProgram(seed), Trace()

    class Traced(Machine):
        def step(self, op, given, frame):
            trace.entered(op, frame)
            for each in given if op.name.startswith("stream.async.") else ():
                trace.effect("use", each, None)
            return super().step(op, given, frame)

    program = dfx.parse(generated.text)
    observe(program, generated.calls[:3], machine=Traced)
    return program, trace


def storage(held):
    held = plain(held)
    return held.buffer if isinstance(held, View) else held if isinstance(held, bytearray) else None


def judge(program, trace):
    """Counts the claims: wrong ones, and right ones of each kind."""
    facts, found = dfx.Facts(program), Counter()
    for steps in trace.calls.values():
        end, needed = steps[-1][0], set()
        for time, op, values in reversed(steps):
            needed = needed - set(op.results) | set(op.operands)
            live = facts[LiveValues, Point.before(op)]
            visible = {each for each in needed if facts.explorer.dominance.is_available(each, op)}
            found["wrong value"] += sum(each not in live for each in visible)
            if op is op.block.ops[0]:
                needed -= set(op.block.arguments)
            names = defaultdict(list)
            for value, held in values.items():
                if storage(held) is not None:
                    names[id(storage(held))].append(buffers_of(facts, value))
            live = facts[LiveBuffers, Point.before(op)]
            for buffer, each in names.items():
                is_live = None in each or any(name in live for listed in each for name in listed)
                is_used = any(time <= later <= end for later in trace.touches[buffer])
                found[
                    "used" if is_live and is_used else "wrong buffer" if is_used else "kept" if is_live else "dead"
                ] += 1
    return +found


@pytest.mark.parametrize("traced", [of_memrefs, of_resources])
def test_no_run_uses_what_is_said_to_be_dead(traced):
    found = sum((judge(*traced(seed)) for seed in SEEDS), Counter())
    assert set(found) == {"used", "kept", "dead"}
    assert found["dead"] > found["used"] / 10


@pytest.mark.parametrize("traced", [of_memrefs, of_resources])
def test_the_same_runs_reject_a_liveness_that_ends_with_a_buffers_first_name(traced, monkeypatch):
    keep = LiveBuffers._with

    def without_aliases(self, state, used):
        return keep(self, state, [each for each in used if each in (buffers_of(self.facts, each) or ())])

    monkeypatch.setattr(LiveBuffers, "_with", without_aliases)
    assert any(judge(*traced(seed))["wrong buffer"] for seed in SEEDS)


def test_the_same_runs_reject_a_liveness_that_overlooks_an_operand(monkeypatch):
    monkeypatch.setattr(LiveValues, "transfer", lambda _, op, after: after - op.results | op.operands[:1])
    assert judge(*of_memrefs(0))["wrong value"]


def test_last_uses():
    program = dfx.parse("""
        func.func private @keep(memref<f32>)
        func.func @f(%p: i1, %x: f32) {
          %a = memref.alloc() : memref<f32>
          %lost = memref.alloc() : memref<f32>
          call @keep(%lost) : (memref<f32>) -> ()
          cf.cond_br %p, ^use, ^end
        ^use:
          memref.store %x, %a[] : memref<f32>
          cf.br ^end
        ^end:
          return
        }""")
    facts = dfx.Facts(program)
    assert [op.name for op in last_uses(facts, program.value("@f", "%a"))] == ["cf.cond_br", "memref.store"]
    assert last_uses(facts, program.value("@f", "%lost")) is None
