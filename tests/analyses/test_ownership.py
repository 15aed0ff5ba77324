"""Ownership against an interpreter that runs every input. Single rules are in tests/query/test_rule_files.py."""

import random
import subprocess
import warnings
from collections import Counter

import pytest

import dfx
from analyses.ownership import explain_fault, invalid_frees, leaks, limits_reached, pointees, uses_after_free
from analyses.relations import query
from dfx.cli import main
from tests.oracles.ownership_programs import OwnershipProgram, observed_faults

M = "memref<f32>"


def judge(text):
    """Every fault of a run is reported as certain, and no other. After a use after free, leaks mean nothing."""
    program = dfx.parse(text)
    facts = dfx.solve(program)
    uses, lost = uses_after_free(facts), leaks(facts)
    assert not limits_reached(facts), text
    is_used, is_lost = observed_faults(program)
    assert any(fault.is_certain for fault in uses) == is_used, text
    assert any(fault.is_certain for fault in lost) == is_lost or (is_used and not is_lost), text
    for fault in (*uses[:1], *lost[:1]):
        assert {fault.op, fault.free} - {None} <= {step.at for step in explain_fault(facts, fault).steps}
    return Counter(used=is_used, lost=is_lost, right=not (is_used or is_lost))


def test_faults_of_generated_programs_are_those_that_runs_have():
    seen = sum((judge(OwnershipProgram(seed, frees=True).text) for seed in range(30)), Counter())
    assert min(seen["used"], seen["lost"]) > 5


PIPELINES = [
    ["--buffer-deallocation-pipeline"],
    ["--ownership-based-buffer-deallocation"],
    ["--ownership-based-buffer-deallocation", "--bufferization-lower-deallocations"],
    ["--buffer-deallocation-pipeline", "--inline"],
]


@pytest.mark.peers
@pytest.mark.parametrize("seed", range(2, 22))  # MLIR's pass itself fails on seed 1
def test_what_mlir_deallocates_is_right_until_a_free_is_dropped_or_doubled(seed):
    command = ["mlir-opt-22", "--symbol-dce", *PIPELINES[seed % len(PIPELINES)]]
    source = OwnershipProgram(seed, frees=False, size=8).text
    text = subprocess.run(command, input=source, capture_output=True, text=True, timeout=60, check=True).stdout
    assert judge(text)["right"]
    lines = text.splitlines()
    frees = [number for number, line in enumerate(lines) if "memref.dealloc" in line]
    for number in random.Random(seed).sample(frees, min(1, len(frees))):
        judge("\n".join(lines[:number] + lines[number + 1 :]))
        judge("\n".join(lines[: number + 1] + lines[number:]))


def guarded_twice(first, second):
    """A free under one condition, and then a use under another."""
    return dfx.parse(f"""func.func @f(%p: i1, %flags: memref<i1>) {{
      %true = arith.constant true
      %not_p = arith.xori %p, %true : i1
      %x = memref.load %flags[] : memref<i1>
      %y = memref.load %flags[] : memref<i1>
      %a = memref.alloc() : {M}
      scf.if {first} {{ memref.dealloc %a : {M} }}
      scf.if {second} {{ %v = memref.load %a[] : {M} }}
      return
    }}""")


@pytest.mark.parametrize(
    ("first", "second", "certain", "possible"), [("%p", "%p", 1, 0), ("%p", "%not_p", 0, 0), ("%x", "%y", 0, 1)]
)
def test_a_path_that_may_be_infeasible_has_a_relation_of_its_own(first, second, certain, possible):
    answers = query(guarded_twice(first, second), "use-after-free")
    assert (len(list(answers)), len(answers["possible_use_after_free"])) == (certain, possible)


def test_pointees_and_the_path_of_a_fault():
    program = guarded_twice("%p", "%p")
    facts, buffer = dfx.solve(program), program.value("@f", "%a")
    (free,), use = program.ops("memref.dealloc"), program.value("@f", "%v").defining_op
    assert pointees(facts, buffer, free) == [(buffer, None)]
    assert pointees(facts, buffer, use) == [(buffer, free)]
    path = [step.at for step in explain_fault(facts, *uses_after_free(facts)).steps if step.at.name != "scf.if"]
    assert path == [buffer.defining_op, free, use]


def test_faults_come_in_the_order_of_the_text():
    frees = "\n".join(f"case {n} {{ memref.dealloc %a : {M}\n scf.yield }}" for n in range(8))
    program = dfx.parse(f"""func.func @f(%a: {M}, %n: index) {{
      scf.index_switch %n {frees} default {{}}
      %v = memref.load %a[] : {M}
      return
    }}""")
    assert [fault.free for fault in uses_after_free(dfx.solve(program))] == list(program.ops("memref.dealloc"))


