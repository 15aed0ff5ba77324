"""Buffers, sizes and copies. What is said of copies is checked against IREE's clean-up."""

import json
import re
import subprocess

import pytest

import dfx
from analyses.usage import Lifetime, ResourceUsageFavoringTransients, static_size, summarize
from analyses.usage._summary import Total
from dfx.cli import main
from dfx.toolchain._tools import tool_path
from rewrites import refine_usage

PRELUDE = """
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c16 = arith.constant 16 : index
  %c64 = arith.constant 64 : index
  %one = arith.constant 1 : i32
  %in = stream.tensor.import %view : !hal.buffer_view -> tensor<4xi32> in R<external>{%c16}
  %x = stream.async.cast %in : R<external>{%c16} -> R<*>{%c16}
"""


def text_of(body, outside=""):
    head = "util.func public @main(%view: !hal.buffer_view, %flag: i1, %n: index) {"
    lines = body if isinstance(body, str) else "\n".join(body)
    return f"{outside}\n{head}{PRELUDE}{lines}\n  util.return\n}}".replace("R<", "!stream.resource<")


def summary_of(body, outside="", **options):
    return summarize(dfx.solve(dfx.parse(text_of(body, outside)), **options))


def dispatch(result, source):
    return f"{result} = stream.async.dispatch @e::@f({source}[%c0 to %c16 for %c16]) : (R<*>{{%c16}}) -> R<*>{{%c16}}"


def fill(result, target):
    return f"{result} = stream.async.fill %one, {target}[%c0 to %c4 for %c4] : i32 -> {target} as R<*>{{%c16}}"


def clone(result, source, lifetime="*"):
    return f"{result} = stream.async.clone {source} : R<{lifetime}>{{%c16}} -> R<*>{{%c16}}"


def transfer(result, source, start="", end="", have="*", want="*"):
    start, end = (f"{word}(#hal.device.promise<@{on}>)" if on else "" for word, on in (("from", start), ("to", end)))
    return f"{result} = stream.async.transfer {source} : R<{have}>{{%c16}} {start} -> {end} R<{want}>{{%c16}}"


def keep(value):
    """A use that IREE neither removes nor takes for a write."""
    return f"{dispatch(f'{value}_read', value)}\nutil.optimization_barrier {value}_read : R<*>"


CONSTANT = "%k = stream.async.constant : R<constant>{%c16} = dense<[1, 2, 3, 4]> : tensor<4xi32>"
SCRATCH = dispatch("%t", "%x")
COPIES = {
    "a clone that is only read": ([SCRATCH, clone("%a", "%t"), keep("%a"), keep("%t")], {}),
    "a written clone of a dead source": ([SCRATCH, clone("%a", "%t"), fill("%b", "%a"), keep("%b")], {}),
    "a written clone of a live source": (
        [SCRATCH, clone("%a", "%t"), fill("%b", "%a"), keep("%b"), keep("%t")],
        {"%a": "a value is updated in a copy"},
    ),
    "a clone of a source that is then written": (
        [SCRATCH, clone("%a", "%t"), fill("%b", "%t"), keep("%b"), keep("%a")],
        {"%a": "a value is overwritten while"},
    ),
    "a written clone of an input": (
        [clone("%a", "%x"), fill("%b", "%a"), keep("%b")],
        {"%a": "argument 0 is not donated"},
    ),
    "a written clone of an input, exported": (
        [
            clone("%a", "%x"),
            fill("%b", "%a"),
            "%e = stream.async.cast %b : R<*>{%c16} -> R<external>{%c16}",
            "%v = stream.tensor.export %e : tensor<4xi32> in R<external>{%c16} -> !hal.buffer_view",
            "util.optimization_barrier %v : !hal.buffer_view",
        ],
        {"%a": "argument 0 is not donated"},
    ),
    "a read constant": ([CONSTANT, clone("%a", "%k", "constant"), keep("%a")], {}),
    "a written constant": (
        [CONSTANT, clone("%a", "%k", "constant"), fill("%b", "%a"), keep("%b")],
        {"%a": "a constant is updated in a copy"},
    ),
    "a splat, which is made again": (
        [
            "%s = stream.async.splat %one : i32 -> R<*>{%c16}",
            clone("%a", "%s"),
            fill("%b", "%a"),
            keep("%b"),
            keep("%s"),
        ],
        {},
    ),
    "an unused transfer": ([SCRATCH, transfer("%a", "%t", "a", "b")], {}),
    "within a device": ([SCRATCH, transfer("%a", "%t", "a", "a"), keep("%a")], {}),
    "between devices": ([SCRATCH, transfer("%a", "%t", "a", "b"), keep("%a")], {"%a": "devices @a and @b"}),
    "from an unknown device": ([SCRATCH, transfer("%a", "%t", "", "b"), keep("%a")], {"%a": "a buffer of its own"}),
    "by way of a third device": (
        [SCRATCH, transfer("%a", "%t", "a", "b"), transfer("%b", "%a", "b", "c"), keep("%b")],
        {"%b": "devices @a and @c"},
    ),
    "there and back": ([SCRATCH, transfer("%a", "%t", "a", "b"), transfer("%b", "%a", "b", "a"), keep("%b")], {}),
    "to the host": (
        [
            SCRATCH,
            transfer("%a", "%t", want="staging"),
            "%v = stream.async.load %a[%c0] : R<staging>{%c16} -> i32",
            "util.optimization_barrier %v : i32",
        ],
        {"%a": "the host reads"},
    ),
}


