"""The rewrites of `stream.async` ops: drop-copies, separate-reads, hoist-reads, reuse-buffers and place-copies."""

import pytest

import dfx
from analyses.storage import Handles
from rewrites import drop_copies, hoist_reads, place_copies, refine_usage, reuse_buffers, separate_reads
from tests.oracles.stateful_programs import StatefulProgram
from tests.oracles.stream_interpreter import observe
from tests.oracles.streams import ANY, EXTERNAL, KERNELS, VIEW, executable, exported, function, imported, messages

SIZED, WHOLE = ANY + "{%c64}", "[%c0 to %c64 for %c64]"
SPLAT = f"%a = stream.async.splat %i : i32 -> {SIZED}"
SEEDS = range(12)


def program_of(*lines, before=KERNELS):
    """It returns `%y`."""
    end = [f"%z = stream.async.cast %y : {SIZED} -> {EXTERNAL}{{%c64}}", exported("%view", "%z")]
    body = "\n".join([*lines, *end, f"util.return %view : {VIEW}"])
    return function(f"%x: {VIEW}, %i: i32", body, results=VIEW, before=before)


def dispatch(result, kernel, operand):
    return f"{result} = stream.async.dispatch @{kernel}::@{kernel}({operand}{WHOLE}) : ({SIZED}) -> {SIZED}"


def fill(result, target):
    return f"{result} = stream.async.fill %i, {target}[%c0 to %c4 for %c4] : i32 -> {target} as {SIZED}"


def loop(*body, start="%a"):
    """It carries `%old`, replaces that by `%new`, and gives `%y`."""
    head = f"%y = scf.for %k = %c0 to %c4 step %c1 iter_args(%old = {start}) -> {ANY} {{"
    return "\n".join([head, *body, f"scf.yield %new : {ANY} }}"])


ARGUMENT = imported("%given", "%x") + f"\n%a = stream.async.cast %given : {EXTERNAL}{{%c64}} -> {SIZED}"


def copies_after_placing(program, **options):
    drop_copies(program, **options)
    remarks = place_copies(program)
    return program.ops("stream.async.clone", "stream.async.transfer"), messages(remarks)


def test_an_argument_is_copied_unless_it_is_donated():
    copies, remarks = copies_after_placing(program_of(ARGUMENT, fill("%y", "%a")))
    assert len(copies) == 1
    assert remarks[0].endswith("is argument 0, which is not donated; to write in place, donate it or pass --donate=0")
    for entry in ("0", "@main:0"):
        assert copies_after_placing(program_of(ARGUMENT, fill("%y", "%a")), donate=entry) == ([], [])


@pytest.mark.parametrize("entry", ["1", "7", "@other:0"])
def test_only_a_tensor_that_is_there_can_be_donated(entry):
    with pytest.raises(dfx.InputError, match=f"cannot donate {entry}"):
        drop_copies(program_of(ARGUMENT, fill("%y", "%a")), donate=entry)


def test_a_carried_value_is_copied_once_before_its_loop():
    program = program_of(ARGUMENT, loop(f"%t = stream.async.transfer %old : {SIZED} -> {SIZED}", fill("%new", "%t")))
    (copy,), _ = copies_after_placing(program)
    assert copy.parent is copy.function


def test_a_copy_between_devices_stays():
    here, there = (f"#hal.device.promise<@{name}>" for name in ("here", "there"))
    clone = f"%y = stream.async.clone on({there}) %a : {SIZED} -> {SIZED}"
    program = program_of(SPLAT.replace("splat", f"splat on({here})"), clone)
    assert messages(drop_copies(program)) == ["clone stays, as its source may be on another device"]
    assert program.ops("stream.async.clone")


def test_a_slice_is_read_where_it_lies():
    whole = f"{ANY}{{%c128}}"
    take = f"%part = stream.async.slice %a[%c64 to %c128] : {whole} -> {SIZED}"
    program = program_of(SPLAT.replace(SIZED, whole), take, dispatch("%y", "square", "%part"))
    assert messages(drop_copies(program)) == ["slice is read where it lies"]
    assert program.ops("stream.async.dispatch")[0].operand(0).home.name == "stream.async.splat"


@pytest.mark.parametrize(
    ("kernel", "remark"),
    [
        ("square", "dispatch writes its result over that of the last trip"),
        ("reverse", "dispatch gets a new buffer on each trip, as it reads the old value while it writes the new one"),
    ],
)
def test_a_loop_reuses_its_buffer_if_the_kernel_allows(kernel, remark):
    program = program_of(SPLAT, loop(dispatch("%new", kernel, "%old")))
    assert messages(reuse_buffers(program)) == [remark]
    assert len(program.ops("stream.async.update")) == (kernel == "square")


def read_after(write, *between, reader=None):
    """`%a` is written, then read, and both results are returned."""
    reader = reader or dispatch("%read", "square", "%a")
    both = f"%y = stream.async.copy %read[%c0 to %c4], %w[%c0 to %c4], %c4 : {SIZED} -> %w as {SIZED}"
    return program_of(ARGUMENT, write, *between, reader, both)


