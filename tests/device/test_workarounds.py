"""Each workaround for IREE gives the right result and a remark, and IREE still needs it.

When one of the tests that say "still" fails with a new IREE, the workaround can go.
"""

import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

import pytest

import dfx
from dfx.pipeline import CompileError
from dfx.toolchain._tools import tool_path
from rewrites import _workarounds as workarounds
from tests.device import iree_faults as faults
from tests.device.iree_faults import Example, generated, guarded
from tests.oracles.trials import LLVM_CPU, VMVX, VULKAN, by_dfx, by_iree, merged

WRONG = r"result \d of call \d is wrong"
EVALUATING = merged(VMVX, ["--iree-opt-const-eval=true"])


@dataclass(frozen=True)
class Workaround:
    rewrite: str
    example: Example
    remark: str
    symptom: str = WRONG
    """What goes wrong without it."""
    flags: Sequence[str] = tuple(VMVX)
    has_fallback: bool = False
    """Whether dfx notices the fault when the rewrite does nothing. Only iree-compile can show it then."""


WORKAROUNDS = {
    "a negative index": Workaround("wrap_indices", faults.LAST_ROW, "counts its index from the start"),
    "a negative index tensor": Workaround(
        "wrap_indices", faults.ROW_AT_A_NEGATIVE_TENSOR, "counts its indices from the start", "OUT_OF_RANGE"
    ),
    "an import that writes": Workaround("mark_outputs", faults.IMPORT_THAT_WRITES, "which the callee writes"),
    "a constant that is shifted": Workaround(
        "split_initializers", faults.SHIFTED_CONSTANT, "is evaluated in", flags=EVALUATING, has_fallback=True
    ),
    "a loop that runs while the module loads": Workaround(
        "record_initializers_once", faults.POWERS_IN_AN_INITIALIZER, "is recorded", "signal 11"
    ),
    "a reduction that is needed whole": Workaround(
        "separate_reductions", faults.OUTER_SUM, "needs all of its result", flags=LLVM_CPU, has_fallback=True
    ),
    "a sum of columns that is broadcast on Vulkan": Workaround(
        "separate_reductions", faults.CENTRED_COLUMNS, "needs all of its result", flags=VULKAN, has_fallback=True
    ),
    "transients in a loop": Workaround(
        "allocate_carried_transients", faults.TRANSIENTS_IN_A_LOOP, "is not in the caller's transient storage"
    ),
    "transients beside another function's": Workaround(
        "allocate_carried_transients",
        faults.TRANSIENTS_AND_STATE,
        "is not in the caller's transient storage",
        "defined outside the region",
    ),
    "a result in larger storage": Workaround(
        "keep_result_shapes", faults.RESULT_IN_LARGER_STORAGE, "takes only the buffer", "has the wrong shape"
    ),
    "copies that Vulkan repeats": Workaround(
        "record_transfers_once", faults.ONLY_COPIES, "on the buffers of the first call", flags=VULKAN
    ),
    "a partial word on Vulkan": Workaround("pad_to_words", faults.PARTIAL_WORD, "gets padded buffers", flags=VULKAN),
    "a byte that is not wrapped on Vulkan": Workaround(
        "widen_arithmetic", faults.WRAPPED_BYTES, "in 32 bits", flags=VULKAN
    ),
    "a part of a parameter": Workaround("read_parts_of_parameters", faults.PART_OF_A_PARAMETER, "becomes a read"),
    "a load that is moved": Workaround(
        "guard_globals", guarded("a load after a loop that stores"), "gets a call beside it"
    ),
    "globals that are merged": Workaround(
        "guard_globals", guarded("a global that keeps the last value of another"), "merge its global with another"
    ),
    "a store that the stream phase drops": Workaround(
        "guard_stores", guarded("a store that restores what was loaded"), "may drop it"
    ),
    "parameters that the front end merges": Workaround(
        "guard_calls", guarded("one value for two parameters, in the last call only"), "may merge operands"
    ),
    "a callee that cannot be inlined": Workaround(
        "guard_calls", faults.CALLEE_WITH_A_CHECK, "may merge operands", "is wrong"
    ),
    "results that the stream phase merges": Workaround(
        "guard_scheduled_calls", guarded("one value for two results, in the last return only"), "may merge operands"
    ),
    "a region around a loop": Workaround(
        "number_accesses", generated(347), "its operands and its users into one", "circular dependency"
    ),
    "a clone that is sunk": Workaround("number_accesses", generated(1067), "is pinned"),
    "accesses that change places": Workaround("restore_order", generated(367), "is put back ahead"),
}
COMPANIONS = {"remove_guards", "copy_outputs", "fold_sizes"}
"""These finish what another began, or make up for its cost."""


