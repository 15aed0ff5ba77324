"""`--elide-timepoints`, and the two analyses behind it, against runs that record what each piece of work waits for."""

from collections import Counter
from itertools import product

import pytest

import dfx
from analyses.relations import query
from analyses.timepoints import Covered, Reached, races
from rewrites import elide_timepoints
from tests.oracles.timeline_programs import SIZED, TP, R, Run, TimelineProgram

FLAGS = list(product([False, True], repeat=3))
AWAIT = "stream.timepoint.await"


def test_the_facts_hold_in_every_run():
    seen = Counter()
    for seed in range(25):
        facts = dfx.solve(program := dfx.parse(TimelineProgram(seed).text))

        def check(value, frame, facts=facts, seed=seed):
            if Covered.applies_to(value):
                assert not (facts[Reached, value] and frame[value]), (seed, value)
                assert all(frame[each] <= frame[value] for each in facts[Covered, value]), (seed, value)
                seen[value.home.name] += len(facts[Covered, value]) > 1

        for flags in FLAGS:
            Run(program, flags, check)
    assert min(seen[name] for name in ("scf.if", "scf.for", "arith.select", "util.call")) > 0


def test_all_work_waits_for_what_it_did_before():
    done = Counter()
    for seed in range(40):
        program = dfx.parse(TimelineProgram(seed).text)
        before = [Run(program, flags) for flags in FLAGS]
        done.update(remark.message[:13] for remark in elide_timepoints(program))
        for flags, old in zip(FLAGS, before, strict=True):
            new = Run(program, flags)
            assert (new.after, new.result, new.kept) == (old.after, old.result, old.kept), seed
    assert set(done) == {"gives a timep", "need not wait", "is removed, a", "is moved down", "now holds up "}


@pytest.mark.parametrize("kind", [Reached, Covered])
def test_validation(kind):
    assert all(dfx.solve(dfx.parse(TimelineProgram(seed).text)).validate(kind) for seed in range(8))


def test_with_no_budget_nothing_counts_as_reached_or_covered():
    program = dfx.parse(TimelineProgram(3).text)
    before = [Run(program, flags).after for flags in FLAGS]
    with pytest.warns(dfx.solver.BudgetWarning):
        elide_timepoints(program, dfx.solve(program, budget=5))
    assert [Run(program, flags).after for flags in FLAGS] == before


def copying(ending, wait=AWAIT):
    """A copy from `%a` to `%b`, a wait of the host for it, and a fill of `%b`."""
    return dfx.parse(f"""util.func public @f() -> {TP} {{
      %c0 = arith.constant 0 : index
      %n = arith.constant 16 : index
      %byte = arith.constant 0 : i8
      %a = stream.resource.alloc : {SIZED}
      %b = stream.resource.alloc : {SIZED}
      %copied = stream.cmd.execute with(%a as %x: {SIZED}, %b as %y: {SIZED}) {{
        stream.cmd.copy %x[%c0], %y[%c0], %n : {SIZED} -> {SIZED}
      }} => {TP}
      %ready = {wait} %copied => %b : {SIZED}
      %filled = stream.cmd.execute with(%ready as %y: {SIZED}) {{
        stream.cmd.fill %byte, %y[%c0 for %n] : i8 -> {SIZED}
      }} => {TP}
      %freed = stream.resource.dealloca {ending} %a : {SIZED} => {TP}
      util.return %freed : {TP}
    }}""")


@pytest.mark.parametrize(
    ("ending", "wait", "stays"),
    [("await(%filled) =>", AWAIT, False), ("", AWAIT, True), ("await(%filled) =>", f"{AWAIT} sync", True)],
)
def test_an_await_stays_if_a_free_relies_on_it_or_it_is_asked_for(ending, wait, stays):
    program = copying(ending, wait)
    remarks = elide_timepoints(program)
    assert bool(program.ops(AWAIT)) == stays
    assert not list(races(dfx.solve(program)))
    assert [each.cause.name for each in remarks if not each.applied] == ([] if ending else ["stream.resource.dealloca"])