WRITES = {
    "once": fill("%w", "%a"),
    "twice": fill("%v", "%a") + "\n" + fill("%w", "%v"),
    "in a loop": loop(fill("%new", "%old")).replace("%y", "%w"),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_reader_moves_ahead_of_a_write_and_spares_its_copy(write):
    assert len(copies_after_placing(read_after(write), donate="0")[0]) == 1
    drop_copies(program := read_after(write), donate="0")
    assert messages(hoist_reads(program)) == ["dispatch now reads its operand before that is written in place"]
    assert place_copies(program) == []


LARGER = f"""%wide = stream.async.dispatch @square::@square(%a{WHOLE}) : ({SIZED}) -> {ANY}{{%c128}}
%read = stream.async.slice %wide[%c0 to %c64] : {ANY}{{%c128}} -> {SIZED}"""
CHECKED = ("%p = arith.trunci %i : i32 to i1", 'cf.assert %p, "bad size"')
DEPENDENT = f"%read = stream.async.dispatch @add::@add(%a{WHOLE}, %w{WHOLE}) : ({SIZED}, {SIZED}) -> {SIZED}"


@pytest.mark.parametrize(
    ("between", "reader", "donate"),
    [((), LARGER, "0"), (CHECKED, None, "0"), ((), DEPENDENT, "0"), ((), None, "")],
    ids=["larger than a copy", "after an assertion", "needs the new value", "copied anyway"],
)
def test_a_reader_stays(between, reader, donate):
    drop_copies(program := read_after(fill("%w", "%a"), *between, reader=reader), donate=donate)
    before = program.text()
    hoist_reads(program)
    assert program.text() == before


def test_a_region_that_writes_in_a_copy_does_not_give_its_result_in_the_original():
    sized = EXTERNAL + "{%c64}"
    body = f"""{imported("%given", "%x")}
      %new, %done = stream.async.execute with(%given as %old: {sized}) -> %given{{%c64}} {{
        %filled = stream.async.fill %i, %old[%c0 to %c4 for %c4] : i32 -> %old as {sized}
        stream.yield %filled : {sized}
      }} => !stream.timepoint
      %y = stream.timepoint.await %done => %new : {sized}
      {exported("%view", "%y")}
      util.return %view : {VIEW}"""
    place_copies(program := function(f"%x: {VIEW}, %i: i32", body, results=VIEW))
    (copy,) = program.ops("stream.async.clone")
    assert copy.parent.attribute("tied_operands") == (-1,)


def moving(source, target, size):
    """A program whose kernel moves elements within a tied binding, and also gives them as a second result."""
    both, written = (
        f"!iree_tensor_ext.dispatch.tensor<{kind}>" for kind in ("readwrite:tensor<16xi32>", "writeonly:T")
    )
    body = f"""
        %tied = stream.binding.subspan %a[%c0] : !stream.binding -> {both}
        %out = stream.binding.subspan %b[%c0] : !stream.binding -> {written}
        %part = iree_tensor_ext.dispatch.tensor.load %tied, offsets = [{source}], REST : {both} -> T
        iree_tensor_ext.dispatch.tensor.store %part, %tied, offsets = [{target}], REST : T -> {both}
        iree_tensor_ext.dispatch.tensor.store %part, %out, offsets = [0], REST : T -> {written}"""
    body = body.replace("REST", f"sizes = [{size}], strides = [1]").replace("T", f"tensor<{size}xi32>")
    call = f"%y, %other = stream.async.dispatch @move::@move(%a{WHOLE}) : ({SIZED}) -> (%a{{%c64}}, {SIZED})"
    return program_of(ARGUMENT, call, before=executable("move", ["%a", "%b"], body))


@pytest.mark.parametrize(("source", "target", "size"), [(0, 4, 4), (4, 0, 4), (2, 2, 4), (1, "%c0", 1)])
def test_reads_that_no_write_can_overtake_keep_their_binding(source, target, size):
    assert separate_reads(moving(source, target, size)) == []


@pytest.mark.parametrize(("source", "target"), [(0, 3), (3, 0), (8, "%c0")])
def test_other_reads_get_a_binding_and_then_a_copy(source, target):
    program = moving(source, target, 4)
    assert len(separate_reads(program)) == 1
    subspans = sorted(program.ops("stream.binding.subspan"), key=lambda op: op.operand(0).index)
    assert [op.result.type.text.split("<")[1].split(":")[0] for op in subspans] == [
        "readwrite",
        "readonly",
        "writeonly",
    ]
    assert len(copies_after_placing(program, donate="0")[0]) == 1


def goes_wrong(seed):
    generated = StatefulProgram(seed, copy_on_write=seed % 2)
    program = dfx.parse(generated.text)
    meaning = observe(program, generated.calls, values=True)
    drop_copies(program)
    place_copies(program)
    refine_usage(program, favor_transients=True, protect_copies=False)
    place_copies(program)
    return observe(program, generated.calls) != meaning


@pytest.mark.parametrize("seeds", [SEEDS, pytest.param(range(12, 100), marks=pytest.mark.peers)], ids=str)
def test_generated_programs_mean_in_place_what_they_meant_as_tensors(seeds):
    assert not list(filter(goes_wrong, seeds))


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("analyses.storage._overwrites.is_untouched", lambda *_: True),
        (
            "analyses.storage._overwrites.sharers",
            lambda facts, value, _: frozenset([facts.shared(Handles).root(value)]),
        ),
        ("analyses.storage._sharing._NeededGlobals.boundary", lambda self, _: self.lattice.best),
    ],
)
def test_the_same_programs_reject_a_wrong_variant(name, variant, monkeypatch):
    monkeypatch.setattr(name, variant)
    assert any(map(goes_wrong, SEEDS))
