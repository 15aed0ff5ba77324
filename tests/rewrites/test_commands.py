"""The rewrites of `stream.cmd` ops: coalesce-copies, pack-scratch, form-waves, free-buffers and order-overwrites."""

import pytest

import dfx
from dfx.cli import main
from dfx.ir import EditError
from rewrites import coalesce_copies, form_waves, free_buffers, order_overwrites, pack_scratch
from tests.oracles.streams import EXTERNAL, KERNELS, TRANSIENT, VIEW, exported, function, imported, messages

POINT = "!stream.timepoint"
OUTER, SLAB = EXTERNAL + "{%c64}", TRANSIENT + "{%pack#0}"


def place(name):
    """A buffer of the region by its name, or a slice of scratch by its number: the buffer, the offset and the type."""
    return ("%slab", f"%pack#{name}", SLAB) if isinstance(name, int) else (f"%{name}", "%c0", OUTER)


def run(kernel, source, target):
    bindings = ("{} {}[{} for %c64] : {}".format(kind, *place(each)) for kind, each in (("ro", source), ("wo", target)))
    return f"stream.cmd.dispatch @{kernel}::@{kernel} {{ {', '.join(bindings)} }}"


def copy(source, target):
    (a, at, a_type), (b, to, b_type) = place(source), place(target)
    return f"stream.cmd.copy {a}[{at}], {b}[{to}], %c64 : {a_type} -> {b_type}"


def region(slices, *commands):
    """One region that reads `in` and computes `out`, with that many slices of scratch."""
    listed = ", ".join([f"[0, {len(commands)}] = %c64"] * slices)
    captured = f"%given as %in: {OUTER}, %result as %out: {OUTER}, %scratch as %slab: {SLAB}"
    body = f"""
        {imported("%given", "%x")}
        %result, %t0 = stream.resource.alloca uninitialized : {OUTER} => {POINT}
        %pack:{slices + 1} = stream.resource.pack slices({{{listed}}}) : index
        %scratch, %t1 = stream.resource.alloca uninitialized : {SLAB} => {POINT}
        %t2 = stream.timepoint.join max(%t0, %t1) => {POINT}
        %done = stream.cmd.execute await(%t2) => with({captured}) {{ {" ".join(commands)} }} => {POINT}
        %freed = stream.resource.dealloca await(%done) => %scratch : {SLAB} => {POINT}
        %ready = stream.timepoint.await %freed => %result : {OUTER}
        {exported("%view", "%ready")}
        util.return %view : {VIEW}"""
    return function(f"%x: {VIEW}, %i: i32", body, results=VIEW, before=KERNELS)


def chain(kernel, slices):
    names = ["in", *range(1, slices + 1), "out"]
    return region(slices, *map(run, [kernel] * (slices + 1), names, names[1:]))


def test_a_result_is_computed_where_it_is_copied_to():
    program = region(1, run("reverse", "in", 1), copy(1, "out"))
    assert messages(coalesce_copies(program)) == ["copy is dropped, as its source is now computed in its target"]
    (dispatch,) = program.ops("stream.cmd.dispatch")
    assert not program.ops("stream.cmd.copy")
    assert [value.index for value in dispatch.operands[:2]] == [0, 1]


def test_a_copy_of_an_argument_stays_if_it_is_written():
    fill = "stream.cmd.fill %i, {}[{} for %c8] : i32 -> {}".format(*place(1))
    program = region(1, copy("in", 1), fill, run("reverse", 1, "out"))
    assert coalesce_copies(program) == []
    program = region(1, copy("in", 1), run("reverse", 1, "out"))
    assert messages(coalesce_copies(program)) == ["copy is dropped, as its source is now used where it lies"]


def test_a_result_takes_the_place_of_its_operand_through_one_binding():
    program = chain("square", 1)
    assert messages(coalesce_copies(program)) == ["dispatch writes its result in the place of an operand"]
    last = program.ops("stream.cmd.dispatch")[-1]
    assert (len(last.segment(2)), last.attribute("entry_points")[0].path[0]) == (1, "square_in_place")
    assert "readwrite:tensor<16xi32>" in program.text()
    assert coalesce_copies(chain("reverse", 1)) == []


@pytest.mark.parametrize("slices", [2, 5])
def test_a_chain_alternates_between_one_slice_and_its_result(slices):
    assert messages(pack_scratch(chain("reverse", slices))) == [
        f"execute has its {slices} slices of scratch in 64 bytes"
    ]