@pytest.mark.parametrize("visibility", ["public", "private"])  # one that nothing calls has no ranges
def test_a_counter_is_not_followed_past_its_range(visibility):
    """Only the ranges know that `%n` is small."""
    program = dfx.parse(f"""func.func {visibility} @f(%n: index, %x: index) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c5 = arith.constant 5 : index
      %most = arith.remui %x, %c5 : index
      %small = arith.cmpi slt, %n, %most : index
      scf.if %small {{
        scf.for %i = %c0 to %n step %c1 {{
          %a = memref.alloc() : {M}
          %first = arith.cmpi eq, %i, %c0 : index
          scf.if %first {{ memref.dealloc %a : {M} }}
        }}
      }}
      return
    }}""")
    facts = dfx.solve(program)
    assert [fault.allocation.name for fault in leaks(facts)] == ["%a"]
    assert facts.updates < 200


@pytest.mark.parametrize("start", [121, 125])
def test_a_loop_ends_whose_last_step_would_wrap_around(start):
    program = dfx.parse(f"""func.func @f(%a: {M}) {{
      %from = arith.constant {start} : i8
      %to = arith.constant 127 : i8
      %step = arith.constant 4 : i8
      scf.for %i = %from to %to step %step : i8 {{
        %first = arith.cmpi eq, %i, %from : i8
        scf.if %first {{ memref.dealloc %a : {M} }}
      }}
      %v = memref.load %a[] : {M}
      return
    }}""")
    assert [fault.op.name for fault in uses_after_free(dfx.solve(program))] == ["memref.load"]


def replaced_again_and_again(count, replace):
    """Each step may replace the buffer with a new one, and all are freed at the end, as MLIR's pipeline writes it."""
    lines = [
        f"func.func @f(%b0: {M}, %n: index, {', '.join(f'%p{i}: i1' for i in range(count))}) {{",
        "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index",
        "%true = arith.constant true\n%false = arith.constant false",
        *(f"%b{i + 1}, %own{i} = {replace(i)}" for i in range(count)),
        *(f"scf.if %own{i} {{ memref.dealloc %b{i + 1} : {M} }}" for i in range(1, count)),
    ]
    return dfx.solve(dfx.parse("\n".join([*lines, "return }"])))


def test_loops_in_a_row_do_not_multiply_the_cases():
    def loop(i):
        return f"""scf.for %i = %c0 to %n step %c1 iter_args(%a = %b{i}, %own = %false) -> ({M}, i1) {{
          %new = memref.alloc() : {M}
          scf.if %own {{ memref.dealloc %a : {M} }}
          scf.yield %new, %true : {M}, i1
        }}"""

    assert [fault.is_certain for fault in leaks(replaced_again_and_again(12, loop))] == [True]


def test_losing_track_is_a_warning_and_leaves_both_checks_undecided():
    def branch(i):
        return f"""scf.if %p{i} -> ({M}, i1) {{
          %new = memref.alloc() : {M}
          scf.yield %new, %true : {M}, i1
        }} else {{ scf.yield %b{i}, %false : {M}, i1 }}"""

    facts = replaced_again_and_again(10, branch)
    with pytest.warns(UserWarning, match="lost track"):
        assert leaks(facts)
    for rules in ("use-after-free", "leaked-allocations"):
        assert "too many states" in next(iter(query(facts, rules)["undecided"]))[2]


def rotating(count):
    """A correct loop that keeps `count` buffers of one allocation alive."""
    names, types = [f"%b{i}" for i in range(count)], ", ".join([M] * count)
    return f"""func.func @f(%n: index) {{
      %c1 = arith.constant 1 : index
      {" ".join(f"%s{i} = memref.alloc() : {M}" for i in range(count))}
      %r:{count} = scf.for %i = %c1 to %n step %c1
          iter_args({", ".join(f"%b{i} = %s{i}" for i in range(count))}) -> ({types}) {{
        %new = memref.alloc() : {M}
        memref.dealloc %b0 : {M}
        scf.yield {", ".join([*names[1:], "%new"])} : {types}
      }}
      {" ".join(f"memref.dealloc %r#{i} : {M}" for i in range(count))}
      return
    }}"""


@pytest.mark.parametrize(
    ("rules", "gate"), [("use-after-free", "use_after_free"), ("leaked-allocations", "leaked_allocation")]
)
@pytest.mark.parametrize(
    ("count", "flags", "reason"), [(2, [], ""), (5, [], "too many states"), (2, ["--budget=3"], "the budget ran out")]
)
def test_a_gate_fails_at_a_limit_and_says_why(tmp_path, capsys, rules, gate, count, flags, reason):
    (path := tmp_path / "f.mlir").write_text(rotating(count))
    with warnings.catch_warnings(action="ignore"):
        assert main(["query", str(path), rules, *flags]) == 0
        assert main(["query", str(path), rules, "--fail-on", gate, *flags]) == bool(reason)
    printed = capsys.readouterr()
    assert not printed.out
    assert reason in printed.err if reason else not printed.err


