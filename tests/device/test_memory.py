"""`dfx.device.memory`."""

import numpy as np
import pytest
from iree.compiler import ir

import dfx.device
from dfx.pipeline import lower
from tests.device.models import CACHE, DYNAMIC, MIB, UPDATE
from tests.oracles.execution import execute
from tests.oracles.tensor_programs import Call, Function
from tests.oracles.trials import VMVX, by_iree


def test_copies_have_a_count_a_shape_a_line_and_a_cause(cache_report):
    main = cache_report["main"]
    assert [(copy.size.number, copy.times.number, copy.shape, copy.cause, copy.remedy) for copy in main.copies] == [
        (MIB, 8, "1024x256xf32", "a value that the loop carries is copied on each trip", "compile with `dfx compile`"),
        (MIB, 1, "1024x256xf32", "a result is written back into argument 0", None),
    ]
    assert {copy.source.file for copy in main.copies} == {str(CACHE)}
    assert sum(share.size.number for share in main.live) == main.peak_bytes >= 2 * MIB
    assert ([each.donation for each in main.arguments], main.warnings) == (["copied back", None], ())


def test_it_prints_briefly_and_shows_as_tables(cache_report):
    assert repr(cache_report) == "@main: peak 2.0 MiB, copied 9.0 MiB"
    assert "<td>1024x256xf32</td>" in cache_report._repr_html_()
    with pytest.raises(KeyError, match="did you mean @main"):
        cache_report["mian"]


def test_a_warning_has_its_place_and_names_stay_text():
    report = dfx.device.memory(UPDATE.replace("net.py", "<b>.py"))
    (warning,) = report[0].warnings
    assert (str(warning.source), warning.argument, report[0].overwritten_arguments) == ("<b>.py:7:5", 0, [0])
    assert "&lt;b&gt;.py:7: warning" in report._repr_html_()


def test_with_dfx_an_argument_is_overwritten_only_if_it_is_donated():
    kept, donated = (dfx.device.memory(UPDATE, compiler="dfx", donate=each)[0] for each in ([], [0]))
    assert (kept.warnings, kept.overwritten_arguments, kept.peak_bytes) == ((), [], 2048)
    assert (donated.warnings, donated.overwritten_arguments, donated.peak_bytes) == ((), [0], 0)
    assert kept.copies[-1].remedy == "donate it, or give `dfx compile` --donate=0"


def test_lowered_ir_still_warns_and_scheduled_ir_cannot_tell(tmp_path, scheduled, cache_report):
    (tmp_path / "update.mlir").write_text(UPDATE)
    lower(tmp_path / "update.mlir", tmp_path / "lowered.mlir")
    assert len(dfx.device.memory(tmp_path / "lowered.mlir")[0].warnings) == 1
    late = dfx.device.memory(scheduled)[0]
    assert (late.warnings, late.peak, late.copied) == (None, cache_report[0].peak, cache_report[0].copied)


def test_a_dynamic_size_is_a_formula_that_a_real_run_bears_out(dynamic):
    unbound = dfx.device.memory(dynamic)[0]
    assert (unbound.peak_bytes, unbound.peak.formula) == (None, "256*arg0[0]")
    module = by_iree(DYNAMIC)
    for rows in (3, 40):
        x = np.full((rows, 64), 3, np.int32)
        real = execute(module, [Call(Function("main", [], []), [x], [x * x])], "local-sync")
        assert (real.fault, real.peak) == (None, dfx.device.memory(dynamic, shapes={0: x.shape})[0].peak_bytes)


class Lowered:
    """What dfx uses of JAX's."""

    def as_text(self, *, debug_info=False):
        return UPDATE if debug_info else ""


@pytest.mark.parametrize("form", [lambda: ir.Module.parse(UPDATE, ir.Context()), Lowered], ids=["module", "lowered"])
def test_the_forms_of_a_model_keep_their_lines(form):
    assert dfx.device.memory(form())[0].warnings[0].source.file == "net.py"


def test_parameters_are_named_by_their_keys():
    model = """
        util.global private @w = #flow.parameter.named<"model"::"blk.0.weight"> : tensor<64xi32>
        func.func @main(%x: tensor<64xi32>) -> tensor<64xi32> {
          %w = util.global.load @w : tensor<64xi32>
          %y = arith.muli %x, %w : tensor<64xi32>
          return %y : tensor<64xi32>
        }"""
    main = dfx.device.memory(model, flags=VMVX)[0]
    assert [(each.name, each.size.number) for each in main.weights] == [("parameter model::blk.0.weight", 256)]


def test_wrong_arguments():
    with pytest.raises(TypeError, match="a model is a path"):
        dfx.device.memory(7)
    with pytest.raises(ValueError, match="'iree' or 'dfx'"):
        dfx.device.memory(UPDATE, compiler="xla")
    with pytest.raises(dfx.InputError, match="cannot donate 9"):
        dfx.device.memory(UPDATE, donate=[9])


def test_each_device_has_its_own_figures():
    model = """func.func @main(%x: tensor<64xi32> {iree.abi.affinity = #hal.device.promise<@a>})
        -> (tensor<64xi32> {iree.abi.affinity = #hal.device.promise<@b>}) {
      %y = arith.muli %x, %x : tensor<64xi32>
      %moved = flow.tensor.transfer %y : tensor<64xi32> to #hal.device.promise<@b>
      %z = arith.addi %moved, %moved : tensor<64xi32>
      return %z : tensor<64xi32>
    }"""
    flags = ["--iree-hal-target-device=a=local[0]", "--iree-hal-target-device=b=local[1]", VMVX[-1]]
    for compiler in ("iree", "dfx"):
        main = dfx.device.memory(model, compiler=compiler, flags=flags)[0]
        assert {"@a", "@b"} <= {device.name for device in main.devices}
        assert [(copy.size.number, copy.cause[:28]) for copy in main.copies] == [(256, "it moves between the devices")]
