"""`dfx memory` warns of the faults in IREE's module at their lines, and of none in dfx's."""

import pytest

import dfx.device
from tests.device import iree_faults as faults
from tests.device.iree_faults import guarded, results_case
from tests.oracles.trials import VMVX, VULKAN, merged

FLAGS = merged(VMVX, ["--iree-opt-const-eval=true"])
CASES = {
    "a negative index": (faults.LAST_ROW.text, "select_scatter", "takes that for an empty slice"),
    "an import that writes": (faults.IMPORT_THAT_WRITES.text, "util.call", "the callee writes its argument 1"),
    "a constant": (faults.SHIFTED_CONSTANT.text, "dynamic_update_slice", "while IREE evaluates constants"),
    "a reduction": (faults.OUTER_SUM.text, "stablehlo.reduce", "fused with a reduction"),
    "transients": (faults.TRANSIENTS_IN_A_LOOP.text, "stablehlo.reverse", "the same transient storage"),
    "shared results": (results_case("equal-results-donated"), "@init", "may share its buffer with result 0"),
    "a shape": (faults.RESULT_IN_LARGER_STORAGE.text, "@main", "with the storage's shape"),
    "a load": (guarded("a load after a loop that stores").text, "%y = util.global.load", "may move this load"),
    "a store": (guarded("a store that restores what was loaded").text, "store %saved", "drops this store"),
    "two globals": (guarded("a global that keeps the last value of another").text, "@last", "may merge this global"),
    "two parameters": (
        guarded("one value for two parameters, in the last call only").text,
        "@f(%first, %first)",
        "one value for two parameters",
    ),
}
"""For each: the program, a part of the line that is to blame, and a part of the message."""


def warnings_of(text, compiler, flags=FLAGS):
    report = dfx.device.memory(text, compiler=compiler, flags=flags)
    return [warning for function in report.footprints for warning in function.warnings]


@pytest.mark.parametrize(("text", "line", "message"), CASES.values(), ids=CASES)
def test_it_warns_of_irees_module(text, line, message):
    blamed = [text.splitlines()[each.source.line - 1] for each in warnings_of(text, "iree") if message in each.message]
    assert blamed
    assert all(line in each for each in blamed)


@pytest.mark.peers
@pytest.mark.parametrize("case", CASES)
def test_it_does_not_warn_of_dfxs_module(case):
    assert not warnings_of(CASES[case][0], "dfx")


@pytest.mark.parametrize(
    ("example", "message"),
    [(faults.ONLY_COPIES, "on the buffers of the first call"), (faults.PARTIAL_WORD, "in a last partial word")],
    ids=["copies", "bytes"],
)
def test_a_fault_of_vulkan_gives_a_warning_only_there(example, message):
    (warning,) = warnings_of(example.text, "iree", VULKAN)
    assert message in warning.message
    assert not warnings_of(example.text, "iree")