def outcome(example, compile, flags):
    """What goes wrong while compiling or running."""
    try:
        return example.fault(compile(example.text, flags)) or "nothing"
    except CompileError as error:
        return f"{error} {error.diagnostics}"


def test_each_rewrite_has_an_example():
    rewrites = {name for name in workarounds.__all__ if hasattr(getattr(workarounds, name), "plan")}
    assert rewrites == COMPANIONS | {each.rewrite for each in WORKAROUNDS.values()}


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=name, marks=[pytest.mark.peers] if case.flags is VULKAN else [])
        for name, case in WORKAROUNDS.items()
    ],
)
def test_the_result_is_right_and_there_is_a_remark(case):
    remarks = []
    assert case.example.fault(by_dfx(case.example.text, case.flags, on_remark=remarks.append)) is None
    assert any(case.remark in each for each in remarks)


@pytest.mark.peers
@pytest.mark.parametrize("case", WORKAROUNDS.values(), ids=WORKAROUNDS)
def test_iree_still_needs_it(case, monkeypatch):
    monkeypatch.setattr(getattr(workarounds, case.rewrite), "plan", lambda facts: dfx.Plan(facts.program))
    assert re.search(case.symptom, outcome(case.example, by_iree if case.has_fallback else by_dfx, case.flags))


def test_no_guard_of_a_global_reaches_the_module():
    text = by_dfx(guarded("a load after a loop that stores").text, [*VMVX, "--compile-to=stream"]).decode()
    assert "util.global.store" in text
    assert not re.search("util.optimization_barrier|util.call", text)


# The rounds of timepoint elision


def test_a_loop_in_an_initializer_is_right():
    assert outcome(faults.LOOP_IN_AN_INITIALIZER, by_dfx, EVALUATING) == "nothing"


@pytest.mark.peers
def test_irees_timepoint_elision_still_does_not_settle():
    assert "maximum iteration count exceeded" in outcome(faults.LOOP_IN_AN_INITIALIZER, by_iree, EVALUATING)


def optimization_passes(log):
    """The passes on @main that optimize scheduled IR: up to the first timepoint elision, and after the last."""
    runs = re.findall(r"IR Dump Before ([\w:]*\w).* \('(?:builtin.module' operation|util.func' operation: @main)", log)
    names = " ".join(name for name in runs if not re.search("Adaptor|FixedPoint", name))
    stretch = re.search(r"VerifyLoweringToCmdPass (.*) FoldUniformOperandsPass", names)[1]
    first, *_, last = stretch.split("ElideTimepointsPass")
    return first.split(), last.split()


@pytest.mark.parametrize("fuses_bindings", ["true", pytest.param("false", marks=pytest.mark.peers)])
def test_the_passes_around_the_rounds_are_irees(fuses_bindings, capsys):
    text = faults.SHIFTED_CONSTANT.text
    flags = [*VMVX, "--compile-to=stream", f"--iree-scheduling-optimize-bindings={fuses_bindings}"]
    flags += ["--mlir-print-ir-before-all", "--mlir-print-ir-module-scope", "--mlir-print-skip-regions"]
    theirs = subprocess.run([tool_path("iree-compile"), "-", *flags], input=text, capture_output=True, text=True)
    by_dfx(text, flags)
    first, last = optimization_passes(capsys.readouterr().err)
    assert "ReuseAllocationsPass" in first
    assert "PackDispatchOperandsPass" in last
    assert (first, last) == optimization_passes(theirs.stderr)
