"""Figures of hand-written scheduled IR. tests/device has those of models, and compares them with real runs."""

import pytest

import dfx
from analyses.footprint import footprints
from tests.oracles.streams import EXTERNAL, VIEW, function, imported

POINT = "!stream.timepoint"


def allocate(name, size):
    return f"{name}, {name}_ready = stream.resource.alloca uninitialized : {EXTERNAL}{{%c{size}}} => {POINT}"


def copy_into(name, size):
    """Copies 64 bytes of the argument."""
    source, target = f"{EXTERNAL}{{%c64}}", f"{EXTERNAL}{{%c{size}}}"
    command = f"stream.cmd.copy %from[%c0], %to[%c0], %c64 : {source} -> {target}"
    return f"stream.cmd.execute with(%given as %from: {source}, {name} as %to: {target}) {{ {command} }} => {POINT}"


def work(name, size):
    return f"{allocate(name, size)}\n{copy_into(name, size)}"


def footprint(*lines, before=""):
    body = "\n".join([imported("%given", "%x"), *lines, "util.return"])
    (main,) = footprints(dfx.Facts(function(f"%x: {VIEW}, %p: i1, %n: index", body, before=before)))
    return main


def test_the_peak_counts_what_is_held_together():
    assert footprint(work("%a", 128), work("%b", 256)).peak_bytes == 256
    assert footprint(work("%a", 128), work("%b", 256), copy_into("%a", 128)).peak_bytes == 384


def test_a_branch_counts_with_its_worse_way():
    ways = ["cf.cond_br %p, ^one, ^two", "^one:", work("%a", 512), "cf.br ^end", "^two:", work("%b", 128)]
    main = footprint(*ways, copy_into("%b", 128), "cf.br ^end", "^end:")
    assert (main.peak_bytes, main.copied_bytes) == (512, 128)
    assert sorted(copy.is_counted for copy in main.copies) == [False, True, True]


def loop(limit):
    head = f"cf.br ^head(%c0 : index)\n^head(%i: index):\n%more = arith.cmpi slt, %i, {limit} : index"
    end = "%next = arith.addi %i, %c1 : index\ncf.br ^head(%next : index)\n^end:"
    return footprint(head, "cf.cond_br %more, ^body, ^end\n^body:", work("%a", 128), end)


def test_a_loop_multiplies_its_copies_and_not_its_peak():
    main = loop("%c5")
    assert (main.peak_bytes, main.copied_bytes, main.copies[0].times.number) == (128, 320, 5)


def test_an_unknown_trip_count_makes_the_copies_unknown():
    main = loop("%n")
    assert (main.peak_bytes, main.copied_bytes) == (128, None)
    assert "trip count" in main.unknowns[0]


@pytest.mark.parametrize(
    ("callee", "peak"),
    [
        (f"{{ %c512 = arith.constant 512 : index\n{allocate('%own', 512)}\nutil.return }}", 640),
        (f"{{ util.call @f(%v) : ({EXTERNAL}) -> ()\nutil.return }}", None),
        ("", None),
    ],
    ids=["seen", "recursive", "out of sight"],
)
def test_a_call(callee, peak):
    lines = allocate("%a", 128), f"util.call @f(%a) : ({EXTERNAL}) -> ()", copy_into("%a", 128)
    main = footprint(*lines, before=f"util.func private @f(%v: {EXTERNAL}) {callee}")
    assert (main.peak_bytes, bool(main.unknowns)) == (peak, peak is None)


def test_earlier_ir_is_refused_with_advice():
    with pytest.raises(dfx.InputError, match=r"dfx\.device\.memory takes it"):
        footprint("%a = stream.async.alloca : !stream.resource<*>{%c64}")