def test_an_await_of_an_awaited_resource_keeps_both_waits():
    program = dfx.parse(f"""util.func public @main(%p0: i1, %p1: i1, %p2: i1, %a: {TP}, %b: {TP}) -> {TP} {{
      %n = arith.constant 4 : index
      %r, %t = stream.test.timeline_op with() {{id = 1}} : () -> {SIZED} => {TP}
      %once = {AWAIT} %t => %r : {SIZED}
      %twice = {AWAIT} %a => %once : {SIZED}
      %u = stream.test.timeline_op with(%twice) {{id = 2}} : ({SIZED}) -> () => {TP}
      util.return %u : {TP}
    }}""")
    elide_timepoints(program)
    assert Run(program, FLAGS[0]).after == [(1, set()), (2, {1, "a"})]


@pytest.mark.parametrize(("other", "is_covered"), [("", True), ("hal.fence.signal<%fence : !hal.fence>", False)])
def test_an_imported_fence_covers_what_its_only_signal_waits_for(other, is_covered):
    program = dfx.parse(f"""util.func public @f(%t: {TP}, %fence: !hal.fence, %r: {R}) {{
      {other}
      stream.timepoint.chain_external %t => (%fence : !hal.fence)
      %u = stream.timepoint.import %fence : (!hal.fence) => {TP}
      %now = stream.timepoint.immediate => {TP}
      util.return
    }}""")
    assert (program.value("@f", "%t") in dfx.solve(program)[Covered, program.value("@f", "%u")]) == is_covered
    assert [each.name for (each,) in query(program, "r(t) :- already_reached(t).")] == ["%now"]


@pytest.mark.filterwarnings("ignore::dfx.solver.BudgetWarning")
def test_an_await_that_a_free_relies_on_stays_at_any_budget():
    for budget in range(0, 60, 2):
        program = copying("")
        elide_timepoints(program, dfx.solve(program, budget=budget))
        assert program.ops(AWAIT), budget


@pytest.mark.parametrize(
    ("source", "target", "access"),
    [
        ("%device", "%host", "%x = stream.resource.load %staging[%c0] : STAGING -> i32"),
        ("%host", "%device", "stream.resource.store %number, %staging[%c0] : i32 -> STAGING"),
        ("%device", "%host", "%x = stream.tensor.export %staging : tensor<4xi32> in STAGING -> !hal.buffer_view"),
        ("%host", "%device", "hal.fence.signal<%fence : !hal.fence>"),
    ],
    ids=["a load", "a store", "an export", "a signal"],
)
def test_an_await_stays_if_the_host_relies_on_it(source, target, access):
    types = {"%device": "DEVICE", "%host": "STAGING"}
    text = f"""util.func public @f(%n: index, %number: i32, %fence: !hal.fence) {{
      %c0 = arith.constant 0 : index
      %staging = stream.resource.alloc uninitialized : STAGING
      %scratch = stream.resource.alloc uninitialized : DEVICE
      %done = stream.cmd.execute with(%scratch as %device: DEVICE, %staging as %host: STAGING) {{
        stream.cmd.copy {source}[%c0], {target}[%c0], %n : {types[source]} -> {types[target]}
      }} => !stream.timepoint
      %ready = stream.timepoint.await %done => %scratch : DEVICE
      {access}
      util.return
    }}"""
    text = text.replace("STAGING", "!stream.resource<staging>{%n}").replace("DEVICE", "!stream.resource<transient>{%n}")
    (remark,) = elide_timepoints(program := dfx.parse(text))
    assert "relies on the host's waits" in remark.message
    assert len(program.ops("stream.timepoint.await")) == 1


def test_an_unused_await_of_the_callers_fence_stays_before_a_use_of_the_resource():
    program = dfx.parse(f"""util.func public @f(%r: {R}, %n: index, %fence: !hal.fence) -> {TP} {{
      %ready = stream.timepoint.import %fence : (!hal.fence) => {TP}
      %unused = {AWAIT} %ready => %r : {SIZED}
      %done = stream.test.timeline_op with(%r) {{id = 1}} : ({SIZED}) -> () => {TP}
      util.return %done : {TP}
    }}""")
    elide_timepoints(program)
    assert len(program.ops(AWAIT)) == 1
