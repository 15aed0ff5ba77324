"""Which work may still use a buffer, and the ops that do not wait for it."""

import pytest

import dfx
from analyses.relations import query
from analyses.timepoints import Covered, pending_before, races
from rewrites import order_overwrites
from tests.oracles.streams import TRANSIENT, function

SIZED = TRANSIENT + "{%c64}"
ALLOCATIONS = [f"%{name} = stream.resource.alloc uninitialized : {SIZED}" for name in "ab"]


def waiting(timepoint):
    return f"await({timepoint}) =>" if timepoint else ""


def read(name, after=""):
    return f"""{name} = stream.cmd.execute {waiting(after)} with(%a as %from: {SIZED}, %b as %to: {SIZED}) {{
        stream.cmd.copy %from[%c0], %to[%c0], %c64 : {SIZED} -> {SIZED} }} => !stream.timepoint"""


def write(name, after=""):
    return f"""{name} = stream.cmd.execute {waiting(after)} with(%a as %to: {SIZED}) {{
        stream.cmd.fill %i, %to[%c0 for %c64] : i32 -> {SIZED} }} => !stream.timepoint"""


def program_of(*lines):
    return function("%i: i32, %p: i1", "\n".join([*ALLOCATIONS, *lines, "util.return"]))


JOIN = "%both = stream.timepoint.join max(%r, %r) => !stream.timepoint"
HOST_WAITS = f"%ready = stream.timepoint.await %r => %b : {SIZED}"


@pytest.mark.parametrize(
    "lines",
    [
        [read("%r"), write("%w", "%r")],
        [read("%r"), JOIN, write("%w", "%both")],
        [read("%r"), HOST_WAITS, write("%w")],
    ],
    ids=["directly", "through a join", "on the host"],
)
def test_a_write_that_waits_for_the_reader_is_no_race(lines):
    assert list(races(dfx.Facts(program_of(*lines)))) == []


@pytest.mark.parametrize(
    "lines",
    [
        [read("%r"), write("%w")],
        [read("%r"), "scf.if %p {", HOST_WAITS, "}", write("%w")],
        ["cf.br ^loop", "^loop:", write("%w"), read("%r", "%w"), "cf.cond_br %p, ^loop, ^end", "^end:"],
    ],
    ids=["straight on", "if only one path waits", "in the next trip of a loop"],
)
def test_a_write_that_does_not_is_one_until_it_is_ordered(lines):
    program = program_of(*lines)
    racing = [race.op for race in races(dfx.Facts(program)) if race.action == "overwrites or frees storage"]
    assert program.value("@main", "%w").home in racing
    assert order_overwrites(program)
    assert list(races(dfx.Facts(program))) == []


def test_work_inside_a_region_is_reported_but_not_ordered():
    program = program_of("scf.for %k = %c0 to %c64 step %c1 {", write("%w"), read("%r", "%w"), "}")
    assert program.value("@main", "%w").home in [race.op for race in races(dfx.Facts(program))]
    with pytest.raises(dfx.InputError, match=r"scf\.for must first become branches"):
        order_overwrites(program)


def test_the_facts_can_be_asked_for_and_explained():
    program = program_of(read("%r"), JOIN, write("%w"))
    facts, (reading, both, writing) = dfx.Facts(program), (program.value("@main", n) for n in ("%r", "%both", "%w"))
    assert set(facts[Covered, both]) == {reading, both}
    assert pending_before(facts, writing.home) == [reading]
    answers = query(facts, "late(buffer, t) :- race(op, _), pending(op, buffer, t).")
    assert {(buffer.name, timepoint) for buffer, timepoint in answers} == {("%a", reading), ("%b", reading)}
    assert "stream.cmd.execute" in str(answers.explain("late", answers["late"][0]))
    answers = query(facts, 'sure(e) :- covers("@main %both", e).')
    assert "waits for it" in str(answers.explain("sure", (reading,)))