HELPERS = f"""memref.global "private" @cell : {M} = uninitialized
func.func private @release(%m: {M}, %owned: i1) {{ scf.if %owned {{ memref.dealloc %m : {M} }} return }}
func.func private @same(%m: {M}) -> {M} {{ return %m : {M} }}
func.func private @keep({M})"""
SOURCES = {"global": f"memref.get_global @cell : {M}", "stack": f"memref.alloca() : {M}"}
CHOICE = f"%h = memref.alloc() : {M}\n%s = arith.select %p, %h, %a : {M}"
FREES = {
    "directly": (f"memref.dealloc %a : {M}", [True]),
    "after it is kept": (f"func.call @keep(%a) : ({M}) -> ()\nmemref.dealloc %a : {M}", [True]),
    "as a result": (f"%b = func.call @same(%a) : ({M}) -> {M}\nmemref.dealloc %b : {M}", [True]),
    "by a callee": (f"func.call @release(%a, %p) : ({M}, i1) -> ()", [True]),
    "by a callee that is told not to": (f"func.call @release(%a, %false) : ({M}, i1) -> ()", []),
    "if it is chosen": (f"{CHOICE}\nmemref.dealloc %s : {M}", [True]),
    "unless it is chosen": (f"{CHOICE}\nscf.if %p {{ memref.dealloc %s : {M} }}", []),
    "under a condition": (f"bufferization.dealloc (%a : {M}) if (%p)", [True]),
    "under a false condition": (f"bufferization.dealloc (%a : {M}) if (%false)", []),
    "if two loads differ": (f"%d = arith.xori %x, %y : i1\nscf.if %d {{ memref.dealloc %a : {M} }}", [False]),
}


@pytest.mark.parametrize("storage", SOURCES)
@pytest.mark.parametrize("name", FREES)
def test_a_free_of_what_is_not_on_the_heap(storage, name):
    body, certainties = FREES[name]
    text = f"""{HELPERS}
    func.func @f(%p: i1, %flags: memref<i1>) {{
      %false = arith.constant false
      %x = memref.load %flags[] : memref<i1>
      %y = memref.load %flags[] : memref<i1>
      %a = {SOURCES[storage]}
      {body}
      return
    }}"""
    facts = dfx.solve(dfx.parse(text))
    found = invalid_frees(facts)
    assert [(each.storage, each.is_certain) for each in found] == [(storage, each) for each in certainties]
    assert len(list(query(facts, "use-after-free"))) == sum(certainties)
    assert all(storage in str(explain_fault(facts, each)) for each in found)


LOOP = "scf.for %i = %c1 to %n step %c1 iter_args(%old = %outer)"


@pytest.mark.parametrize(
    ("opening", "closing", "is_stale"),
    [
        ("memref.alloca_scope", "memref.alloca_scope.return %inner", True),
        ("memref.alloca_scope", "memref.alloca_scope.return %outer", False),
        (LOOP, "scf.yield %inner", True),
        (LOOP, "scf.yield %old", False),
        ("scf.execute_region", "scf.yield %inner", False),
    ],
)
def test_a_stack_buffer_ends_with_its_scope(opening, closing, is_stale):
    program = dfx.parse(f"""func.func @f(%n: index) {{
      %c1 = arith.constant 1 : index
      %outer = memref.alloca() : {M}
      %r = {opening} -> {M} {{
        %inner = memref.alloca() : {M}
        {closing} : {M}
      }}
      %v = memref.load %r[] : {M}
      return
    }}""")
    facts = dfx.solve(program)
    found = [(each.op.name, each.is_certain, explain_fault(facts, each).headline) for each in uses_after_free(facts)]
    assert found == ([("memref.load", True, "%r is used after its scope ends")] if is_stale else [])


@pytest.mark.parametrize(
    ("arguments", "certainty"), [("%stack, %stack", [False]), ("%global, %stack", [False]), ("%stack, %other", [True])]
)
def test_a_free_that_the_callee_may_skip_for_equal_pointers_is_not_certain(arguments, certainty):
    program = dfx.parse(f"""llvm.func @free(!llvm.ptr)
    llvm.mlir.global internal @empty(0 : i8) : i8
    llvm.func internal @release(%p: !llvm.ptr, %keep: !llvm.ptr) {{
      %differs = llvm.icmp "ne" %p, %keep : !llvm.ptr
      llvm.cond_br %differs, ^free, ^end
    ^free:
      llvm.call @free(%p) : (!llvm.ptr) -> ()
      llvm.br ^end
    ^end:
      llvm.return
    }}
    llvm.func @f(%n: i64) {{
      %stack = llvm.alloca %n x i8 : (i64) -> !llvm.ptr
      %other = llvm.alloca %n x i8 : (i64) -> !llvm.ptr
      %global = llvm.mlir.addressof @empty : !llvm.ptr
      llvm.call @release({arguments}) : (!llvm.ptr, !llvm.ptr) -> ()
      llvm.return
    }}""")
    assert [each.is_certain for each in invalid_frees(dfx.solve(program))] == certainty


@pytest.mark.parametrize(("retained", "count"), [("@a", 0), ("@b", 1)])
def test_two_references_to_a_global_have_one_address(retained, count):
    program = dfx.parse(f"""memref.global "private" @a : {M}
    memref.global "private" @b : {M}
    func.func @f(%owned: i1) -> i1 {{
      %x = memref.get_global @a : {M}
      %y = memref.get_global {retained} : {M}
      %r = bufferization.dealloc (%x : {M}) if (%owned) retain (%y : {M})
      return %r : i1
    }}""")
    assert len(invalid_frees(dfx.solve(program))) == count