@pytest.mark.parametrize(("body", "causes"), COPIES.values(), ids=COPIES)
def test_the_copies_are_those_that_iree_leaves(body, causes):
    program = dfx.parse(text_of(body))
    copies = {copy.target.name: copy.cause for copy in summarize(dfx.solve(program)).copies}
    assert copies.keys() == causes.keys()
    assert all(causes[name] in cause for name, cause in copies.items()), copies
    refine_usage(program)
    clean_up = [tool_path("iree-opt"), "--canonicalize", "--iree-stream-elide-async-copies", "--canonicalize"]
    left = subprocess.run(clean_up, input=program.text(), text=True, capture_output=True, check=True).stdout
    assert len(re.findall(r"stream\.async\.(?:clone|transfer) ", left)) == len(causes)


def test_a_transfer_that_refinement_adds_is_a_copy():
    body = [CONSTANT, "%w = stream.async.fill %one, %k[%c0 to %c4 for %c4] : i32 -> %k as R<constant>{%c16}"]
    (copy,) = summary_of(body).copies
    assert (copy.op.name, copy.source.name, copy.size) == ("stream.async.fill", "%k", 16)
    assert (copy.source_lifetime, copy.target_lifetime) == (Lifetime.CONSTANT, Lifetime.TRANSIENT)


def test_a_buffer_counts_once_however_it_is_passed_on():
    branches = "%r = scf.if %flag -> R<*> { scf.yield %b : R<*> } else { scf.yield %u : R<*> }"
    summary = summary_of([SCRATCH, fill("%a", "%t"), fill("%b", "%a"), dispatch("%u", "%x"), branches])
    assert [buffer.value.name for buffer in summary.buffers] == ["%in", "%t", "%u"]
    assert summary.totals == (Total(Lifetime.EXTERNAL, 1, 16, 0), Total(Lifetime.TRANSIENT, 2, 32, 0))


def test_a_global_counts_once_however_often_it_is_loaded():
    loads = [f"%{name} = util.global.load @g : R<variable>" for name in "ab"]
    summary = summary_of([*loads, clone("%c", "%b", "variable")], "util.global private mutable @g : R<variable>")
    assert Total(Lifetime.VARIABLE, 1, 16, 0) in summary.totals


def test_the_largest_come_first_and_dynamic_sizes_last():
    summary = summary_of([f"%{name} = stream.async.alloca : R<*>{{%{name[1:]}}}" for name in ("an", "bc4", "cc64")])
    assert [buffer.size for buffer in summary.buffers] == [64, 16, 4, None]
    assert Total(Lifetime.TRANSIENT, 3, 68, 1) in summary.totals


def test_static_size():
    program = dfx.parse(
        text_of("""
        %d:3 = stream.async.dispatch @e::@f[%c4](%one, %x[%c0 to %c4 for %c4])
            : (i32, R<*>{%c16}) -> (R<*>{%c64}, R<*>{%n}, %x{%c16})
        %r = arith.select %flag, %d#0, %d#0 : R<*>
        %e = stream.async.dispatch @e::@f(%one, %x[%c0 to %c4 for %c4], %r[%c0 to %c4 for %c4])
            : (i32, R<*>{%c16}, R<*>{%c64}) -> R<*>{%c4}
        """)
    )
    sizes = {"%in": 16, "%x": 16, "%d#0": 64, "%d#1": None, "%d#2": 16, "%r": 64, "%e": 4, "%c4": None}
    assert {name: static_size(program.value("@main", name)) for name in sizes} == sizes


def test_favoring_transients_trades_an_external_buffer_for_a_copy():
    facts = dfx.solve(dfx.parse(text_of([transfer("%a", "%x"), keep("%a")])))
    assert summarize(facts).copies == ()
    assert [copy.target.name for copy in summarize(facts, ResourceUsageFavoringTransients).copies] == ["%a"]


def test_without_lifetimes_no_copy_is_promised_away():
    with pytest.warns(Warning, match="budget"):
        summary = summary_of([SCRATCH, clone("%a", "%t"), keep("%a")], budget=0)
    assert "budget" in summary.copies[-1].cause


def test_analyze_opens_with_it_but_json_stays_a_list(tmp_path, capsys):
    path = tmp_path / "program.mlir"
    path.write_text(text_of(COPIES["between devices"][0]))
    assert main(["analyze", "usage", str(path)]) == 0
    buffers, largest, copies, values = (part.splitlines() for part in capsys.readouterr().out.split("\n\n"))
    assert [line.split() for line in buffers[2:]] == [["external", "1", "16"], ["transient", "3", "48"]]
    assert largest[2].split() == ["@main", "%in", "16", "external", "stream.tensor.import"]
    assert " ".join(copies[2].split()) == "@main %a 16 transient transient it moves between the devices @a and @b"
    assert main(["analyze", "usage", str(path), "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)) == len(values) - 1