def test_the_check_rejects_a_wrong_packing_and_nothing_changes(monkeypatch):
    monkeypatch.setattr("rewrites._stream.first_fit._lowest_offset", lambda *_: 0)
    program = chain("reverse", 3)
    text = program.text()
    with pytest.raises(EditError, match="the check of the packing found"):
        pack_scratch(program)
    assert program.text() == text


def test_an_alignment_must_be_a_power_of_two():
    with pytest.raises(EditError, match="power of two"):
        pack_scratch(chain("reverse", 1), alignment=48)


def test_only_commands_without_a_conflict_share_a_wave():
    program = region(2, run("reverse", "in", 1), run("square", "in", 2), copy(1, "out"), run("square", 2, "out"))
    assert messages(form_waves(program)) == ["execute runs its 4 commands in 3 waves"]
    (wave,) = program.ops("stream.cmd.concurrent")
    assert [op.name for op in wave.regions[0][0].ops[:-1]] == ["stream.cmd.dispatch"] * 2
    assert messages(pack_scratch(program)) == ["execute is left alone, because of one of its commands"]
    assert form_waves(chain("reverse", 3)) == []


def execute(name, awaited, source, target):
    captured = f"{source} as %in: {OUTER}, {target} as %out: {OUTER}"
    return f"{name} = stream.cmd.execute await({awaited}) => with({captured}) {{ {copy('in', 'out')} }} => {POINT}"


def timeline(*regions):
    """`%a` is donated, and `%b` and `%c` are allocated. It returns `%c` after `%last`."""
    allocations = (f"%{each}, %t{each} = stream.resource.alloca uninitialized : {OUTER} => {POINT}" for each in "bc")
    end = [f"%ready = stream.timepoint.await %last => %c : {OUTER}", exported("%view", "%ready")]
    lines = [imported("%a", "%x", donated=True), *allocations, *regions, *end, f"util.return %view : {VIEW}"]
    return function(f"%x: {VIEW}", "\n".join(lines), results=VIEW)


def test_a_buffer_is_freed_after_its_last_region_unless_it_is_returned():
    program = timeline(execute("%first", "%tb", "%a", "%b"), execute("%last", "%first", "%b", "%c"))
    free_buffers(program)
    (free,) = program.ops("stream.resource.dealloca")
    assert (free.operand(0).name, free.operand(2).name) == ("%b", "%last")


@pytest.mark.parametrize("waits", [False, True])
def test_a_region_waits_for_those_that_read_what_it_overwrites(waits):
    program = timeline(execute("%first", "%tc", "%a", "%c"), execute("%last", "%first" if waits else "%tb", "%b", "%a"))
    remarks = messages(order_overwrites(program))
    assert remarks == ["execute overwrites or frees storage, so it now waits for earlier work that uses it"] * (
        not waits
    )
    first, last = program.ops("stream.cmd.execute")
    assert first.result in (last.operands if waits else last.operands[-1].home.operands)


def test_the_steps_are_flags_with_remarks(tmp_path, capfd):
    chain("square", 3).save(path := tmp_path / "in.mlir")
    flags = [
        "--coalesce-copies",
        "--pack-scratch=alignment=128",
        "--form-waves",
        "--free-buffers",
        "--order-overwrites",
    ]
    assert main(["opt", str(path), *flags, "--remarks"]) == 0
    output = capfd.readouterr()
    assert "slices of scratch in 0 bytes" in output.err
    assert len(dfx.parse(output.out).ops("stream.cmd.dispatch")) == 4
    assert main(["opt", str(path), "--drop-copies", "--place-copies"]) == 1
    assert "scheduled already" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("flags", "missing"),
    [
        ("--drop-copies", "--place-copies"),
        ("--place-copies --hoist-reads", "--place-copies"),
        ("--pass-pipeline=builtin.module(separate-reads,reuse-buffers)", "--place-copies"),
        ("--pack-scratch --form-waves", "--order-overwrites"),
        ("--order-overwrites --free-buffers", "--order-overwrites"),
    ],
)
def test_steps_that_are_sound_only_together_are_refused_apart(flags, missing, tmp_path, capfd):
    chain("square", 3).save(path := tmp_path / "in.mlir")
    assert main(["opt", str(path), *flags.split(), "-o", str(tmp_path / "out.mlir")]) == 2
    assert f"unfit to run; add {missing} after it" in capfd.readouterr().err
    assert not (tmp_path / "out.mlir").exists()
