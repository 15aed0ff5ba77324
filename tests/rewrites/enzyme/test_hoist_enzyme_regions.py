"""Remarks, and how far one plan gets. The rules themselves are in tests/cases/hoist-enzyme-regions."""

from pathlib import Path

import pytest

import dfx
from analyses import activity
from dfx.dialects import AD_REGIONS
from rewrites import hoist_enzyme_regions

CASES = Path(__file__).parents[2] / "cases" / "hoist-enzyme-regions"
END = (
    "} <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}>"
    " : (f32, f32) -> f32"
)

# The case, an op that stays, words of the reason, and the op to blame.
REASONS = [
    ("capture-is-not-the-argument", "arith.divf", "uses an active argument", "enzyme.autodiff_region"),
    ("loop-captures-active", "affine.for", "holds an op that uses an active", "enzyme.fwddiff_region"),
    ("heap-buffer-holds-active", "memref.load", "result of an op that stays", "memref.alloc"),
    ("side-block-gives-up-nothing", "arith.mulf", "a branch supplies", "enzyme.fwddiff_region"),
    ("side-block-gives-up-nothing", "math.sin", "avoids its block", "cf.cond_br"),
    ("unreachable-block", "math.sin", "no branch leads", None),
    ("division-after-unknown-call", "func.call", "effects are unknown", None),
    ("load-after-unknown-call", "llvm.load", "after an op whose effects are unknown", "llvm.call"),
    ("alloca-scope", "memref.alloca", "stack", "enzyme.fwddiff_region"),
    ("cycle-gives-up-pure-ops-only", "memref.load", "run it again", "cf.cond_br"),
    ("read-of-shadow", "memref.load", "same memory", "memref.store"),
    ("division-after-assert", "arith.divsi", "not safe to speculate", "cf.assert"),
    ("load-after-cycle", "arith.divsi", "not safe to speculate", "cf.cond_br"),
    ("assertion-after-store", "cf.assert", "may abort", "memref.store"),
    ("endless-loop-after-store", "scf.while", "may never end", "memref.store"),
    ("heap-buffer-holds-active", "memref.alloc", "receives active data", "memref.store"),
    ("buffer-outlives-region", "memref.alloc", "outlive the region", "memref.store"),
    ("buffer-stands-in-for-active", "memref.alloc", "stand in for an active one", "arith.select"),
]


@pytest.mark.parametrize(("case", "name", "words", "cause"), REASONS)
def test_a_remark_says_why_an_op_stays(case, name, words, cause):
    remarks = hoist_enzyme_regions(dfx.load(CASES / f"{case}.mlir"))
    [remark] = [remark for remark in remarks if remark.op.name == name and not remark.applied]
    assert words in remark.message
    assert (remark.cause and remark.cause.name) == cause


@pytest.mark.parametrize("path", sorted(CASES.glob("*.mlir")), ids=lambda path: path.stem)
def test_one_plan_decides_every_candidate_once_and_for_all(path):
    program = dfx.load(path)
    blocks = [block for region in program.ops(*AD_REGIONS) for block in region.regions[0]]
    plan = hoist_enzyme_regions.plan(dfx.solve(program))
    assert sorted(remark.op.index for remark in plan.remarks) == sorted(op.index for b in blocks for op in b.ops[:-1])
    program.apply(plan)
    assert not hoist_enzyme_regions.plan(dfx.solve(program))


def test_one_plan_empties_a_deep_nest():
    """Each access follows a region that held the one before it, so what has left a region must not count for it."""
    depth = 150
    lines = ["func.func @f(%a0: f32, %k: f32, %cell: memref<f32>) -> f32 {"]
    for level in range(depth):
        lines.append(f"%r{level} = enzyme.fwddiff_region(%a{level}, %k) {{ ^bb0(%a{level + 1}: f32):")
    lines.append(f"%r{depth} = math.sin %a{depth} : f32")
    for level in range(depth, 0, -1):
        lines.append(f"memref.store %k, %cell[] : memref<f32>\nenzyme.yield %r{level} : f32\n{END}")
    program = dfx.parse("\n".join([*lines, "return %r0 : f32 }"]))
    program.apply(hoist_enzyme_regions.plan(dfx.solve(program)))
    assert [store.parent.name for store in program.ops("memref.store")] == ["func.func"] * depth


def test_buffers_in_unknown_memory_share_one_search_for_the_write_to_blame(monkeypatch):
    searches, search = [], activity.accesses_within
    monkeypatch.setattr(activity, "accesses_within", lambda *arguments: searches.append(1) or search(*arguments))
    lines = ["func.func @f(%x: f32, %t: tensor<f32>) {"]
    for region in range(2):
        lines.append(f"%r{region} = enzyme.fwddiff_region(%x, %x) {{ ^bb0(%a: f32):")
        for number in range(10):
            lines.append(f"%b{number} = bufferization.to_buffer %t : tensor<f32> to memref<f32>")
            lines.append(f"memref.store %a, %b{number}[] : memref<f32>")
        lines.append(f"enzyme.yield %a : f32 {END}")
    plan = hoist_enzyme_regions.plan(dfx.solve(dfx.parse("\n".join([*lines, "return }"]))))
    remarks = [remark for remark in plan.remarks if remark.op.name == "bufferization.to_buffer"]
    assert [remark.cause.parent is remark.op.parent for remark in remarks] == [True] * 20
    assert len(searches) == 2  # one for each region
