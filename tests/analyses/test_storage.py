import pytest

import dfx
from analyses.alias import Alias, alias
from analyses.relations import query
from analyses.storage import Arguments, overwrites
from tests.oracles.stateful_programs import StatefulProgram
from tests.oracles.stream_interpreter import observe
from tests.oracles.streams import ANY, EXTERNAL, VIEW, function, imported

SIZED = ANY + "{%c64}"
SPLAT = f"%a = stream.async.splat %i : i32 -> {SIZED}"


def fill(result, target, type=SIZED):
    return f"{result} = stream.async.fill %i, {target}[%c0 to %c4 for %c4] : i32 -> {target} as {type}"


def read(source, start=0):
    return f"stream.async.slice {source}[%c{start} to %c{start + 4}] : {SIZED} -> {ANY}{{%c4}}"


def reasons(*lines, before=""):
    program = function(f"%x: {VIEW}, %i: i32, %p: i1", "\n".join([*lines, "util.return"]), before=before)
    return [each.reason for each in overwrites(dfx.Facts(program))]


def test_a_write_is_reported_only_if_its_bytes_are_read_afterwards():
    assert reasons(SPLAT, fill("%b", "%a"), read("%a")) == ["is still needed afterwards"]
    assert reasons(SPLAT, read("%a"), fill("%b", "%a"), read("%b")) == []
    assert reasons(SPLAT, fill("%b", "%a"), read("%a", 4)) == []


def test_through_a_select():
    other, select = SPLAT.replace("%a", "%b"), f"%s = arith.select %p, %a, %b : {ANY}"
    assert reasons(SPLAT, other, select, fill("%t", "%s"), read("%b")) == ["is still needed afterwards"]


def test_a_value_from_outside_a_loop_and_one_that_it_carries():
    outside = ["scf.for %k = %c0 to %c4 step %c1 {", fill("%b", "%a"), "}"]
    assert reasons(SPLAT, *outside) == ["is needed again by the next trip of a loop"]
    head = f"%r = scf.for %k = %c0 to %c4 step %c1 iter_args(%carried = %a) -> {ANY} {{"
    assert reasons(SPLAT, head, fill("%b", "%carried"), f"scf.yield %b : {ANY} }}") == []


@pytest.mark.parametrize("donated", [False, True])
def test_an_argument(donated):
    lines = imported("%a", "%x", donated=donated), fill("%b", "%a", EXTERNAL + "{%c64}")
    assert reasons(*lines) == ["is argument 0, which is not donated"] * (not donated)
    program = function(f"%x: {VIEW}", f"{lines[0]}\nutil.return")
    assert len(dfx.Facts(program).shared(Arguments).donated) == donated


def test_a_global_unless_it_is_replaced():
    lines, declared = [f"%a = util.global.load @g : {ANY}", fill("%b", "%a")], f"util.global private mutable @g : {ANY}"
    assert reasons(*lines, before=declared) == ["is the value of the global @g"]
    assert reasons(*lines, f"util.global.store %b, @g : {ANY}", before=declared) == []


def test_a_callers_value():
    callee = f"""util.func private @write(%v: {ANY}, %i: i32, %c0: index, %c4: index, %c64: index) {{
        {fill("%w", "%v")}
        util.return }}"""
    call = f"util.call @write(%a, %i, %c0, %c4, %c64) : ({ANY}, i32, index, index, index) -> ()"
    assert reasons(SPLAT, call, read("%a"), before=callee) == ["is still needed by the caller @main"]
    assert reasons(SPLAT, call, before=callee) == []


def test_a_program_that_goes_wrong_in_place_has_a_report():
    wrong = 0
    for seed in range(30):
        generated = StatefulProgram(seed, copy_on_write=False)
        program = dfx.parse(generated.text)
        if observe(program, generated.calls) != observe(program, generated.calls, values=True):
            wrong += 1
            assert overwrites(dfx.Facts(program)), seed
    assert wrong > 10


def subview(result, start, size):
    return f"{result} = stream.resource.subview %a[%c{start}] : {SIZED} -> {ANY}{{%c{size}}}"


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("%a", "%filled", Alias.MUST),
        ("%a", "%b", Alias.NO),
        ("%a", "%either", Alias.MAY),
        ("%low", "%high", Alias.NO),
        ("%low", "%middle", Alias.PARTIAL),
        ("%a", "%given", Alias.NO),
        ("%given", "%loaded", Alias.MAY),
        ("%stored", "%loaded", Alias.MAY),
        ("%a", "%loaded", Alias.NO),
    ],
)
def test_alias_answers_for_resources(one, other, expected):
    lines = [
        *(SPLAT.replace("%a", name) for name in ("%a", "%b", "%stored")),
        *(subview("%low", 0, 32), subview("%middle", 16, 32), subview("%high", 32, 32)),
        fill("%filled", "%a"),
        f"%either = arith.select %p, %a, %b : {ANY}",
        imported("%given", "%x"),
        f"util.global.store %stored, @g : {ANY}",
        f"%loaded = util.global.load @g : {ANY}",
        "util.return",
    ]
    program = function(
        f"%x: {VIEW}, %i: i32, %p: i1", "\n".join(lines), before=f"util.global private mutable @g : {ANY}"
    )
    facts, values = dfx.Facts(program), [program.value("@main", name) for name in (one, other)]
    assert alias(facts, *values).kind is alias(facts, *reversed(values)).kind is expected


def test_the_relations_give_the_same_facts():
    lines = [SPLAT, imported("%given", "%x"), f"%s = arith.select %p, %a, %a : {ANY}", fill("%b", "%a"), read("%s")]
    program = function(f"%x: {VIEW}, %i: i32, %p: i1", "\n".join([*lines, "util.return"]))

    def rows(rule):
        return sorted(tuple(getattr(cell, "name", cell) for cell in row) for row in query(program, rule))

    assert rows('r(o) :- origin("@main %b", o).') == [("%a",)]
    assert rows('r(o) :- origin("@main %given", o).') == [("%x",)]
    assert rows('r(op, start, n) :- access(op, "@main %a", "write", start, n).') == [("stream.async.fill", 0, 4)]
    assert rows("r(v, other) :- overwrite(op, v, _), shares(op, v, other).") == [("%a", "%s")]
